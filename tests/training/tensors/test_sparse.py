import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.graphs import CPU, assert_same_outputs_and_gradients, dense, inventory
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.svd import top_singular

pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=1, max_size=50)


def edges_of(pairs):
    """With repeats, unsorted columns, and rows and columns that have no edge."""
    rows, columns = torch.tensor(sorted(pairs, key=lambda pair: pair[0])).T
    return Edges(rows.contiguous(), columns.contiguous(), 6, 8)


@settings(max_examples=25)
@given(pairs)
def test_products_match_dense_ones(pairs):
    torch.manual_seed(0)
    edges = edges_of(pairs)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(len(edges),), (6, 3), (8, 3)]]
    weights, left, right = inputs
    for ours, reference in [
        (edges.gather(weights, right), dense(edges, weights) @ right),
        (edges.scatter(weights, left), dense(edges, weights).T @ left),
        (edges.dots(left, right), (left @ right.T)[edges.rows, edges.columns]),
    ]:
        assert_same_outputs_and_gradients(ours, reference, inputs)


def test_softmax_runs_over_each_row_and_survives_huge_logits():
    edges = edges_of([(0, 1), (0, 2), (0, 2), (3, 0), (3, 5), (4, 4)])
    logits = torch.tensor([0.3, -1.0, 2.0, 1000.0, 999.0, -1000.0], requires_grad=True)
    reference = torch.cat([part.softmax(0) for part in logits.split([3, 2, 1])])
    assert_same_outputs_and_gradients(edges.softmax(logits), reference, [logits])


def test_an_empty_graph_gives_zeros():
    nothing = torch.zeros(0, dtype=torch.int64)
    edges, vectors = Edges(nothing, nothing, 2, 3), torch.ones(3, 4, requires_grad=True)
    output = edges.gather(edges.softmax(edges.dots(torch.ones(2, 4), vectors)), vectors)
    output.sum().backward()
    assert output.tolist() == [[0] * 4] * 2
    assert not vectors.grad.any()


@pytest.mark.parametrize("rank", [3, 50])
def test_singular_vectors_match_a_dense_decomposition(rank):
    torch.manual_seed(0)
    edges = Edges(torch.arange(6).repeat_interleave(5), torch.randint(8, (30,)), 6, 8)
    values = torch.randn(30)
    squares, vectors = top_singular(edges, values, rank, 60)
    _, singular, right = torch.linalg.svd(dense(edges, values))
    torch.testing.assert_close(squares[:3], singular[:3] ** 2, rtol=1e-3, atol=0)
    torch.testing.assert_close((right[:3] @ vectors[:, :3]).abs(), torch.eye(3), atol=2e-3, rtol=0)
    assert vectors.isfinite().all()


def test_a_graph_too_large_for_a_step_has_its_hubs_sampled():
    facts = [(item, 0, 2000) for item in range(2000)] + [(0, 1, 2001), (1, 1, 2001)]
    sampled = Facts.of(inventory(1, 2000, facts).graph, 2000, 2, CPU, most_edges=2200)
    degrees = sampled.edges.degrees.numpy()
    assert np.array_equal(degrees[[0, 1, 2, 2001]], [2, 2, 1, 2])
    assert 100 < degrees[2000] < 250
