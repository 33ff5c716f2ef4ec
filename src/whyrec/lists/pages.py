"""Every list that a snapshot serves, with its scenario's rules applied."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.errors import RequestError
from whyrec.history import History
from whyrec.lists.arranging import Arrangement, Page, Source
from whyrec.lists.eligibility import excluded, left_out
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.lists.rules import Rules
from whyrec.lists.trending import Trending, with_shares
from whyrec.live.mutes import muted_facts, trained_mutes
from whyrec.scenario import DEFAULT, Cap, Scenario
from whyrec.score.ranking import Ranked
from whyrec.score.scoring import Query
from whyrec.search.report import DEEP

NO_SCENARIO = Scenario()
NOBODY = History.of()
RULES_KEPT = 64


class Found(NamedTuple):
    """The parts of one list that a batch has worked out."""

    query: Query | None = None
    first: Ranked | None = None
    deep: Ranked | None = None
    """The first head, and the longer one that follows it."""
    pins: Floats | None = None
    """The scores of the pinned items."""


NOTHING_FOUND = Found()


class Lists:
    """The lists of one snapshot of the catalogue. It is safe to share between threads.

    A list that no rule or trend applies to comes straight from the recommender.
    """

    def __init__(
        self, recommender: Recommender, scenarios: Mapping[str, Scenario], trending: Trending
    ) -> None:
        self._recommender, self._catalogue = recommender, recommender.catalogue
        self._scenarios, self._trending = scenarios, trending
        self._mutes = trained_mutes(self._catalogue.bundle)
        self._known_rules: dict[object, Rules] = {}

    def scenario(self, name: str | None) -> Scenario:
        """The scenario of this name, or else the default. An unknown name is a RequestError."""
        if name is None or name == DEFAULT:
            return self._scenarios.get(DEFAULT, NO_SCENARIO)
        if name not in self._scenarios:
            raise RequestError(f"There is no scenario {name!r}. PUT /scenarios/NAME makes one.")
        return self._scenarios[name]

    def has_rules(self, options: ListOptions) -> bool:
        """Whether a scenario or a cap applies to a list with these options."""
        return bool(options.caps) or self.scenario(options.scenario) is not NO_SCENARIO

    def check(self, options: ListOptions) -> None:
        """Raise the RequestError that a list with these options would raise."""
        self._recommender.check(options)
        self.scenario(options.scenario)
        for relation, _ in options.caps:
            self._catalogue.fact_filter.require(relation)

    def rules(self, options: ListOptions) -> Rules:
        """The rules for these options. Raises a RequestError if they name something unknown."""
        self.check(options)
        if (rules := self._known_rules.get(key := (options.scenario, options.caps))) is None:
            if len(self._known_rules) >= RULES_KEPT:
                self._known_rules = {}
            caps = [Cap(relation=relation, max=most) for relation, most in options.caps]
            rules = Rules(self._catalogue, self.scenario(options.scenario), caps)
            self._known_rules[key] = rules
        return rules

    def precomputed(self, user_index: int, options: ListOptions) -> Page | None:
        """The list of a trained user with no new feedback, or None if it takes real work."""
        if self.has_rules(options) or self._trending.is_weighed:
            return None
        if (mutes := self._mutes.get(user_index)) and muted_facts(mutes):
            return None
        ranked = self._recommender.precomputed(user_index, options)
        return None if ranked is None else Page(*ranked)

    def top_picks(self, requests: Sequence[tuple[History, ListOptions]]) -> list[Page]:
        """A page of each history's list. Their searches are shared, which is faster."""
        are_ruled = [
            self._trending.is_weighed or history.muted or self.has_rules(options)
            for history, options in requests
        ]
        recommender = self._recommender
        if not any(are_ruled):
            return [Page(*ranked) for ranked in recommender.recommend_many(requests)]
        plain = [
            (history, _head(options, self._head_length(history)) if is_ruled else options)
            for (history, options), is_ruled in zip(requests, are_ruled, strict=True)
        ]
        queries = recommender.queries(requests)
        firsts = recommender.recommend_many(plain, queries)
        rules = {
            row: self.rules(requests[row][1]) for row, is_ruled in enumerate(are_ruled) if is_ruled
        }
        rows = [row for row, own in rules.items() if own.pins]
        wanted = [queries[row] for row in rows], [rules[row].pinned for row in rows]
        pins = dict(zip(rows, self._catalogue.scorer.scores_of(*wanted), strict=True))
        rows = [
            row
            for row, own in rules.items()
            if self._has_deeper_head(plain[row][1].k)
            and own.needs_more(firsts[row], plain[row][1].k, requests[row][1].depth)
        ]
        deeper = recommender.recommend_many(
            [(requests[row][0], _head(requests[row][1], DEEP)) for row in rows],
            [queries[row] for row in rows],
            [firsts[row] for row in rows],
        )
        deep = dict(zip(rows, deeper, strict=True))
        return [
            self.arranged(*request, Found(queries[row], first, deep.get(row), pins.get(row))).page()
            if row in rules
            else Page(*first)
            for row, (request, first) in enumerate(zip(requests, firsts, strict=True))
        ]

    def arranged(
        self, history: History, options: ListOptions, found: Found = NOTHING_FOUND
    ) -> Arrangement:
        """A history's whole list, worked out lazily but for what has been `found` already."""
        recommender, rules = self._recommender, self.rules(options)
        query = _once(lambda: found.query or recommender.queries([(history, options)])[0])
        score = self._scoring(query)

        def find(head: ListOptions) -> Ranked:
            is_known = self._catalogue.indices.known_list(history) is not None
            return recommender.recommend_many([(history, head)], None if is_known else [query()])[0]

        source = Source(
            lambda items: (
                found.pins if found.pins is not None and items is rules.pinned else score(items)
            ),
            left_out(self._catalogue, history, options),
            self._heads(find, options, self._head_length(history), found),
            history.muted,
        )
        if self._trending.is_weighed:
            source = with_shares(source, self._trending.shares(history))
        return Arrangement(self._catalogue, source, options, rules)

    def similar(self, item: int, options: ListOptions, reader: History = NOBODY) -> Page:
        """A page of the items most like one item, less those that `reader` mutes or withholds."""
        recommender, catalogue = self._recommender, self._catalogue
        if not (self.has_rules(options) or reader.muted or len(reader.withheld)):
            return Page(*recommender.similar(item, options))
        source = Source(
            self._scoring(lambda: recommender.similar_query(item, options)),
            np.concatenate([excluded(catalogue, options), [item], reader.withheld]),
            self._heads(lambda head: recommender.similar(item, head), options, DEEP),
            reader.muted,
        )
        return Arrangement(catalogue, source, options, self.rules(options)).page()

    def of_scores(
        self,
        scores: Floats,
        options: ListOptions,
        items: Ints | None = None,
        reader: History = NOBODY,
    ) -> Page:
        """A page by the `scores` of every item or, if `items` are given, of those alone.

        It leaves out the items that `reader`, the history of the list's user, mutes or withholds.
        """
        if items is not None:
            scores, given = np.full(len(self._catalogue), -np.inf, np.float32), scores
            scores[items] = given
        source = Source(
            lambda wanted: scores if wanted is None else scores[wanted],
            np.concatenate([excluded(self._catalogue, options), reader.withheld]),
            muted=reader.muted,
        )
        return Arrangement(self._catalogue, source, options, self.rules(options)).page()

    def _head_length(self, history: History) -> int:
        """How much of a list costs no more than its first page."""
        known = self._catalogue.indices.known_list(history)
        return max(
            self._catalogue.indices.head, 0 if known is None else min(len(known.items), DEEP)
        )

    def _has_deeper_head(self, length: int) -> bool:
        return length < DEEP and not self._catalogue.indices.is_flat

    def _heads(
        self,
        find: Callable[[ListOptions], Ranked],
        options: ListOptions,
        length: int,
        found: Found = NOTHING_FOUND,
    ) -> Iterator[tuple[Ranked, bool]]:
        head = find(_head(options, length)) if found.first is None else found.first
        yield head, len(head.items) < length
        if self._has_deeper_head(length):
            head = find(_head(options, DEEP)) if found.deep is None else found.deep
            yield head, len(head.items) < DEEP

    def _scoring(self, make_query: Callable[[], Query]) -> Callable[[Ints | None], Floats]:
        scorer, make_query = self._catalogue.scorer, _once(make_query)

        def score(items: Ints | None) -> Floats:
            query = make_query()
            return scorer.all_scores([query])[0] if items is None else scorer.scores(query, items)

        return score


def _once(make_query: Callable[[], Query]) -> Callable[[], Query]:
    """As `functools.cache`, which takes longer to set up than a cached list does to serve."""
    made: list[Query] = []

    def query() -> Query:
        if not made:
            made.append(make_query())
        return made[0]

    return query


@lru_cache(maxsize=256)
def _head(options: ListOptions, length: int) -> ListOptions:
    return replace(options, k=length, offset=0, diversity=0)
