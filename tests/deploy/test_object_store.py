"""Every command on s3:// URLs, against a real S3-compatible server."""

import json
import shutil
import subprocess
from contextlib import closing, nullcontext

import pytest

from tests.support.bundles import make_artifacts
from tests.support.cli import WHYREC, whyrec
from tests.support.redis import RedisServer
from tests.support.server import Server, eventually
from whyrec import remote
from whyrec.errors import BundleError, TrainingError
from whyrec.live.archive import Archive
from whyrec.live.records import Event
from whyrec.live.sqlite_store import SqliteStore
from whyrec.remote import artifacts as remote_artifacts
from whyrec.remote import locations
from whyrec.remote.bucket import Bucket, TransferError
from whyrec.storage import versions

QUICK = ["--models", "kgat", "--set", "kgat.epochs=10", "--set", "kgat.temperature=0.15"]
QUICK += ["--device", "cpu", "--force"]
ITEMS = list("abcdef")
LIKES = [("ann", "a", "like"), ("ann", "b", "like"), ("bob", "b", "like"), ("bob", "c", "like")]
FACTS = [(item, "genre", "drama") for item in ITEMS]


def publish(url):
    with remote.for_training(url) as folder:
        return make_artifacts(folder, ITEMS, LIKES, FACTS).version


def pointer(s3, url):
    return s3.cat_file(f"{url}/CURRENT").decode().strip()


def names(s3, url):
    return sorted(path.rpartition("/")[2] for path in s3.find(url))


def collect(folder, user, scratch):
    """Archive one event, as a training run does."""
    with closing(SqliteStore(scratch)) as store, closing(Archive(folder)) as archive:
        store.append([Event(user, "a", "like")])
        archive.collect(store)


def archived_users(url):
    with remote.for_reading(url) as folder, closing(Archive(folder)) as archive:
        return archive.users(after_run=0)


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


def test_feedback_survives_training_trimming_and_a_rollback(s3, url, redis, sample_data):
    data, out, env = f"{url}/data", f"{url}/artifacts", {"WHYREC_REDIS_URL": redis.url}
    s3.put(f"{sample_data}/", data, recursive=True)
    keys = {"WHYREC_CACHE_SECONDS": "0"}
    with Server(out, "--wait-for-model", env=env | keys, probe="/health/live") as server:

        def serves(version):
            return eventually(lambda: server.http.get("/model").json().get("version") == version)

        def history(user):
            return [entry["item"] for entry in server.http.get(f"/users/{user}").json()["history"]]

        assert server.http.get("/health/ready").status_code == 503
        printed = whyrec("train", data, "--out", out, *QUICK, env=env).stdout
        first = pointer(s3, out)
        assert f"Report: {out}/versions/{first}/report.html" in printed
        serves(first)
        events = [{"user": user, "item": "1", "type": "like"} for user in ("stays", "leaves")]
        assert server.http.post("/feedback", json=events).status_code < 300

        whyrec("train", data, "--out", out, *QUICK, env=env)
        serves(pointer(s3, out))
        eventually(lambda: not redis.client.keys("*:events"))
        assert history("stays") == ["1"]
        assert sorted(archived_users(out)) == ["leaves", "stays"]

        whyrec("versions", "use", first, "--artifacts", out)
        serves(first)
        assert history("stays") == ["1"]
        assert server.http.delete("/users/leaves").json()["archive_purged"] is False
        assert history("leaves") == []

        whyrec("train", data, "--out", out, *QUICK, env=env)
        serves(pointer(s3, out))
        assert history("stays") == ["1"]
    assert archived_users(out) == ["stays"]
    assert len(names(s3, f"{out}/live")) == 1


def test_commands_answer_as_they_do_from_a_folder(s3, url, tmp_path):
    make_artifacts(tmp_path / "local", ITEMS, LIKES, FACTS)
    s3.put(f"{tmp_path}/local/", url, recursive=True)
    for command in (["recommend", "ann", "--explain"], ["explain", "ann", "c"], ["versions"]):
        expected = whyrec(*command, "--artifacts", tmp_path / "local").stdout
        assert whyrec(*command, "--artifacts", url).stdout == expected != ""
    whyrec("export", "--artifacts", tmp_path / "local", "--out", tmp_path / "lists.csv")
    whyrec("export", "--artifacts", url, "--out", f"{url}/lists.csv")
    assert s3.cat_file(f"{url}/lists.csv") == (tmp_path / "lists.csv").read_bytes()


def test_a_single_data_file_and_a_file_elsewhere(s3, url):
    s3.pipe_file(f"{url}/log [1].csv", b"user,item\nann,a\nbob,b\n")
    s3.pipe_file(f"{url}/other/films.csv", b"item,title\na,A\nb,B\nc,C\n")
    printed = whyrec("check", f"{url}/log [1].csv", "--items", f"{url}/other/films.csv", "--json")
    counts = json.loads(printed.stdout)["counts"]
    assert (counts["users"], counts["items"]) == (2, 3)


def test_a_killed_run_resumes_on_another_machine(s3, url, sample_data, tmp_path, monkeypatch):
    command = [WHYREC, "train", sample_data, "--out", url, *QUICK]
    for setting in ("checkpoint_seconds=1", "kgat.epochs=100000", "kgat.patience=100000"):
        command += ["--set", setting]
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def kill_when(condition):
        with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as run:
            try:
                eventually(condition, 120)
            finally:
                run.kill()

    kill_when(lambda: len(names(s3, f"{url}/checkpoints")) > 1)  # run.json, and a checkpoint.
    kill_when(lambda: "resuming from the checkpoint" in (tmp_path / "log").read_text())
    with remote.for_training(url) as folder:
        shutil.rmtree(folder / "checkpoints")  # As a run that finishes does.
    assert names(s3, f"{url}/checkpoints") == []


def test_the_pointer_moves_last(s3, url, monkeypatch, tmp_path):
    order, put = [], Bucket.put

    def record(bucket, path, *arguments, **options):
        order.append(path.name)
        put(bucket, path, *arguments, **options)

    with remote.for_training(url) as folder:
        monkeypatch.setattr(Bucket, "put", record)
        collect(folder, "ann", tmp_path)
        make_artifacts(folder, ITEMS, LIKES)
    assert [order[0], *order[-2:]] == ["archive-000001.sqlite", "manifest.json", "CURRENT"]


def test_a_refused_model_is_kept_but_not_served(s3, url):
    first = publish(url)

    def train_and_refuse():
        with remote.for_training(url) as folder:
            second = make_artifacts(folder.with_name("side"), ITEMS, LIKES[:1])
            second.folder.rename(versions.version_folder(folder, second.version))
            raise TrainingError(second.version)

    with pytest.raises(TrainingError) as refusal:
        train_and_refuse()
    assert pointer(s3, url) == first
    whyrec("versions", "use", str(refusal.value), "--artifacts", url)
    assert pointer(s3, url) != first


@pytest.mark.parametrize("is_retried_at_once", [True, False])
def test_an_upload_whose_reply_was_lost_is_not_taken_for_a_rivals(
    tmp_path, monkeypatch, is_retried_at_once
):
    files = pytest.importorskip("fsspec").filesystem("memory")  # So that it needs no server.
    url = f"memory://{tmp_path.name}"
    copy, put = remote_artifacts.RemoteArtifacts(bucket := Bucket(url, tmp_path)), Bucket.put

    def lose_the_reply(*arguments, **options):
        monkeypatch.setattr(Bucket, "put", put)
        put(*arguments, **options)
        if is_retried_at_once:
            return put(*arguments, **options)
        raise TransferError("The connection was reset.")

    collect(bucket.local, "ann", tmp_path / "store")
    monkeypatch.setattr(Bucket, "put", lose_the_reply)
    with nullcontext() if is_retried_at_once else pytest.raises(TransferError, match="reset"):
        copy.push_run()
    collect(bucket.local, "bob", tmp_path / "store")
    version = make_artifacts(bucket.local, ITEMS, LIKES).version
    copy.push_run()
    assert (pointer(files, url), archived_users(url)) == (version, ["ann", "bob"])
    assert len(names(files, f"{url}/live")) == 1


def test_two_runs_cannot_drop_each_others_feedback(s3, url, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(locations, "POLL_SECONDS", 600)

    def train(user, meanwhile):
        with remote.for_training(url) as folder:
            collect(folder, user, tmp_path_factory.mktemp("store"))
            make_artifacts(folder, ITEMS, LIKES)
            meanwhile()

    with pytest.raises(TransferError, match="Another run"):
        train("slow", lambda: train("quick", lambda: None))
    assert archived_users(url) == ["quick"]
    assert names(s3, f"{url}/versions").count("manifest.json") == 1


def test_a_replica_keeps_its_model_when_the_next_is_damaged(s3, url, redis):
    first = publish(url)
    with Server(url, "--workers", "2", env={"WHYREC_REDIS_URL": redis.url}) as server:
        with remote.for_training(f"{url}-side") as folder:
            second = make_artifacts(folder, ITEMS, LIKES)
            (second.folder / "titles.json").write_text("[]")
            s3.put(f"{second.folder}/", f"{url}/versions/{second.version}", recursive=True)
        refusal = whyrec("versions", "use", second.version, "--artifacts", url, ok=False).stderr
        assert f"damaged at {url}/versions/{second.version}/titles.json" in refusal
        assert pointer(s3, url) == first
        s3.pipe_file(f"{url}/CURRENT", second.version.encode())
        eventually(lambda: "checksum does not match" in server.logs())
        assert server.http.get("/recommend/ann").json()["model"] == first
        third = publish(url)
        eventually(lambda: server.http.get("/recommend/ann").json()["model"] == third)


def test_a_replica_keeps_two_versions(url, tmp_path):
    copy = remote_artifacts.RemoteArtifacts(bucket := Bucket(url, tmp_path))
    published = []
    for _ in range(3):
        published.append(publish(url))
        copy.follow()
    assert {path.name for path in (bucket.local / "versions").iterdir()} == set(published[1:])


def test_prune_spares_the_current_version_and_a_running_upload(s3, url, monkeypatch):
    _, current = publish(url), publish(url)
    s3.pipe_file(f"{url}/versions/29990101-000000-abcdef/titles.json", b"[]")
    whyrec("versions", "prune", "--keep", "0", "--artifacts", url)
    kept = {path.split("/")[-2] for path in s3.find(f"{url}/versions")}
    assert kept == {current, "29990101-000000-abcdef"}
    monkeypatch.setattr(versions, "STALE_SECONDS", -60)
    with remote.for_managing(url, current) as folder:
        versions.prune(folder, 0)
    assert {path.split("/")[-2] for path in s3.find(f"{url}/versions")} == {current}


def test_a_pointer_cannot_name_a_folder_outside_the_copy(s3, url):
    s3.pipe_file(f"{url}/CURRENT", b"../../elsewhere")
    with pytest.raises(BundleError, match="names no version"), remote.for_reading(url):
        pass


def test_mistakes_get_one_message_that_names_the_url(s3, url, sample_data):
    wrong_key = {"AWS_SECRET_ACCESS_KEY": "wrong"}
    for arguments, env, expected in [
        (["recommend", "ann", "--artifacts", url], {}, f"no trained model in {url}."),
        (["recommend", "ann", "--artifacts", url], wrong_key, f"Cannot read {url}/CURRENT"),
        (["check", url], {}, f"{url} is not a file"),
        (["train", sample_data, "--out", url], wrong_key, f"Cannot write {url}:"),
        (["serve", "--artifacts", url, "--port", "0"], {}, "needs WHYREC_REDIS_URL"),
        (["versions", "--artifacts", "nothing://a/b"], {}, "nothing://a/b cannot be opened"),
    ]:
        message = whyrec(*arguments, ok=False, env=env).stderr
        assert expected in message
        assert message.count("\n") == 1
