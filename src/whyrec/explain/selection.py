"""Which paths to show: contributions choose where a path starts, and quality chooses its route.

weight = (the start's contribution / the largest contribution) ** PULL_EXPONENT * quality
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from whyrec.arrays import Flags, Floats
from whyrec.explain.links import Hop
from whyrec.explain.people import Fans
from whyrec.explain.routes import RouteFinder
from whyrec.history import History
from whyrec.score.formula import DISLIKE, TRIED
from whyrec.score.ranking import top_k

PULL_EXPONENT = 2
TRIED_PULL = 0.25
"""A customer is less convinced by an item that they did not like, however much it contributes."""
PEOPLE_QUALITY = 0.18
MAX_STARTS = 32
SPARE_STARTS = 3
NEGLIGIBLE = 0.05
"""A path is dropped below this part of the best path's weight."""
REPEATED_START, REPEATED_RELATION = 0.4, 0.5


@dataclass(slots=True)
class Start:
    position: int
    """In the history."""
    item: int
    pull: float
    """From 0, for an item that does not raise the score, to 1."""


@dataclass(slots=True)
class Candidate:
    weight: float
    quality: float
    start: Start
    hops: list[Hop]
    """Empty for a path through other people."""
    n_people: int


class Starts:
    """The entries of a history that a path may start from: visible, and liked or tried."""

    def __init__(self, history: History, is_hidden: Flags) -> None:
        self._items = history.items
        self._is_barred = is_hidden | (history.kinds == DISLIKE)
        self._is_tried = history.kinds == TRIED

    def ranked(self, strengths: Floats, item: int) -> Iterator[Start]:
        """Those for paths to an item, by falling pull."""
        is_barred = self._is_barred | (self._items == item)
        pulls = np.maximum(strengths, 0)
        pulls[is_barred] = 0
        pulls /= np.maximum.reduce(pulls, initial=1e-12)
        pulls **= PULL_EXPONENT
        np.multiply(pulls, TRIED_PULL, out=pulls, where=self._is_tried)
        pulls[is_barred] = -np.inf
        positions, pulls = top_k(pulls, MAX_STARTS)
        return map(Start, positions.tolist(), self._items.take(positions).tolist(), pulls.tolist())


def choose_paths(
    starts: Iterable[Start], finder: RouteFinder, fans: Fans, n_paths: int
) -> list[Candidate]:
    """Up to `n_paths` that differ from each other, best first. The first is the same for any n."""
    found: list[Candidate] = []
    best = 0.0
    # The first few starts may add variety; a later one must be able to beat the best.
    n_for_variety = n_paths + SPARE_STARTS if n_paths > 1 else 0
    for rank, start in enumerate(starts):
        pull, bar = start.pull, best * NEGLIGIBLE if rank < n_for_variety else best
        if best and pull <= bar:
            break
        at_least = bar / pull if bar else 0.0
        routes, count = finder.routes_from(start.item, at_least), 0
        if at_least < PEOPLE_QUALITY and (count := fans.who_liked(start.item)):
            routes.append((PEOPLE_QUALITY * count / (count + 2), []))
        for quality, hops in routes:
            weight = pull * quality
            found.append(Candidate(weight, quality, start, hops, count))
            if weight > best:
                best = weight
    found = [candidate for candidate in found if candidate.weight >= best * NEGLIGIBLE]
    found.sort(key=_standing, reverse=True)
    return found[:1] if n_paths == 1 else _varied(found, n_paths)


_standing = attrgetter("weight", "quality")


def _varied(ranked: list[Candidate], n_paths: int) -> list[Candidate]:
    """No two go the same way; a start or a relation that is already shown counts for less."""
    worths = [candidate.weight for candidate in ranked]
    traits = [
        (one.start, one.hops[-1].relation, [*map(_tail, one.hops[:-1])])
        if one.hops
        else (one.start, None, [])
        for one in ranked
    ]
    chosen: list[int] = []
    while len(chosen) < n_paths and (most := max(worths, default=-math.inf)) >= 0:
        chosen.append(pick := worths.index(most))
        worths[pick] = -math.inf
        shown_start, shown_relation, shown_way = traits[pick]
        for place, (start, relation, way) in enumerate(traits):
            if way and way == shown_way:
                worths[place] = -math.inf
            if start is shown_start:
                worths[place] *= REPEATED_START
            if relation == shown_relation:
                worths[place] *= REPEATED_RELATION
    return [ranked[place] for place in sorted(chosen)]


_tail = attrgetter("tail")
