"""The live data of releases 0.1.0 and 0.2.0 is read as it is, and upgraded whole."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.redis import RedisServer
from tests.support.shop import history, make_shop, ok, running
from whyrec.live.archive import Archive
from whyrec.live.database import Database
from whyrec.live.reader import LiveReader
from whyrec.live.store import StoreMismatchError
from whyrec.training.live import read_live

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(params=["0.1.0", "0.2.0"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setenv("WHYREC_REDIS_URL", "")
    with tarfile.open(RELEASED / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "artifacts"


def rows(file, query):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(query).fetchall()


def write_event(client, user, key, item, type_, time, id_, stamp):
    tag = f"whyrec:user:{{{quote(user, safe='')}}}"
    client.hset(f"{tag}:events", key, json.dumps([stamp, round(time * 1e6), item, type_, id_]))
    client.set(f"{tag}:revision", stamp)


def move_to_redis(artifacts, client):
    """Lay out the SQLite store's records as those releases did in Redis."""
    file = artifacts / "live" / "store.sqlite"
    for event in rows(file, "SELECT * FROM events ORDER BY stamp"):
        write_event(client, *event)
    for subject, value, stamp in rows(file, "SELECT * FROM changes"):
        client.hset("whyrec:{shared}:values", subject, value)
        client.zadd("whyrec:{shared}:stamps", {subject: stamp})
    [(changed, trimmed)] = rows(file, "SELECT changed, trimmed FROM marks")
    marks = {"format": 1, "changed": changed, "trimmed": trimmed}
    client.mset({f"whyrec:{{shared}}:{name}": value for name, value in marks.items()})
    file.unlink()


def everything_in(artifacts):
    """The events, the edited items and the deleted users in a folder of format 1."""
    files = [artifacts / "live" / name for name in ("store.sqlite", "archive.sqlite")]
    query = "SELECT user, item, type, round(time, 3) FROM events"
    subjects = [
        subject.partition(":") for (subject,) in rows(files[0], "SELECT subject FROM changes")
    ]
    edited, deleted = ({n for k, _, n in subjects if k == kind} for kind in ("edited", "deleted"))
    return sorted({row for file in files for row in rows(file, query)}), edited, deleted


def assert_training_gets(artifacts, events, edited, deleted):
    live, _ = read_live(artifacts)
    assert sorted((*event[:3], round(event.time, 3)) for event in live.events) == events != []
    assert (set(live.edits), len(live.deletions)) == (edited, len(deleted))


def assert_answers_as_released(artifacts, http):
    for one in json.loads((artifacts.parent / "answers.json").read_bytes()):
        if one["path"].startswith(("/users/", "/recommend/")):
            name = "history" if "history" in one["answer"] else "items"
            answer = ok(http.request(one["method"], one["path"], json=one["body"]))
            assert [e["item"] for e in answer[name]] == [e["item"] for e in one["answer"][name]]


def test_sqlite_is_read_where_it_cannot_be_written_and_upgraded_where_it_can(stored, monkeypatch):
    expected = everything_in(stored)
    before = {path: path.read_bytes() for path in (stored / "live").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(Database, "is_writable", False)
        with running(stored) as http:
            assert_answers_as_released(stored, http)
    assert {path: path.read_bytes() for path in (stored / "live").iterdir()} == before
    with running(stored) as http:
        assert_training_gets(stored, *expected)
        assert_answers_as_released(stored, http)
    assert [rows(path, "PRAGMA user_version") for path in before] == [[(2,)]] * 2


@pytest.mark.parametrize("is_trained_first", [False, True])
def test_redis_is_upgraded_for_its_own_folder_only(stored, tmp_path, monkeypatch, is_trained_first):
    events, edited, deleted = everything_in(stored)
    with RedisServer(tmp_path) as redis:
        move_to_redis(stored, redis.client)
        with LiveReader(stored) as reader, pytest.raises(StoreMismatchError, match="in Redis"):
            reader.refresh()
        monkeypatch.setenv("WHYREC_REDIS_URL", redis.url)
        make_shop(tmp_path / "trial")
        with pytest.raises(StoreMismatchError, match="another artifacts folder"):
            read_live(tmp_path / "trial")
        if is_trained_first:
            assert_training_gets(stored, events, edited, deleted)
        with running(stored, redis_url=redis.url, store_timeout_seconds=5) as http:
            assert_answers_as_released(stored, http)
            assert redis.client.keys("whyrec:user:*") == []
            # During a rolling upgrade, a replica of the old release still takes feedback.
            late = "late/one", events[0][1], "like", 1.7e9
            write_event(redis.client, late[0], "#1", *late[1:], "1", 1_700_000_000_000_000)
            assert_training_gets(stored, sorted([*events, late]), edited, deleted)
            with closing(Archive(stored)) as archive:
                assert len(archive.changes()) >= len(edited) + len(deleted)
            assert history(http, "late%2Fone") == {late[1]: "like"}
