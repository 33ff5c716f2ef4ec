"""Keeps one worker in step with the artifacts folder and the live store."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

from whyrec.app import metrics
from whyrec.app.batching import Batcher
from whyrec.app.heap import Heap
from whyrec.app.logs import log
from whyrec.app.long_histories import LongHistories
from whyrec.app.pacing import Feed, gently, short_turns
from whyrec.app.settings import Settings
from whyrec.app.store_client import StoreClient
from whyrec.app.warm_up import tried_out, warmed
from whyrec.errors import BundleError, StoreError, WhyrecError
from whyrec.explain import load_templates
from whyrec.live.state import State
from whyrec.queries.snapshot import Snapshot
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle

POLL_SECONDS = 0.25
RETRY_SECONDS = 5.0
PATIENCE_SECONDS = 0.02
"""How long reads wait for a change to be applied, before they go on with the snapshot before."""
COUNTING_SECONDS = 0.25
"""How long a read waits for the trends to count this worker's latest events."""


class NotReadyError(WhyrecError):
    """There is no model yet, or the deletions and hidden items have not been read."""


class Replica:
    def __init__(self, artifacts: Path, settings: Settings) -> None:
        self.store_client = StoreClient(artifacts, settings)
        self.templates = load_templates(settings.templates)
        self.long_histories = LongHistories(self.store_client.log)
        self._artifacts, self._heap = artifacts, Heap()
        self._snapshot: Snapshot | None = None
        self._has_state = False
        self._hindrance = "The model is loading."
        self._causes: dict[str, str] = {}
        self._refused: tuple[str | None, float] = (None, 0.0)
        self._trimmed_for: str | None = None
        self._fetching, self._building = asyncio.Lock(), asyncio.Lock()
        self._patience: dict[int, asyncio.Future[object]] = {}
        self._feed = Feed()
        self._count_trends = Batcher(self._count_trends_once, 10_000)
        self.n_writes = self._n_counted = 0
        """How often this worker has stored feedback, and how many of those times are counted."""

    @property
    def state(self) -> State:
        """The edits and deletions read so far, which may be ahead of the snapshot's."""
        return self.store_client.log.state

    @property
    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            raise NotReadyError(
                f"The service is not ready. {self.store_client.outage or self._hindrance}"
            )
        return self._snapshot

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the store and the folder in the background, for as long as the block lasts."""
        steps = self.follow_store, self.follow_model, self.follow_trends, self.trim_store
        for step in steps[:2]:
            await self._attempt(step)
        tasks = [asyncio.create_task(self._repeat(step)) for step in steps]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await asyncio.get_running_loop().shutdown_default_executor()
            await self.close()

    async def close(self) -> None:
        self.long_histories.close()
        await self.store_client.close()
        self._heap.close()

    async def catch_up(self, changed: int) -> None:
        """Apply the store's changes up to a stamp."""
        with short_turns():
            async with self._fetching:
                if self.state.stamp < changed:
                    await asyncio.to_thread(self.store_client.log.catch_up)
            async with self._building:
                if (before := self._snapshot) and before.changed < changed:
                    self._snapshot = await asyncio.to_thread(self._updated, before)
                    self._feed.note(self._snapshot.n_patches - before.n_patches)

    async def catch_up_briefly(self, changed: int) -> None:
        """For reads: all that see one change share one short wait, however long it takes.

        Beside a feed they do not wait at all, since there is always another change to wait for.
        """
        if changed not in self._patience:
            work = asyncio.create_task(self._attempt(lambda: self.catch_up(changed)))
            self._patience[changed] = asyncio.create_task(
                asyncio.wait([work], timeout=PATIENCE_SECONDS)
            )
            work.add_done_callback(lambda _: self._patience.pop(changed))
        if not self._feed.is_running:
            await asyncio.shield(self._patience[changed])

    def _updated(self, snapshot: Snapshot) -> Snapshot:
        return warmed(snapshot.updated(self.state))

    async def follow_store(self) -> None:
        """See whether the store is up, open it if need be, and apply its new changes."""
        if self._snapshot is None:  # A store is given to a folder only once that has a model.
            await asyncio.to_thread(versions.current_version, self._artifacts)
        if lookup := await self.store_client.probe(None):
            self._has_state = True
            if self._snapshot and self._snapshot.changed < lookup.changed:
                await self.catch_up_briefly(lookup.changed)

    @property
    def lacks_own_events(self) -> bool:
        """Whether this worker has stored events which its trends have not counted yet."""
        return self._n_counted < self.n_writes

    async def follow_trends(self) -> None:
        """Count the events that any replica has stored, if the model has a use for trends."""
        if self._snapshot and self._snapshot.trends.is_followed and not self.store_client.outage:
            await self._count_trends(None)

    async def follow_trends_briefly(self) -> None:
        """For reads, which go on with the counts as they are if this fails or takes long."""
        work = asyncio.create_task(self._attempt(self.follow_trends))
        await asyncio.wait([work], timeout=COUNTING_SECONDS)

    async def _count_trends_once(self, callers: list[None]) -> list[None]:
        n_writes = self.n_writes
        await asyncio.to_thread(self.snapshot.trends.follow, self.store_client.log)
        if self.snapshot.arrivals is not self.snapshot.trends.arrivals:
            async with self._building:
                self._snapshot = await asyncio.to_thread(self._updated, self.snapshot)
        self._n_counted = n_writes
        return callers

    async def follow_model(self) -> None:
        """Switch to the folder's current version, if that is another and can be loaded."""
        if not self._has_state:
            return
        version = await asyncio.to_thread(versions.current_version, self._artifacts)
        if self._snapshot and version == self._snapshot.version:
            return
        if version == self._refused[0] and time.monotonic() < self._refused[1]:
            return
        try:
            fresh = await asyncio.to_thread(self._load, version)
        except Exception as error:
            if version != self._refused[0]:
                metrics.MODELS_REFUSED.inc()
            self._refused = version, time.monotonic() + RETRY_SECONDS
            raise BundleError(f"Version {version} was refused. {error}") from error
        async with self._building:
            if fresh.changed < self.state.stamp:
                fresh = await asyncio.to_thread(self._updated, fresh)
            if self._snapshot:
                metrics.MODEL.labels(self._snapshot.version).set(0)
                loop = asyncio.get_running_loop()
                loop.call_later(1, loop.run_in_executor, None, self._heap.release, [self._snapshot])
            self._snapshot = fresh
        metrics.MODEL.labels(version).set(1)
        log.info("model_loaded", bundle_version=version)

    def _load(self, version: str) -> Snapshot:
        with short_turns():
            with gently() if self._snapshot else nullcontext():
                bundle = Bundle(versions.version_folder(self._artifacts, version))
                if bundle.version != version:
                    raise BundleError(f"Its folder holds version {bundle.version}.")
                snapshot = Snapshot.of(bundle, self.state, self.templates)
                if snapshot.trends.is_followed:
                    with suppress(StoreError):  # `follow_trends` tries again, and reports it.
                        snapshot.trends.follow(self.store_client.log)
                    snapshot = (
                        snapshot.updated(self.state) if snapshot.lacks(self.state) else snapshot
                    )
                snapshot = tried_out(snapshot)
            self._heap.settle()
            return snapshot

    async def trim_store(self) -> None:
        """Drop the events that the served model has learned, in steps that leave room to serve."""
        snapshot = self._snapshot
        if snapshot and snapshot.version != self._trimmed_for and not self.store_client.outage:
            steps, n_users = self.store_client.log.trim(snapshot.position.run), 0
            while (done := await asyncio.to_thread(next, steps, None)) is not None:
                n_users += done
                await asyncio.sleep(0.02)
            self._trimmed_for = snapshot.version
            if n_users:
                log.info("store_trimmed", bundle_version=snapshot.version, users=n_users)

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._attempt(step)
            await asyncio.sleep(POLL_SECONDS)

    async def _attempt(self, step: Callable[[], Awaitable[None]]) -> None:
        """A step that fails is logged once for each cause, and tried again later."""
        try:
            await step()
        except Exception as error:
            if isinstance(error, StoreError):
                metrics.STORE_ERRORS.inc()
            if self._causes.get(step.__name__) != str(error):
                event = "no_new_model" if isinstance(error, BundleError) else "sync_failed"
                log.error(event, cause=str(error), exc_info=not isinstance(error, WhyrecError))
            self._causes[step.__name__] = self._hindrance = str(error)
