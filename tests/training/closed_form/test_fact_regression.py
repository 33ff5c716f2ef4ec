"""Vectors from content, for items with no feedback."""

import numpy as np
import pytest
import torch

from tests.support import quick
from tests.support.graphs import fans_of_makers, interactions, inventory, planted_task
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.storage.versions import open_current
from whyrec.training.closed_form.content import content_of
from whyrec.training.closed_form.fact_regression import RIDGE, FactRidge


def test_a_live_item_gets_the_vectors_of_a_trained_one_with_the_same_content(tmp_path):
    tables = quick.split_tables([row for row in quick.simulated_rows() if row[1] != "<i>7"])
    quick.train(quick.write_data(tmp_path / "data", tables), tmp_path / "out")
    bundle = open_current(tmp_path / "out")
    item = bundle.items.index("<i>7")
    edits = {kind: ItemEdit(bundle.titles[item], [("kind", kind)]) for kind in ("kind 1", "kind 2")}
    live = Catalogue(bundle).edited(edits).scorer.item_embeddings.added[:, :8]
    trained = bundle.scorer.vectors.item_embeddings[item, :8]
    assert np.linalg.norm(live[0] - trained) < 0.25 * np.linalg.norm(live[1] - trained)


def dense_predictions(content, vectors, n_warm):
    features = torch.zeros(len(vectors), len(content.keys), dtype=torch.float64)
    columns = np.arange(len(content.keys)).repeat(np.diff(content.offsets))
    features[content.items, columns] = torch.tensor(content.values).double()
    warm, mean = features[:n_warm], vectors[:n_warm].mean(0)
    weights = torch.linalg.solve(
        warm.T @ warm + RIDGE * torch.eye(len(content.keys)),
        warm.T @ (vectors[:n_warm] - mean).double(),
    )
    return torch.cat([vectors[:n_warm], mean + (features[n_warm:] @ weights).float()])


def test_the_ridge_regression_matches_a_dense_solution():
    task = planted_task(n_cold=8)
    content = content_of(task.inventory, task.rows, with_words=True)
    vectors = torch.randn(80, 3, generator=torch.Generator().manual_seed(0))
    found = FactRidge(content, task.is_cold).fill(vectors)
    assert found[72:].std(0).min() > 0.01
    torch.testing.assert_close(found, dense_predictions(content, vectors, 72), atol=1e-3, rtol=0)


def test_facts_that_thousands_of_items_share_do_not_spoil_an_early_stop():
    rng, n_items = np.random.default_rng(0), 4000
    tails = np.minimum(rng.zipf(1.3, (n_items, 5)), 300) - 1
    facts = [(item, 0, n_items + tail) for item, own in enumerate(tails) for tail in own]
    content = content_of(inventory(1, n_items, facts), interactions([0], [0]), with_words=False)
    vectors = rng.normal(size=(300, 8))[tails].sum(1) + 3 * rng.normal(size=(n_items, 8))
    vectors = torch.tensor(vectors, dtype=torch.float32)
    found = FactRidge(content, torch.arange(n_items) >= 3800).fill(vectors)[3800:]
    expected = dense_predictions(content, vectors, 3800)[3800:]
    assert (found - expected).norm() < 0.1 * (expected - expected.mean(0)).norm()


@pytest.mark.parametrize("seed", [0, 1])
def test_random_relations_weigh_little_beside_one_that_people_follow(seed):
    likes, facts, first_noise = fans_of_makers(seed=seed)
    content = content_of(inventory(2000, 1200, facts), likes, with_words=True)
    is_maker = (content.keys < first_noise).repeat(np.diff(content.offsets))
    assert (content.values[is_maker] ** 2).sum() > 0.8 * (content.values**2).sum()
