"""One artifacts folder's log: its store and its archive, read and written as one."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from whyrec.errors import StoreError
from whyrec.live.archive import Archive, Position
from whyrec.live.ownership import Folder, check_server, new_folder_id
from whyrec.live.records import Change, Event
from whyrec.live.sqlite_store import SqliteStore
from whyrec.live.state import State, deletion_change
from whyrec.live.store import PAGE, Source, Store, StoreMismatchError
from whyrec.live.store_settings import DEFAULT_NAME, StoreSettings

if TYPE_CHECKING:
    from whyrec.live.redis_store import RedisStore


class LiveLog:
    """Thread-safe and blocking. Making one reads nothing: call `open` or `open_for_serving`.

    Without `settings`, the environment's are used.
    """

    def __init__(self, artifacts: Path, settings: StoreSettings | None = None) -> None:
        self.artifacts, self.settings = artifacts, settings or StoreSettings.from_environment()
        self.archive = Archive(artifacts)
        self.sqlite = SqliteStore(artifacts, cache_seconds=self.settings.cache_seconds)
        self.redis: RedisStore | None = None
        if self.settings.redis_url:
            from whyrec.live import redis_store  # Only if needed, so that commands start quickly.

            self.redis = redis_store.RedisStore(self.settings.redis_url, self.settings.name)
        self.store: Store = self.redis or self.sqlite
        self.earlier_stores: list[Source] = []
        """Those that this folder used before, and whose records have not moved to `store` yet."""
        self.state = State()
        self._changes: dict[str, Change] = {}
        self._is_serving = False
        self._lock = RLock()

    def open(self) -> Folder:
        """Check that the store is this folder's, and read the changes. This writes nothing."""
        with self._lock:
            folder = self.check(must_be_durable=False)
            self._read_earlier_changes()
            self.catch_up()
            return folder

    def open_for_serving(self) -> None:
        """Make the store this folder's if it is no one's, and give it all that it lacks.

        Call it again after a `StoreMismatchError`: a Redis that lost its data is then restored.
        """
        with self._lock:
            folder = self.check(must_be_durable=not self.settings.accept_data_loss)
            self._read_earlier_changes()
            if self.redis:
                self._claim_redis(self.redis, folder)
            elif self.sqlite.database.is_writable:
                if self.sqlite.database.stored_format() == 1:
                    self.sqlite.mark_trimmed(0)  # Any write upgrades the file.
                if not self.sqlite.is_in_use() and (latest := self.archive.latest_stamp()):
                    self.sqlite.begin(latest, self.archive.latest_run())
            self._is_serving = True
            self.catch_up(from_start=True)
            self.move_earlier_records()

    def check(self, *, must_be_durable: bool) -> Folder:
        """Raise `StoreMismatchError` unless this folder may use the store."""
        folder = Folder(self.artifacts, self.archive)
        if (redis := self.redis) is None:
            folder.check_sqlite()
            return folder
        from whyrec.live.redis_format_1 import RedisFormat1

        check_server(redis.server_facts(), redis.address, must_be_durable=must_be_durable)
        folder.check_redis(owner := redis.stored_owner(), redis.address)
        earlier: list[Source] = [self.sqlite] if self.sqlite.is_in_use() else []
        if redis.name == DEFAULT_NAME and (old := RedisFormat1(redis)).was_written():
            if not owner and not folder.could_own_format_1(old.marks().trimmed):
                raise folder.stranger(redis.address)
            earlier.append(old)
        redis.owner, self.earlier_stores = owner or redis.owner, earlier
        folder.has_claimed_store = bool(owner)
        return folder

    def catch_up(self, *, from_start: bool = False) -> State:
        """Read the store's new changes into `state`."""
        with self._lock:
            marks = self.store.marks()
            from_start |= marks.restored > self.state.stamp
            changes = self.store.changes(0 if from_start else self.state.stamp)
            self._apply(changes, marks.changed)
            if from_start and self._is_serving and (self.redis or self.sqlite.database.is_writable):
                held = {change.subject: change.stamp for change in changes}
                known = self._changes.values()
                if lost := [one for one in known if one.stamp > held.get(one.subject, 0)]:
                    self.store.restore(lost)
            return self.state

    def move_earlier_records(self) -> None:
        """Move what earlier stores hold into the present one. If cut short, it can be repeated."""
        for source in self.earlier_stores:
            can_clear = source is not self.sqlite or self.sqlite.database.is_writable
            if can_clear:
                source.retire()
            if changes := source.changes():
                self.store.restore(changes)
                self.catch_up()
            for users in source.users():
                found = dict(zip(users, source.events(users), strict=True))
                events = [one for own in found.values() for one in own if not self.is_deleted(one)]
                for start in range(0, len(events), PAGE):
                    self.store.append(events[start : start + PAGE])
                if can_clear:
                    source.drop_events({user: own[-1].stamp for user, own in found.items() if own})
            if can_clear:
                source.drop_changes()
        self.earlier_stores = []

    def is_deleted(self, event: Event) -> bool:
        """Whether the deletion of its user covers an event."""
        deletion = self.state.deletion(event.user)
        return deletion is not None and deletion.covers(event)

    def events_since(self, position: Position, users: Sequence[str]) -> list[list[Event]]:
        """The events that a bundle may lack, for each of some distinct users.

        An event may come twice, and one that the bundle has may come too. The earliest is first.
        """
        # The stores are read first, because records move from them to the archive meanwhile.
        found = [source.events(users) for source in (*self.earlier_stores, self.store)]
        if not self._is_serving or self.store.marks().trimmed > position.run:
            found.insert(0, self.archive.events(users, position.run))
        return [[event for part in parts for event in part] for parts in zip(*found, strict=True)]

    def few_events_since(
        self, position: Position, users: Sequence[str]
    ) -> list[list[Event] | None]:
        """As `events_since`, for a service and in bounded time: None for a user who has many."""
        found = [self.store.event_pages(dict.fromkeys(users, 0))]
        if self.store.marks().trimmed > position.run:
            found.insert(0, self.archive.events(users, position.run, PAGE))
        joined = ([event for part in parts for event in part] for parts in zip(*found, strict=True))
        return [events if len(events) < PAGE else None for events in joined]

    def users_since(self, position: Position) -> set[str]:
        """The users who may have events that a bundle lacks."""
        sources = *self.earlier_stores, self.store
        users = {user for source in sources for some in source.users() for user in some}
        return users.union(self.archive.users(after_run=position.run))

    def delete_user(self, user: str) -> Change:
        """Record a deletion, which masks the user at once, and erase their events in the store."""
        [erased] = self.store.events([user])
        with suppress(StoreError):  # An archive that cannot be read must not stop a deletion.
            erased = self.archive.events([user], after_run=0)[0] + erased
        values = deletion_change(user, erased, self.catch_up().deletion(user))
        stamp = self.store.change(values)
        self.store.drop_events({user: stamp})
        return Change(*values.popitem(), stamp)

    def collect(self) -> None:
        """Copy every record to the archive, and erase there what the deletions cover."""
        self.archive.keep(list(self._changes.values()))
        for source in (*self.earlier_stores, self.store):
            for user in self.archive.collect(source):
                if deletion := self.state.deletion(user):  # In case the service could not.
                    source.drop_events({user: deletion.stamp})
        before = self.state
        if self.catch_up().stamp != before.stamp:  # Someone may have been deleted meanwhile.
            self.archive.keep(list(self._changes.values()))

    def trim(self, run: int) -> Iterator[int]:
        """Drop the store's events that a served model has learned. See `Archive.trim`."""
        return self.archive.trim(self.store, run)

    def close(self) -> None:
        for part in (self.archive, self.sqlite, self.store):
            part.close()

    def _claim_redis(self, redis: "RedisStore", folder: Folder) -> None:
        if not folder.has_claimed_store:
            redis.owner = folder.ids[0] if folder.ids else new_folder_id()
            stamps = (change.stamp for change in self._changes.values())
            latest = max(self.archive.latest_stamp(), self.state.stamp, *stamps)
            # An earlier store still has what it has not trimmed. A lost one has nothing.
            trimmed = [source.marks().trimmed for source in self.earlier_stores]
            is_lost = not trimmed or folder.addresses
            redis.begin(latest, self.archive.latest_run() if is_lost else max(trimmed))
            folder.check_redis(owner := redis.stored_owner(), redis.address)
            redis.owner = owner
        folder.record_redis(redis.owner, redis.address)

    def _read_earlier_changes(self) -> None:
        earlier = [change for source in self.earlier_stores for change in source.changes()]
        self._apply(self.archive.changes() + earlier, self.state.stamp)

    def _apply(self, changes: list[Change], stamp: int) -> None:
        known, later = self._changes, []
        for change in changes:
            if change.subject not in known or change.stamp > known[change.subject].stamp:
                known[change.subject] = change
                later.append(change.subject)
        self.state = self.state.updated(later, known, stamp)


def check_before_serving(artifacts: Path, settings: StoreSettings) -> None:
    """Raise if the service must not start on this store. One that is down may still come up."""
    with closing(LiveLog(artifacts, settings)) as log:
        try:
            if Folder(
                artifacts, log.archive
            ).ids:  # With no model yet, there is nothing to compare.
                log.check(must_be_durable=not settings.accept_data_loss)
        except StoreMismatchError:
            raise
        except StoreError:
            pass
