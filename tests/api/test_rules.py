"""Scenarios against a brute-force reference, on generated rules and on every kind of list."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.bundles import make_artifacts
from whyrec.explain import Templates
from whyrec.items.catalogue import ItemEdit
from whyrec.items.layered import Layered
from whyrec.live.state import State
from whyrec.queries import answers, endpoints
from whyrec.queries.snapshot import Snapshot
from whyrec.scenario import Scenario

N_ITEMS = 160
FACTS = {
    str(n): {("brand", f"brand {n % 9}"), ("tag", f"tag {n % 4}"), ("tag", f"tag {n % 7}")}
    for n in range(N_ITEMS - 10)
}
EDITS = {
    "3": ItemEdit(hidden=True),
    "4": ItemEdit(facts=(("Brand", "BRAND 0"),)),
    "new": ItemEdit(facts=(("brand", "brand 1"), ("tag", "tag 9"))),
}
STATE = State(edits=Layered().updated(EDITS))
FACTS_NOW = FACTS | {"4": {("brand", "brand 0")}, "new": set(EDITS["new"].facts)}
IDS = st.sampled_from([*map(str, range(N_ITEMS)), "new"])
CONDITIONS = st.sampled_from(sorted({f"{r}:{t}" for facts in FACTS.values() for r, t in facts}))
FILTERS = st.one_of(CONDITIONS, CONDITIONS.map("!{}".format))
CAPS = st.fixed_dictionaries(
    {"relation": st.sampled_from(["brand", "tag"]), "max": st.integers(1, 6)}
)
SCENARIOS = st.fixed_dictionaries(
    {
        "filter": st.lists(FILTERS, max_size=2),
        "boost": st.lists(
            st.fixed_dictionaries({"filter": FILTERS, "by": st.sampled_from([-3, -0.2, 0.1, 5])}),
            max_size=2,
        ),
        "cap": st.lists(CAPS, max_size=2),
        "pin": st.lists(
            st.fixed_dictionaries({"item": IDS, "position": st.integers(1, 30)}),
            max_size=3,
            unique_by=(lambda pin: pin["item"], lambda pin: pin["position"]),
        ),
    }
)
LISTS = {
    "precomputed": (endpoints.RECOMMEND, {}, {}),
    "computed": (endpoints.RECOMMEND_FOR_HISTORY, {"like": ["1", "new"], "dislike": ["2"]}, {}),
    "similar": (endpoints.SIMILAR, {}, {"item": "7"}),
    "again": (endpoints.AGAIN, {}, {}),
    "together": (endpoints.TOGETHER, {"item": ["7", "8"]}, {}),
}


@pytest.fixture(scope="module", params=[True, False], ids=["indexed", "scanned"])
def plain(request, tmp_path_factory):
    rng, items = np.random.default_rng(0), list(map(str, range(N_ITEMS)))
    feedback = [
        (f"u{u}", i, "like") for u in range(8) for i in rng.choice(items, 40, replace=False)
    ]
    facts = [(item, *fact) for item, own in FACTS.items() for fact in sorted(own)]
    folder = tmp_path_factory.mktemp("rules")
    bundle = make_artifacts(folder, items, feedback, facts, indices=request.param)
    return Snapshot.of(bundle, STATE, Templates())


def ask(snapshot, read, fields, **ids):
    request = read.request.of(fields)
    subject = answers.anonymous(snapshot, request)
    if "{user}" in read.path:
        subject = subject._replace(user="u1", history=snapshot.bundle.histories[1])
    return read.answer(subject, request, **ids)


def under(snapshot, rules):
    return snapshot.updated(replace(STATE, scenarios={"s": Scenario(**rules)}))


def passes(item, filters):
    has = {f"{relation}:{tail}" for relation, tail in FACTS_NOW.get(item, ())}
    wanted = [text for text in filters if text[0] != "!"]
    return not any(text[1:] in has for text in filters if text[0] == "!") and all(
        any(other in has for other in wanted if other[:3] == text[:3]) for text in wanted
    )


def reference(scores, rules, filters=()):
    """The whole list, from every eligible item's score."""
    boosted = {
        item: score + sum(b["by"] for b in rules["boost"] if passes(item, [b["filter"]]))
        for item, score in scores.items()
        if passes(item, rules["filter"]) and passes(item, filters)
    }
    counts = Counter()

    def takes(item):
        own = FACTS_NOW.get(item, ())
        if any(
            f[0] == cap["relation"] and counts[f] >= cap["max"] for cap in rules["cap"] for f in own
        ):
            return False
        counts.update(own)
        return True

    pins = sorted((pin["position"], pin["item"]) for pin in rules["pin"])
    pins = [(position, item) for position, item in pins if item in boosted and takes(item)]
    others = [
        item
        for item in sorted(boosted, key=boosted.get, reverse=True)
        if item not in dict(map(reversed, pins))
    ]
    order = [item for item in others if takes(item)]
    for position, item in pins:
        order.insert(position - 1, item)
    return [(item, pytest.approx(boosted[item], abs=1e-4)) for item in order], {i for _, i in pins}


@pytest.mark.parametrize("name", LISTS)
@settings(max_examples=25)
@given(rules=SCENARIOS, filters=st.lists(FILTERS, max_size=1), k=st.integers(1, 40))
def test_pages_under_a_scenario_are_those_of_the_reference(plain, name, rules, filters, k):
    read, fields, ids = LISTS[name]
    everything = ask(plain, read, fields | {"k": 1000}, **ids)["items"]
    scores = {entry["item"]: entry["score"] for entry in everything}
    expected, pinned = reference(scores, rules, filters)
    snapshot, options = under(plain, rules), fields | {"scenario": "s", "filter": filters, "k": k}
    pages = [ask(snapshot, read, options | {"offset": n * k}, **ids)["items"] for n in range(3)]
    entries = [entry for page in pages for entry in page]
    assert [(entry["item"], entry["score"]) for entry in entries] == expected[: 3 * k]
    assert [entry.get("promoted", False) for entry in entries] == [
        e["item"] in pinned for e in entries
    ]


@settings(max_examples=20)
@given(rules=SCENARIOS, diversity=st.sampled_from([0, 0.5]), items=st.lists(IDS, max_size=4))
def test_an_explanation_agrees_with_its_list(plain, rules, diversity, items):
    snapshot = under(plain, rules | {"diversity": diversity})
    whole = ask(snapshot, endpoints.RECOMMEND, {"scenario": "s", "k": 1000})["items"]
    paged = [
        ask(snapshot, endpoints.RECOMMEND, {"scenario": "s", "k": 35, "offset": n}) for n in (0, 35)
    ]
    assert paged[0]["items"] + paged[1]["items"] == whole[:70]
    places = {entry["item"]: place for place, entry in enumerate(whole, 1)}
    for item in [*items, *list(places)[:2]]:
        why = ask(snapshot, endpoints.EXPLAIN, {"scenario": "s"}, item=item)
        assert (why["rank"], why["excluded"] is None) == (places.get(item), item in places)
        assert ("why_not" in why) == (places.get(item, 99) > 10)
        assert why["cutoff"] == (whole[9]["score"] if len(whole) > 9 else None)
        assert sum(why["shares"].values()) == pytest.approx(why["score"], abs=1e-4)
        if item in places:
            assert why["score"] == pytest.approx(whole[places[item] - 1]["score"], abs=1e-4)


@settings(max_examples=15)
@given(rules=SCENARIOS, candidates=st.lists(IDS, max_size=30, unique=True))
def test_rank_follows_a_scenario(plain, rules, candidates):
    entries = ask(plain, endpoints.RANK, {"items": candidates})["items"]
    chances = {entry["item"]: entry["probability"] for entry in entries}
    expected, _ = reference({i: np.log(p / (1 - p)) for i, p in chances.items()}, rules)
    ruled = ask(under(plain, rules), endpoints.RANK, {"items": candidates, "scenario": "s"})[
        "items"
    ]
    assert [(e["item"], e["probability"]) for e in ruled] == [(i, chances[i]) for i, _ in expected]


def test_a_rule_on_what_a_later_model_lacks_matches_nothing(plain):
    rules = {"filter": ["!gone:x"], "boost": [{"filter": "gone:x", "by": 1}]}
    rules |= {"cap": [{"relation": "gone", "max": 1}], "pin": [{"item": "gone", "position": 1}]}
    ruled = ask(under(plain, rules), endpoints.RECOMMEND, {"scenario": "s"})
    assert ruled == ask(plain, endpoints.RECOMMEND, {})
    empty = ask(under(plain, {"filter": ["gone:x"]}), endpoints.RECOMMEND, {"scenario": "s"})
    assert (empty["items"], "scenario" in empty["reason"]) == ([], True)
