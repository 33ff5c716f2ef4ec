from dataclasses import replace

import numpy as np
import pytest

from tests.support.bundles import make_artifacts, plain_model
from whyrec.explain import Explainer
from whyrec.explain.links import Links
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.storage.graph import FactGraph


@pytest.fixture
def shop(tmp_path):
    """Makes a catalogue in which an item's pull on every other is 1, or as given."""

    def make(items, facts=(), feedback=(), pulls=None, **options):
        keys = [[(pulls or {}).get(item, 1.0)] for item in items]
        feedback = feedback or [("someone", items[0], "like")]
        model = plain_model(np.ones((len(items), 1)), keys)
        return Catalogue(make_artifacts(tmp_path, items, feedback, facts, model=model, **options))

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
        {"relation": "like", "attention": 1.0},
        {"relation": "directed_by", "attention": 1.0},
        {"relation": "directed_by", "inverse": True, "attention": 0.5},
    ]


@pytest.mark.parametrize("attention", [True, False])
def test_a_director_of_two_beats_a_language_of_thousands(shop, attention):
    items = [str(number) for number in range(10_000)]
    facts = [(item, "language", "English") for item in items] + directed("Ann", ["0", "30"])
    catalogue = shop(items, facts, pulls={"30": 0.5}, attention=attention)

    for liked in (["30"], items[1:31]):
        [path] = explain(catalogue, "0", like=liked)["paths"]
        assert path["text"] == "You liked 30, also directed by Ann."
        assert all(("attention" in edge) == attention for edge in path["edges"])


def test_work_is_bounded_for_a_long_history_and_huge_nodes(shop, monkeypatch):
    items = [str(number) for number in range(3_000)]
    facts = [(item, "made_by", "hub") for item in items] + directed("Ann", ["0", "1"])
    facts += [(head, "related", f"e{n}") for n in range(50_000) for head in ("hub", "0")]
    catalogue = shop(items, facts)
    visits, degree = [], Links.degree
    monkeypatch.setattr(Links, "degree", lambda *args: visits.append(1) or degree(*args))

    assert texts(explain(catalogue, "0", like=items[1:]))[0] == "You liked 1, also directed by Ann."
    assert 0 < len(visits) < 10_000


def test_the_largest_contribution_chooses_the_start(shop):
    facts = directed("Ann", "AT") + directed("Bo", "BT")
    for pulls, first in [({"A": 0.6}, "B"), ({"B": 0.6}, "A")]:
        answer = explain(shop("ABT", facts, pulls=pulls), "T", like="AB")
        assert [path["nodes"][1]["id"] for path in answer["paths"]] == [first, *pulls]


@pytest.mark.parametrize(("attention", "first"), [([0.9, 0.1], "Ann"), ([0.1, 0.9], "Bo")])
def test_attention_chooses_the_route(shop, attention, first):
    catalogue = shop("AT", directed("Ann", "AT") + directed("Bo", "AT"))
    graph = catalogue.bundle.graph
    edited = np.concatenate([np.float32(attention), graph.attention[2:]])
    catalogue.bundle.graph = replace(graph, attention=edited)

    assert explain(catalogue, "T", like="A")["paths"][0]["nodes"][2]["id"] == first


def test_paths_differ_from_each_other(shop):
    cast = [(item, "starring", f"actor{n}") for item in "AT" for n in range(7)]
    catalogue = shop("ABCT", cast + directed("Ann", "BCT"), pulls={"B": 0.8, "C": 0.8})

    paths = explain(catalogue, "T", like="ABC")["paths"]

    assert len({path["nodes"][2]["id"] for path in paths}) == len(paths) == 4
    assert {path["nodes"][1]["id"] for path in paths} == {"A", "B"}
    assert [path["weight"] for path in paths] == sorted((p["weight"] for p in paths), reverse=True)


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
    catalogue = shop("AT", directed("Ann", "AT"), [*fans_of("AT", 3), ("viewer", "A", "view")])

    tried = explain(catalogue, "T", tried="A")
    assert texts(tried) == [
        "You tried A, also directed by Ann.",
        "You tried A, and 3 of its fans are fans of this one.",
    ]
    assert {path["edges"][0]["relation"] for path in tried["paths"]} == {"tried"}
    assert texts(explain(catalogue, "T", "viewer"))[0].startswith("You showed interest in A")
    disliked = explain(catalogue, "T", dislike="A")
    assert disliked["paths"] == []
    assert disliked["because"][0]["feedback"] == "dislike"
    assert disliked["because"][0]["contribution"] < 0


def test_a_path_from_an_item_that_lowers_the_score_is_not_the_reason(shop):
    catalogue = shop("ABT", directed("Ann", "AT"), pulls={"A": -0.5})

    answer = explain(catalogue, "T", like="AB")

    assert answer["reason"] == "You liked B, so this may suit you."
    assert [path["weight"] for path in answer["paths"]] == [0]
    assert "do not raise the score" in answer["note"]


def test_people_are_three_or_more_others_who_are_not_deleted(shop):
    catalogue = shop("AT", feedback=[*fans_of("AT", 4), ("critic", "A", "like")])

    [path] = explain(catalogue, "T", like="A")["paths"]
    assert path["text"] == "4 people who liked A also liked this."
    assert path["nodes"][2] == {"type": "people", "count": 4}
    assert texts(explain(catalogue, "T", "fan0")) == ["3 people who liked A also liked this."]
    assert texts(explain(catalogue, "T", "critic", deleted=["fan1", "stranger"]))[0][0] == "3"
    assert explain(catalogue, "T", "fan0", deleted=["fan1"])["paths"] == []


def test_a_hidden_item_leaves_the_paths_and_joins_the_rest(shop):
    catalogue = shop("ABT", directed("Ann", "ABT"), pulls={"A": 3.0})
    assert explain(catalogue, "T", like="AB")["because"][0]["item"] == "A"

    answer = explain(catalogue.edited({"A": ItemEdit(hidden=True)}), "T", like="AB")

    assert texts(answer) == ["You liked B, also directed by Ann."]
    assert [entry["item"] for entry in answer["because"]] == ["B"]
    assert answer["rest"] == pytest.approx(0.75)


def test_live_facts_replace_trained_ones_and_take_their_relations_mean_attention(shop):
    facts = [*directed("Ann", "AT"), ("A", "genre", "Noir")]
    catalogue = shop("AT", facts).edited(
        {
            "T": ItemEdit(facts=[("mood", "Calm")]),
            "N": ItemEdit("New", [("directed_by", "Ann"), ("mood", "Calm")]),
        }
    )

    assert explain(catalogue, "T", like="A")["paths"] == []
    assert texts(explain(catalogue, "T", like="N")) == ["You liked New, with the same mood: Calm."]
    [path] = explain(catalogue, "A", like="N")["paths"]
    assert [edge["attention"] for edge in path["edges"]] == [1.0, 0.75, 0.5]


def test_stored_blocks_have_no_contributions_and_still_have_paths(tmp_path):
    blend, vectors = plain_model([[1.0], [1.0]])
    blend = blend.model_copy(
        update={"blocks": [blend.blocks[0].model_copy(update={"stored": True})]}
    )
    model = blend, replace(vectors, stored_users=np.float32([[2.0]]))
    bundle = make_artifacts(
        tmp_path, "AT", [("u", "A", "like")], directed("Ann", "AT"), model=model
    )

    answer = explain(Catalogue(bundle), "T", "u")

    assert (answer["because"], answer["rest"], answer["score"]) == ([], 2.0, 2.0)
    assert answer["reason"] == "You liked A, also directed by Ann."


def test_a_director_or_a_star_says_more_than_a_bit_part(shop):
    items = ["A", "T", *map(str, range(2_000))]
    facts = [("T", "starring", f"extra{n}") for n in range(20)] + [("A", "starring", "extra0")]
    facts += [(item, "starring", "Star") for item in items[:20]] + directed("Ann", items[:10])

    paths = explain(shop(items, facts), "T", like="A")["paths"]

    assert [path["nodes"][2]["id"] for path in paths][:2] == ["Ann", "Star"]


def test_facts_between_items_and_a_hidden_item_on_the_way(shop):
    catalogue = shop("ABT", [("A", "sequel_of", "unused")])
    heads, tails = np.array([1, 2]), np.array([0, 1])  # B follows A, and T follows B.
    catalogue.bundle.graph = FactGraph.of(heads, np.zeros(2, int), tails, 4)

    assert texts(explain(catalogue, "T", like="B")) == ["You liked B, whose sequel is this one."]
    assert texts(explain(catalogue, "A", like="T")) == [
        "You liked T, the sequel of B, the sequel of this one."
    ]
    assert explain(catalogue.edited({"B": ItemEdit(hidden=True)}), "A", like="T")["paths"] == []
