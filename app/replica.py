"""Keeps one worker in step with the artifacts folder and the live store."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from whyrec.app import metrics
from whyrec.app.heap import Heap
from whyrec.app.logs import log
from whyrec.app.pacing import gently
from whyrec.app.settings import Settings
from whyrec.app.store_client import StoreClient
from whyrec.app.warm_up import tried_out, warmed
from whyrec.errors import BundleError, StoreError, WhyrecError
from whyrec.explain import load_templates
from whyrec.live.mirror import Mirror
from whyrec.queries.snapshot import Snapshot
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle

POLL_SECONDS = 0.25
RETRY_SECONDS = 5.0
PATIENCE_SECONDS = 0.02
"""How long reads wait for a change to be applied, before they go on with the snapshot before."""


class NotReadyError(WhyrecError):
    """There is no model yet, or the deletions and hidden items have not been read."""


class Replica:
    def __init__(self, artifacts: Path, settings: Settings) -> None:
        self.store_client = StoreClient(artifacts, settings)
        self.templates = load_templates(settings.templates)
        self.mirror = Mirror()
        self._artifacts, self._heap = artifacts, Heap()
        self._snapshot: Snapshot | None = None
        self._has_mirror = False
        self._hindrance = "The model is loading."
        self._causes: dict[str, str] = {}
        self._refused: tuple[str | None, float] = (None, 0.0)
        self._trimmed_for: str | None = None
        self._fetching, self._building = asyncio.Lock(), asyncio.Lock()
        self._patience: dict[int, asyncio.Future[object]] = {}

    @property
    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            raise NotReadyError(
                f"The service is not ready. {self.store_client.outage or self._hindrance}"
            )
        return self._snapshot

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = self._follow_store, self._follow_model, self._trim_store
        for chore in chores[:2]:
            await self._attempt(chore)
        tasks = [asyncio.create_task(self._repeat(chore)) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await asyncio.get_running_loop().shutdown_default_executor()
            await self.store_client.close()
            self._heap.close()

    async def catch_up(self, changed: int) -> None:
        """Apply the store's changes up to a stamp."""
        async with self._fetching:
            if self.mirror.stamp < changed or not self._has_mirror:
                self.mirror = await asyncio.to_thread(self._fetch)
                self._has_mirror = True
        async with self._building:
            if (before := self._snapshot) and before.changed < changed:
                self._snapshot = await asyncio.to_thread(self._updated, before)

    async def catch_up_briefly(self, changed: int) -> None:
        """For reads: all that see one change share one short wait, however long it takes."""
        if changed not in self._patience:
            work = asyncio.create_task(self._attempt(lambda: self.catch_up(changed)))
            self._patience[changed] = asyncio.create_task(
                asyncio.wait([work], timeout=PATIENCE_SECONDS)
            )
            work.add_done_callback(lambda _: self._patience.pop(changed))
        await asyncio.shield(self._patience[changed])

    def _updated(self, snapshot: Snapshot) -> Snapshot:
        return warmed(snapshot.updated(self.mirror))

    def _fetch(self) -> Mirror:
        mirror = self.mirror
        if not self._has_mirror:  # The archive keeps users deleted even if the store was lost.
            mirror = Mirror(deletions=self.store_client.archive.deletions())
        return mirror.updated(self.store_client.store.changes(mirror.stamp))

    async def _follow_store(self) -> None:
        if glance := await self.store_client.probe(None):
            if not self._has_mirror:
                await self.catch_up(glance.changed)
            elif self._snapshot and self._snapshot.changed < glance.changed:
                await self.catch_up_briefly(glance.changed)

    async def _follow_model(self) -> None:
        if not self._has_mirror:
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
            if fresh.changed < self.mirror.stamp:
                fresh = await asyncio.to_thread(self._updated, fresh)
            if self._snapshot:
                metrics.MODEL.labels(self._snapshot.version).set(0)
                loop = asyncio.get_running_loop()
                loop.call_later(1, loop.run_in_executor, None, self._heap.release, [self._snapshot])
            self._snapshot = fresh
        metrics.MODEL.labels(version).set(1)
        log.info("model_loaded", bundle_version=version)

    def _load(self, version: str) -> Snapshot:
        # Each time the event loop regains the interpreter lock, it may wait this long for it.
        usual = sys.getswitchinterval()
        sys.setswitchinterval(0.00005)
        try:
            with gently() if self._snapshot else nullcontext():
                bundle = Bundle(versions.version_folder(self._artifacts, version))
                if bundle.version != version:
                    raise BundleError(f"Its folder holds version {bundle.version}.")
                snapshot = tried_out(Snapshot.of(bundle, self.mirror, self.templates))
            self._heap.settle()
            return snapshot
        finally:
            sys.setswitchinterval(usual)

    async def _trim_store(self) -> None:
        """Drop the events that the served model has learned, in steps that leave room to serve."""
        snapshot = self._snapshot
        if snapshot and snapshot.version != self._trimmed_for and not self.store_client.outage:
            steps, n_users = (
                self.store_client.archive.trim(self.store_client.store, snapshot.position.run),
                0,
            )
            while (done := await asyncio.to_thread(next, steps, None)) is not None:
                n_users += done
                await asyncio.sleep(0.02)
            self._trimmed_for = snapshot.version
            if n_users:
                log.info("store_trimmed", bundle_version=snapshot.version, users=n_users)

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._attempt(chore)
            await asyncio.sleep(POLL_SECONDS)

    async def _attempt(self, chore: Callable[[], Awaitable[None]]) -> None:
        """A chore that fails is logged once for each cause, and tried again later."""
        try:
            await chore()
        except Exception as error:
            if isinstance(error, StoreError):
                metrics.STORE_ERRORS.inc()
            if self._causes.get(chore.__name__) != str(error):
                event = "no_new_model" if isinstance(error, BundleError) else "sync_failed"
                log.error(event, cause=str(error), exc_info=not isinstance(error, WhyrecError))
            self._causes[chore.__name__] = self._hindrance = str(error)
