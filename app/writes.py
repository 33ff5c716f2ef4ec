"""Feedback, item edits and deletions. On return, each is durable and shows in this worker."""

import asyncio
from collections.abc import Sequence

from whyrec.app import metrics
from whyrec.app.logs import log
from whyrec.app.replica import Replica
from whyrec.app.schemas import Feedback
from whyrec.errors import RequestError, StoreError
from whyrec.items.catalogue import ItemEdit
from whyrec.live.feedback_types import DROPPED, feedback_types
from whyrec.live.records import with_keys
from whyrec.live.state import edit_changes
from whyrec.queries.answers import Json

DELETE_SECONDS = 10.0
"""A deletion reads the user's events first, and there may be very many."""


async def record_feedback(replica: Replica, batch: Sequence[Feedback]) -> Json:
    """Keep all of a request's events, or none if one is invalid. Returns the receipt."""
    snapshot, store_client = replica.snapshot, replica.store_client
    types = feedback_types(snapshot.bundle.manifest)
    events = []
    for given in batch:
        if (type_ := types.get(given.type)) is None:
            raise RequestError(
                f"{given.type!r} is not a feedback type, so none of the events were kept. "
                f"Use one of: {', '.join(types)}."
            )
        event = given.as_event(type_)
        if type_ == "mute":
            snapshot.catalogue.fact_filter.require(given.relation or "", must_be_public=True)
        if type_ != DROPPED:
            events.append(event)
    # A replay of what a deletion erased is acknowledged, but never reaches the disk.
    if kept := [event for event in with_keys(events) if not store_client.log.is_deleted(event)]:
        await store_client.append(kept)
        replica.n_writes += 1
    metrics.EVENTS.inc(len(batch))
    items = dict.fromkeys(event.item for event in events if event.item)
    new_items = [item for item in items if snapshot.catalogue.index(item) is None]
    return {"accepted": len(batch), "new_items": new_items}


async def edit_items(replica: Replica, edits: Sequence[tuple[str, ItemEdit | None]]) -> Json:
    """Apply edits at once, and return the receipt. None withdraws an item's edits."""
    catalogue = replica.snapshot.catalogue
    await _write_edits(replica, edits)
    new_items = {item: None for item, edit in edits if edit and catalogue.index(item) is None}
    return {"edited": len(edits), "new_items": list(new_items)}


async def patch_items(
    replica: Replica, patches: Sequence[tuple[str, ItemEdit]], *, must_exist: bool = False
) -> Json:
    """Apply patches at once, and return the receipt. A patch never adds an item.

    Unknown items are skipped and listed or, with `must_exist`, raise an UnknownItemError.
    """

    def lacking() -> list[str]:
        index = replica.snapshot.catalogue.index
        return [item for item, _ in patches if index(item) is None]

    # Another replica may just have added the item.
    if (unknown := lacking()) and (lookup := await replica.store_client.look(None)):
        await replica.catch_up(lookup.changed)
        unknown = lacking()
    if unknown and must_exist:
        replica.snapshot.catalogue.require(unknown[0])
    skipped = dict.fromkeys(unknown)
    known = [patch for patch in patches if patch[0] not in skipped and not patch[1].is_empty]
    await _write_edits(replica, known)
    return {"edited": len(patches) - len(unknown), "unknown": list(skipped)}


async def _write_edits(replica: Replica, edits: Sequence[tuple[str, ItemEdit | None]]) -> None:
    store_client = replica.store_client
    if edits:
        stamp = await store_client.write(lambda: store_client.log.store.change(edit_changes(edits)))
        await replica.catch_up(stamp)


async def delete_user(replica: Replica, user: str) -> Json:
    """Mask a user in every model, erase their events, and return the receipt."""
    live_log = replica.store_client.log
    deletion = await replica.store_client.write(lambda: live_log.delete_user(user), DELETE_SECONDS)
    await replica.catch_up(deletion.stamp)
    try:
        await asyncio.to_thread(live_log.archive.keep, [deletion], user)
    except StoreError as error:
        log.warning("archive_purge_deferred", cause=str(error))
        return {"user": user, "archive_purged": False}
    return {"user": user, "archive_purged": True}
