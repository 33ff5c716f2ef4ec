"""Patches, private relations and availability, in a catalogue that is edited step by step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.bundles import make_artifacts
from whyrec.items.catalogue import Catalogue
from whyrec.items.edits import ItemEdit, RelationEdit
from whyrec.items.layered import Layered
from whyrec.items.relations import RelationRules, is_out_of_stock
from whyrec.live.records import Change
from whyrec.live.state import State, edit_changes

TRAINED = {
    "a": {"brand": ["x"], "in_stock": ["yes"]},
    "b": {"brand": ["x", "y"], "in_stock": ["no"]},
    "c:1": {"brand": ["y"]},
}
VALUES = {"brand": ["x", "y", "z"], "in_stock": ["yes", "no"], "a:b": ["x"]}


def patch(**relations):
    patched = {name: RelationEdit(name, tuple(tails)) for name, tails in relations.items()}
    return ItemEdit(patched=patched, adds=False)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    facts = [(i, r, t) for i, own in TRAINED.items() for r, tails in own.items() for t in tails]
    return make_artifacts(tmp_path_factory.mktemp("edits"), TRAINED, [("u", "a", "like")], facts)


FACTS = st.fixed_dictionaries(
    {}, optional={name: st.lists(st.sampled_from(own), unique=True) for name, own in VALUES.items()}
)
WRITE = st.tuples(
    st.sampled_from([*TRAINED, "new", "other"]),
    st.sampled_from(["put", "patch", "patch", "withdraw"]),
    FACTS,
    st.booleans(),
)


@settings(max_examples=60)
@given(writes=st.lists(WRITE, max_size=14))
def test_any_writes_give_the_catalogue_that_a_dictionary_does(bundle, writes):
    expected, latest, unread = dict(TRAINED), {}, set()
    state, catalogue = State(), Catalogue(bundle)
    for stamp, (item, verb, facts, is_read) in enumerate([*writes, ("a", "patch", {}, True)], 1):
        if verb == "withdraw":
            edit = None
            expected = {i: own for i, own in expected.items() if i != item}
            expected |= {item: TRAINED[item]} if item in TRAINED else {}
        elif verb == "put":
            edit = ItemEdit(facts=[(name, tail) for name in facts for tail in facts[name]])
            expected[item] = facts
        elif item in expected:
            edit, expected[item] = patch(**facts), expected[item] | facts
        else:
            continue
        for subject, value in edit_changes([(item, edit)]).items():
            latest[subject] = Change(subject, value, stamp)
            unread.add(subject)
        if is_read:  # A replica may read several writes at once.
            state, before, unread = state.updated(unread, latest, stamp), state, set()
            catalogue = catalogue.edited(state.edits_for(bundle, before))
    for one in (catalogue, Catalogue(bundle).edited(State.of(latest.values()).edits_for(bundle))):

        def ids(flags, one=one):
            return {one.item_id(index) for index in np.flatnonzero(flags & ~one.hidden)}

        assert {item: one.facts(one.require(item)) for item in ids(~one.hidden)} == {
            item: {name: tails for name, tails in own.items() if tails}
            for item, own in expected.items()
        }
        assert ids(one.unavailable) == {
            i for i, f in expected.items() if f.get("in_stock") == ["no"]
        }
        for name, tails in VALUES.items():
            groups = one.fact_filter.groups(name)
            for item, own in expected.items():
                assert len(groups.of_item(one.require(item))) == len(own.get(name, ()))
            for tail in tails:
                passing = one.fact_filter.passing((f"{name}:{tail}",), lenient=True)
                assert ids(passing) == {i for i, f in expected.items() if tail in f.get(name, ())}


def test_a_stock_update_does_not_make_an_added_items_vectors_again(bundle):
    added = Catalogue(bundle).edited({"new": ItemEdit(facts=[("brand", "x"), ("margin", "y")])})
    plain = Catalogue(bundle).edited({"new": ItemEdit(facts=[("brand", "x")])})
    assert np.array_equal(added.scorer.item_embeddings.added, plain.scorer.item_embeddings.added)
    sold_out = added.edited(
        {"new": added.edits["new"]._replace(patched=patch(stock=["0"]).patched)}
    )
    assert sold_out.scorer is added.scorer
    assert (added.barred[3], sold_out.barred[3]) == (False, True)


def test_a_layered_mapping_finds_its_changes_among_few_entries():
    rng, mapping, plain = np.random.default_rng(0), Layered(), {}
    for step in range(400):
        changes = {str(key): [step] if key % 7 else None for key in rng.integers(5000, size=20)}
        mapping, before = mapping.updated(changes), mapping
        plain = {key: value for key, value in (plain | changes).items() if value}
        found = mapping.changed_since(before)
        assert {key for key, value in changes.items() if value} <= found <= changes.keys()
    assert dict(mapping) == plain
    assert len(mapping._layers) <= 5


@pytest.mark.parametrize(
    ("names", "is_private", "is_availability"),
    [
        ("margin|Gross Margin %|unitCost|cost_price|COGS|supplier_id|restock_year", True, False),
        ("in_stock|InStock|stock|stock_status|qty_on_hand|is_available|sold_out", True, True),
        ("Variant Inventory Qty|availability|units_in_stock|discontinued", True, True),
        ("brand|price|vendor|film.costume_design_by|stockings|available_year", False, False),
    ],
)
def test_relations_are_known_by_their_names(names, is_private, is_availability):
    for name in names.split("|"):
        found = RelationRules().is_private(name), RelationRules().is_availability(name)
        assert found == (is_private, is_availability), name


def test_flags_outrank_names():
    rules = RelationRules(("Launch Dates",), ("in_stock",), "status")
    assert list(map(rules.is_private, ["launch_year", "in_stock", "status"])) == [True, False, True]
    assert list(map(rules.is_availability, ["in_stock", "Status"])) == [False, True]


def test_values_that_mean_out_of_stock():
    out = ["no", "FALSE", "0", "-2", "0.0", "Out of stock", "https://schema.org/OutOfStock"]
    assert all(is_out_of_stock("stock", value) for value in [*out, "stock no", "sold_out"])
    assert not any(is_out_of_stock("stock", v) for v in ["yes", "3", "InStock", "low", "preorder"])
    assert [is_out_of_stock("sold_out", value) for value in ("yes", "0")] == [True, False]
