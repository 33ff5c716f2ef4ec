"""A scenario's rules, worked out for one snapshot of the catalogue."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.errors import RequestError
from whyrec.items.catalogue import Catalogue
from whyrec.items.filters import Groups
from whyrec.scenario import Cap, Scenario
from whyrec.score.ranking import Ranked


class Rules:
    """`caps` are a request's own, which apply beside the scenario's.

    A rule may name a relation or an item that a later model no longer has. It then matches no item.
    """

    def __init__(self, catalogue: Catalogue, scenario: Scenario, caps: Sequence[Cap] = ()) -> None:
        facts = catalogue.fact_filter
        self.scenario = scenario
        self.passing: Flags = facts.passing(scenario.filter, lenient=True)
        self.boosts: Floats = np.zeros(len(catalogue), np.float32)
        for boost in scenario.boost:
            self.boosts[facts.passing((boost.filter,), lenient=True)] += boost.by
        self.largest_boost = float(self.boosts.max(initial=-np.inf, where=self.passing))
        self.caps = [(cap, facts.groups(cap.relation)) for cap in (*scenario.cap, *caps)]
        pins = ((pin.position, catalogue.index(pin.item)) for pin in scenario.pin)
        self.pins = dict(sorted(pin for pin in pins if pin[1] is not None))
        """Each pinned item's index, by its position from 1."""
        self.pinned: Ints = np.array(list(self.pins.values()), np.intp)

    def needs_more(self, head: Ranked, length: int, depth: int) -> bool:
        """Whether boosts need more than a `head` of this `length` to settle `depth` items."""
        if self.largest_boost <= 0 or len(head.items) < length:
            return False
        is_sure = head.scores + self.boosts.take(head.items) >= head.scores[-1] + self.largest_boost
        return int(np.count_nonzero(is_sure)) + len(self.pins) < depth


def check_scenario(catalogue: Catalogue, scenario: Scenario) -> None:
    """Raise a RequestError if a rule is malformed, or names an unknown relation or item."""
    for text in (*scenario.filter, *(boost.filter for boost in scenario.boost)):
        catalogue.fact_filter.parse(text)
    for cap in scenario.cap:
        catalogue.fact_filter.require(cap.relation)
    for pin in scenario.pin:
        if catalogue.index(pin.item) is None:
            raise RequestError(f"The pinned item {pin.item!r} is not in the catalogue.")


class CapCounter:
    """Counts the values in one list, as its items are taken in order."""

    def __init__(self, caps: Sequence[tuple[Cap, Groups]]) -> None:
        self._caps = [(cap, groups, Counter[int]()) for cap, groups in caps]

    def blocking(self, item: int) -> Cap | None:
        """The cap that leaves no room for this item, or None."""
        for cap, groups, counts in self._caps:
            for value in groups.of_item(item):
                if counts[value] >= cap.max:
                    return cap
        return None

    def count(self, item: int) -> None:
        """Note that the list now holds this item."""
        for _, groups, counts in self._caps:
            for value in groups.of_item(item):
                counts[value] += 1

    def with_room(self, items: Ints) -> Flags:
        """Which of many items no cap blocks yet."""
        has_room = np.ones(len(items), bool)
        for cap, groups, counts in self._caps:
            if full := [value for value, count in counts.items() if count >= cap.max]:
                has_room &= ~groups.having(items, full)
        return has_room
