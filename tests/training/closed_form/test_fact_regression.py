"""Vectors from facts, for items with no feedback."""

import numpy as np
import torch

from tests.support import quick
from tests.support.graphs import planted_task
from whyrec.items.new_items import vectors_from_facts
from whyrec.storage.versions import open_current
from whyrec.training.closed_form.fact_regression import FactRidge


def test_a_live_item_gets_the_vectors_of_a_trained_one_with_the_same_facts(tmp_path):
    tables = quick.split_tables([row for row in quick.simulated_rows() if row[1] != "<i>7"])
    quick.train(quick.write_data(tmp_path / "data", tables), tmp_path / "out")
    bundle = open_current(tmp_path / "out")
    live = vectors_from_facts(bundle, [[("kind", "kind 1")], [("kind", "kind 2")]]).item_embeddings[
        :, :8
    ]
    trained = bundle.scorer.vectors.item_embeddings[bundle.items.index("<i>7"), :8]
    assert np.linalg.norm(live[0] - trained) < 0.25 * np.linalg.norm(live[1] - trained)


def test_the_ridge_regression_matches_a_dense_solution():
    task = planted_task(n_cold=8)
    graph, ridge = task.inventory.graph, FactRidge(task.inventory.graph, task.is_cold)
    features = torch.zeros(graph.n_nodes, graph.n_nodes)
    features[graph.heads(), graph.tails] = 1
    features = torch.nn.functional.normalize(features[:80] * ridge.specificity)
    vectors = torch.randn(80, 3, generator=torch.Generator().manual_seed(0))
    warm, mean = features[:72], vectors[:72].mean(0)
    weights = torch.linalg.solve(
        warm.T @ warm + torch.eye(graph.n_nodes), warm.T @ (vectors[:72] - mean)
    )
    expected = torch.cat([vectors[:72], mean + features[72:] @ weights])
    torch.testing.assert_close(ridge.fill(vectors), expected, atol=1e-3, rtol=0)
