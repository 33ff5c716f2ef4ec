"""Which paths to show: contributions choose where a path starts, and quality chooses its route.

weight = (the start's contribution / the largest contribution) ** PULL_EXPONENT * quality
"""

from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats
from whyrec.explain.links import Hop
from whyrec.explain.people import Fans
from whyrec.explain.routes import RouteFinder
from whyrec.history import History
from whyrec.score.scoring import DISLIKE, TRIED

PULL_EXPONENT = 2
TRIED_PULL = 0.25
"""A customer is less convinced by an item that they did not like, however much it contributes."""
PEOPLE_QUALITY = 0.18
MAX_STARTS = 32
SPARE_STARTS = 3
NEGLIGIBLE = 0.05
"""A path is dropped below this part of the best path's weight."""
REPEATED_START, REPEATED_RELATION = 0.4, 0.5


class Start(NamedTuple):
    position: int
    """In the history."""
    item: int
    pull: float
    """From 0, for an item that does not raise the score, to 1."""


class Candidate(NamedTuple):
    weight: float
    quality: float
    start: Start
    hops: list[Hop]
    """Empty for a path through other people."""
    n_people: int = 0


def starts_of(history: History, strengths: Floats, item: int, hidden: Flags) -> list[Start]:
    """The history's visible liked and tried items, by falling pull. `strengths` rank them."""
    usable = (history.kinds != DISLIKE) & (history.items != item) & ~hidden[history.items]
    positions = usable.nonzero()[0]
    if not len(positions):
        return []
    values = strengths[positions]
    pulls = (np.maximum(values, 0) / max(values.max(), 1e-12)) ** PULL_EXPONENT
    pulls[history.kinds[positions] == TRIED] *= TRIED_PULL
    order = (-pulls).argsort(kind="stable")[:MAX_STARTS]
    positions = positions[order]
    columns = positions.tolist(), history.items[positions].tolist(), pulls[order].tolist()
    return list(map(Start, *columns))


def choose_paths(
    starts: list[Start], finder: RouteFinder, fans: Fans, n_paths: int
) -> list[Candidate]:
    """Up to `n_paths` that differ from each other, best first. The first is the same for any n."""
    found: list[Candidate] = []
    best = 0.0
    for rank, start in enumerate(starts):
        # The first few starts may add variety; a later one must be able to beat the best.
        for_variety = n_paths > 1 and rank < n_paths + SPARE_STARTS
        bar = best * NEGLIGIBLE if for_variety else best
        if best and start.pull <= bar:
            break
        at_least = bar / start.pull if bar else 0.0
        new = [
            Candidate(start.pull * route.quality, route.quality, start, route.hops)
            for route in finder.routes_from(start.item, at_least)
        ]
        if at_least < PEOPLE_QUALITY and (count := fans.who_liked(start.item)):
            quality = PEOPLE_QUALITY * count / (count + 2)
            new.append(Candidate(start.pull * quality, quality, start, [], count))
        for candidate in new:
            best = max(best, candidate.weight)
        found += new
    found = [candidate for candidate in found if candidate.weight >= best * NEGLIGIBLE]
    found.sort(key=lambda candidate: (-candidate.weight, -candidate.quality))
    return _varied(found, n_paths)


def _varied(ranked: list[Candidate], n_paths: int) -> list[Candidate]:
    """No two go the same way; a start or a relation that is already shown counts for less."""
    worth = {place: candidate.weight for place, candidate in enumerate(ranked)}
    ways = [[hop.tail for hop in candidate.hops[:-1]] for candidate in ranked]
    relations = [candidate.hops[-1].relation if candidate.hops else None for candidate in ranked]
    chosen: list[int] = []
    while worth and len(chosen) < n_paths:
        chosen.append(pick := max(worth, key=worth.__getitem__))
        del worth[pick]
        for place in list(worth):
            if ways[pick] and ways[place] == ways[pick]:
                del worth[place]
                continue
            if ranked[place].start is ranked[pick].start:
                worth[place] *= REPEATED_START
            if relations[place] == relations[pick]:
                worth[place] *= REPEATED_RELATION
    return [ranked[place] for place in sorted(chosen)]
