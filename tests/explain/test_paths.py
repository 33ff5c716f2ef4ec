import math

import numpy as np
import pytest

from tests.support.bundles import flat, make_artifacts, plain_model, transductive_model
from tests.support.graphs import artifacts_with_paths
from whyrec.explain import Explainer, Templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit


@pytest.fixture
def shop(tmp_path):
    """Makes a catalogue in which an item's pull on every other is 1, or as given."""

    def make(items, facts=(), feedback=(), pulls=None, **options):
        keys = [[(pulls or {}).get(item, 1.0)] for item in items]
        feedback = feedback or [("someone", items[0], "like")]
        model = plain_model(np.ones((len(items), 1)), keys)
        bundle = artifacts_with_paths(tmp_path, items, feedback, facts, model=model, **options)
        return Catalogue(bundle)

    return make


def explain(catalogue, item, user=None, deleted=(), **feedback):
    history = History.of(**{k: [*map(catalogue.require, ids)] for k, ids in feedback.items()})
    if user is not None:
        history = catalogue.bundle.histories[catalogue.bundle.users.index(user)]
    return Explainer(catalogue, deleted).explain(user, history, catalogue.require(item))


def texts(answer):
    return [path["text"] for path in answer["paths"]]


def directed(director, items):
    return [(item, "directed_by", director) for item in items]


def fans_of(items, n):
    return [(f"fan{number}", item, "like") for number in range(n) for item in items]


def test_two_users_get_their_own_routes_and_an_unconnected_one_gets_none(shop):
    facts = [*directed("Ann", "AT"), ("B", "starring", "Bo"), ("T", "starring", "Bo")]
    feedback = [("u1", "A", "like"), ("u2", "B", "like"), ("u3", "C", "like")]
    catalogue = shop("ABCT", facts, feedback)

    assert texts(explain(catalogue, "T", "u1")) == ["You liked A, also directed by Ann."]
    assert texts(explain(catalogue, "T", "u2")) == ["You liked B, also starring Bo."]
    unconnected = explain(catalogue, "T", "u3")
    assert unconnected["paths"] == []
    assert "no path" in unconnected["note"]
    assert unconnected["reason"] == "You liked C, so this may suit you."


def test_a_path_has_typed_nodes_and_directed_edges(shop):
    catalogue = shop(["5", "6"], directed("5", "56"), [("5", "5", "like")], titles={"5": "Five"})

    [path] = explain(catalogue, "6", "5")["paths"]

    assert path["nodes"] == [
        {"type": "user", "id": "5"},
        {"type": "item", "id": "5", "name": "Five"},
        {"type": "entity", "id": "5"},
        {"type": "item", "id": "6", "name": "6"},
    ]
    assert path["edges"] == [
        {"relation": "like", "event": "like", "attention": 1.0},
        {"relation": "directed_by", "attention": 1.0},
        {"relation": "directed_by", "inverse": True, "attention": 0.5},
    ]


def test_the_largest_contribution_chooses_the_start(shop):
    facts = directed("Ann", "AT") + directed("Bo", "BT")
    for pulls, first in [({"A": 0.6}, "B"), ({"B": 0.6}, "A")]:
        answer = explain(shop("ABT", facts, pulls=pulls), "T", like="AB")
        assert [path["nodes"][1]["id"] for path in answer["paths"]] == [first, *pulls]


@pytest.mark.parametrize(
    ("facts", "text"),
    [
        (
            [("A", "directed_by", "Ann"), ("T", "starring", "Ann")],
            "You liked A, directed by Ann, who stars in this one.",
        ),
        (
            [("A", "country", "Peru"), ("T", "filmed_in", "Peru")],
            "You liked A, from Peru, and this one is filmed in it.",
        ),
        (
            [("A", "author", "Ann"), ("Ann", "influenced_by", "Bo"), ("T", "author", "Bo")],
            "You liked A, written by Ann, influenced by Bo, who wrote this one.",
        ),
        (
            [
                *[("A", "author", "Ann"), ("Ann", "born_in", "Oslo")],
                *[("T", "author", "Bo"), ("Bo", "born_in", "Oslo")],
            ],
            "You liked A, written by Ann, born in Oslo, like Bo, who wrote this one.",
        ),
    ],
)
def test_mixed_relations_and_longer_chains(shop, facts, text):
    assert texts(explain(shop("AT", facts), "T", like="A")) == [text]


def test_an_item_that_was_not_liked_is_never_called_liked(shop):
    catalogue = shop("AT", directed("Ann", "AT"), [*fans_of("AT", 3)])

    tried = explain(catalogue, "T", tried="A")
    assert texts(tried) == [
        "You tried A, also directed by Ann.",
    ]
    assert {path["edges"][0]["relation"] for path in tried["paths"]} == {"tried"}
    disliked = explain(catalogue, "T", dislike="A")
    assert disliked["paths"] == []
    assert disliked["because"][0]["feedback"] == "dislike"
    assert disliked["because"][0]["contribution"] < 0


def test_people_are_three_or_more_others_who_are_not_deleted(shop):
    catalogue = shop("AT", feedback=[*fans_of("AT", 4), ("critic", "A", "like")])

    [path] = explain(catalogue, "T", like="A")["paths"]
    assert path["text"] == "4 people who liked A also liked this."
    assert path["nodes"][2] == {"type": "people", "count": 4}
    assert texts(explain(catalogue, "T", "fan0")) == ["3 people who liked A also liked this."]
    assert texts(explain(catalogue, "T", "critic", deleted=["fan1", "stranger"]))[0][0] == "3"
    assert explain(catalogue, "T", "fan0", deleted=["fan1"])["paths"] == []


@pytest.mark.parametrize(("ann", "first"), [(0.9, "Ann"), (0.3, "Bo")])
def test_attention_chooses_the_route_and_a_path_is_its_product(shop, ann, first):
    facts = directed("Ann", "AT") + directed("Bo", "AT")
    catalogue = shop("AT", facts, attend=lambda _, node: ann if node == "Ann" else 0.5, weight=2)

    answer = explain(catalogue, "T", like="A")

    assert answer["paths"][0]["nodes"][2]["id"] == answer["facts"][0]["tail"] == first
    for path, fact in zip(answer["paths"], answer["facts"], strict=True):
        product = 2 * math.prod(edge["attention"] for edge in path["edges"])
        assert path["contribution"] == fact["contribution"] == pytest.approx(product)


def test_a_fact_gathers_the_items_that_have_the_same_verb(shop):
    events = {"A": "like", "B": "like", "C": "like", "D": "view", "E": "dislike", "F": "like"}
    feedback = [("u", item, event) for item, event in events.items()]
    catalogue = shop("ABCDEFT", directed("Ann", "ABCDEFT"), feedback, hidden="F")

    answer = explain(catalogue, "T", "u")

    assert texts(answer) == [
        "You liked A and 2 more directed by Ann.",
        "You viewed D, also directed by Ann.",
    ]
    assert answer["paths"][0]["others"] == ["B", "C"]


@pytest.mark.parametrize(
    ("event", "opening", "theirs"),
    [
        ("purchase", "You bought A", "bought"),
        ("watch", "You watched A", "watched"),
        ("cart", "You added A to your cart", "chose"),
        ("interaction", "You liked A", "liked"),
    ],
)
def test_a_reason_uses_the_verb_of_the_event(shop, event, opening, theirs):
    feedback = [(f"fan{number}", item, event) for number in range(3) for item in "AT"]
    catalogue = shop("AT", directed("Ann", "AT"), [*feedback, ("u", "A", event)])

    assert texts(explain(catalogue, "T", "u")) == [
        f"{opening}, also directed by Ann.",
        f"3 people who {theirs} A also {theirs} this.",
    ]


def test_a_translation_that_predates_a_special_case_stays_in_its_language(shop):
    feedback = [("u", item, "purchase") for item in "AB"]
    catalogue = shop("ABT", directed("Ann", "ABT"), feedback)
    german = {"sentences": {"like": "Dir gefiel {item}"}}
    german["relations"] = {"directed_by": {"shared": "auch von {name}"}}
    explainer = Explainer(catalogue, templates=Templates.model_validate(german))

    answer = explainer.explain("u", catalogue.bundle.histories[0], 2)

    assert answer["reason"] == "Dir gefiel A, auch von Ann."


def test_a_name_that_looks_like_a_code_is_quoted_among_real_names(shop):
    facts = [(item, "artist", name) for name, own in [("U2", "AT"), ("Blur", "BC")] for item in own]

    assert texts(explain(shop("ABCT", facts), "T", like="A")) == ["You liked A, also by U2."]


def test_paths_differ_from_each_other(shop):
    cast = [(item, "starring", f"actor{n}") for item in "AT" for n in range(7)]
    catalogue = shop(
        "ABT", cast + directed("Ann", "BT"), attend=lambda _, to: 0.5 + (to != "Ann") / 4
    )

    paths = explain(catalogue, "T", like="AB")["paths"]

    assert len({path["nodes"][2]["id"] for path in paths}) == len(paths) == 5
    assert {path["nodes"][1]["id"] for path in paths} == {"A", "B"}
    assert [path["weight"] for path in paths] == sorted((p["weight"] for p in paths), reverse=True)


@pytest.mark.parametrize(("bo", "times_cited"), [(0.4, 3), (0.1, 6)])
def test_a_list_spreads_its_reasons_over_items_that_are_nearly_as_strong(shop, bo, times_cited):
    listed = "012345"
    facts = (
        directed("Ann", f"A{listed}") + directed("Bo", f"B{listed}") + directed("Cy", f"C{listed}")
    )
    items = [*"ABC", *listed, *"wxyz"]
    pulls = dict.fromkeys("BC", 2 * bo)
    catalogue = shop(items, facts, pulls=pulls, attend=lambda _, to: 0.5 if to == "Ann" else bo)

    reasons = Explainer(catalogue).best_reasons(None, History.of(like=[0, 1, 2]), range(3, 13))

    cited = [reason["nodes"][1]["id"] for reason in reasons[:6]]
    assert cited[0] == "A"
    assert cited.count("A") == times_cited


def test_a_path_from_an_item_that_lowers_the_score_is_not_shown(shop):
    catalogue = shop("ABT", directed("Ann", "AT"), pulls={"A": -0.5})

    answer = explain(catalogue, "T", like="AB")

    assert answer["reason"] == "You liked B, so this may suit you."
    assert answer["paths"] == []
    assert [fact["tail"] for fact in answer["facts"]] == ["Ann"]


def test_a_hidden_item_leaves_the_paths_and_joins_the_rest(shop):
    catalogue = shop("ABT", directed("Ann", "ABT"), pulls={"A": 3.0}, weight=3 * 2**0.5)
    assert explain(catalogue, "T", like="AB")["because"][0]["item"] == "A"

    answer = explain(catalogue.edited({"A": ItemEdit(hidden=True)}), "T", like="AB")

    assert texts(answer) == ["You liked B, also directed by Ann."]
    assert [entry["item"] for entry in answer["because"]] == ["B"]
    assert answer["rest"] == pytest.approx(0.75 + 1)


def test_an_added_item_has_paths_and_a_removed_fact_is_not_quoted(shop):
    edits = {
        "T": ItemEdit(facts=[("mood", "Calm")]),
        "N": ItemEdit("New", [("directed_by", "Ann")]),
    }
    catalogue = shop("AT", directed("Ann", "AT")).edited(edits)

    assert explain(catalogue, "T", like="A")["paths"] == []
    assert texts(explain(catalogue, "A", like="N")) == ["You liked New, also directed by Ann."]
    assert texts(explain(catalogue, "N", like="A")) == ["You liked A, also directed by Ann."]


def test_facts_between_items_and_a_hidden_item_on_the_way(shop):
    catalogue = shop("ABT", [("B", "sequel_of", ["A"]), ("T", "sequel_of", ["B"])], weight=4)

    assert texts(explain(catalogue, "T", like="B")) == ["You liked B, whose sequel is this one."]
    assert texts(explain(catalogue, "A", like="T")) == [
        "You liked T, the sequel of B, the sequel of this one."
    ]
    hidden = explain(catalogue.edited({"B": ItemEdit(hidden=True)}), "A", like="T")
    assert hidden["paths"] == []
    assert [fact["tail"] for fact in hidden["facts"]] == [None]


def test_similar_items_have_reasons_that_start_at_the_item(shop):
    catalogue = shop("ABCT", directed("Ann", "AT"), fans_of("AB", 3))
    entries = [{"item": item} for item in "TBC"]

    Explainer(catalogue).add_similar_reasons(0, entries)

    assert [entry["reason"] for entry in entries] == [
        "Similar to A, also directed by Ann.",
        "3 people who liked A also liked this.",
        "Similar to A.",
    ]
    assert [node["id"] for node in entries[0]["path"]["nodes"]] == ["A", "Ann", "T"]


def with_popularity(model, weight):
    """The last item is the popular one."""
    blend, vectors, *arrays = model
    vectors.item_embeddings[-1, -1] = 1
    return blend.model_copy(update={"popularity": {"likes": flat(weight)}}), vectors, *arrays


@pytest.mark.parametrize(
    ("weight", "reason"),
    [(0.1, "You disliked A, and this is unlike it."), (10, "Popular with other people.")],
)
def test_a_dislike_alone_is_called_popular_only_if_popularity_carries_it(tmp_path, weight, reason):
    model = with_popularity(plain_model([[1.0], [-1.0]]), weight)
    feedback = [*fans_of("T", 3), ("u", "A", "like")]
    catalogue = Catalogue(make_artifacts(tmp_path, "AT", feedback, model=model))

    assert explain(catalogue, "T", dislike="A")["reason"] == reason
    assert explain(catalogue, "T")["reason"] == "Popular with other people."


def test_a_transductive_model_cites_no_item_and_is_not_called_popular(tmp_path):
    model = with_popularity(transductive_model([[1.0], [1.0]], [[2.0]] * 4), 1e-6)
    feedback = [*fans_of("T", 3), ("u", "A", "like")]
    bundle = make_artifacts(tmp_path, "AT", feedback, directed("Ann", "AT"), model=model)

    answer = explain(Catalogue(bundle), "T", "u")

    assert (answer["because"], answer["rest"], answer["paths"]) == ([], 2.0, [])
    assert answer["reason"] == "Chosen from your history as a whole."
