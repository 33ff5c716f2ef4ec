"""KGAT against its equations, written again with dense arrays."""

import pytest
import torch
from torch.nn import functional

from tests.support.graphs import (
    assert_same_outputs_and_gradients,
    build,
    dense,
    planted_task,
    tiny_task,
)
from whyrec.training.tensors.feedback import take_batch

AGGREGATORS = ["bi-interaction", "gcn", "graphsage"]


def logits(model, nodes, relations):
    """pi for every relation, head and tail: `[n_relations, n, n]`."""
    projected = torch.einsum("rkd,nd->rnk", model.transr.matrices, nodes)
    return (torch.tanh(projected + model.transr.translations[:, None]) @ projected.mT)[:relations]


def triples(task, n_nodes, with_likes):
    graph = task.inventory.graph
    present = torch.zeros(8, n_nodes, n_nodes, dtype=torch.bool)
    present[2 * graph.relations + graph.inverse, graph.heads(), graph.tails] = True
    if with_likes:
        likes, first = task.rows[task.rows.is_like], 6 if len(graph.tails) else 0
        present[first, graph.n_nodes + likes.users, likes.items] = True
        present[first + 1, likes.items, graph.n_nodes + likes.users] = True
    return present


def attention(logits, present):
    powers = logits.exp() * present[: len(logits)]
    return powers.sum(0) / powers.sum((0, 2))[:, None].clamp_min(1e-12)


def aggregate(layer, nodes, messages):
    def activate(inputs):
        return functional.leaky_relu(inputs, 0.2)

    if layer.kind == "graphsage":
        return activate(torch.cat([nodes, messages], 1) @ layer.sum_matrix)
    summed = activate((nodes + messages) @ layer.sum_matrix)
    if layer.kind == "gcn":
        return summed
    return summed + activate((nodes * messages) @ layer.product_matrix)


@pytest.mark.parametrize("with_facts", [True, False])
@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_the_published_layers(aggregator, with_facts):
    task = tiny_task(with_facts)
    model = build("kgat", "paper", task, aggregator=aggregator, dimension=8, dropout=0)
    ours = model.propagate(task.feedback)

    nodes = torch.cat([model.nodes, model.users])
    weights = attention(logits(model, nodes, 8).detach(), triples(task, len(nodes), True))
    layers = [nodes]
    for layer in model.layers:
        nodes = aggregate(layer, nodes, weights @ nodes)
        layers.append(functional.normalize(nodes))
    joined = torch.cat(layers, 1)
    assert joined.shape[1] == 8 + 8 + 4 + 2
    reference = torch.cat([joined[:6], joined[-5:]])
    assert_same_outputs_and_gradients(ours, reference, model.parameters())


def default_attention(model, task):
    present = triples(task, len(model.nodes), False)
    hubs = present.sum((0, 2)).clamp_min(1).log()
    priors = model.relation_priors[:, None, None] + 0.4 * hubs
    learned = logits(model, model.input_nodes(), 8) + priors
    return attention(learned * model.settings.attention, present)


@pytest.mark.parametrize("has_attention", [True, False])
@pytest.mark.parametrize("depth", [1, 2])
def test_the_layers_over_histories(depth, has_attention):
    task = tiny_task()
    model = build(
        "kgat", "default", task, dimension=4, noise=0, depth=depth, attention=has_attention
    )
    ours = model.propagate(task.feedback)

    of_facts, nodes = default_attention(model, task), model.input_nodes()
    met = dense(task.feedback.edges, model.edge_weights(task.feedback))
    users, layers = model.input_users(task.feedback, nodes[:6]), [nodes[:6]]
    for layer, (own, facts, feedback, output) in zip(
        model.layers, model.log_gains.exp(), strict=True
    ):
        from_users = functional.pad(functional.normalize(met.T, p=1) @ users, (0, 0, 0, 3))
        from_items = functional.normalize(met, p=1) @ nodes[:6]
        users = functional.normalize(aggregate(layer, own * users, feedback * from_items))
        messages = facts * of_facts @ nodes + feedback * from_users
        nodes = functional.normalize(aggregate(layer, own * nodes, messages))
        layers.append(output * nodes[:6])
    assert_same_outputs_and_gradients(ours, torch.cat(layers, 1), model.parameters())


def test_the_ranking_loss_alone_reaches_every_parameter_of_the_attention():
    task = planted_task()
    model = build("kgat", "default", task, transr=False)
    model.ranking_loss(take_batch(task.feedback, torch.arange(160), 0.3)).backward()
    for parameter in (model.transr.matrices, model.transr.translations, model.relation_priors):
        assert parameter.grad[0].abs().max() > 1e-5


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_served_block_has_the_attention_of_the_last_weights(recipe):
    task = tiny_task()
    stepped, fresh = (build("kgat", recipe, task, dimension=4) for _ in range(2))
    stepped.propagate(task.feedback)
    for model in (stepped, fresh):
        model.transr.matrices.data *= -3
    blocks = [model.block(task.feedback).item_embeddings for model in (stepped, fresh)]
    torch.testing.assert_close(*blocks)


def test_the_graph_loss_brings_true_tails_nearer_than_wrong_ones():
    task = tiny_task()
    model = build("kgat", "default", task, dimension=8)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        model.graph_loss().backward()
        optimizer.step()
    projected = torch.einsum("rkd,nd->rnk", model.transr.matrices, model.nodes)
    distances = torch.cdist(projected + model.transr.translations[:, None], projected)
    edges = model.facts.edges
    nearest = distances[model.facts.relations, edges.rows].argmin(1)
    assert triples(task, 9, False)[model.facts.relations, edges.rows, nearest].all()
    assert build("kgat", "default", task, transr=False).graph_loss() == 0
