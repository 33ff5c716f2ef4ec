import numpy as np
import pytest

from tests.support.bundles import make_artifacts
from whyrec.errors import RequestError
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.items.filters import Numbers, entity_of
from whyrec.storage.bundle import Bundle, write_part, write_texts
from whyrec.storage.manifest import write_manifest

FACTS = [
    ("a", "genre", "Comedy"),
    ("a", "genre", "Drama"),
    ("b", "genre", "Drama"),
    ("c", "genre", "Horror"),
    ("c", "mood", "Comedy"),
    ("a", "year", "1995"),
    ("b", "year", "2001"),
    ("a", "price", "price -1..5"),
    ("b", "price", "price -1..5"),
    ("d", "organic", "organic yes"),
    ("d", "dc:source", "http://example.org/d"),
]


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    bundle = make_artifacts(folder, "abcd", [("u", "a", "like")], FACTS)
    write_texts(bundle.folder, "numbers", ["price"])
    write_part(bundle.folder, "numbers", Numbers(np.array([[-0.5, 4.95, np.nan, np.nan]])))
    write_manifest(bundle.folder, bundle.manifest)
    return Catalogue(Bundle(bundle.folder))


def passing(catalogue, *filters):
    return "".join(map(catalogue.item_id, np.flatnonzero(catalogue.fact_filter.passing(filters))))


@pytest.mark.parametrize(
    ("filters", "items"),
    [
        (["genre:Comedy"], "a"),
        (["genre:Comedy", "genre:Horror"], "ac"),
        (["genre:Drama", "year:2001"], "b"),
        (["genre:Western"], ""),
        (["year:1995..2001"], "ab"),
        (["year:1996.."], "b"),
        (["year:..1995", "year:2001"], "ab"),
        (["price:..0"], "a"),
        (["price:4.950"], "b"),
        (["price:-1..4.9"], "a"),
        (["price:nan"], ""),
        (["organic:yes"], "d"),
        (["organic:TRUE"], "d"),
        (["organic:1", "Organic:false"], "d"),
        (["organic:no"], ""),
        (["GENRE:comedy", "genre:horror"], "ac"),
        (["dc:source:http://example.org/d"], "d"),
    ],
)
def test_filters(catalogue, filters, items):
    assert passing(catalogue, *filters) == items


def test_live_facts_replace_the_trained_ones(catalogue):
    edited = catalogue.edited(
        {
            "a": ItemEdit(facts=[("genre", "Horror"), ("price", "20")]),
            "b": ItemEdit(title="Only renamed"),
            "n": ItemEdit(facts=[("genre", "Drama"), ("shelf", "top")]),
        }
    )
    assert passing(edited, "genre:Drama") == "bn"
    assert passing(edited, "price:..10") == "b"
    assert passing(edited, "price:10..", "genre:Horror") == "a"
    assert passing(edited, "shelf:top") == "n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Comedy", "must look like relation:value"),
        ("genre:", "must look like relation:value"),
        ("genres:Comedy", "No fact has the relation 'genres'. Relations: 'dc:source', 'genre'"),
        ("year:2001..1995", "ends before it starts"),
    ],
)
def test_bad_filter_names_the_cause(catalogue, text, message):
    with pytest.raises(RequestError, match=message):
        passing(catalogue, text)


def test_values_match_in_any_case_in_older_bundles_and_in_edits(tmp_path):
    facts = [("a", "genre", "Drama"), ("b", "genre", "DRAMA"), ("a", "vegan", "vegan yes")]
    bundle = make_artifacts(tmp_path, "abcd", [("u", "a", "like")], facts)
    edit = ItemEdit(facts=[("Genre", "drama"), ("vegan", "True")])
    catalogue = Catalogue(bundle).edited({"c": edit})
    assert passing(catalogue, "genre:dRaMa") == "abc"
    assert passing(catalogue, "vegan:yes") == passing(catalogue, "vegan:true") == "ac"
    assert bundle.entities[entity_of(bundle, "vegan", "True")] == "vegan yes"
    assert entity_of(bundle, "genre", "drama") is not None
    assert entity_of(bundle, "genre", "war") is None
