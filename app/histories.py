"""Gets a user's present history from the live store, without blocking the event loop."""

import asyncio

from whyrec.app import metrics
from whyrec.app.replica import Replica
from whyrec.app.store_client import LookupResult
from whyrec.live.merge import merged_history
from whyrec.queries.answers import Subject
from whyrec.queries.snapshot import Snapshot

MANY_EVENTS = 300
"""More events than this are turned into a history in a thread."""


async def subject_of(
    replica: Replica, snapshot: Snapshot, user: str, lookup: LookupResult | None
) -> Subject:
    """The user with their history. `lookup` is what the store said, or None if it is down."""
    events, degraded = lookup.events if lookup else None, lookup is None
    is_archived = lookup and lookup.trimmed > snapshot.position.run
    if is_archived or (lookup and lookup.revision and events is None):
        events = await replica.store_client.events((user, snapshot.position))
        if degraded := events is None:
            metrics.DEGRADED.inc()
    merging = snapshot.catalogue, user, events or (), replica.mirror.deletions.get(user, 0)
    if events and len(events) > MANY_EVENTS:
        history, unknown = await asyncio.to_thread(merged_history, *merging)
    else:
        history, unknown = merged_history(*merging)
    return Subject(snapshot, user, history, unknown, degraded, is_as_trained=not events)


def revisions_of(snapshot: Snapshot, lookup: LookupResult) -> str:
    """Text that changes whenever a cached answer for this user may have stopped being right."""
    return f"{lookup.revision} {lookup.trimmed} {snapshot.changed} {snapshot.version}"
