import numpy as np
import pytest

from tests.support.bundles import make_artifacts
from tests.support.catalogues import clustered_bundle, facts_of
from whyrec.errors import UnknownItemError
from whyrec.items.catalogue import Catalogue, ItemEdit

TITLES = {"1": "The Toy (1982)", "2": "Toy Story (1995)", "3": "Amélie (2001)", "4": "Toys (1992)"}


@pytest.fixture
def catalogue(tmp_path):
    feedback = [("u", "4", "like"), ("v", "4", "like"), ("v", "1", "like")]
    return Catalogue(make_artifacts(tmp_path, "12345", feedback, titles=TITLES, hidden="5"))


def test_edit_outranks_the_bundle_until_it_is_withdrawn(catalogue):
    edited = catalogue.edited(
        {"1": ItemEdit("Renamed", [("genre", "Drama")], True), "5": ItemEdit(hidden=False)}
    )
    assert (edited.title(0), edited.facts(0)) == ("Renamed", {"genre": ["Drama"]})
    assert edited.hidden.tolist() == [True, False, False, False, False]
    for plain in (catalogue, edited.edited({"1": None, "5": None})):
        assert (plain.title(0), plain.facts(0)) == (TITLES["1"], {})
        assert plain.hidden.tolist() == [False, False, False, False, True]


def test_withdrawn_new_item_is_unknown(catalogue):
    added = catalogue.edited({"new": ItemEdit("New")})
    assert (added.require("new"), added.item_id(5), added.title(5)) == (5, "new", "New")
    withdrawn = added.edited({"new": None})
    assert withdrawn.hidden[5]
    with pytest.raises(UnknownItemError, match="'new'"):
        withdrawn.require("new")


def test_snapshots_keep_their_items_through_later_edits_and_branches(tmp_path):
    rng, bundle = np.random.default_rng(0), clustered_bundle(tmp_path, 60, 5)
    snapshots = [(Catalogue(bundle), {})]
    for step in range(150):
        catalogue, state = snapshots[-2 if step % 40 == 39 else -1]
        changes = {
            f"new{item}": ItemEdit(f"T{step}", facts_of(step)) if rng.random() < 0.8 else None
            for item in rng.integers(30, size=4)
        }
        snapshots.append((catalogue.edited(changes), state | changes))
    for catalogue, state in snapshots[1:]:
        live = {catalogue.require(id_): edit for id_, edit in state.items() if edit}
        assert np.flatnonzero(~catalogue.hidden)[60:].tolist() == sorted(live)
        red = [index for index, edit in live.items() if ("colour", "red") in edit.facts]
        passing = catalogue.fact_filter.passing(("colour:red",))
        assert (np.flatnonzero(passing[60:]) + 60).tolist() == sorted(red)
        assert list(map(catalogue.title, live)) == [edit.title for edit in live.values()]
        tails = [[tail for _, tail in catalogue.resolve_facts(e.facts)] for e in live.values()]
        expected = catalogue.new_items.vectors(list(map(catalogue.new_items.features, tails)))
        assert np.array_equal(
            catalogue.scorer.item_embeddings.take(np.array(list(live))), expected.item_embeddings
        )
        assert len(catalogue) < 60 + 150
        vector = rng.normal(size=expected.item_embeddings.shape[1]).astype(np.float32)
        assert (
            catalogue.added_upper_bounds(vector) >= catalogue.scorer.item_embeddings.added @ vector
        ).all()


@pytest.mark.parametrize(
    ("text", "found"),
    [("toy", ["4", "2", "1"]), ("STORY toy", ["2"]), ("amelie", ["3"]), ("5", ["2"]), ("x", [])],
)
def test_title_search(catalogue, text, found):
    assert list(map(catalogue.item_id, catalogue.search_titles(text))) == found


def test_title_search_follows_edits(catalogue):
    edits = {"2": ItemEdit("Cars"), "4": ItemEdit(hidden=True), "n": ItemEdit("Toy Story 5")}
    edited = catalogue.edited(edits)
    assert list(map(edited.item_id, edited.search_titles("toy"))) == ["n", "1"]
    assert list(map(edited.item_id, edited.search_titles("3", limit=1))) == ["3"]
