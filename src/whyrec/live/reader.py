"""Reads the live data from outside the service, for the Python API and the command line."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Position
from whyrec.live.log import LiveLog
from whyrec.live.merge import merged_history
from whyrec.live.state import State
from whyrec.live.store_settings import StoreSettings
from whyrec.live.trends import LiveTrends


class LiveReader(ExitStack):
    """An artifacts folder's live store and archive. It writes nothing. Close it after use."""

    def __init__(self, artifacts: Path, *, use_redis: bool = True) -> None:
        """With `use_redis=False`, WHYREC_REDIS_URL is ignored, as a temporary folder needs."""
        super().__init__()
        self._log = LiveLog(artifacts, None if use_redis else StoreSettings())
        self.callback(self._log.close)
        self._is_open = False

    def refresh(self) -> State:
        """The item edits and deletions as they stand now. Call it before reading histories.

        Raises `StoreMismatchError` if the store is not, or is no longer, the folder's.
        """
        log = self._log
        if log.redis is None:
            log.check(must_be_durable=False)
        elif not log.redis.owner or log.redis.stored_owner() != log.redis.owner:
            self._is_open = False
        if self._is_open:
            return log.catch_up()
        log.open()
        self._is_open = True
        return log.state

    def follow(self, trends: LiveTrends) -> None:
        """Count in `trends` the events that it lacks. Call `refresh` first."""
        trends.follow(self._log)

    def history(self, catalogue: Catalogue, user: str) -> tuple[History, list[str]]:
        """A user's present history, and the ids in their events that the catalogue lacks."""
        [events] = self._log.events_since(Position.of(catalogue.bundle.manifest), [user])
        return merged_history(catalogue, user, events, self._log.state.deletion(user))

    def histories(
        self, catalogue: Catalogue, users: list[str] | None = None
    ) -> Iterator[tuple[str, int | History]]:
        """Each user with their history or, where that is still the bundle's, just their row.

        With no `users`: the trained users, then those who only have live events.
        """
        bundle, trained = catalogue.bundle, catalogue.bundle.users
        changed = self._log.users_since(Position.of(bundle.manifest))
        changed |= self._log.state.deleted_users(bundle)
        everyone = [*trained.ids, *sorted(changed.difference(trained.ids))]
        for user in everyone if users is None else users:
            if user not in changed and (row := trained.index(user)) is not None:
                yield user, row
                continue
            history, _ = self.history(catalogue, user)
            if users is not None or len(history) or history.user_index is not None:
                yield user, history
