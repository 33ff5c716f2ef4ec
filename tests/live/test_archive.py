import signal
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.shop import make_shop
from whyrec.live.archive import Archive
from whyrec.live.database import Database
from whyrec.live.erasure import versions_with_deleted_users
from whyrec.live.log import LiveLog
from whyrec.live.records import Event
from whyrec.training.live import read_live

KILLED_IN_A_COMMIT = """
import os, signal, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM events")
db.executemany("INSERT INTO runs VALUES (?)", [(run,) for run in range(20_000)])
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYREC_REDIS_URL", "")
    with closing(LiveLog(tmp_path)) as log:
        log.open_for_serving()
        yield log


def test_a_read_only_replica_reads_past_the_journal_of_a_killed_run(log, tmp_path, monkeypatch):
    log.store.append([Event("ada", "1", "like")])
    run = read_live(tmp_path)[1]["run"]
    file = log.archive.database.path
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_COMMIT, file], check=False)
    journal = file.with_name("archive.sqlite-journal")
    assert (killed.returncode, journal.exists()) == (-signal.SIGKILL, True)
    with closing(Archive(tmp_path)) as replica:
        with monkeypatch.context() as patch:
            patch.setattr(Database, "is_writable", False)
            assert (replica.users(after_run=0), replica.latest_run()) == (["ada"], run)
        assert journal.exists()
        log.store.append([Event("bob", "1", "like")])
        read_live(tmp_path)
        assert replica.users(after_run=run) == ["bob"]


def test_a_resumed_run_gets_the_same_data_unless_a_user_was_deleted(log, tmp_path):
    log.store.append([Event("ada", "1", "like", details={"session": "s", "value": 2.5})])
    first = read_live(tmp_path)
    assert first[0].events[0].details == {"session": "s", "value": 2.5}
    log.store.append([Event("bob", "1", "like")])
    log.store.change({"edited:1": b"true", "hidden:1": b"true"})
    assert read_live(tmp_path, resume=first[1]) == first
    log.delete_user("ada")
    assert [event.user for event in read_live(tmp_path, resume=first[1])[0].events] == ["bob"]
    assert not any(b"ada" in path.read_bytes() for path in (tmp_path / "live").iterdir())


def test_changes_of_a_later_kind_are_archived_and_otherwise_left_alone(log, tmp_path):
    stamp = log.store.change({"scenario:home": b'{"diversity":0.2}'})
    assert read_live(tmp_path)[0].edits == {}
    assert log.archive.changes() == [("scenario:home", b'{"diversity":0.2}', stamp)]


def test_only_the_versions_that_hold_a_deleted_user_must_go(log, tmp_path):
    without = make_shop(tmp_path).version
    holding = make_shop(tmp_path, more_feedback=[("ada", "1", "like")]).version
    log.delete_user("ada")
    assert versions_with_deleted_users(tmp_path) == set()
    make_shop(tmp_path, live=read_live(tmp_path)[1])
    assert versions_with_deleted_users(tmp_path) == {holding} != {without}
