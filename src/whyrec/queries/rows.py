"""Many lists as the rows of one table, for `export` and `recommend_many`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from whyrec.errors import SettingsError
from whyrec.history import History
from whyrec.lists.export import Batch
from whyrec.live.reader import LiveReader
from whyrec.queries import answers, placements
from whyrec.queries.requests import ListQuery, TogetherQuery
from whyrec.queries.snapshot import Snapshot

LISTS_PER_BATCH = 256


@dataclass
class Tally:
    """What an export wrote."""

    n_rows: int = 0
    n_users: int = 0
    n_empty: int = 0
    """Users whose list is empty, and who so have no row."""
    n_altered: int = 0
    """CSV cells that got an apostrophe, so that a spreadsheet does not run them as formulas."""


class _List(NamedTuple):
    owner: str
    items: list[int]
    scores: list[float]
    reasons: list[str]


class Rows:
    """The rows of one placement's lists. The columns `title` and `reason` are optional."""

    def __init__(
        self,
        snapshot: Snapshot,
        live: LiveReader,
        placement: str,
        query: ListQuery,
        *,
        titles: bool = False,
    ) -> None:
        sources = {"recommend": self._top_picks, "again": self._again, "together": self._together}
        if placement not in sources:
            raise SettingsError(f"The placement must be one of {', '.join(sources)}.")
        snapshot.recommender.check(query.options)
        self._snapshot, self._live, self._query = snapshot, live, query
        self._source, self._has_titles = sources[placement], titles
        self.columns = ["given" if placement == "together" else "user", "rank", "item", "score"]
        self.columns += ["title"] * titles + ["reason"] * query.explain
        self.tally = Tally()

    def batches(self, owners: list[str] | None = None) -> Iterator[Batch]:
        """The rows for these users or items, or else for all. `tally` counts them."""
        lists, first = self._source(owners), self._query.offset + 1
        while some := list(islice(lists, LISTS_PER_BATCH)):
            names, items, scores, reasons = zip(*some, strict=True)
            lengths = list(map(len, items))
            ids, titles = self._snapshot.catalogue.ids_and_titles(_joined(items))
            self.tally.n_rows += sum(lengths)
            self.tally.n_users += len(some) - lengths.count(0)
            self.tally.n_empty += lengths.count(0)
            yield [
                _joined(map(repeat, names, lengths)),
                _joined(range(first, first + length) for length in lengths),
                list(ids),
                _joined(scores),
                *([list(titles)] if self._has_titles else []),
                *([_joined(reasons)] if self._query.explain else []),
            ]

    def _top_picks(self, users: list[str] | None) -> Iterator[_List]:
        """Precomputed lists where they hold. The others are computed a batch at a time."""
        snapshot, options = self._snapshot, self._query.options
        recommender, everyone = (
            snapshot.recommender,
            self._live.histories(snapshot.catalogue, users),
        )
        while some := list(islice(everyone, LISTS_PER_BATCH)):
            ready = [
                recommender.precomputed(known, options) if isinstance(known, int) else None
                for _, known in some
            ]
            rest = [known for (_, known), ranked in zip(some, ready, strict=True) if ranked is None]
            computed = iter(recommender.recommend_many([(self._history(k), options) for k in rest]))
            for (user, known), ranked in zip(some, ready, strict=True):
                items, scores = next(computed) if ranked is None else ranked
                reasons = []
                if self._query.explain:
                    best = snapshot.explainer.best_reasons(user, self._history(known), items)
                    reasons = [reason["text"] for reason in best]
                yield _List(user, items.tolist(), scores.tolist(), reasons)

    def _again(self, users: list[str] | None) -> Iterator[_List]:
        for user, known in self._live.histories(self._snapshot.catalogue, users):
            subject = answers.Subject(self._snapshot, user, self._history(known), [])
            yield self._of_answer(user, placements.again(subject, self._query))

    def _together(self, items: list[str] | None) -> Iterator[_List]:
        catalogue, subject = self._snapshot.catalogue, answers.anonymous(self._snapshot, None)
        options = self._query.model_dump(exclude_unset=True)
        for item in items or map(catalogue.item_id, np.flatnonzero(~catalogue.hidden).tolist()):
            query = TogetherQuery.of({**options, "item": [item]})
            yield self._of_answer(item, placements.together(subject, query))

    def _of_answer(self, owner: str, answer: answers.Json) -> _List:
        entries = answer["items"]
        return _List(
            owner,
            [self._snapshot.catalogue.require(entry["item"]) for entry in entries],
            [entry["score"] for entry in entries],
            [entry.get("reason", "") for entry in entries],
        )

    def _history(self, known: int | History) -> History:
        return self._snapshot.bundle.histories[known] if isinstance(known, int) else known


def _joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(parts))
