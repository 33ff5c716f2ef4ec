"""Candidates for the top of a list, found without scoring the whole catalogue.

They come from two sources. The FAISS index finds the items whose keys suit the user vector.
*Shortlists* hold, for each item, the others whose score it raises most, co-liked term included.
`whyrec.indexing` measures how many to take from each. Callers score the candidates exactly.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.score.ranking import Ranked, rounding_margin, top_k
from whyrec.score.scoring import Query
from whyrec.storage.bundle import Bundle

REPORT, ITEM_INDEX, USER_INDEX = "search.json", "items.faiss", "users.faiss"
HEAD = 20
N_POPULAR = 2_000
FEW_EXCLUDED, MAX_EXCLUDED = 2, 100
"""Excluding a list's top items pushes it deeper: onto the wide route, and then to a scan."""
MAX_DISLIKES = 5
"""More than this, or dislikes alone, turn a query too far from those that were measured."""
MAX_PASSED_OVER = 2_048
"""The most results that an index search reads past because they are seen, excluded or hidden."""


class Route(BaseModel):
    """How many candidates to take from each source, for histories from some length up."""

    model_config = ConfigDict(extra="forbid")

    min_length: int = 0
    n_indexed: int
    n_shortlisted: int
    agreement: float = Field(
        default=1, description="Past this overlap of a history's shortlists, the index is skipped."
    )
    n_agreed: int = Field(default=0, description="How many to take from the shortlists then.")
    recall: float = Field(default=0, description="The measured share of the exact top 10.")

    @property
    def is_scan(self) -> bool:
        return not self.n_indexed + self.n_shortlisted


SCAN = Route(n_indexed=0, n_shortlisted=0, recall=1)
_min_length = attrgetter("min_length")


class SearchReport(BaseModel):
    """`search.json`: what indexing chose, and what it measured."""

    model_config = ConfigDict(extra="forbid")

    item_index: str = Field(description="`Flat`, or a FAISS factory string after a projection.")
    user_index: str
    head: int = Field(default=HEAD, description="How far down a list candidates are trusted.")
    routes: list[Route] = Field(default=[], description="By length. Empty for a flat, exact index.")
    wide_route: Route | None = Field(default=None, description="For dislikes and added items.")
    stored_recall: float = Field(
        default=1, description="The stored lists' share of the exact top 10."
    )
    audience_candidates: int = Field(
        default=0, description="How many users each source puts forward."
    )
    audience_recall: float = 1


@dataclass(frozen=True)
class TopItems:
    """A row of items and scores for each user (stored lists) or each item (shortlists)."""

    items: Ints
    scores: Floats


class Seeker(NamedTuple):
    """Someone to find items for, and the items that they must not be given."""

    history: History
    query: Query
    left_out: Ints
    is_usual: bool = True
    """Whether the query is the history's own, as were those that the routes were measured on."""


class Pulls(NamedTuple):
    """The eligible items on a history's shortlists, and how hard the history pulls each."""

    items: Ints
    totals: Floats
    overlap: float
    """The share of the shortlists' entries that add no such item."""

    def hardest(self, count: int, taken: Ints, n_items: int) -> Ints:
        totals = self.totals
        if len(taken):
            is_taken = np.zeros(n_items, bool)
            is_taken.put(taken, True)
            totals = totals * ~is_taken.take(self.items)
        return self.items.take(highest(totals, count))


def highest(scores: Floats, count: int) -> Ints:
    """The positions of up to `count` of the highest positive scores, in no order."""
    [positions] = (scores > 0).nonzero()
    n_surplus = len(positions) - count
    if n_surplus <= 0:
        return positions
    return positions.take(scores.take(positions).argpartition(n_surplus - 1)[n_surplus:])


def _has_added(items: Ints, hidden: Flags) -> bool:
    return max(items.tolist(), default=0) >= len(hidden)


def _trained(items: Ints, hidden: Flags) -> Ints:
    return items[items < len(hidden)] if _has_added(items, hidden) else items


class Search:
    """A bundle's indices, shortlists and stored lists. Each is opened when it is first needed."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    @cached_property
    def report(self) -> SearchReport | None:
        if REPORT not in self.bundle.manifest.checksums:
            return None
        return SearchReport.model_validate_json((self.bundle.folder / REPORT).read_bytes())

    @property
    def head(self) -> int:
        return HEAD if self.report is None else self.report.head

    @cached_property
    def item_index(self) -> Any:
        return self._open_index(ITEM_INDEX)

    @cached_property
    def user_index(self) -> Any:
        return self._open_index(USER_INDEX)

    @cached_property
    def stored(self) -> TopItems | None:
        return self.bundle.part("stored", TopItems) if self.bundle.has_part("stored") else None

    @cached_property
    def shortlists(self) -> TopItems:
        """A small catalogue has none of its own, and makes do with the co-liked items."""
        if self.bundle.has_part("shortlists"):
            return self.bundle.part("shortlists", TopItems)
        vectors = self.bundle.scorer.vectors
        return TopItems(vectors.neighbour_items, vectors.neighbour_scores)

    @cached_property
    def popular(self) -> Ranked:
        """The list for an empty history, without the items that the bundle hides."""
        scorer = self.bundle.scorer
        scores = scorer.scores(scorer.query(History.of()), np.arange(scorer.n_items))
        return top_k(np.where(self.bundle.hidden, -np.inf, scores), N_POPULAR)

    def stored_list(self, user_index: int) -> Ranked | None:
        if self.stored is None:
            return None
        items, scores = self.stored.items[user_index], self.stored.scores[user_index]
        return (
            Ranked(items, scores)
            if items[-1] >= 0
            else Ranked(items[items >= 0], scores[items >= 0])
        )

    def known_list(self, history: History) -> Ranked | None:
        """The list of an empty history, or of a trained user's that has not changed since."""
        if history.user_index is None:
            return None if len(history) else self.popular
        trained = self.bundle.histories[history.user_index]
        is_unchanged = all(
            getattr(history, name).tobytes() == getattr(trained, name).tobytes()
            for name in ("items", "kinds", "strengths", "times")
        )
        return self.stored_list(history.user_index) if is_unchanged else None

    def candidates(self, seekers: Sequence[Seeker], hidden: Flags) -> list[Ints | None]:
        """For each seeker, eligible items that hold the head of their list, or None: scan.

        Only trained items are searched, and `hidden` has a flag for each of those.
        """
        if self.report is None or not seekers:
            return [None] * len(seekers)
        if not self.report.routes:
            return self._exact_candidates(seekers, hidden)
        n_listed = len(self.bundle.hidden) - np.count_nonzero(self.bundle.hidden)
        is_much_hidden = len(hidden) - np.count_nonzero(hidden) < 0.75 * n_listed
        routes = [
            self.route(
                seeker.history,
                len(seeker.left_out) - len(seeker.history),
                seeker.is_usual and not is_much_hidden,
            )
            for seeker in seekers
        ]
        return self.follow(routes, seekers, hidden)

    def follow(
        self, routes: Sequence[Route | None], seekers: Sequence[Seeker], hidden: Flags
    ) -> list[Ints | None]:
        plans = [
            self._plan(route, seeker, hidden) if route else None
            for route, seeker in zip(routes, seekers, strict=True)
        ]
        indexed = self._indexed(seekers, [plan[0] if plan else 0 for plan in plans], hidden)
        found: list[Ints | None] = []
        for plan, seeker, hits in zip(plans, seekers, indexed, strict=True):
            if plan is None or (plan[0] and hits is None):
                found.append(None)
                continue
            _, n_shortlisted, pulls = plan
            items = hits[0] if hits else np.zeros(0, np.intp)
            shortlisted = pulls.hardest(n_shortlisted, items, len(hidden))
            items = np.concatenate([items, shortlisted])
            if seeker.left_out is not seeker.history.items:
                # Seen items may be eligible, and no item is on its own shortlist.
                own = _trained(np.setdiff1d(seeker.history.items, seeker.left_out), hidden)
                items = np.union1d(items, own[~hidden[own]])
            found.append(items if hits or len(items) >= n_shortlisted else None)
        return found

    def route(self, history: History, n_excluded: int, is_usual: bool = True) -> Route | None:
        """The route that was measured on requests like this one, if there is one."""
        report, n_met = self.report, history.n_met
        if report is None or not report.routes or n_excluded > MAX_EXCLUDED:
            return None
        if len(history) - n_met > (MAX_DISLIKES if n_met else 0):
            return None
        is_usual = is_usual and n_met == len(history) and n_excluded <= FEW_EXCLUDED
        if is_usual and not _has_added(history.items, self.bundle.hidden):
            route = report.routes[bisect_right(report.routes, n_met, 1, key=_min_length) - 1]
        else:
            route = report.wide_route or SCAN
        return None if route.is_scan else route

    def _plan(self, route: Route, seeker: Seeker, hidden: Flags) -> tuple[int, int, Pulls]:
        """How many to take from the index and from the shortlists. Items whose shortlists agree
        share a taste, and the index seldom adds to what they put forward."""
        pulls = self._pulls(seeker, hidden)
        if pulls.overlap > route.agreement and len(pulls.items) >= route.n_agreed:
            return 0, route.n_agreed, pulls
        return route.n_indexed, route.n_shortlisted, pulls

    def _pulls(self, seeker: Seeker, hidden: Flags) -> Pulls:
        own, likings, left_out = seeker.history.items, seeker.query.likings, seeker.left_out
        if _has_added(own, hidden):
            own, likings = own[own < len(hidden)], likings[own < len(hidden)]
        items = self.shortlists.items.take(own, axis=0).ravel().astype(np.intp)
        pulls = (self.shortlists.scores.take(own, axis=0) * likings[:, None]).ravel()
        # Each item's pulls add up at one of its places, with no pass over the whole catalogue.
        places = np.empty(len(hidden), np.intp)
        places[items] = np.arange(len(items))
        places[left_out if left_out is own else _trained(left_out, hidden)] = len(items)
        totals: Any = np.bincount(places.take(items), pulls, len(items))[: len(items)]
        [kept] = ((totals > 0) > hidden.take(items)).nonzero()
        overlap = 1 - len(kept) / (int(np.count_nonzero(pulls > 0)) or 1)
        return Pulls(items.take(kept), totals.take(kept), overlap)

    def _indexed(
        self, seekers: Sequence[Seeker], counts: Sequence[int], hidden: Flags
    ) -> list[tuple[Ints, Floats] | None]:
        """Each seeker's first `count` eligible results and their scores, if there are so many."""
        found: list[tuple[Ints, Floats] | None] = [None] * len(seekers)
        rows = [row for row, count in enumerate(counts) if count]
        if not rows or self.item_index is None:
            return found
        n_hidden = int(np.count_nonzero(hidden))
        hidden_per_result = 2 * n_hidden / max(len(hidden) - n_hidden, 1)
        # A search is as slow as its deepest query, so only those of like depth share one.
        depths, groups = {}, defaultdict(list)
        for row in rows:
            n_passed = min(n_hidden, 16 + int(counts[row] * hidden_per_result))
            depths[row] = counts[row] + min(n_passed + len(seekers[row].left_out), MAX_PASSED_OVER)
            groups[max(depths[row], 255).bit_length()].append(row)
        for group in groups.values():
            vectors = np.array([seekers[row].query.vector for row in group])
            deepest = min(max(depths[row] for row in group), self.item_index.ntotal)
            for row, scores, items in zip(
                group, *self.item_index.search(vectors, deepest), strict=True
            ):
                barred = hidden.copy()
                barred.put(_trained(seekers[row].left_out, hidden), True)
                # FAISS pads with -1, which would index the last item.
                items = items[: depths[row]]
                kept = ((items >= 0) > barred.take(items)).nonzero()[0][: counts[row]]
                if len(kept) == counts[row]:
                    found[row] = items.take(kept), scores.take(kept)
        return found

    def _exact_candidates(self, seekers: Sequence[Seeker], hidden: Flags) -> list[Ints | None]:
        """With a flat index nothing is missed: an item below its results needs a boost to enter."""
        found: list[Ints | None] = []
        indexed = self._indexed(seekers, [3 * HEAD] * len(seekers), hidden)
        for seeker, hits in zip(seekers, indexed, strict=True):
            if hits is None:
                found.append(None)
                continue
            items, scores = hits
            boosts = seeker.query.boost_table(len(hidden))
            cut = np.partition(scores + boosts[items], -HEAD)[-HEAD]
            boost_needed = cut - scores[-1] - rounding_margin(scores)
            is_candidate = (boosts >= boost_needed) > hidden
            is_candidate[items] = True
            is_candidate[_trained(seeker.left_out, hidden)] = False
            found.append(np.flatnonzero(is_candidate) if boost_needed > 0 else None)
        return found

    def _open_index(self, name: str) -> Any:
        if name not in self.bundle.manifest.checksums or find_spec("faiss") is None:
            return None
        import faiss

        # By default FAISS multiplies matrices only for a hundred queries or more.
        faiss.cvar.distance_compute_blas_threshold = 4 * self.bundle.manifest.blend.width
        return faiss.read_index(str(self.bundle.folder / name), faiss.IO_FLAG_MMAP_IFC)
