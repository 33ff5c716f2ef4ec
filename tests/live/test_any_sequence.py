"""Over any sequence of operations, histories and hidden items equal a plain model's.

Everything is real but the fit of the model: the service's writes and reads, both stores, the
archive, the reading of files, the export of bundles, trimming, rollbacks and pruning.
"""

import asyncio
import itertools
import math
import random
from typing import NamedTuple

import pytest

from tests.support import bundles
from tests.support.redis import RedisServer
from whyrec.app import replica as replica_module
from whyrec.app import writes
from whyrec.app.histories import subject_of
from whyrec.app.schemas import Feedback
from whyrec.app.settings import Settings
from whyrec.feedback import TYPE_NAMES
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.live.erasure import versions_with_deleted_users
from whyrec.live.moving import move_store
from whyrec.live.reader import LiveReader
from whyrec.live.store_settings import StoreSettings
from whyrec.storage import versions
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.export import write_bundle
from whyrec.training.live import read_live

USERS, ITEMS = ["ann", "b/ob:{x}", "cat"], ["a", "b", "c"]
TYPES = ["like", "dislike", "view", "skip", "undo", *["purchase", "return"] * 2]
AUTHORITY = {"like": 2, "dislike": 2, "purchase": 1, "view": 0, "skip": 0}
DAY, LONG_AGO = 86_400, 1_000_000_000
N_STEPS = 120


class Happened(NamedTuple):
    time: float
    user: str
    item: str
    type: str
    quantity: int


def plain_history(events):
    """{item: the type that counts} and the returned items, by reading the events in order."""
    history, withheld = {}, set()
    for item in ITEMS:
        standing, n_held, is_returned = [], 0, False
        for event in sorted(one for one in events if one.item == item):
            if event.type == "undo":
                standing, n_held, is_returned = [], 0, False
            elif event.type == "return":
                n_held, is_returned = max(n_held - event.quantity, 0), True
                standing = [type_ for type_ in standing if n_held or type_ != "purchase"]
            else:
                standing.append(event.type)
                n_held += event.quantity * (event.type == "purchase")
                is_returned &= event.type != "like"
        if standing:
            history[item] = max(reversed(standing), key=AUTHORITY.get)
        if is_returned and not n_held:
            withheld.add(item)
    return history, withheld


def served(catalogue, history):
    entries = zip(history.items.tolist(), history.types.tolist(), strict=True)
    withheld = {catalogue.item_id(item) for item in history.withheld.tolist()}
    return {catalogue.item_id(item): TYPE_NAMES[type_] for item, type_ in entries}, withheld


class World:
    """Each public method but `check` is one operation, on the product and on the model."""

    def __init__(self, folder, redis, uses_redis, rng, run, monkeypatch):
        self.artifacts, self.file = folder / "artifacts", folder / "events.csv"
        self.redis, self.rng, self.run, self.monkeypatch = redis, rng, run, monkeypatch
        self.replica, self.url = None, redis.url if uses_redis else None
        # Days far apart, so that only the copies that `export` makes can be taken for copies.
        self.days = iter(rng.sample(range(0, 6000, 3), 2000))
        self.clock = itertools.count(2 * LONG_AGO)
        self.posted, self.requests, self.deleted, self.hidden = [], [], set(), set()
        self.file_only, self.exported, self.file_only_of = [], set(), {}
        self._use_store()
        self.train()

    def send(self):
        request = []
        for _ in range(self.rng.randint(1, 4)):
            event = self._event(TYPES)
            fields = {"timestamp": event.time} if self.rng.random() < 0.5 else {}
            if self.rng.random() < 0.5:
                fields["id"] = str(next(self.clock))
            request.append(Feedback(**dict(list(event._asdict().items())[1:]), **fields))
            if "timestamp" not in fields:
                self.posted.append(event._replace(time=next(self.clock)))
            elif event.user not in self.deleted:
                self.posted.append(event)
        self.requests.append([one for one in request if one.id or one.timestamp])
        self.run(writes.record_feedback(self.replica, request))

    def retry(self):
        if self.requests:
            self.run(writes.record_feedback(self.replica, self.rng.choice(self.requests)))

    def add_file_row(self):
        self.file_only.append(self._event([type_ for type_ in TYPES if type_ != "undo"]))

    def export(self):
        """The shop's own export has the posted events too, in local time."""
        self.exported |= {
            event._replace(time=event.time + 3 * 3600)
            for event in self.posted
            if event.time < 2 * LONG_AGO and event.type != "undo"
        }

    def edit(self):
        item = self.rng.choice(ITEMS)
        edit = self.rng.choice(
            [None, ItemEdit("New"), *(ItemEdit(hidden=h) for h in (True, False))]
        )
        self.run(writes.edit_items(self.replica, [(item, edit)]))
        if edit is None or edit.hidden is not None:
            self.hidden = self.hidden | {item} if edit and edit.hidden else self.hidden - {item}

    def delete(self):
        self.deleted.add(user := self.rng.choice(USERS))
        self.posted = [event for event in self.posted if event.user != user]
        self.run(writes.delete_user(self.replica, user))

    def train(self, is_served=True, is_quiet=False):
        others = [
            Happened(LONG_AGO + n, f"other{n % 4}", ITEMS[n % 3], "like", 1) for n in range(12)
        ]
        rows = [*others, *self.file_only, *self.exported]
        self.rng.shuffle(rows)
        lines = ["timestamp,user,item,event,quantity", *(",".join(map(str, r)) for r in rows)]
        self.file.write_text("\n".join(lines), "utf-8")
        before = versions.pointed_at(self.artifacts)
        live, position = read_live(self.artifacts)
        if self.replica and not is_quiet and self.rng.random() < 0.3:
            self.send()  # While the model is being fitted.
        dataset = load_dataset(self.file, ReadOptions(), live)
        log = split_for_training(dataset, ReadOptions(), 0).log

        def write(folder, manifest, _inventory, _rows, parts):
            write_bundle(folder, manifest, dataset.inventory, dataset.rows, parts, log)

        self.monkeypatch.setattr(bundles, "write_bundle", write)
        made = bundles.make_artifacts(self.artifacts, ITEMS, [("u", "a", "like")], live=position)
        self.file_only_of[made.version] = list(self.file_only)
        if not is_served:
            versions.switch_to(self.artifacts, before)
        self._follow()

    def train_and_refuse(self):
        self.train(is_served=False)

    def roll_back(self):
        versions.use(
            self.artifacts, self.rng.choice(versions.list_versions(self.artifacts)).version
        )
        self._follow()

    def prune(self):
        erased = versions_with_deleted_users(self.artifacts)
        versions.prune(self.artifacts, self.rng.randint(0, 2), erased)

    def restart(self):
        self.stop()
        self._follow()

    def change_store(self):
        self.stop()
        old, self.url = self.url, None if self.url else self.redis.url
        if old or self.redis.client.dbsize():  # From SQLite to a new Redis, serving moves the data.
            move_store(self.artifacts, StoreSettings(old), StoreSettings(self.url))
        self._use_store()
        self._follow()

    def lose_redis_after_a_training(self):
        self.train(is_served=self.rng.random() < 0.5, is_quiet=True)
        if self.rng.random() < 0.5:
            self.stop()
        self.redis.client.flushall()
        self._follow()

    def check(self):
        snapshot = self.replica.snapshot
        in_file = [e for e in self.file_only_of[snapshot.version] if e.user not in self.deleted]
        with LiveReader(self.artifacts) as reader:
            offline = Catalogue(snapshot.bundle).edited(reader.refresh().edits_for(snapshot.bundle))
            exported = {
                user: snapshot.bundle.histories[found] if isinstance(found, int) else found
                for user, found in reader.histories(offline, USERS)
            }
        for catalogue in (snapshot.catalogue, offline):
            assert {
                item for item in ITEMS if catalogue.hidden[catalogue.index(item)]
            } == self.hidden
        for user in USERS:
            expected = plain_history([e for e in [*in_file, *self.posted] if e.user == user])
            subject = self.run(self._subject(user))
            assert not subject.degraded
            assert served(snapshot.catalogue, subject.history) == expected, user
            assert served(offline, exported[user]) == expected, user

    def stop(self):
        if self.replica:
            self.run(self.replica.close())
        self.replica = None

    def _event(self, types):
        user, item, type_ = map(self.rng.choice, (USERS, ITEMS, types))
        return Happened(LONG_AGO + DAY * next(self.days), user, item, type_, self.rng.randint(1, 2))

    def _use_store(self):
        self.monkeypatch.setenv("WHYREC_REDIS_URL", self.url or "")

    def _follow(self):
        if self.replica is None:
            self.replica = replica_module.Replica(self.artifacts, Settings(store_timeout_seconds=9))
        for step in (self.replica.follow_store, self.replica.follow_model):
            self.run(step())
        self.run(self.replica.catch_up(math.inf))
        if self.rng.random() < 0.7:  # Otherwise the store still holds what the model has learned.
            self.run(self.replica.trim_store())

    async def _subject(self, user):
        lookup = await self.replica.store_client.look((user, ""))
        return await subject_of(self.replica, self.replica.snapshot, user, lookup)


OPERATIONS = {
    World.send: 10,
    World.retry: 4,
    World.add_file_row: 3,
    World.export: 1,
    World.edit: 3,
    World.delete: 0.7,
    World.train: 2,
    World.train_and_refuse: 1,
    World.roll_back: 2,
    World.prune: 0.7,
    World.restart: 1,
    World.change_store: 0.7,
    World.lose_redis_after_a_training: 1,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first_store", ["sqlite", "redis"])
def test_histories_and_hidden_items_equal_a_plain_models(tmp_path, monkeypatch, first_store, seed):
    # Loading a model need not be gentle or tidy here, and that would take most of the time.
    monkeypatch.setattr(replica_module, "gently", replica_module.nullcontext)
    monkeypatch.setattr(replica_module, "tried_out", lambda snapshot: snapshot)
    for method in ("settle", "release", "close"):
        monkeypatch.setattr(replica_module.Heap, method, lambda *_: None)
    rng = random.Random(f"{first_store} {seed}")
    with RedisServer(tmp_path) as redis, asyncio.Runner() as runner:
        world = World(tmp_path, redis, first_store == "redis", rng, runner.run, monkeypatch)
        try:
            for operation in rng.choices(list(OPERATIONS), list(OPERATIONS.values()), k=N_STEPS):
                print(operation.__name__)
                operation(world)
                world.check()
        finally:
            world.stop()
