"""Many lists as the rows of one table, for `export` and `recommend_many`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from whyrec.errors import RequestError, SettingsError
from whyrec.history import History
from whyrec.lists.export import Batch, inert
from whyrec.live.merge import trained_history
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


@dataclass(frozen=True)
class Recipients:
    """Who gets a list: `users`, or else everyone. The mappings are by user id."""

    users: list[str] | None = None
    filters: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Filters that apply to one user's list, beside the query's."""
    sent: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The ids of items to leave out. They may be spelled as a CSV export spells them."""

    def sent_to(self, user: str) -> Sequence[str]:
        """What one user was sent."""
        return self.sent.get(user) or self.sent.get(inert(user), ())


class _List(NamedTuple):
    owner: str
    items: list[int]
    scores: list[float]
    reasons: list[str]


class _Recipient(NamedTuple):
    user: str
    history: History | int
    """Just the trained user's row, where nothing has changed since training."""
    query: ListQuery


class Rows:
    """The rows of one placement's lists. The columns `title` and `reason` are optional."""

    def __init__(
        self,
        snapshot: Snapshot,
        live: LiveReader,
        placement: str,
        query: ListQuery,
        recipients: Recipients,
        *,
        titles: bool = False,
    ) -> None:
        sources: dict[str, Callable[[], Iterator[_List]]] = {
            "recommend": self._top_picks,
            "again": partial(self._each_user, placements.again),
            "together": self._together,
            "trending": partial(self._each_user, placements.trending),
        }
        if placement not in sources:
            raise SettingsError(f"The placement must be one of {', '.join(sources)}.")
        if placement == "together" and recipients != Recipients():
            raise SettingsError("`together` has a list for each item, so it takes no users.")
        snapshot.lists.check(query.options)
        self._snapshot, self._live, self._query = snapshot, live, query
        self._source, self._recipients, self._has_titles = sources[placement], recipients, titles
        self.columns = ["given" if placement == "together" else "user", "rank", "item", "score"]
        self.columns += ["title"] * titles + ["reason"] * query.explain
        self.tally = Tally()

    def batches(self) -> Iterator[Batch]:
        """The rows, a few hundred lists at a time. `tally` counts them."""
        lists, first = self._source(), self._query.offset + 1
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

    def _top_picks(self) -> Iterator[_List]:
        """Precomputed lists where they hold. The others are computed a batch at a time."""
        snapshot, everyone = self._snapshot, self._everyone()
        while some := list(islice(everyone, LISTS_PER_BATCH)):
            ready = [
                snapshot.lists.precomputed(known, query.options) if isinstance(known, int) else None
                for _, known, query in some
            ]
            rest = [one for one, page in zip(some, ready, strict=True) if page is None]
            wanted = [(self._history(one.history), one.query.options) for one in rest]
            computed = iter(snapshot.lists.top_picks(wanted))
            for (user, known, query), page in zip(some, ready, strict=True):
                found = page or next(computed)
                if query.explain:
                    subject = answers.Subject(snapshot, user, self._history(known), [])
                    yield self._of_answer(user, answers.recommend(subject, query, found))
                else:
                    yield _List(user, found.items.tolist(), found.scores.tolist(), [])

    def _each_user(
        self, answer: Callable[[answers.Subject, ListQuery], answers.Json]
    ) -> Iterator[_List]:
        for user, known, query in self._everyone():
            subject = answers.Subject(self._snapshot, user, self._history(known), [])
            yield self._of_answer(user, answer(subject, query))

    def _together(self) -> Iterator[_List]:
        catalogue, subject = self._snapshot.catalogue, answers.anonymous(self._snapshot, None)
        options = self._query.model_dump(exclude_unset=True)
        for item in map(catalogue.item_id, np.flatnonzero(~catalogue.hidden).tolist()):
            query = TogetherQuery.of({**options, "item": [item]})
            yield self._of_answer(item, placements.together(subject, query))

    def _everyone(self) -> Iterator[_Recipient]:
        """Each recipient, with their own filters, and with what they were sent withheld."""
        recipients, shared = self._recipients, self._query

        @lru_cache(maxsize=1024)
        def query_with(*filters: str) -> ListQuery:
            query = ListQuery.of(shared.model_dump() | {"filter": shared.filter + filters})
            self._snapshot.lists.check(query.options)
            return query

        for user, known in self._live.histories(self._snapshot.catalogue, recipients.users):
            try:
                query = query_with(*recipients.filters.get(user, ()))
            except RequestError as error:
                raise RequestError(f"The filter of the user {user!r}: {error}") from None
            if recipients.sent and (sent := recipients.sent_to(user)):
                history, found = self._history(known), map(self._by_spelling.get, sent)
                indices = np.array([index for index in found if index is not None], np.intp)
                known = replace(history, withheld=np.union1d(history.withheld, indices))
            yield _Recipient(user, known, query)

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        ids = list(map(self._snapshot.catalogue.item_id, range(len(self._snapshot.catalogue))))
        return {spell(id_): index for spell in (inert, str) for index, id_ in enumerate(ids)}

    def _of_answer(self, owner: str, answer: answers.Json) -> _List:
        entries = answer["items"]
        return _List(
            owner,
            [self._snapshot.catalogue.require(entry["item"]) for entry in entries],
            [entry["score"] for entry in entries],
            [entry.get("reason", "") for entry in entries],
        )

    def _history(self, known: int | History) -> History:
        return trained_history(self._snapshot.bundle, known) if isinstance(known, int) else known


def _joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(parts))
