"""Words, from a shop's files to its lists, similar items and reasons. The shop is simulated."""

import csv

import numpy as np
import pytest

from tests.support import quick
from tests.support.catalogues import full_sort, named
from tests.support.shop import ok, running
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.recommender import ListOptions, Recommender
from whyrec.score.breakdown import breakdown
from whyrec.storage.versions import open_current

KINDS = ["Jumbo Bag", "Hot Water Bottle", "Cake Stand", "Door Mat", "保温水筒", "猫の食器"]
STYLES = ["Red", "Green", "Pink", "Floral", "Retro", "Vintage", "Paisley", "Woodland"]
N_ITEMS = 120


def train_shop(folder, *settings):
    """Item n is of kind n % 6, which is what people's tastes go by. `bin` is random."""
    data = quick.write_data(folder / "data", quick.split_tables(quick.simulated_rows()))
    rng, rows = np.random.default_rng(0), [("item", "title", "description", "bin")]
    for n in range(N_ITEMS):
        space, about = " " * (n % 6 < 4), f"Made of material{n % 6}. It comes in box{n}."
        title = f"{KINDS[n % 6]}{space}{rng.choice(STYLES)}"
        rows.append((f"<i>{n}", title, about, f"bin {rng.integers(4)}"))
    with (data / "items.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    quick.train(data, folder / "out", *settings, models="sigformer")
    return folder / "out"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return train_shop(tmp_path_factory.mktemp("shop"))


def kinds_of(answer):
    return {int(one["item"].removeprefix("<i>")) % 6 for one in answer["items"]}


@pytest.mark.parametrize(
    ("edit", "kind", "reason"),
    [
        ({"title": "JUMBO BAG BLUE POLKADOT"}, 0, 'which also has "JUMBO BAG" in its name.'),
        ({"title": "青い保温水筒です"}, 4, 'which also has "保温水筒" in its name.'),
        ({"title": "Zorb", "description": "Pure material2"}, 2, "described in similar words."),
    ],
)
def test_a_new_item_goes_by_its_words(shop, edit, kind, reason):
    likes = [f"<i>{kind + 6 * n}" for n in range(3)]
    with running(shop) as http:
        ok(http.put("/items/new", json={"title": "Door Mat"}))
        ok(http.put("/items/new", json=edit))
        assert kinds_of(ok(http.get("/similar/new"))) == {kind}
        fan = ok(http.post("/explain", json={"like": likes, "item": "new"}))
        other = ok(http.post("/explain", json={"like": ["<i>3", "<i>9"], "item": "new"}))
        listed = ok(http.post("/recommend", json={"like": likes, "k": 20}))["items"]
        assert kinds_of(ok(http.post("/recommend", json={"like": ["new"], "k": 5}))) == {kind}
    assert fan["reason"].endswith(reason)
    assert fan["shares"]["text"] > other["shares"]["text"]
    assert sum(fan["shares"].values()) == pytest.approx(fan["score"], abs=1e-4)
    assert "new" in [one["item"] for one in listed]


def test_two_new_items_are_similar_by_a_word_that_training_never_met(shop):
    titles = {"a": "Zorb Kite", "b": "Umbrella", "c": "Kite by Zorb"}
    catalogue = Catalogue(open_current(shop)).edited({k: ItemEdit(v) for k, v in titles.items()})
    best = Recommender(catalogue).similar(catalogue.require("a"), ListOptions(k=1))
    assert catalogue.item_id(best.items[0]) == "c"


def test_a_random_column_is_left_out_of_the_content(shop):
    catalogue = Catalogue(open_current(shop))
    assert catalogue.bundle.relations.ids == ["bin"]
    assert (catalogue.new_items.content.keys < 0).all()


def test_a_live_item_has_the_content_of_a_trained_one_with_the_same_texts(shop):
    catalogue = Catalogue(open_current(shop))
    item, new_items = catalogue.require("<i>7"), catalogue.new_items
    live = new_items.features([], catalogue.title(item), "Made of material1. It comes in box7.")
    np.testing.assert_array_equal(live.keys, new_items.content.of_item(item).keys)
    np.testing.assert_allclose(live.values, new_items.content.of_item(item).values, rtol=1e-5)


def test_scores_split_exactly_and_do_not_depend_on_the_order_of_edits(shop):
    bundle, rng = open_current(shop), np.random.default_rng(0)
    stepwise = Catalogue(bundle)
    for step in range(150):  # So many that the rows are compacted.
        title = f"{rng.choice(STYLES)} {rng.choice(KINDS)}"
        stepwise = stepwise.edited({f"new{step % 7}": ItemEdit(title)})
    at_once = Catalogue(bundle).edited(dict(sorted(stepwise.edits.items())))
    assert len(at_once) < len(stepwise) < N_ITEMS + 150
    lists = []
    for catalogue in (stepwise, at_once):
        history = History.of(list(map(catalogue.require, ["<i>0", "<i>1", "<i>8", "new3"])))
        ranked = Recommender(catalogue).recommend(history, options := ListOptions(k=30))
        assert named(catalogue, ranked) == full_sort(catalogue, history, options)[:30]
        for item, score in zip(*ranked, strict=True):
            split = breakdown(catalogue.scorer, history, item)
            assert split.score == pytest.approx(score, abs=1e-4)
            assert split.by_part["text"].sum() == pytest.approx(split.shares["text"], abs=1e-5)
        similar = Recommender(catalogue).similar(catalogue.require("new2"), options)
        lists.append((named(catalogue, ranked), named(catalogue, similar)))
    assert lists[0] == lists[1]


def test_words_can_be_switched_off(tmp_path):
    catalogue = Catalogue(open_current(train_shop(tmp_path, "blend.text=false")))
    added = catalogue.edited({"a": ItemEdit("Jumbo Bag"), "b": ItemEdit("Door Mat")}).scorer
    assert "text" not in added.terms
    np.testing.assert_array_equal(*added.item_embeddings.added)
