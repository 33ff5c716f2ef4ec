"""The promotion check: on the data, on quality, and in whole runs."""

import random
import tarfile
from pathlib import Path

import polars as pl
import pytest

from tests.support import quick
from tests.support.bundles import make_artifacts
from whyrec.errors import PromotionError
from whyrec.feedback import Kind
from whyrec.live.records import Event
from whyrec.storage import versions
from whyrec.training import pipeline
from whyrec.training.data.live_rows import LiveRows
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.promotion import check_promotion, compare_data, file_counts, quality_objections

DAY, FIRST_DAY = 86_400, 1_700_000_000


def simulated(first_day=0, last_day=100):
    """(user, item, event, time): 120 users each buy 15 items of one of 6 groups over 100 days."""
    rng = random.Random(0)
    rows = [
        (f"u{user}", f"i{user % 6 * 20 + item}", "purchase", rng.uniform(0, 100))
        for user in range(120)
        for item in rng.sample(range(20), 15)
    ]
    kept = [row for row in rows if first_day <= row[3] < last_day]
    return [(*row[:3], FIRST_DAY + int(row[3] * DAY)) for row in kept]


def shuffled(rows, column):
    values = random.Random(1).sample([row[column] for row in rows], len(rows))
    return [(*row[:column], v, *row[column + 1 :]) for row, v in zip(rows, values, strict=True)]


def frame(rows):
    return pl.DataFrame(rows, ["user", "item", "event", "timestamp"], orient="row")


def dataset(files, live=()):
    return load_dataset(frame(files), ReadOptions(), LiveRows([Event(*row) for row in live]))


def serve(artifacts, rows, **fields):
    """As in a bundle of release 0.2.0, the manifest has no counts of the files' rows."""
    return make_artifacts(artifacts, sorted({row[1] for row in rows}), rows, **fields)


def objections(artifacts, files):
    return " ".join(check_promotion(artifacts, dataset(files), {}, 0, force=False).objections)


GOOD = simulated()
JUNK = [("bot", f"made up {n}", "click", FIRST_DAY) for n in range(5000)]
BROKEN = {
    "users shuffled": (shuffled(GOOD, 0), "histories changed"),
    "items shuffled": (shuffled(GOOD, 1), "histories changed"),
    "one user": ([("guest", *row[1:]) for row in GOOD], "users in the files fell from 120 to 1."),
    "swapped": ([(item, user, *rest) for user, item, *rest in GOOD], "look swapped"),
    "cut": (GOOD[:180], "rows in the files fell from 1,800 to 180."),
    "only the last days": (simulated(90), "rows in the files fell"),
    "few items": ([(u, i[:2], *rest) for u, i, *rest in GOOD], "items in the files fell"),
    "new user ids": ([(f"x{user}", *rest) for user, *rest in GOOD], "Only 0% of the serving"),
    "new item ids": ([(u, f"x{i}", *rest) for u, i, *rest in GOOD], "only 0% of a user's"),
    "likes inverted": ([GOOD[0], *((u, i, "dislike", t) for u, i, _, t in GOOD[1:])], "histories"),
}


@pytest.mark.parametrize(("rows", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_export_is_refused_with_what_changed(tmp_path, rows, message):
    serve(tmp_path, GOOD)
    assert message in objections(tmp_path, rows)


SOUND = {
    "the same": ((0, 100), (0, 100)),
    "fivefold growth": ((0, 20), (0, 100)),
    "a rolling window": ((0, 50), (30, 80)),
    "windows that do not overlap": ((0, 50), (50, 100)),
}


@pytest.mark.parametrize(("before", "now"), SOUND.values(), ids=SOUND)
def test_ordinary_new_data_passes(tmp_path, before, now):
    serve(tmp_path, simulated(*before))
    assert objections(tmp_path, simulated(*now)) == ""


def live_objections(serving, files, live):
    posted = [Event(*row) for row in live]
    return " ".join(compare_data(serving, dataset(files, live), posted).objections())


def test_live_feedback_does_not_hide_a_cut_file(tmp_path):
    live = [(f"new {user}", *rest) for user, *rest in GOOD]
    found = live_objections(serve(tmp_path, GOOD), GOOD[:180], live)
    assert "rows in the files fell from 1,800 to 180." in found


def test_live_feedback_in_the_serving_model_is_not_expected_in_the_files(tmp_path):
    visitors = [(f"visitor {n}", "i1", "click", FIRST_DAY + DAY) for n in range(500)]
    live = [*JUNK, *visitors]
    assert live_objections(serve(tmp_path, [*GOOD, *live]), GOOD, live) == ""
    recorded = serve(tmp_path, [*GOOD, *live], counts=file_counts(dataset(GOOD, live)))
    assert live_objections(recorded, GOOD, visitors) == "", "The bot was deleted."


def test_a_damaged_current_version_gives_way_to_the_one_before(tmp_path):
    earlier, current = serve(tmp_path, GOOD), serve(tmp_path, GOOD)
    (current.folder / "users.json").write_text("[]")
    assert "fell" in objections(tmp_path, GOOD[:180])
    assert objections(tmp_path, GOOD) == ""
    (earlier.folder / "manifest.json").unlink()
    assert objections(tmp_path, GOOD[:180]) == ""


def test_a_bundle_of_release_0_2_0_is_compared_like_any_other(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released" / "0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    bundle = versions.open_current(artifacts := tmp_path / "artifacts")
    rows = [
        (user, bundle.items[item], Kind(kind).name.lower(), None)
        for index, user in enumerate(bundle.users.ids)
        for history in [bundle.histories[index]]
        for item, kind in zip(history.items, history.kinds, strict=True)
    ]
    assert objections(artifacts, rows) == ""
    assert "histories changed" in objections(artifacts, shuffled(rows, 0))
    assert "rows in the files fell" in objections(artifacts, rows[::10])


def metrics(ours, popular):
    return {"valid": {"ndcg@20": ours}, "valid_popularity": {"ndcg@20": popular}}


@pytest.mark.parametrize(
    ("now", "n_users", "message"),
    [
        (metrics(0.032, 0.031), 500, "fell from 0.2400 to 0.0320"),
        (metrics(0.130, 0.200), 500, "0.1300, is below the popular list's 0.2000"),
        (metrics(0.002, 0.0005), 500, "fell from 0.2400 to 0.0020"),
        (metrics(0.130, 0.125), 500, "fell from 0.2400 to 0.1300"),
        (metrics(0.200, 0.060), 500, None),
        (metrics(0.250, 0.240), 500, None),  # One item is all the rage.
        (metrics(0.100, 0.025), 500, None),  # A harder season, for the popular list too.
        (metrics(0.110, 0.120), 20, None),  # Too few users to tell.
        ({}, 0, None),
    ],
)
def test_quality_is_compared_with_the_serving_model_and_the_popular_list(now, n_users, message):
    found = quality_objections(metrics(0.24, 0.06), now, n_users)
    assert (message in " ".join(found)) if message else found == []


def beside(ours, popular, **others):
    return metrics(ours, popular) | {f"valid_{k}": {"ndcg@20": v} for k, v in others.items()}


def feed(ours, live, frozen=0.03):
    return beside(frozen, 0.03, replay=ours, live_trends=live)


@pytest.mark.parametrize(
    ("before", "now", "message"),
    [
        (beside(0.24, 0.06, item_knn=0.2), beside(0.17, 0.06, item_knn=0.22), "item-kNN rule's"),
        (beside(0.24, 0.06), beside(0.17, 0.06, item_knn=0.22), "item-kNN rule's"),
        (beside(0.24, 0.06, item_knn=0.2), beside(0.205, 0.06, item_knn=0.22), None),  # Noise.
        # The serving model was as far behind, whether or not its release measured the rule.
        (beside(0.17, 0.06, own_orders=0.3), beside(0.17, 0.06, own_orders=0.3), None),
        (beside(0.17, 0.06), beside(0.17, 0.06, own_orders=0.3), None),
        # Noise in place of data takes item-kNN down too.
        (beside(0.24, 0.06, item_knn=0.25), beside(0.06, 0.06, item_knn=0.061), "fell from"),
        # A feed is judged in the replay, and not by how a frozen model does.
        (feed(0.5, 0.46), feed(0.5, 0.46, frozen=0.005), None),
        (feed(0.5, 0.46), feed(0.35, 0.46), "below the live trends rule's 0.4600"),
        (feed(0.5, 0.46), feed(0.25, 0.25), None),  # A harder week.
        (beside(0.03, 0.03), feed(0.40, 0.46), None),
        # Trends gain most over a broken model, and must not hide that it is broken.
        (beside(0.24, 0.06), feed(0.08, 0.08), "fell from 0.2400 to 0.0300"),
    ],
)
def test_quality_is_compared_with_the_strongest_rule(before, now, message):
    found = quality_objections(before, now, 2000)
    assert (message in " ".join(found)) if message else found == []


@pytest.fixture(params=["folder", "URL"])
def artifacts(request, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "add_indices", lambda folder: None)
    if request.param == "folder":
        return str(tmp_path)
    pytest.importorskip("fsspec", reason="Needs the s3 extra.")
    return f"memory://{tmp_path.name}"


def statuses(artifacts):
    with pipeline.remote.for_managing(artifacts) as folder:
        return ["*" * one.is_current + one.status for one in versions.list_versions(folder)]


def test_whole_runs_are_refused_forced_or_left_as_candidates(artifacts):
    quick.train(frame(GOOD), artifacts)
    with pytest.raises(PromotionError, match=f"(?s)histories changed.*--artifacts {artifacts}$"):
        quick.train(frame(shuffled(GOOD, 0)), artifacts)
    quick.train(frame(GOOD), artifacts, job={"switch": False, "seed": 1})
    assert statuses(artifacts) == ["*accepted", "refused", "accepted"]
    forced = quick.train(frame(GOOD[:180]), artifacts, job={"force": True})
    assert forced.promotion["objections"]
    assert statuses(artifacts) == ["accepted", "refused", "accepted", "*accepted"]
