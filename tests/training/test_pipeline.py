"""Whole training runs: isolation from the test file, failures, awkward data, several processes."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.simulated import write_simulated
from tests.support import quick
from tests.support.cli import WHYREC, whyrec
from tests.support.server import free_port
from whyrec.errors import BundleError, DataError, TrainingError
from whyrec.history import History
from whyrec.score.ranking import rank_exactly
from whyrec.storage.versions import current_version, open_current
from whyrec.training.settings import SpectrumSettings

ALL = "kgat,ripple,sigformer"
FLAGS = [flag for value in quick.quick_settings(ALL) for flag in ("--set", value)]


@pytest.fixture
def tables():
    return quick.split_tables(quick.simulated_rows())


def model_files(artifacts):
    manifest = open_current(artifacts).manifest
    files = manifest.checksums.items()
    return manifest.blend, {
        n: checksum for n, checksum in files if not n.startswith(("report", "figures"))
    }


def lists(bundle, k=10):
    histories = (bundle.histories[user] for user in range(len(bundle.users)))
    return [
        (r.items.tolist(), r.scores.tolist()) for r in rank_exactly(bundle.scorer, histories, k)
    ]


def test_changing_the_test_file_changes_nothing_in_the_model(tables, tmp_path):
    others = [("stranger", "unheard of", 1), *((u, i, 1 - label) for u, i, label in tables["test"])]
    figures = []
    for name, test in (("a", tables["test"]), ("b", others)):
        data = quick.write_data(tmp_path / f"data-{name}", {**tables, "test": test})
        figures.append(quick.train(data, tmp_path / name, models=ALL).metrics["test"])
    assert figures[0] != figures[1]
    assert model_files(tmp_path / "a") == model_files(tmp_path / "b")


def test_held_out_rows_are_in_nothing_that_the_model_learned(tables, tmp_path):
    """With every choice fixed, other validation rows on the same ids give the same vectors."""
    fixed = [
        "spectrum.enabled=false",
        *(f"{m}.{s}" for m in ALL.split(",") for s in ("check_every=9", "beta=0")),
    ]
    for name, valid in (("a", tables["valid"]), ("b", tables["test"])):
        data = quick.write_data(
            tmp_path / f"data-{name}", {"train": tables["train"], "valid": valid}
        )
        quick.train(data, tmp_path / name, *fixed, models=ALL)
    first, second = open_current(tmp_path / "a"), open_current(tmp_path / "b")
    assert len(first.histories.items) == len(tables["train"])
    np.testing.assert_array_equal(first.scorer.vectors.history, second.scorer.vectors.history)
    np.testing.assert_array_equal(
        first.scorer.vectors.item_embeddings[:, -4:], second.scorer.vectors.item_embeddings[:, -4:]
    )
    attention = [bundle.scorer.arrays["paths"].step_attention for bundle in (first, second)]
    np.testing.assert_array_equal(*attention)


def test_one_seed_gives_one_model_whatever_the_hash_seed_and_the_bundle_stands_alone(tmp_path):
    data = quick.write_data(tmp_path / "data", {"ratings": quick.simulated_rows()})
    (tmp_path / "app.py").write_text("raise SystemExit('a module of the user')")
    (tmp_path / "training.py").write_text("raise SystemExit('a module of the user')")
    for name in ("1", "2"):
        whyrec(
            "train",
            data,
            "--out",
            name,
            *FLAGS,
            "--device",
            "cpu",
            env={"PYTHONHASHSEED": name},
            cwd=tmp_path,
        )
    shutil.rmtree(data)
    first, second = open_current(tmp_path / "1"), open_current(tmp_path / "2")
    assert first.manifest.metrics == second.manifest.metrics
    assert lists(first) == lists(second)
    assert (
        first.items[lists(first)[0][0][0]]
        in whyrec("recommend", "u0", "--artifacts", tmp_path / "1").stdout
    )

    (second.folder / "items.json").write_text(str(first.items.ids[::-1]).replace("'", '"'))
    with pytest.raises(BundleError, match=r"items\.json: its checksum"):
        open_current(tmp_path / "2")


def test_a_loss_that_is_not_finite_exports_nothing_and_keeps_the_last_model(tables, tmp_path):
    data, out = quick.write_data(tmp_path / "data", tables), tmp_path / "out"
    good = quick.train(data, out).version
    error = whyrec(
        "train", data, "--out", out, *FLAGS, "--set", "kgat.learning_rate=1e30", ok=False
    )
    assert "The loss of kgat stopped being finite" in error.stderr
    assert current_version(out) == good
    assert [folder.name for folder in (out / "versions").iterdir()] == [good]


def test_a_run_that_fails_while_exporting_keeps_the_last_model(tables, tmp_path, monkeypatch):
    data, out = quick.write_data(tmp_path / "data", tables), tmp_path / "out"
    good = quick.train(data, out).version
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(TrainingError, match="search indices"):
        quick.train(data, out)
    assert open_current(out).version == good
    assert [folder.name for folder in (out / "versions").iterdir()] == [good]


AWKWARD = {
    "one row": [("u", "a", 1)],
    "one user": [("u", f"i{n}", n % 2) for n in range(30)],
    "one item": [(f"u{n}", "a", 1) for n in range(300)],
    "everyone has seen everything": [(f"u{u}", f"i{i}", 1) for u in range(120) for i in range(8)],
    "one row each": [(f"u{n}", f"i{n}", 1) for n in range(400)],
}


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("rows", AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_trains_to_finite_scores(rows, recipe, tmp_path):
    data = tmp_path / "ratings.csv"
    data.write_text("user,item,label\n" + "".join(f"{u},{i},{label}\n" for u, i, label in rows))
    manifest = quick.train(data, tmp_path / "out", models=ALL, recipe=recipe)
    bundle = open_current(tmp_path / "out")
    queries = [bundle.scorer.query(h) for h in (bundle.histories[0], History.of())]
    assert np.isfinite(bundle.scorer.all_scores(queries)).all()
    assert len(lists(bundle, 1000)[0][0]) == len(bundle.items) - len(bundle.histories[0])
    assert any("no facts" in note for note in manifest.notes)
    assert any("no negative edges" in note for note in manifest.notes) == all(r[2] for r in rows)


def test_a_user_who_liked_only_items_without_facts_still_gets_ripples(tables, tmp_path):
    data = quick.write_data(tmp_path / "data", tables)
    (data / "items.csv").write_text(
        "item,kind\n" + "".join(f"<i>{n},kind {n % 6}\n" for n in range(60))
    )
    quick.train(data, tmp_path / "out", "ripple.epochs=20", models="ripple")
    bundle = open_current(tmp_path / "out")
    history = History.of(like=[bundle.items.index(f"<i>{n}") for n in (61, 67, 73, 79)])
    best = next(rank_exactly(bundle.scorer, [history], 5)).items
    assert len(bundle.items) == 120
    assert {int(bundle.items[item][3:]) % 6 for item in best} == {1}


def test_data_without_a_like_is_refused(tmp_path):
    (tmp_path / "events.csv").write_text("user,item,event\nu,a,skip\nv,b,dislike\n")
    with pytest.raises(DataError, match="like"):
        quick.train(tmp_path / "events.csv", tmp_path / "out")


def test_two_processes_publish_one_bundle_as_good_as_one_process(tables, tmp_path):
    data = quick.write_data(tmp_path / "data", tables)
    more = [f"{m}.{s}" for m in ALL.split(",") for s in ("epochs=10", "step_edges=400")]
    more.append("spectrum.enabled=false")
    alone = quick.train(data, tmp_path / "one", *more, models=ALL)
    launch = [WHYREC.with_name("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={free_port()}", "--no-python", WHYREC, "train", data]
    flags = [*FLAGS, *(f"--set={value}" for value in more), "--device=cpu"]
    subprocess.run([*launch, "--out", tmp_path / "two", *flags], check=True, timeout=200)
    shared = open_current(tmp_path / "two").manifest
    assert (shared.world_size, len(list((tmp_path / "two" / "versions").iterdir()))) == (2, 1)
    assert shared.metrics["test"]["ndcg@20"] > 0.9 * alone.metrics["test"]["ndcg@20"]


WITHOUT_INDICES = """
import resource
from whyrec.training import pipeline
from whyrec.cli import build_cli

pipeline.add_indices = lambda folder: None
build_cli()(standalone_mode=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_a_hundred_thousand_users_and_items_make_no_dense_array(tmp_path):
    """Such an array would take 37 GiB; training and evaluation must stay under 2."""
    write_simulated(tmp_path / "data", 200_000, n_users=100_000, n_items=100_000, n_facts=50_000)
    more = [f"{m}.epochs=1" for m in ALL.split(",")] + ["blend.time=false", "blend.neighbours=10"]
    more += [f"spectrum.{name}={value}" for name, value in SpectrumSettings(rank=8)]
    command = [sys.executable, "-c", WITHOUT_INDICES, "train", tmp_path / "data", "--device=cpu"]
    command += ["--out", tmp_path / "out", *FLAGS, *(f"--set={value}" for value in more)]
    peak = int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
    assert peak * (1 if sys.platform == "darwin" else 1024) < 2 * 2**30
    assert len(open_current(tmp_path / "out").items) == 100_000


def test_an_unusable_output_folder_is_refused_before_training(tables, tmp_path, capsys):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        quick.train(quick.write_data(tmp_path / "data", tables), tmp_path / "file" / "out")
    assert "Trained" not in capsys.readouterr().err
