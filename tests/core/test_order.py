"""The served side of order: the sequence share against a dense formula, and the current session."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.bundles import flat, make_artifacts, plain_model, random_neighbours
from whyrec import load
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.live.merge import merged_history, visitor_history
from whyrec.live.records import Event
from whyrec.score.blend import TermWeights
from whyrec.score.breakdown import breakdowns
from whyrec.score.order import steps_back, with_session_first
from whyrec.score.parts.sequence import StepWeights

N_ITEMS, DAY, NAN = 30, 86_400, np.nan
STEP_WEIGHTS = np.float32([2, 1, 0.5])


def dated(times, strengths=None, **kinds):
    history = replace(History.of(**kinds), times=np.array(times, float))
    return history if strengths is None else replace(history, strengths=np.float32(strengths))


HISTORIES = [
    History.of(),
    History.of(like=[3, 9, 4]),
    History.of(tried=[2], dislike=[7]),
    dated([5, 1, 3, 2, 4, 0, 6], like=[1, 2, 3, 4, 5, 6, 7]),
    dated([2, 2, 1, NAN, 9, 8], [1, 0.4, 1, 1, 1, 1], like=[8, 9, 10, 11], tried=[4], dislike=[5]),
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    rng = np.random.default_rng(0)
    blend, vectors = plain_model(*rng.normal(size=(2, N_ITEMS, 6)))
    block = blend.blocks[0].model_copy(update={"name": "sequence", "kind": "sequence"})
    terms = {"successors": TermWeights(weights=flat(0.7), tried=0.5)}
    arrays = {"sequence": StepWeights(STEP_WEIGHTS), "successors": random_neighbours(N_ITEMS, rng)}
    model = blend.model_copy(update={"blocks": [block], "terms": terms}), vectors, arrays
    items = [f"i{item}" for item in range(N_ITEMS)]
    return make_artifacts(
        tmp_path_factory.mktemp("order"), items, [("u", "i0", "like")], model=model
    )


def dense_contributions(scorer, history):
    """`[n_items, n_entries]`, one entry at a time."""
    items, added = scorer.vectors.item_embeddings[:, :-1], scorer.vectors.history
    table, matrix = scorer.arrays["successors"], np.zeros((N_ITEMS, N_ITEMS))
    np.add.at(matrix, (np.arange(N_ITEMS)[:, None], table.items), table.scores)
    times, is_like = np.nan_to_num(history.times, nan=-1), history.kinds == 0
    in_block, in_term = np.zeros((2, len(history)))
    for entry in np.flatnonzero(is_like):
        step = np.count_nonzero(times[is_like] > times[entry])
        in_block[entry] = history.strengths[entry] * (STEP_WEIGHTS[step] if step < 3 else 0)
        in_term[entry] = history.strengths[entry] * (step < 5) / (step + 1) ** 2
    in_block /= np.linalg.norm(in_block @ added[history.items]) or 1
    in_term *= 0.7 / (np.linalg.norm(in_term) or 1)
    found = items @ added[history.items].T * in_block + matrix[history.items].T * in_term
    for entry in np.flatnonzero(history.kinds == 2):
        disliked = items[history.items[entry]]
        found[:, entry] = -0.3 * items @ disliked / np.linalg.norm(disliked)
    return found


def test_the_share_and_each_contribution_follow_the_formula(bundle):
    scorer, every_item = bundle.scorer, np.tile(np.arange(N_ITEMS), (len(HISTORIES), 1))
    splits = iter(breakdowns(scorer, HISTORIES, every_item))
    for history, scores in zip(
        HISTORIES, scorer.all_scores(scorer.queries(HISTORIES)), strict=True
    ):
        expected = dense_contributions(scorer, history)
        np.testing.assert_allclose(scores, expected.sum(axis=1), atol=1e-5)
        alone = scorer.scores(scorer.query(history), every_item[0])
        np.testing.assert_allclose(alone, scores, atol=1e-5)
        for row in expected:
            split = next(splits)
            shares = {"sequence": row.sum(), "popularity": 0, "base": 0}
            assert split.shares == pytest.approx(shares, abs=1e-5)
            np.testing.assert_allclose(split.contributions, row, atol=1e-5)


def test_an_item_added_since_training_can_be_the_latest_like(bundle):
    scorer = Catalogue(bundle).edited({"new": ItemEdit()}).scorer
    history, items = dated([1, 2], like=[3, N_ITEMS]), np.array([5, N_ITEMS])
    splits = breakdowns(scorer, [history], items[None])
    assert all(split.contributions.all() for split in splits)
    totals = [split.contributions.sum() for split in splits]
    np.testing.assert_allclose(totals, scorer.scores(scorer.query(history), items), atol=1e-5)


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([NAN, 0.0, 1.0, 2.0, 3.0]))))
def test_steps_count_the_same_owners_later_entries(entries):
    owners, times = np.reshape(entries, (-1, 2)).T
    known = np.nan_to_num(times, nan=-1)
    expected = ((owners == owners[:, None]) & (known > known[:, None])).sum(axis=1)
    assert steps_back(owners.astype(int), times).tolist() == expected.tolist()


def session_weights(times, kinds=None, since=DAY / 2):
    kinds = np.zeros(len(times), np.uint8) if kinds is None else np.uint8(kinds)
    return with_session_first(np.ones(len(times), np.float32), np.array(times, float), kinds, since)


def test_the_current_session_outweighs_all_that_came_before():
    weights = session_weights([NAN, 0, 1, 2, DAY, DAY + 60, DAY + 60, DAY + 120])
    np.testing.assert_allclose(weights, [0.25, 0.25, 0.25, 0.25, 0.325, 0.55, 0.55, 1])


def test_a_session_that_training_saw_is_not_current():
    assert session_weights([0, 1, DAY], since=DAY).tolist() == [1, 1, 1]


def test_a_skip_or_a_dislike_starts_no_session():
    assert session_weights([0, 1, DAY, DAY], kinds=[0, 0, 1, 2]).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(("session_since", "first"), [(None, "bag"), (0, "bottle")])
def test_three_bottles_just_now_outweigh_seven_bags_yesterday(tmp_path, session_since, first):
    items = [f"{name}{number}" for name in ("bag", "bottle") for number in range(10)]
    blend, vectors = plain_model(np.eye(2).repeat(10, axis=0))
    blend = blend.model_copy(update={"session_since": session_since})
    make_artifacts(tmp_path, items, [("u", "bag0", "like")], model=(blend, vectors))
    model, seen = load(tmp_path), [*items[:7], *items[10:13]]
    times = [1_700_000_000] * 7 + [1_700_000_000 + DAY] * 3
    events = [{"item": item, "timestamp": time} for item, time in zip(seen, times, strict=True)]
    for history in (events, seen):
        assert model.recommend(history=history).items[0].item.startswith(first)
    assert model.recommend(like=seen).items[0].item.startswith("bag")


def test_viewing_what_was_bought_long_ago_brings_it_into_the_session(tmp_path):
    blend, vectors = plain_model(np.eye(3))
    model = blend.model_copy(update={"session_since": DAY}), vectors
    past = [("A", "purchase", 0), ("B", "purchase", DAY), ("C", "dislike", DAY)]
    catalogue = Catalogue(make_artifacts(tmp_path, "ABC", [("u", *e) for e in past], model=model))
    views = [("A", "view", 9 * DAY), ("C", "view", 10 * DAY)]
    live, _ = merged_history(catalogue, "u", [Event("u", *view, view[0]) for view in views])
    visitor, _ = visitor_history(catalogue, (), (), (), past + views)
    for history in (live, visitor):
        assert catalogue.scorer.batch([history]).weights.tolist() == [1, 0.5, 0]
