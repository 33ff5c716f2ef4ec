"""Keeps one process's trend counts in step with the event log, which all replicas share."""

from collections.abc import Iterator, Mapping, Sequence
from threading import Lock

import numpy as np

from whyrec.arrays import Floats
from whyrec.feedback import EVENT_MEANINGS, Kind
from whyrec.live.archive import Position
from whyrec.live.log import LiveLog
from whyrec.live.records import Deletion, Event, user_hash
from whyrec.live.state import State
from whyrec.score.trends import MOST_PAIRS, N_FEATURES, WINDOW_SECONDS, TrendCounts, TrendModel
from whyrec.storage.bundle import Bundle

LIKES = {name for name, meaning in EVENT_MEANINGS.items() if meaning.kind == Kind.LIKE}
LEAST_ROOM = 1_000
"""Feedback can add as many items as the model has, or this many if that is more."""
EVENTS_PER_STEP = 2_000


class LiveTrends:
    """The trends for one bundle: its latest trained events, then those of the log. Thread-safe."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        model = TrendModel(np.zeros(N_FEATURES, np.float32), np.array(False))
        model = bundle.part("trends", TrendModel) if bundle.has_part("trends") else model
        self.weights, self._admits_items = model.weights, bool(model.admits_new_items)
        self.is_weighed = bool(self.weights.any())
        """Whether trends are a part of this model's score."""
        self.is_followed = self.is_weighed or self._admits_items
        """Whether anything needs the counts. The first request for `/trending` also sets it."""
        self.arrivals: frozenset[str] = frozenset()
        """The items that only feedback names, and that two users have met."""
        self.revision = ""
        """Text that changes whenever the counts change an answer of `/recommend`."""
        self._counts, self._unknown = TrendCounts[str](), set[str]()
        self._deletions: Mapping[int, Deletion] | None = None
        self._read_until = self._latest = 0
        self._stamps: dict[str, int] = {}
        self._following, self._counting = Lock(), Lock()

    def follow(self, log: LiveLog) -> None:
        """Count the log's new events, and take back those of newly deleted users."""
        with self._following:
            state, is_first = log.state, self._deletions is None
            if self._deletions is None:
                self._count_trained(state)
            elif state.deletions is not self._deletions:
                known = self._deletions
                with self._counting:
                    self._counts.forget(
                        {u for u, one in state.deletions.items() if known.get(u) != one}
                    )
            # Whatever was stamped before the last read's latest event is in the store by now.
            settled = latest = self._latest
            for events in self._all_events(log) if is_first else self._new_events(log):
                latest = max([latest, *(event.stamp for event in events)])
                self._count([e for e in events if e.type in LIKES and not log.is_deleted(e)])
            if latest != self._latest or state.deletions is not self._deletions:
                self._admit()
            self._deletions, self._read_until, self._latest = state.deletions, settled, latest
            if self.is_weighed:
                self.revision = f"{latest} {state.stamp}"
            self._stamps = {user: at for user, at in self._stamps.items() if at > settled}

    def shares(self, liked: Sequence[str], since: float) -> tuple[list[str], Floats]:
        """The rising items, and the `trending` share of each for a user with these items."""
        with self._counting:
            items, features = self._counts.features(liked, since)
        return items, features @ self.weights

    def strengths(self) -> tuple[list[str], Floats]:
        """The items that several people took to, and how strong each one's trend is now."""
        with self._counting:
            return self._counts.strengths()

    def _all_events(self, log: LiveLog) -> Iterator[list[Event]]:
        position = Position.of(self._bundle.manifest)
        users = list(log.users_since(position))
        for start in range(0, len(users), 200):
            yield self._noted(log.events_since(position, users[start : start + 200]))

    def _new_events(self, log: LiveLog) -> Iterator[list[Event]]:
        for users in log.store.users(after=self._read_until):
            after = {user: self._stamps.get(user, self._read_until) for user in users}
            yield self._noted(log.store.events(users, after))

    def _noted(self, by_user: list[list[Event]]) -> list[Event]:
        self._stamps |= {own[-1].user: own[-1].stamp for own in by_user if own}
        return [event for own in by_user for event in own]

    def _count(self, events: list[Event]) -> None:
        for start in range(0, len(events), EVENTS_PER_STEP):
            users, items, _, times, *_ = zip(*events[start : start + EVENTS_PER_STEP], strict=True)
            hashes = {user: user_hash(user) for user in set(users)}
            with self._counting:
                self._counts.add([hashes[user] for user in users], items, times)
            if self._admits_items:
                self._unknown.update(
                    item for item in items if self._bundle.items.index(item) is None
                )

    def _admit(self) -> None:
        room = max(len(self._bundle.items), LEAST_ROOM) - len(self.arrivals)
        with self._counting:
            found = sorted(self._counts.with_several_users(self._unknown))[:room]
        if found:
            self.arrivals |= frozenset(found)
            self._unknown.difference_update(found)
        if len(self._unknown) > MOST_PAIRS:  # An item comes back here with its next event.
            self._unknown.clear()

    def _count_trained(self, state: State) -> None:
        bundle, histories = self._bundle, self._bundle.histories
        latest = np.fmax.reduce(histories.times, initial=-np.inf)
        [entries] = (histories.times > latest - WINDOW_SECONDS).nonzero()
        entries = entries[histories.kinds[entries] == Kind.LIKE.value]
        entries = entries[np.argsort(histories.times[entries], kind="stable")[-MOST_PAIRS:]]
        rows, places = np.unique(
            histories.offsets.searchsorted(entries, "right") - 1, return_inverse=True
        )
        hashes = np.array([user_hash(bundle.users[row]) for row in rows.tolist()], np.uint64)
        items = [bundle.items.ids[item] for item in histories.items[entries].tolist()]
        counts = TrendCounts[str]()
        counts.add(hashes[places].tolist(), items, histories.times[entries].tolist())
        counts.forget(set(map(user_hash, state.deleted_users(bundle))))
        self._counts = counts
