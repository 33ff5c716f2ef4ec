"""The report that training writes, and `whyrec evaluate`."""

import json
import shutil
import tarfile
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.cli import whyrec
from tests.support.quick import HOSTILE, simulated_rows, split_tables, train, write_data
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.storage import versions
from whyrec.training.report import assessment
from whyrec.training.report.figures import read_figures
from whyrec.training.report.page import render_page
from whyrec.training.report.terminal import figures_text

RELEASED = Path(__file__).parents[2] / "released"
ROWS = simulated_rows()
TABLES = split_tables(ROWS) | {"test": [*ROWS[1750:], ("newcomer", "<i>1", 1), ("u1", "new", 1)]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def stored(artifacts):
    folder = versions.open_current(artifacts).folder
    return read_figures(folder), Page(folder / "report.html")


def evaluate(data, artifacts, *flags, **options):
    return whyrec("evaluate", data, "--artifacts", artifacts, *flags, **options)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """Data with its own split, and a model trained on it."""
    folder = tmp_path_factory.mktemp("given")
    data = write_data(folder / "data", TABLES)
    train(data, folder / "artifacts", models="kgat,sigformer")
    return data, folder / "artifacts"


@pytest.fixture(scope="module")
def one_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-table")
    data = write_data(folder / "data", {"interactions": ROWS})
    train(data, folder / "artifacts")
    return data, folder / "artifacts"


def test_the_reported_recall_is_that_of_the_served_lists(given):
    bundle = versions.open_current(given[1])
    recommender, wanted, recalls = Recommender(Catalogue(bundle)), {}, []
    for user, item, label in TABLES["test"]:
        if label:
            wanted.setdefault(user, set()).add(item)
    for user, items in wanted.items():
        index = bundle.users.index(user)
        history = History.of() if index is None else bundle.histories[index]
        listed = recommender.recommend(history, ListOptions(k=20)).items
        recalls.append(len(items & {bundle.items[item] for item in listed}) / len(items))
    figures = bundle.manifest.metrics
    assert figures["test"]["recall@20"] == pytest.approx(sum(recalls) / len(recalls))
    for part in ("valid", "test"):
        assert figures[part]["ndcg@20"] > 3 * figures[f"{part}_popularity"]["ndcg@20"]


def test_the_report_is_complete_and_self_contained_and_keeps_text_as_text(given):
    figures, page = stored(given[1])
    assert {"blend", "kgat", "sigformer", "spectrum", "popularity"} <= figures.blocks.rankers.keys()
    assert sum(group.n_users for group in figures.ranking.groups) == figures.ranking.n_users
    assert f"{figures.ranking.whyrec.measures['f1@5'].value:.4f}" in page.text
    assert "the item-kNN rule" in page.text
    assert HOSTILE in page.text
    assert figures.ranking.most_listed[0].item in page.text
    assert "polyline" in page.tags
    assert not page.tags & {"script", "img", "i", "link"}
    assert not page.attributes & {"src", "href", "onerror"}


def test_evaluate_repeats_the_figures_of_training_without_torch(given):
    result = evaluate(*given, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(result.stdout)["ranking"] == stored(given[1])[0].ranking.model_dump()
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert "torch" not in imported


def test_another_test_file_is_scored_though_new_ids_shift_the_numbering(given, tmp_path):
    test = TABLES["test"][:200]
    shifted = {"valid": [("a", "!", 1)], "test": test}
    answers = [
        json.loads(
            evaluate(write_data(tmp_path / name, TABLES | tables), given[1], "--json").stdout
        )
        for name, tables in {"plain": {"test": test}, "shifted": shifted}.items()
    ]
    assert answers[0] == answers[1]
    assert answers[0]["ranking"]["n_users"] == len({user for user, _, label in test if label})
    assert answers[0]["blocks"] is None


def test_other_data_is_refused(given, tmp_path):
    other = write_data(tmp_path, split_tables(simulated_rows(seed=1)))
    assert "was not trained on this data" in evaluate(other, given[1], ok=False).stderr


def test_rows_that_the_model_has_learned_are_never_scored(one_table, tmp_path):
    test = [row for position, row in enumerate(ROWS) if position < 50 or row[0] == "u1"]
    rest = [row for row in ROWS if row not in test]
    data = write_data(tmp_path, {"train": rest[50:], "valid": rest[:50], "test": test})
    error = evaluate(data, one_table[1], ok=False).stderr
    assert f"{len(test)} test rows are left out" in error


def test_one_table_gives_the_figures_from_before_the_refit(one_table):
    text = evaluate(*one_table).stdout
    recall = versions.open_current(one_table[1]).manifest.metrics["test"]["recall@20"]
    assert "before any refit" in text
    assert f"{recall:.4f}" in text
    click = json.loads(evaluate(*one_table, "--task", "click", "--json").stdout)["click"]
    assert click["all_users"]["auc"] > 0.8
    assert not click["relative"]


def test_the_paper_recipe_with_sampled_negatives(given, tmp_path):
    train(given[0], tmp_path, "kgat.epochs=30", recipe="paper", negatives="sampled")
    assert stored(tmp_path)[0].ranking.whyrec.not_liked is None
    text = evaluate(given[0], tmp_path, "--task", "click").stdout
    assert "only relative" in text
    assert "Users with a training like" in text


def test_a_sample_says_that_it_is_one(given, tmp_path, monkeypatch):
    monkeypatch.setattr(assessment, "users_within", lambda work, scorer: 40)
    train(given[0], tmp_path)
    figures, page = stored(tmp_path)
    assert f"a seeded sample of 40 of the {figures.ranking.n_eligible_users} users" in page.text


def test_without_a_test_like_the_report_is_on_validation(tmp_path):
    data = write_data(tmp_path / "data", TABLES | {"test": [("u1", "<i>2", 0)]})
    assert train(data, tmp_path).metrics.keys() == {"valid", "valid_popularity", "valid_item_knn"}
    assert "the figures are optimistic" in stored(tmp_path)[1].text
    assert "no like to find" in evaluate(data, tmp_path, ok=False).stderr


def test_data_too_small_to_hold_any_out(tmp_path):
    data = write_data(tmp_path / "data", {"interactions": ROWS[:12]})
    assert train(data, tmp_path).metrics == {}
    assert "quality is unknown" in stored(tmp_path)[1].text
    assert "nothing to evaluate it on" in evaluate(data, tmp_path, ok=False).stderr


def test_full_compares_and_leaves_the_bundle_alone(one_table, tmp_path):
    artifacts = shutil.copytree(one_table[1], tmp_path / "artifacts")
    before = sorted(artifacts.rglob("*"))
    figures = json.loads(evaluate(one_table[0], artifacts, "--full", "--json", cwd=tmp_path).stdout)
    assert sorted(artifacts.rglob("*")) == before
    ours, page = figures["ranking"]["whyrec"]["measures"], Page(*tmp_path.glob("report-*.html"))
    trained = versions.open_current(artifacts).manifest.metrics
    assert ours["ndcg@20"]["value"] == pytest.approx(trained["test"]["ndcg@20"], abs=0.01)
    assert list(figures["comparisons"]) == ["ials", "graph", "negatives"]
    for each in figures["comparisons"].values():
        theirs = each["quality"]["measures"]["ndcg@20"]["value"]
        assert theirs > 2 * trained["test_popularity"]["ndcg@20"]
        assert each["gain"]["ndcg@20"]["value"] == pytest.approx(ours["ndcg@20"]["value"] - theirs)
        assert each["answer"] in page.text


def test_the_rule_is_chosen_on_validation_though_another_wins_on_test(tmp_path):
    famous = [(f"fan{n}", "<i>0", 1) for n in range(60)]
    tables = {"train": TABLES["train"] + famous, "test": [(f"u{n}", "<i>0", 1) for n in range(150)]}
    metrics = train(write_data(tmp_path / "data", TABLES | tables), tmp_path).metrics
    assert metrics["valid_item_knn"]["ndcg@20"] > metrics["valid_popularity"]["ndcg@20"]
    assert metrics["test_item_knn"]["ndcg@20"] < metrics["test_popularity"]["ndcg@20"]
    ranking = stored(tmp_path)[0].ranking
    gain = metrics["test"]["ndcg@20"] - metrics["test_item_knn"]["ndcg@20"]
    assert (ranking.rule, ranking.gain["ndcg@20"].value) == ("item_knn", pytest.approx(gain))
    assert "all-time popularity does better here" in stored(tmp_path)[1].text
    assert "item-kNN" in whyrec("versions", "--artifacts", tmp_path).stdout


@pytest.mark.parametrize("follows", [True, False])
def test_a_feed_is_judged_in_a_replay_beside_live_trends(tmp_path, follows):
    rng = np.random.default_rng(0)
    hours = np.sort(rng.uniform(0, 400, 6000))
    items = (hours / 2 - rng.exponential(1, 6000)).clip(0).astype(int)
    times = (1.7e9 + 3600 * hours).astype(int)
    reads = pl.DataFrame({"user": rng.integers(150, size=6000), "item": items, "timestamp": times})
    metrics = train(reads, tmp_path, f"blend.time={follows}".lower()).metrics
    figures, page = stored(tmp_path)
    ours, live = (each["ndcg@20"].value for each in (figures.replay.whyrec, figures.replay.rival))
    assert figures.replay.split == "test"
    assert live > 0.4 > 2 * metrics["test_popularity"]["ndcg@20"]
    if follows:
        assert metrics["test_replay"]["ndcg@20"] == pytest.approx(ours)
        assert metrics["test_live_trends"]["ndcg@20"] == pytest.approx(live)
        assert ours > 0.9 * live
        assert f"{ours:.4f}" in page.text
    else:
        assert "In a replay, whyrec is worse than the live trends rule" in page.text
        assert (
            "valid_live_trends" not in metrics
        )  # So the promotion check does not hold it to that.


def test_the_figures_of_release_0_2_0_still_open(tmp_path):
    with tarfile.open(next(RELEASED.rglob("*0.2.0*.tar*"))) as archive:
        archive.extractall(tmp_path, filter="data")
    bundle = versions.open_current(tmp_path / "artifacts")
    figures = read_figures(bundle.folder)
    assert figures.ranking.rival == figures.ranking.popularity
    for text in (figures_text(figures), render_page(figures, bundle.manifest)):
        assert "the all-time popularity rule" in text


def test_bad_input(given, tmp_path):
    data, artifacts = given
    inside = versions.open_current(artifacts).folder / "report.html"
    assert "no trained model" in evaluate(data, tmp_path, ok=False).stderr
    assert "models never change" in evaluate(*given, "--report", inside, ok=False).stderr
    assert "does not go with" in evaluate(*given, "--full", "--task", "click", ok=False).stderr
