"""The current model with the live data applied, for commands that run outside the service."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Archive, Position
from whyrec.live.merge import merged_history, unread_events
from whyrec.live.mirror import Mirror
from whyrec.live.opening import open_store
from whyrec.storage.versions import open_current


class LiveView(ExitStack):
    """Use it in a `with` block. It writes nothing."""

    def __init__(self, artifacts: Path) -> None:
        super().__init__()
        bundle = open_current(artifacts)
        self._position = Position.of(bundle.manifest)
        self._store, self._archive = open_store(artifacts), Archive(artifacts)
        self.callback(self._store.close)
        self.callback(self._archive.close)
        try:
            self._mirror = Mirror(deletions=self._archive.deletions()).updated(
                self._store.changes(0)
            )
        except BaseException:
            self.close()
            raise
        self.catalogue = Catalogue(bundle).edited(self._mirror.edits)
        self.deleted = self._mirror.deleted_after(self._position.deleted)
        """The users whose history in the bundle must not be used."""

    def history(self, user: str) -> History:
        [events] = unread_events(self._store, self._archive, self._position, [user])
        return merged_history(self.catalogue, user, events, self._mirror.deletions.get(user, 0))[0]

    def known_users(self) -> Iterator[tuple[str, int | History]]:
        """The trained users, then those who only have live events.

        Each comes with their history or, where that is still the bundle's, with just their row.
        """
        changed = {user for users in self._store.users() for user in users}
        changed.update(self._archive.users(after_run=self._position.run), self.deleted)
        trained = self.catalogue.bundle.users.ids
        for row, user in enumerate([*trained, *sorted(changed.difference(trained))]):
            if user not in changed:
                yield user, row
            elif len(history := self.history(user)) or history.user_index is not None:
                yield user, history
