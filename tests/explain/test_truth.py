"""On random graphs, histories and edits, everything that an answer says is in the data."""

from itertools import pairwise

import numpy as np
import orjson
import pytest
from pydantic import TypeAdapter

from tests.support.graphs import artifacts_with_paths
from whyrec.explain import Explainer, Explanation, Question
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.score.formula import Context

ITEMS = [f"i{number}" for number in range(14)]
ENTITIES = [f"e{number}" for number in range(14)]
RELATIONS = ["directed_by", "starring", "r0"]
USERS = [f"user{number}" for number in range(16)]


def random_world(folder, seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    facts = {(pick(ITEMS), pick(RELATIONS), pick(ENTITIES)) for _ in range(20)}
    facts |= {(pick(ENTITIES), pick(RELATIONS), pick(ENTITIES)) for _ in range(seed % 3 * 7)}
    between_items = {(pick(ITEMS[:7]), "bought_with", pick(ITEMS[7:])) for _ in range(seed % 2 * 9)}
    kinds = ["like"] * 5 + ["tried", "dislike"]
    feedback = {(pick(USERS), pick(ITEMS)): pick(kinds) for _ in range(130)}
    events = [(*pair, kind) for pair, kind in feedback.items()]
    given = sorted(facts) + [(head, name, [tail]) for head, name, tail in sorted(between_items)]
    bundle = artifacts_with_paths(
        folder, ITEMS, events, given, seed=seed, attend=lambda *_: rng.uniform(0.2, 1, 2)
    )
    edits = {
        item: ItemEdit(facts=[(pick(RELATIONS), pick([*ENTITIES, "novel"])) for _ in range(3)])
        for item in ["i0", "i1", "added"]
    }
    facts = {fact for fact in facts | between_items if fact[0] not in edits}
    facts |= {(item, *fact) for item, edit in edits.items() for fact in edit.facts}
    return Catalogue(bundle).edited({**edits, "i2": ItemEdit(hidden=True)}), facts, feedback


def check_path(path, user, item, facts, feedback):
    nodes, edges = path["nodes"], path["edges"]
    assert len(edges) == len(nodes) - 1
    assert (nodes[0]["id"], nodes[-1]["id"]) == (user, item)
    assert len({node.get("id") for node in nodes}) == len(nodes)
    assert edges[0]["relation"] == feedback[user, nodes[1]["id"]] != "dislike"
    assert 0 <= path["weight"] <= 1
    if path["kind"] == "behaviour":
        people = [
            other
            for other in USERS[1:]
            if feedback.get((other, item)) == feedback.get((other, nodes[1]["id"])) == "like"
        ]
        assert nodes[2]["count"] == len(set(people) - {user}) >= 3
        return
    for (head, tail), edge in zip(pairwise(nodes[1:]), edges[1:], strict=True):
        head, tail = (tail, head) if edge.get("inverse") else (head, tail)
        assert (head["id"], edge["relation"], tail["id"]) in facts


def check_tables(path, answer):
    """What a path cites raised the score, and is in the answer's tables."""
    because = {entry["item"]: entry["contribution"] for entry in answer["because"]}
    assert because[path["nodes"][1]["id"]] > 0 < path["contribution"]
    if path["kind"] == "fact":
        by_fact = {(f["relation"], f["tail"]): f["contribution"] for f in answer["facts"]}
        last_fact = path["edges"][-1]["relation"], path["nodes"][-2]["id"]
        assert by_fact[last_fact] >= path["contribution"]


@pytest.mark.parametrize("seed", range(3))
def test_cutting_a_fact_lowers_the_score_by_its_contribution(tmp_path, seed):
    catalogue, _, _ = random_world(tmp_path, seed)
    explainer, scorer, n_cuts = Explainer(catalogue), catalogue.scorer, 0
    history = History.of(like=[0, 3, 8, catalogue.require("added")], tried=[5], dislike=[6])
    for item in range(len(catalogue)):
        answer = explainer.explain(None, history, item)
        for fact in (fact for fact in answer["facts"] if fact["tail"] is not None):
            without = [(fact["relation"], fact["tail"])]
            cut = explainer.explain(None, history, item, without=without)
            query = scorer.query(history, Context(catalogue.resolve_facts(without)))

            lower = pytest.approx(answer["score"] - fact["contribution"], abs=1e-5)
            assert cut["score"] == lower
            assert scorer.scores(query, np.array([item]))[0] == lower
            assert cut["facts"] == [other for other in answer["facts"] if other is not fact]
            n_cuts += 1
    assert n_cuts >= 10


@pytest.mark.parametrize("seed", range(1, 5))
def test_every_hop_and_count_is_in_the_data_and_the_parts_add_up(tmp_path, seed):
    catalogue, facts, feedback = random_world(tmp_path, seed)
    explainer, scorer = Explainer(catalogue, deleted_users=USERS[:1]), catalogue.scorer
    items = np.flatnonzero(~catalogue.hidden)
    shapes, schema = set(), TypeAdapter(Explanation)
    for user in USERS[1:]:
        history = catalogue.bundle.histories[catalogue.bundle.users.index(user)]
        scores = scorer.scores(scorer.query(history), items)
        reasons = explainer.best_reasons(user, history, items)
        for item, score, listed in zip(items.tolist(), scores, reasons, strict=True):
            answer = explainer.explain(user, history, item)

            served = pytest.approx(score, abs=1e-5)
            shares = answer["shares"]
            cited = sum(entry["contribution"] for entry in answer["because"])
            assert answer["score"] == served
            assert sum(answer["shares"].values()) == served
            assert cited + answer["rest"] + shares["popularity"] + shares["base"] == served
            by_fact = sum(fact["contribution"] for fact in answer["facts"])
            assert by_fact == pytest.approx(shares["paths"], abs=1e-5)
            assert answer["reason"] == explainer.best_reasons(user, history, [item])[0]["text"]
            text = orjson.dumps(answer).decode()
            assert schema.validate_json(text, strict=True) == answer
            assert not any(f'"{other}"' in text for other in [*USERS, "i2"] if other != user)
            for path in answer["paths"] + [listed] * bool(listed["nodes"]):
                check_path(path, user, answer["item"], facts, feedback)
                check_tables(path, answer)
                shapes.add((path["kind"], len(path["edges"])))
    assert shapes >= {("fact", 3), ("behaviour", 3)}
    assert seed % 3 == 0 or shapes >= {("fact", 4), ("fact", 5)}


def test_an_answer_does_not_depend_on_its_batch_or_on_earlier_ones(tmp_path):
    catalogue, _, _ = random_world(tmp_path, 1)
    bundle = catalogue.bundle
    histories = {user: bundle.histories[row] for row, user in enumerate(bundle.users.ids)}
    questions = [
        Question(user, history, item, 1 + item % 5)
        for item in range(len(catalogue))
        for user, history in {**histories, None: History.of()}.items()
    ]
    alone = [Explainer(catalogue).explain(*question) for question in questions]
    assert Explainer(catalogue).explain_many(questions) == alone
