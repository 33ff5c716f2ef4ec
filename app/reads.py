"""Runs the reads for the service: from the cache, in a batch, or in a thread.

Short work stays on the event loop, where concurrent requests share a batch of a few milliseconds.
Long work goes to threads, so that it delays no other request. It is about half as slow again
there, because it shares the interpreter with the loop.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import groupby
from typing import Any, TypeAlias, TypeVar

import orjson
from xxhash import xxh3_128_hexdigest

from whyrec.app import metrics
from whyrec.app.batching import Batcher
from whyrec.app.histories import revisions_of, subject_of
from whyrec.app.replica import Replica
from whyrec.app.settings import Settings
from whyrec.app.store_client import LookupResult
from whyrec.history import History
from whyrec.lists.arranging import Page
from whyrec.lists.options import ListOptions
from whyrec.live.store import Slot
from whyrec.queries import answers, endpoints
from whyrec.queries.answers import Subject
from whyrec.queries.fields import Strict
from whyrec.queries.requests import ExplainQuery, ListQuery, VisitExplanation, VisitList
from whyrec.queries.snapshot import Snapshot

T = TypeVar("T")
Search: TypeAlias = tuple[Snapshot, History, ListOptions]
Handler: TypeAlias = Callable[..., Awaitable[bytes | answers.Json]]
"""Takes a valid request, then the path's ids by name. Gives JSON, as data or as bytes."""

LONG_HISTORY = 2_000
SHORT_LIST = 100
MAX_CACHED_BYTES = 2**16
POPULAR = b'"source":"popular"'  # Quotes inside a JSON string are escaped, so no id can match.


class Reads:
    """One worker's threads, batches and use of the cache."""

    def __init__(self, replica: Replica, settings: Settings) -> None:
        self._replica, self._store = replica, replica.store_client
        self._is_caching = settings.cache_seconds > 0
        wording = settings.templates.read_bytes() if settings.templates else b""
        self._edition = xxh3_128_hexdigest(version("whyrec").encode() + wording)[:8]
        self._threads = ThreadPoolExecutor(4, "long-work")
        self._slow_threads = ThreadPoolExecutor(2, "slow-work")
        self._quick_search = Batcher(partial(_on_the_loop, _search), 48)
        self._long_search = Batcher(partial(self._in_thread, _search), 48)
        self._explanations = Batcher(partial(_on_the_loop, answers.explain_many), 24)

    def handler(self, read: endpoints.Read[Any]) -> Handler:
        """What answers a read. Lists and explanations are cached and batched; others are not."""
        special: dict[endpoints.Read[Any], Handler] = {
            endpoints.RECOMMEND: self._recommend,
            endpoints.RECOMMEND_FOR_HISTORY: self._recommend_for_visit,
            endpoints.EXPLAIN: self._explain,
            endpoints.EXPLAIN_FOR_HISTORY: self._explain_for_visit,
            endpoints.TRENDING: self._trending,
        }
        return special.get(read) or partial(self._answer_in_thread, read)

    def close(self) -> None:
        """Stop the threads, and drop the work that has not begun."""
        self._threads.shutdown(cancel_futures=True)
        self._slow_threads.shutdown(cancel_futures=True)

    async def _answer_in_thread(
        self, read: endpoints.Read[Any], request: Strict, user: str | None = None, **ids: Any
    ) -> answers.Json:
        user = user or getattr(request, "user", None)
        subject = await self._subject(request, user, read.is_admin)
        run = self._in_slow_thread if read.is_admin else self._in_thread
        return await run(partial(read.answer, subject, request, **ids))

    async def _recommend(self, query: ListQuery, user: str) -> bytes:
        return _counted(await self._cached(user, query.cache_key, self._list, query))

    async def _recommend_for_visit(self, visit: VisitList) -> bytes:
        return _counted(await self._list(await self._subject(visit, visit.user), visit))

    async def _explain(self, query: ExplainQuery, user: str, item: str) -> bytes:
        question = f"explain {query.cache_key} {item}"
        return await self._cached(user, question, self._explanation, query, item)

    async def _explain_for_visit(self, visit: VisitExplanation) -> bytes:
        return await self._explanation(await self._subject(visit, visit.user), visit, visit.item)

    async def _trending(self, query: ListQuery) -> answers.Json:
        trends = self._replica.snapshot.trends
        if self._replica.lacks_own_events or not trends.is_followed:
            trends.is_followed = True
            await self._replica.follow_trends_briefly()
        return await self._answer_in_thread(endpoints.TRENDING, query)

    async def _subject(self, request: Strict, user: str | None, is_admin: bool = False) -> Subject:
        snapshot, lookup = await self._look_up(None if user is None else (user, ""))
        if is_admin and lookup:  # Those reads name users, so they must know of every deletion.
            await self._replica.catch_up(lookup.changed)
            snapshot = self._replica.snapshot
        if user is None:
            return answers.anonymous(snapshot, request, lookup is None)
        return await subject_of(self._replica, snapshot, user, lookup)

    async def _look_up(self, slot: Slot | None = None) -> tuple[Snapshot, LookupResult | None]:
        """The snapshot to answer from, and what the store says, unless it is down."""
        lookup = await self._store.look(slot)
        if lookup is None:
            metrics.DEGRADED.inc()
        elif lookup.changed > self._replica.snapshot.changed:
            await self._replica.catch_up_briefly(lookup.changed)
        if self._replica.lacks_own_events and self._replica.snapshot.trends.is_weighed:
            await self._replica.follow_trends_briefly()
        return self._replica.snapshot, lookup

    async def _cached(
        self, user: str, question: str, compute: Callable[..., Awaitable[bytes]], *arguments: Any
    ) -> bytes:
        """The cached answer to a user's question, or else `compute(subject, *arguments)`.

        A cached value starts with the revisions that it was computed from. One round trip to the
        store gives both that value and the present revisions, which say whether it still holds.
        """
        slot = user, xxh3_128_hexdigest(question.encode())
        snapshot, lookup = await self._look_up(slot)
        prefix = None
        if self._is_caching and lookup is not None and lookup.changed <= snapshot.changed:
            prefix = f"{revisions_of(snapshot, lookup)} {self._edition}\n".encode()
            if lookup.cached and lookup.cached.startswith(prefix):
                metrics.CACHE_HITS.inc()
                return lookup.cached[len(prefix) :]
            metrics.CACHE_MISSES.inc()
        subject = await subject_of(self._replica, snapshot, user, lookup)
        body = await compute(subject, *arguments)
        if prefix and not subject.degraded and len(body) <= MAX_CACHED_BYTES:
            self._store.remember(slot, prefix + body)
        return body

    async def _list(self, subject: Subject, query: ListQuery) -> bytes:
        snapshot, history, options = subject.snapshot, subject.history, query.options
        if (query.explain or options.diversity) and options.k > SHORT_LIST // 2:
            return await self._in_slow_thread(_render_list, subject, query)
        if query.explain or options.diversity or options.depth + len(options.exclude) > SHORT_LIST:
            return await self._in_thread(_render_list, subject, query)
        page = None
        if subject.is_as_trained and history.user_index is not None:
            page = snapshot.lists.precomputed(history.user_index, options)
        if page is None:
            if len(history) > LONG_HISTORY or options.filters:
                return await self._in_thread(_render_list, subject, query)
            snapshot.lists.check(options)  # One bad request must not fail the rest of its batch.
            is_quick = snapshot.recommender.is_quick(history, options)
            search = self._quick_search if is_quick else self._long_search
            page = await search((snapshot, history, options), _cost(history))
        return _render_list(subject, query, page)

    async def _explanation(self, subject: Subject, query: ExplainQuery, item: str) -> bytes:
        if len(subject.history) > LONG_HISTORY:
            return orjson.dumps(await self._in_thread(answers.explain, subject, query, item))
        subject.snapshot.lists.check(query.options)
        wanted = subject, query, subject.snapshot.catalogue.require(item)
        return orjson.dumps(await self._explanations(wanted, _cost(subject.history)))

    def _in_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _in_slow_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """For work that may take a second, which must not queue in front of explanations."""
        return asyncio.get_running_loop().run_in_executor(self._slow_threads, work, *arguments)


def _cost(history: History) -> float:
    """The work that a history takes, roughly, in units of a very short one."""
    return 1 + len(history) / 100


async def _on_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


def _search(wanted: list[Search]) -> list[Page]:
    return [
        page
        for snapshot, own in groupby(wanted, lambda search: search[0])
        for page in snapshot.lists.top_picks([search[1:] for search in own])
    ]


def _render_list(subject: Subject, query: ListQuery, page: Page | None = None) -> bytes:
    return orjson.dumps(answers.recommend(subject, query, page))


def _counted(body: bytes) -> bytes:
    if POPULAR in body:
        metrics.POPULAR.inc()
    return body
