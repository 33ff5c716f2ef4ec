"""The histories of users who have very many live events, kept so that they delay nobody else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from whyrec.app.store_client import LookupResult
from whyrec.history import History
from whyrec.live.log import LiveLog
from whyrec.live.merge import merged_history
from whyrec.live.records import Deletion, Event
from whyrec.live.store import PAGE
from whyrec.queries.snapshot import Snapshot

MAX_EVENTS = 200_000
"""How many events one worker keeps in memory. Past that, the users read longest ago leave."""
WAIT_SECONDS = 5.0


class _Known(NamedTuple):
    events: list[Event]
    grows_while: object
    """As long as this stays the same, the user's events only gain later ones."""
    history: tuple[History, list[str]]
    holds_while: object


class LongHistories:
    """All the work is done in one thread of its own, which reads only each user's new events."""

    def __init__(self, log: LiveLog) -> None:
        self._log, self._thread = log, ThreadPoolExecutor(1, "long-histories")
        self._known: dict[str, _Known] = {}

    def __contains__(self, user: str) -> bool:
        return user in self._known

    async def get(
        self, snapshot: Snapshot, user: str, lookup: LookupResult, deletion: Deletion | None
    ) -> tuple[History, list[str]]:
        """What `merged_history` gives. Raises `StoreError` or `TimeoutError`."""
        holds_while = snapshot.version, snapshot.changed, lookup.revision, lookup.trimmed, deletion
        if (known := self._known.get(user)) and known.holds_while == holds_while:
            return known.history
        arguments = snapshot, user, deletion, holds_while
        work = asyncio.get_running_loop().run_in_executor(self._thread, self._read, *arguments)
        return await asyncio.wait_for(work, WAIT_SECONDS)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _read(
        self, snapshot: Snapshot, user: str, deletion: Deletion | None, holds_while: object
    ) -> tuple[History, list[str]]:
        if (known := self._known.get(user)) and known.holds_while == holds_while:
            return known.history
        store, marks = self._log.store, self._log.store.marks()
        grows_while = snapshot.position, marks.trimmed, marks.restored, deletion
        if known and known.grows_while == grows_while:
            events = known.events + store.events([user], {user: known.events[-1].stamp})[0]
        else:
            [events] = self._log.events_since(snapshot.position, [user])
        history = merged_history(snapshot.catalogue, user, events, deletion)
        self._known.pop(user, None)
        if len(events) >= PAGE:
            self._known[user] = _Known(events, grows_while, history, holds_while)
        n_events = sum(len(one.events) for one in self._known.values())
        while n_events > MAX_EVENTS and len(self._known) > 1:
            n_events -= len(self._known.pop(next(iter(self._known))).events)
        return history
