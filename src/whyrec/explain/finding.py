"""Finds everything that raised one score and can be put into a sentence."""

import math
from collections.abc import Iterator

from whyrec.explain.cause import BARE, NOT_LIKED, PEOPLE, Cause, Scored, largest
from whyrec.explain.parts import PART_CAUSES
from whyrec.explain.people import Fans
from whyrec.explain.routes import ItemPaths
from whyrec.explain.steps import Phrasing
from whyrec.score.formula import DISLIKE, TRIED

N_STARTS, N_ROUTES, N_LEADS = 6, 12, 3
"""How many history items, routes, and items on one route are considered."""
NEGLIGIBLE = 0.1
"""A path is dropped below this part of the strongest one."""
OUTWEIGHS = 10
"""Beside a path, popularity is a reason only where it adds this many times what all else does."""


class Causes:
    """Finds the causes of one item's score."""

    def __init__(self, scored: Scored) -> None:
        self._scored = scored
        self._history, self._item, self._split = scored.history, scored.item, scored.split

    def ranked(self, paths: ItemPaths | None, phrasing: Phrasing, fans: Fans) -> list[Cause]:
        """The strongest first. There is always one."""
        found = [*self._through_people(fans)]
        if paths is not None:
            found += self._through_facts(paths, phrasing)
        bar = max((cause.strength for cause in found), default=0.0) * NEGLIGIBLE
        found = [cause for cause in found if cause.strength >= bar]
        for name, find in PART_CAUSES.items():
            if self._split.shares.get(name, 0) > 0:
                found += find(self._scored)
        found += [*self._without_a_link(), *self._without_an_item(fans, has_link=bool(found))]
        return sorted(found, key=lambda cause: -cause.strength) or [Cause("none", 0.0, 0.0)]

    def _through_facts(self, paths: ItemPaths, phrasing: Phrasing) -> Iterator[Cause]:
        """A sentence cites a fact and a history item, so it is as strong as the geometric mean of
        what the two add. The fact adds all the paths that the sentence gathers."""
        amounts, entries, totals = paths.contributions, paths.entries, self._split.contributions
        routes = paths.routes(self._scored.is_citable, self._history.types, N_ROUTES)
        for number, route in enumerate(routes):
            shown = paths.showable(route)
            for path in shown[:N_LEADS]:
                hops, entry = paths.hops(path), entries[path]
                title = self._scored.catalogue.title(self._history.items.item(entry)) or ""
                words = phrasing.of(hops, title, can_gather=len(shown) > 1)
                others = [other for other in shown if other != path] if words.is_plural else []
                gathered = amounts[path]
                if others:  # Led by a weaker item than its strongest, the sentence is weaker too.
                    gathered *= sum(map(amounts.__getitem__, shown)) / amounts[shown[0]]
                strength = math.sqrt(gathered * totals.item(entry)) * self._conviction(entry)
                others = [entries[other] for other in others]
                yield Cause(
                    "fact",
                    strength * words.clarity,
                    amounts[path],
                    entry,
                    hops,
                    words,
                    others,
                    number,
                )

    def _through_people(self, fans: Fans) -> Iterator[Cause]:
        """A history item's contribution through the parts that have no reason of their own."""
        amounts = self._split.contributions
        for name in ("paths", *PART_CAUSES):
            amounts = amounts - self._split.by_part.get(name, 0)
        for entry, amount in largest(amounts, self._scored.is_citable, N_STARTS):
            if count := fans.who_liked(self._history.items.item(entry)):
                strength = amount * PEOPLE * count / (count + 2) * self._conviction(entry)
                yield Cause("behaviour", strength, amount, entry, n_people=count)

    def _without_a_link(self) -> Iterator[Cause]:
        history, split = self._history, self._split
        for entry, amount in largest(split.contributions, self._scored.raises, N_LEADS):
            is_disliked = history.kinds.item(entry) == DISLIKE
            if history.items.item(entry) != self._item:
                kind = "unlike" if is_disliked else "similar"
                yield Cause(kind, amount * BARE * self._conviction(entry), amount, entry)
            elif not is_disliked:
                yield Cause("again", amount * BARE * self._conviction(entry), amount, entry)

    def _without_an_item(self, fans: Fans, has_link: bool) -> Iterator[Cause]:
        """Popularity, where it adds more than all else; or a history that cannot be split."""
        history, split = self._history, self._split
        popularity = split.shares["popularity"]
        personal = split.score - split.shares["base"] - popularity
        # With no history a list is ordered by popularity alone, below the typical item too.
        carries = popularity > max(personal, 0) * (OUTWEIGHS if has_link else 1) or not len(history)
        if carries and fans.count():
            yield Cause("popular", max(popularity, 0) * BARE, popularity)
        elif personal > 0 and history.n_met and not self._scored.raises.any():
            yield Cause("profile", personal * BARE, personal)

    def _conviction(self, entry: int) -> float:
        return NOT_LIKED if self._history.kinds.item(entry) in (TRIED, DISLIKE) else 1.0
