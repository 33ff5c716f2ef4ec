"""The one stage that applies rules to a list, whatever its scores come from.

    eligible items by boosted score  ->  caps  ->  diversity  ->  pins  ->  the page

The order never depends on `k` or `offset`, so pages neither repeat nor skip an item.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.items.catalogue import Catalogue
from whyrec.lists.diversity import POOL, varied_order
from whyrec.lists.eligibility import on_offer
from whyrec.lists.options import ListOptions
from whyrec.lists.rules import CapCounter, Rules
from whyrec.scenario import Cap
from whyrec.score.ranking import Ranked, top_k

FIRST_SCAN, SCAN_GROWTH = 128, 8


class Source(NamedTuple):
    """The scores of one list before any rule."""

    score: Callable[[Ints | None], Floats]
    """The scores of some items or, for None, of all. Minus infinity keeps an item out."""
    left_out: Ints
    """Items that this list must not hold, such as those that its user has seen."""
    heads: Iterable[tuple[Ranked, bool]] = ()
    """Ever longer starts of the list under the request's own options, which cost less than scoring
    every item. Each comes with whether it is the whole list."""
    muted: tuple[tuple[str, str], ...] = ()
    """The facts whose items this list must not hold."""


class Page(NamedTuple):
    """A page of a list. Scores include boosts."""

    items: Ints
    scores: Floats
    pinned: frozenset[int] = frozenset()


class Arrangement:
    """One list under its rules. It is worked out only as far as it is asked for."""

    def __init__(
        self, catalogue: Catalogue, source: Source, options: ListOptions, rules: Rules
    ) -> None:
        self._catalogue, self._source, self._rules = catalogue, source, rules
        self._options, self._diversity = options, options.diversity or rules.scenario.diversity
        self._counter, self._chunks = CapCounter(rules.caps), self._by_boosted_score()
        self._waiting: Iterator[tuple[int, float]] = iter(())
        self._items: list[int] = []
        self._scores: list[float] = []
        self._pins: dict[int, tuple[int, float]] = {}
        if rules.pins:
            self._take_pins()

    def page(self) -> Page:
        """The page that the options ask for."""
        rows = self._rows(self._options.depth)[self._options.offset :]
        items, scores = zip(*rows, strict=True) if rows else ((), ())
        pinned = frozenset(item for item, _ in self._pins.values())
        return Page(np.array(items, np.intp), np.array(scores, np.float32), pinned)

    def place_of(self, item: int) -> int | Cap:
        """An eligible item's place in the whole list, from 1, or the cap that keeps it out."""
        if item not in {pinned for pinned, _ in self._pins.values()}:
            n_searched = 0
            while item not in self._items[n_searched:]:
                if cap := self._counter.blocking(item):
                    return cap
                n_searched = len(self._items)
                self._extend(2 * n_searched + 10)
                if len(self._items) == n_searched:
                    raise ValueError("The item is not eligible for this list.")
        depth = max([len(self._items) + POOL * bool(self._diversity), *self._pins]) + len(
            self._pins
        )
        return [listed for listed, _ in self._rows(depth)].index(item) + 1

    @cached_property
    def is_eligible(self) -> Flags:
        """A flag for each item: on offer, not left out or muted, and passing every filter."""
        flags = on_offer(self._catalogue, self._options) & self._rules.passing
        flags[self._source.left_out] = False
        if self._source.muted:
            flags &= ~self._catalogue.fact_filter.having(self._source.muted)
        return flags

    def _take_pins(self) -> None:
        """Pinned items must be eligible, and count toward the caps before any other."""
        items = self._rules.pinned
        scores = self._source.score(items) + self._rules.boosts[items]
        for position, item, score in zip(
            self._rules.pins, items.tolist(), scores.tolist(), strict=True
        ):
            if self.is_eligible[item] and score > -np.inf and not self._counter.blocking(item):
                self._pins[position] = item, score
                self._counter.count(item)

    def _rows(self, depth: int) -> list[tuple[int, float]]:
        """The first `depth` items of the finished list, with their scores."""
        n_free = depth - sum(position <= depth for position in self._pins)
        diversity = self._diversity
        self._extend(-(-n_free // POOL) * POOL if diversity else n_free)
        items, scores = self._items[:n_free], self._scores[:n_free]
        if diversity and items:
            order = Ranked(np.array(self._items, np.intp), np.array(self._scores, np.float32))
            varied = varied_order(self._catalogue.scorer, order, diversity, n_free)
            items, scores = varied.items.tolist(), varied.scores.tolist()
        rows = list(zip(items, scores, strict=True))
        for position, row in self._pins.items():  # In a short list, a later pin moves up.
            rows.insert(position - 1, row)
        return rows[:depth]

    def _extend(self, length: int) -> None:
        """Take items that the caps leave room for, until there are so many or none is left."""
        counter = self._counter
        while len(self._items) < length:
            for item, score in self._waiting:
                if not counter.blocking(item):
                    counter.count(item)
                    self._items.append(item)
                    self._scores.append(score)
                    if len(self._items) == length:
                        return
            if (chunk := next(self._chunks, None)) is None:
                return
            self._waiting = zip(chunk.items.tolist(), chunk.scores.tolist(), strict=True)

    def _by_boosted_score(self) -> Iterator[Ranked]:
        """The eligible items but the pinned ones, best first, a chunk at a time."""
        rules, is_left = self._rules, self.is_eligible.copy()
        is_left[[item for item, _ in self._pins.values()]] = False
        for (items, scores), is_whole in self._source.heads:
            boosted = scores + rules.boosts.take(items)
            # No item past the head can beat one that is above this.
            bar = -np.inf if is_whole else scores.min() + np.float32(rules.largest_boost)
            best = top_k(
                np.where(is_left.take(items) & (boosted >= bar), boosted, -np.inf), len(items)
            )
            is_left[items[best.items]] = False
            yield Ranked(items[best.items], best.scores)
            if is_whole:
                return
        scores, count = self._source.score(None) + rules.boosts, FIRST_SCAN
        items = np.flatnonzero(is_left & (scores > -np.inf))
        while len(items := items[self._counter.with_room(items)]):
            best = top_k(scores[items], count)
            yield Ranked(items[best.items], best.scores)
            items, count = np.delete(items, best.items), count * SCAN_GROWTH
