"""The served score against its formula written out densely, and its split."""

import numpy as np
import pytest

from tests.support.bundles import make_artifacts, transductive_model
from whyrec.history import History
from whyrec.score.breakdown import breakdown, breakdowns

N_ITEMS = 40
ITEMS = [f"i{item}" for item in range(N_ITEMS)]
LIKED = [0, 0, 0, 1, 2]
HISTORIES = [
    History.of(),
    History.of(like=[3]),
    History.of(like=[3, 9], tried=[4, 20], dislike=[5, 6]),
    History.of(dislike=[7]),
]


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    feedback = [(f"u{user}", ITEMS[item], "like") for user, item in enumerate(LIKED)]
    return make_artifacts(tmp_path_factory.mktemp("score"), ITEMS, feedback).scorer


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


def dense_shares(scorer, history):
    blend, vectors, shares = scorer.blend, scorer.vectors, {}
    liked, tried, disliked = (history.items[history.kinds == kind] for kind in range(3))
    for number, (block, columns) in enumerate(zip(blend.blocks, blend.columns, strict=True)):
        items, added = vectors.item_embeddings[:, columns], vectors.history[:, columns]
        user = unit(added[liked].sum(0) + vectors.tried_scales[tried, number] @ added[tried])
        user = user - blend.dislike_strength * sum(unit(items[item]) for item in disliked)
        shares[block.name] = block.weights[0] * items @ user
    table, weights = scorer.arrays["neighbours"], blend.terms["neighbours"]
    matrix = np.zeros((N_ITEMS, N_ITEMS))
    np.add.at(matrix, (np.arange(N_ITEMS)[:, None], table.items), table.scores)
    total = matrix[liked].sum(0) + weights.tried * matrix[tried].sum(0)
    shares["neighbours"] = weights.weights[0] * total / max(history.n_met, 1) ** 0.5
    popularity = blend.popularity["likes"][0] * vectors.item_embeddings[:, -1]
    base = popularity[LIKED].mean()
    return shares | {"popularity": popularity - base, "base": np.full(N_ITEMS, base)}


def test_scores_and_shares_follow_the_formula_whatever_else_is_in_the_batch(scorer):
    every_item = np.tile(np.arange(N_ITEMS), (len(HISTORIES), 1))
    splits = iter(breakdowns(scorer, HISTORIES, every_item))
    for history, scores in zip(
        HISTORIES, scorer.all_scores(scorer.queries(HISTORIES)), strict=True
    ):
        expected = dense_shares(scorer, history)
        np.testing.assert_allclose(scores, sum(expected.values()), atol=1e-5)
        np.testing.assert_allclose(
            scorer.scores(scorer.query(history), every_item[0]), scores, atol=1e-5
        )
        for item in range(N_ITEMS):
            split, shares = next(splits), {name: row[item] for name, row in expected.items()}
            assert split.shares == pytest.approx(shares, abs=1e-5)
            caused = split.score - shares["popularity"] - shares["base"]
            assert split.contributions.sum() == pytest.approx(caused, abs=1e-5)


def test_a_dislike_contributes_exactly_what_it_takes_off_the_score(scorer):
    with_it, without_it = History.of(like=[3], dislike=[5]), History.of(like=[3])
    drop = breakdown(scorer, with_it, 5).score - breakdown(scorer, without_it, 5).score
    assert drop < 0
    assert breakdown(scorer, with_it, 5).contributions[1] == pytest.approx(drop, abs=1e-5)


def test_a_transductive_block_scores_trained_users_only_and_has_no_contributions(tmp_path):
    model = transductive_model([[1.0], [3.0]], users=[[2.0]])
    bundle = make_artifacts(tmp_path, "AB", [("u", "A", "like")], model=model)
    split = breakdown(bundle.scorer, bundle.histories[0], 1)
    assert (split.shares["kgat"], split.unattributed, split.by_part) == (6, 6, {})
    assert breakdown(bundle.scorer, History.of(like=[0]), 1).score == 0
