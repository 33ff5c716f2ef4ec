"""Reads the live data from outside the service, for the Python API and the command line."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Archive, Position
from whyrec.live.merge import merged_history, unread_events
from whyrec.live.mirror import Mirror
from whyrec.live.opening import open_store
from whyrec.live.sqlite_store import SqliteStore


class LiveReader(ExitStack):
    """An artifacts folder's live store and archive. It writes nothing. Close it after use."""

    def __init__(self, artifacts: Path, *, use_redis: bool = True) -> None:
        """With `use_redis=False`, WHYREC_REDIS_URL is ignored, as a temporary folder needs."""
        super().__init__()
        self._store = open_store(artifacts) if use_redis else SqliteStore(artifacts)
        self._archive = Archive(artifacts)
        self.callback(self._store.close)
        self.callback(self._archive.close)
        self._mirror: Mirror | None = None

    def refresh(self) -> Mirror:
        """The item edits and deletions as they stand now. Call it before reading histories."""
        mirror = self._mirror or Mirror(deletions=self._archive.deletions())
        self._mirror = mirror.updated(self._store.changes(mirror.stamp))
        return self._mirror

    def history(self, catalogue: Catalogue, user: str) -> tuple[History, list[str]]:
        """A user's present history, and the ids in their events that the catalogue lacks."""
        assert self._mirror is not None
        position = Position.of(catalogue.bundle.manifest)
        [events] = unread_events(self._store, self._archive, position, [user])
        return merged_history(catalogue, user, events, self._mirror.deletions.get(user, 0))

    def histories(
        self, catalogue: Catalogue, users: list[str] | None = None
    ) -> Iterator[tuple[str, int | History]]:
        """Each user with their history or, where that is still the bundle's, just their row.

        With no `users`: the trained users, then those who only have live events.
        """
        assert self._mirror is not None
        position, trained = Position.of(catalogue.bundle.manifest), catalogue.bundle.users
        changed = {user for some in self._store.users() for user in some}
        changed.update(self._archive.users(after_run=position.run))
        changed.update(self._mirror.deleted_after(position.deleted))
        everyone = [*trained.ids, *sorted(changed.difference(trained.ids))]
        for user in everyone if users is None else users:
            if user not in changed and (row := trained.index(user)) is not None:
                yield user, row
                continue
            history, _ = self.history(catalogue, user)
            if users is not None or len(history) or history.user_index is not None:
                yield user, history
