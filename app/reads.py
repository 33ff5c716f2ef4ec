"""The answers that depend on a history, from the cache or computed, as ready-made JSON.

Short work stays on the event loop, where concurrent requests share a batch of a few milliseconds.
Long work goes to threads, so that it delays no other request; sharing the interpreter with the loop
makes it dearer by half.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias, TypeVar

import orjson
from xxhash import xxh3_128_hexdigest

from whyrec.app import metrics
from whyrec.app.batching import Batcher
from whyrec.app.replica import Replica
from whyrec.app.schemas import ExplainQuery, ListQuery, Visit, VisitExplanation, VisitList
from whyrec.app.settings import Settings
from whyrec.app.snapshot import Snapshot
from whyrec.app.store_client import LookupResult
from whyrec.explain import Question
from whyrec.history import History
from whyrec.lists.answers import Json, list_answer
from whyrec.lists.options import ListOptions
from whyrec.live.merge import merged_history, visitor_history
from whyrec.live.store import Slot
from whyrec.score.ranking import Ranked

T = TypeVar("T")
Search: TypeAlias = tuple[Snapshot, History, ListOptions]
MANY_EVENTS, LONG_HISTORY = 300, 2_000
SHORT_LIST = 100
MAX_CACHED_BYTES = 2**16
POPULAR = b'"source":"popular"'  # Quotes inside a JSON string are escaped, so no id can match.


class Subject(NamedTuple):
    """Who an answer is for."""

    snapshot: Snapshot
    user: str | None
    history: History
    unknown: list[str]
    degraded: bool
    is_as_trained: bool = False


class Reads:
    def __init__(self, replica: Replica, settings: Settings) -> None:
        self.replica = replica
        self._link = replica.store_client
        self._is_caching = settings.cache_seconds > 0
        wording = settings.templates.read_bytes() if settings.templates else b""
        self._edition = xxh3_128_hexdigest(version("whyrec").encode() + wording)[:8]
        self._threads = ThreadPoolExecutor(4, "long-work")
        self._slow_threads = ThreadPoolExecutor(2, "slow-work")
        self._quick_search = Batcher(partial(_here, _search), 48)
        self._long_search = Batcher(partial(self.in_thread, _search), 48)
        self._explanations = Batcher(partial(_here, _render_explanations), 24)

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def in_slow_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """For work that may take a second, which must not queue in front of explanations."""
        return asyncio.get_running_loop().run_in_executor(self._slow_threads, work, *arguments)

    async def recommend(self, user: str, query: ListQuery) -> bytes:
        body = await self._cached(user, query.question, self._list, query)
        return _counted(body)

    async def recommend_visitor(self, visit: VisitList) -> bytes:
        return _counted(await self._list(await self._visitor(visit), visit))

    async def explain(self, user: str, item: str, query: ExplainQuery) -> bytes:
        asked = item, query.paths
        return await self._cached(user, f"explain {asked}", self._explanation, asked)

    async def explain_visitor(self, visit: VisitExplanation) -> bytes:
        return await self._explanation(await self._visitor(visit), (visit.item, visit.paths))

    async def look(self, slot: Slot | None = None) -> tuple[Snapshot, LookupResult | None]:
        """The snapshot to answer from, and what the store says, unless it is down."""
        sight = await self._link.look(slot)
        if sight is None:
            metrics.DEGRADED.inc()
        elif sight.changed > self.replica.snapshot.changed:
            await self.replica.catch_up_briefly(sight.changed)
        return self.replica.snapshot, sight

    async def subject(self, user: str) -> Subject:
        return await self._user(user, *await self.look((user, "")))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._slow_threads.shutdown(cancel_futures=True)

    async def _cached(
        self, user: str, question: str, compute: Callable[[Subject, T], Awaitable[bytes]], asked: T
    ) -> bytes:
        """The slot is named by the user and the question. The rest of the key leads the value, so
        that one round trip gives both the answer and the revisions that say if it still holds."""
        slot = user, xxh3_128_hexdigest(question.encode())
        snapshot, sight = await self.look(slot)
        if not self._is_caching or sight is None or sight.changed > snapshot.changed:
            return await compute(await self._user(user, snapshot, sight), asked)
        _, trimmed, revision, cached, _ = sight
        key = (
            f"{revision} {trimmed} {snapshot.changed} {snapshot.version} {self._edition}\n".encode()
        )
        if cached and cached.startswith(key):
            metrics.CACHE_HITS.inc()
            return cached[len(key) :]
        metrics.CACHE_MISSES.inc()
        subject = await self._user(user, snapshot, sight)
        body = await compute(subject, asked)
        if not subject.degraded and len(body) <= MAX_CACHED_BYTES:
            self._link.remember(slot, key + body)
        return body

    async def _user(self, user: str, snapshot: Snapshot, sight: LookupResult | None) -> Subject:
        events, degraded = sight.events if sight else None, sight is None
        is_archived = sight and sight.trimmed > snapshot.position.run
        if is_archived or (sight and sight.revision and events is None):
            events = await self._link.events((user, snapshot.position))
            if degraded := events is None:
                metrics.DEGRADED.inc()
        merging = snapshot.catalogue, user, events or (), self.replica.mirror.deletions.get(user, 0)
        if events and len(events) > MANY_EVENTS:
            history, unknown = await self.in_thread(merged_history, *merging)
        else:
            history, unknown = merged_history(*merging)
        return Subject(snapshot, user, history, unknown, degraded, not events)

    async def _visitor(self, visit: Visit) -> Subject:
        snapshot, sight = await self.look()
        history, unknown = visitor_history(
            snapshot.catalogue, visit.like, visit.tried, visit.dislike
        )
        return Subject(snapshot, None, history, unknown, sight is None)

    async def _list(self, subject: Subject, query: ListQuery) -> bytes:
        snapshot, history, options = subject.snapshot, subject.history, query.options
        if (query.explain or options.diversity) and options.k > SHORT_LIST // 2:
            return await self.in_slow_thread(_render_list, subject, query)
        if query.explain or options.diversity or options.depth + len(options.exclude) > SHORT_LIST:
            return await self.in_thread(_render_list, subject, query)
        ranked = None
        if subject.is_as_trained and history.user_index is not None:
            ranked = snapshot.recommender.precomputed(history.user_index, options)
        if ranked is None:
            if len(history) > LONG_HISTORY or options.filters:
                return await self.in_thread(_render_list, subject, query)
            is_quick = snapshot.recommender.is_quick(history, options)
            search = self._quick_search if is_quick else self._long_search
            ranked = await search((snapshot, history, options), _cost(history))
        return _render_list(subject, query, ranked)

    async def _explanation(self, subject: Subject, asked: tuple[str, int]) -> bytes:
        wanted = subject, subject.snapshot.catalogue.require(asked[0]), asked[1]
        if len(subject.history) > LONG_HISTORY:
            return (await self.in_thread(_render_explanations, [wanted]))[0]
        return await self._explanations(wanted, _cost(subject.history))


def with_remarks(answer: Json, subject: Subject) -> Json:
    answer["degraded"] = subject.degraded
    if subject.unknown:
        answer["unknown"] = subject.unknown
    return answer


def _cost(history: History) -> float:
    """Roughly, against a request with a very short history."""
    return 1 + len(history) / 100


async def _here(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


def _search(wanted: list[Search]) -> list[Ranked]:
    return [
        ranked
        for snapshot, own in groupby(wanted, lambda search: search[0])
        for ranked in snapshot.recommender.recommend_many([search[1:] for search in own])
    ]


def _render_list(subject: Subject, query: ListQuery, ranked: Ranked | None = None) -> bytes:
    snapshot, user, history = subject[:3]
    if ranked is None:
        ranked = snapshot.recommender.recommend(history, query.options)
    answer = list_answer(snapshot.recommender, user, history, query.options, ranked)
    if query.explain:
        snapshot.explainer.add_reasons(user, history, answer["items"])
    return orjson.dumps(with_remarks(answer, subject))


def _render_explanations(wanted: list[tuple[Subject, int, int]]) -> list[bytes]:
    bodies = []
    for snapshot, group in groupby(wanted, lambda one: one[0].snapshot):
        own = list(group)
        questions = [Question(subject.user, subject.history, *asked) for subject, *asked in own]
        for (subject, *_), answer in zip(
            own, snapshot.explainer.explain_many(questions), strict=True
        ):
            bodies.append(orjson.dumps(with_remarks(dict(answer), subject)))
    return bodies


def _counted(body: bytes) -> bytes:
    if POPULAR in body:
        metrics.POPULAR.inc()
    return body
