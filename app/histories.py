"""Gets a user's present history from the live store, without blocking the event loop."""

import asyncio

from whyrec.app import metrics
from whyrec.app.replica import Replica
from whyrec.app.store_client import LookupResult
from whyrec.errors import StoreError
from whyrec.live.merge import merged_history
from whyrec.queries.answers import Subject
from whyrec.queries.snapshot import Snapshot

MANY_EVENTS = 300
"""More events than this are turned into a history in a thread."""


async def subject_of(
    replica: Replica, snapshot: Snapshot, user: str, lookup: LookupResult | None
) -> Subject:
    """The user with their history. `lookup` is what the store said, or None if it is down."""
    deletion = replica.state.deletion(user)
    events, is_degraded = lookup.events if lookup else None, lookup is None
    is_archived = lookup and lookup.trimmed > snapshot.position.run
    if lookup and (is_archived or (lookup.revision and events is None)):
        try:
            is_long = user in replica.long_histories
            events = (
                None if is_long else await replica.store_client.events((user, snapshot.position))
            )
            if events is None:
                found = await replica.long_histories.get(snapshot, user, lookup, deletion)
                return Subject(snapshot, user, *found, False, is_as_trained=False)
        except (StoreError, TimeoutError):  # Only this user's answer does without the store.
            metrics.DEGRADED.inc()
            events, is_degraded = None, True
    merging = snapshot.catalogue, user, events or (), deletion
    if events and len(events) > MANY_EVENTS:
        history, unknown = await asyncio.to_thread(merged_history, *merging)
    else:
        history, unknown = merged_history(*merging)
    return Subject(snapshot, user, history, unknown, is_degraded, is_as_trained=not events)


def revisions_of(snapshot: Snapshot, lookup: LookupResult) -> str:
    """Text that changes whenever a cached answer for this user may have stopped being right."""
    own = f"{lookup.revision} {lookup.trimmed} {snapshot.changed} {snapshot.version}"
    return f"{own} {len(snapshot.arrivals)} {snapshot.trends.revision}"
