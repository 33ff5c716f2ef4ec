"""Ripple attention against its equations, and its NumPy form against its torch form."""

import numpy as np
import pytest
import torch

from tests.support.graphs import (
    CPU,
    assert_same_outputs_and_gradients,
    build,
    interactions,
    inventory,
    tiny_task,
)
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.lists.click import ripple_logits
from whyrec.score.ripples import RippleGraph, ripple_sets
from whyrec.training.models import ripple_layers
from whyrec.training.tensors.feedback import Batch
from whyrec.training.tensors.task import Task


@pytest.fixture
def drawn(monkeypatch):
    """The graph and ripple sets of each pass of a model."""
    passes = []

    def record(graph, seeds, draws):
        passes.append((graph, list(ripple_sets(graph, seeds, draws))))
        return passes[-1][1]

    monkeypatch.setattr(ripple_layers, "ripple_sets", record)
    return passes


def dense_responses(nodes, matrices, queries, graph, sets, tail_gains=(0, 0)):
    outputs = []
    for hop, tail_gain in zip(sets, tail_gains, strict=True):
        keys = (matrices[graph.relations[hop.edges]] @ nodes[hop.heads][..., None])[..., 0]
        keys = keys + tail_gain * nodes[graph.tails[hop.edges]]
        powers = (keys * queries[:, None]).sum(2).exp() * hop.alive
        shares = powers / powers.sum(1, keepdim=True).clamp_min(1e-12)
        queries = (shares[..., None] * nodes[graph.tails[hop.edges]]).sum(1)
        outputs.append(queries)
    return outputs


@pytest.mark.parametrize("with_facts", [True, False])
def test_each_item_attends_over_its_own_ripples(drawn, with_facts):
    task = tiny_task(with_facts)
    model = build("ripple", "default", task, dimension=4, hops=3, set_size=5, noise=0)
    ours, nodes = model.propagate(task.feedback), model.input_nodes()
    outputs = dense_responses(nodes, model.ripples.matrices, nodes[:6], *drawn[0], model.tail_gains)
    reference = nodes[:6] + torch.einsum("h,hnd->nd", model.log_gains.exp(), torch.stack(outputs))
    assert_same_outputs_and_gradients(ours, reference, model.parameters())


def test_the_candidate_is_the_query_of_a_click(drawn):
    task = tiny_task()
    model = build("ripple", "paper", task, dimension=4, set_size=6)
    rows, items = torch.tensor([0, 1, 2, 4]), torch.tensor([3, 0, 5, 1])
    ours = model.click_logits(task.feedback, rows, items, task.feedback)
    response = sum(
        dense_responses(model.nodes, model.ripples.matrices, model.nodes[items], *drawn[0])
    )
    reference = (response * model.nodes[items]).sum(1) * (rows != 4)  # user 4 has no like
    assert_same_outputs_and_gradients(ours, reference, model.parameters())
    assert set(drawn[0][1][0].heads[0].tolist()) == {0, 1}  # user 0 only tried item 2


def test_numpy_serves_what_torch_computes():
    task = tiny_task()
    model = build("ripple", "paper", task, dimension=4)
    served = model.extra_arrays(task.feedback, task.inventory.graph)["ripples"]
    graph = RippleGraph(
        *(torch.tensor(a).long() for a in (served.offsets, served.tails, served.relations))
    )
    seeds = torch.tensor([1, 3]).repeat_interleave(32).expand(6, -1)
    sets = ripple_sets(graph, seeds, torch.tensor(served.draws[1:, None]).expand(-1, 6, -1))
    response = sum(
        dense_responses(model.nodes, model.ripples.matrices, model.nodes[:6], graph, sets)
    )
    expected = (response * model.nodes[:6]).sum(1).detach()
    found = ripple_logits(served, History.of(like=[3, 1], tried=[0]), np.arange(6), 6)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_ripples_follow_inverse_facts_and_never_step_straight_back():
    facts = tiny_task().inventory.graph
    graph = RippleGraph(facts.offsets, facts.tails, facts.relations)
    first, second = ripple_sets(
        graph, np.zeros(200, int), np.random.default_rng(0).random((2, 200))
    )
    assert set(facts.tails[first.edges]) == {6, 8}
    assert set(facts.tails[second.edges[second.alive]]) == {1, 5, 7}
    assert np.array_equal(second.alive, facts.tails[first.edges] != 8)  # 8 leads only back


def test_a_target_is_neither_a_seed_nor_a_co_liked_item(drawn):
    task = tiny_task(with_facts=False)
    model = build("ripple", "paper", task)
    is_target = task.feedback.edges.columns == 1
    batch = Batch(task.feedback.where(~is_target), task.feedback.where(is_target))
    model.ranking_loss(batch)
    graph, sets = drawn[0]
    assert all((hop.heads != 1).all() and (graph.tails[hop.edges] != 1).all() for hop in sets)


def test_a_dislike_makes_no_co_liked_tie(drawn):
    rows = interactions([0, 0, 0], [0, 1, 2], [Kind.LIKE, Kind.LIKE, Kind.DISLIKE])
    task = Task(inventory(1, 3), rows, None, False, CPU)
    build("ripple", "default", task).propagate(task.feedback)
    tails = drawn[0][0].tails.view(3, -1).tolist()
    assert [set(row) for row in tails] == [{0, 1}, {0, 1}, {2}]
