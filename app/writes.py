"""Feedback, item edits and deletions. On return, each is durable and shows in this worker."""

import asyncio
from collections.abc import Sequence

from whyrec.app import metrics
from whyrec.app.logs import log
from whyrec.app.replica import Replica
from whyrec.app.schemas import Feedback
from whyrec.errors import RequestError, StoreError
from whyrec.items.catalogue import ItemEdit
from whyrec.live.feedback_types import feedback_types
from whyrec.live.mirror import deletion_change, edit_changes
from whyrec.live.store import Event
from whyrec.queries.answers import Json

IGNORE = "ignore"


async def record_feedback(replica: Replica, batch: Sequence[Feedback]) -> Json:
    snapshot = replica.snapshot
    types = feedback_types(snapshot.bundle.manifest)
    events = []
    for given in batch:
        if (type_ := types.get(given.type)) is None:
            raise RequestError(
                f"{given.type!r} is not a feedback type, so none of the events were kept. "
                f"Use one of: {', '.join(types)}."
            )
        if type_ != IGNORE:
            events.append(Event(given.user, given.item, type_, given.seconds, given.id))
    if events:
        await replica.store_client.append(events)
    metrics.EVENTS.inc(len(batch))
    items = dict.fromkeys(event.item for event in events)
    new_items = [item for item in items if snapshot.catalogue.index(item) is None]
    return {"accepted": len(batch), "new_items": new_items}


async def edit_items(replica: Replica, edits: Sequence[tuple[str, ItemEdit | None]]) -> Json:
    """None withdraws an item's edits."""
    catalogue, link = replica.snapshot.catalogue, replica.store_client
    if edits:
        stamp = await link.write(lambda: link.store.change(edit_changes(edits)))
        await replica.catch_up(stamp)
    new_items = {item: None for item, edit in edits if edit and catalogue.index(item) is None}
    return {"edited": len(edits), "new_items": list(new_items)}


async def delete_user(replica: Replica, user: str) -> Json:
    """The deletion's stamp masks the user at once. The purges then only erase what is masked."""
    link = replica.store_client
    stamp = await link.write(lambda: link.store.change(deletion_change(user)))
    await link.write(lambda: link.store.drop_events({user: stamp}))
    await replica.catch_up(stamp)
    try:
        await asyncio.to_thread(link.archive.purge, {user: stamp})
    except StoreError as error:
        log.warning("archive_purge_deferred", cause=str(error))
        return {"user": user, "archive_purged": False}
    return {"user": user, "archive_purged": True}
