"""Changes which store an artifacts folder uses."""

from contextlib import closing
from pathlib import Path

from whyrec.errors import SettingsError, StoreError
from whyrec.live.log import LiveLog
from whyrec.live.ownership import Folder, check_server, new_folder_id
from whyrec.live.store_settings import StoreSettings


def move_store(artifacts: Path, old: StoreSettings, new: StoreSettings) -> None:
    """Archive all that the folder's store holds, empty it, and make `new` the folder's store.

    From then on a service that is still running on the old store refuses writes.
    """
    with closing(LiveLog(artifacts, old)) as source, closing(LiveLog(artifacts, new)) as target:
        if _address(source) == _address(target):
            raise SettingsError(f"{artifacts} already uses {_address(target)}.")
        _check_target(target, take_over=False)
        source.open()
        source.collect()  # Most of the copying is done while writes still go on.
        stores = [*source.earlier_stores, source.store]
        for store in stores:
            store.retire()
        source.collect()
        _adopt(target)
        for store in stores:
            if store is not source.sqlite or new.redis_url:
                for users in store.users():
                    store.drop_events(dict.fromkeys(users, 2**53))
                store.drop_changes()


def adopt_store(artifacts: Path, settings: StoreSettings, *, take_over: bool = False) -> None:
    """Make a store the folder's own, giving up what only the folder's earlier store holds.

    With `take_over` it may be another folder's, whose records then become this one's.
    """
    with closing(LiveLog(artifacts, settings)) as target:
        _check_target(target, take_over=take_over)
        _adopt(target)


def _address(log: LiveLog) -> str:
    return f"the Redis at {log.redis.address}" if log.redis else "SQLite"


def _check_target(log: LiveLog, *, take_over: bool) -> None:
    folder = Folder(log.artifacts, log.archive)
    if not folder.ids:
        raise SettingsError(f"There is no trained model in {log.artifacts}.")
    if not log.archive.database.is_writable:
        raise StoreError(f"{log.artifacts} is read-only, so its store cannot be changed from here.")
    if redis := log.redis:
        from whyrec.live.redis_store import RETIRED

        check_server(redis.server_facts(), redis.address, must_be_durable=False)
        if not take_over and redis.stored_owner() not in ("", RETIRED, *folder.ids):
            raise folder.stranger(redis.address)


def _adopt(log: LiveLog) -> None:
    """The folder takes a new id, so that the store it leaves is never mistaken for its own."""
    folder, id_ = Folder(log.artifacts, log.archive), new_folder_id()
    latest, run = log.archive.latest_stamp(), log.archive.latest_run()
    if redis := log.redis:
        redis.owner = id_
        redis.begin(latest, run, replacing=redis.stored_owner())
        folder.record(id_, [redis.address])
    else:
        log.sqlite.begin(latest, run)
        folder.record(id_, None)
