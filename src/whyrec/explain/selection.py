"""Which causes to show: different paths in one answer, and different items along a list."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from whyrec.explain.cause import Cause

REPEATED_START, REPEATED_RELATION = 0.4, 0.5
"""What a path keeps of its strength for each shown path with the same start, or last relation."""
NEARLY_AS_STRONG, ADDS_NEARLY_AS_MUCH = 0.25, 0.5
"""A list may give another reason in place of the strongest: one with this part of its strength, or
one whose history item adds this part of what the strongest reason's item adds."""
LIST_WINDOW, MOST_CITED_SHARE = 10, 0.35


def varied_paths(causes: Sequence[Cause], n_paths: int) -> list[Cause]:
    """Up to `n_paths` of the ranked causes that are paths, no two by one route, in their order."""
    worths = {place: cause.strength for place, cause in enumerate(causes) if cause.is_path}
    chosen: list[int] = []
    while worths and len(chosen) < n_paths:
        chosen.append(pick := max(worths, key=worths.__getitem__))
        shown = causes[pick]
        for place in [*worths]:
            other = causes[place]
            if place == pick or (shown.others and other.route == shown.route):
                del worths[place]
                continue
            if other.entry == shown.entry:
                worths[place] *= REPEATED_START
            if _last_relation(other) == _last_relation(shown):
                worths[place] *= REPEATED_RELATION
    return [causes[place] for place in sorted(chosen)]


def varied_reasons(
    all_causes: Sequence[Sequence[Cause]], tabled: Callable[[int], Mapping[int, float]]
) -> list[Cause]:
    """One of each list entry's ranked causes: the strongest, unless its item is cited too often.

    `tabled(place)` gives the contributions of the history entries that the entry's full explanation
    lists. Another reason must cite one of those, so that a reader can find it there.
    """
    most = max(int(MOST_CITED_SHARE * min(len(all_causes), LIST_WINDOW)), 2)
    chosen: list[Cause] = []
    for place, causes in enumerate(all_causes):
        best = causes[0]
        cited = Counter(cause.entry for cause in chosen[-LIST_WINDOW + 1 :])
        if best.entry is not None and cited[best.entry] >= most:
            adds = tabled(place)
            bar, least = best.strength * NEARLY_AS_STRONG, adds[best.entry] * ADDS_NEARLY_AS_MUCH
            others = (
                cause
                for cause in causes
                if cause.entry is not None and cause.entry in adds and cited[cause.entry] < most
                if cause.strength >= bar or adds[cause.entry] >= least
            )
            best = next(others, best)
        chosen.append(best)
    return chosen


def _last_relation(cause: Cause) -> str | None:
    return cause.hops[-1].relation if cause.hops else None
