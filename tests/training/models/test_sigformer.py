"""SIGformer against its equations, written again with dense arrays."""

import itertools
import math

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
from whyrec.training.models.sigformer_layers import sample_walks, signed_graph, spectral_encoding


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize(("spectral", "path"), list(itertools.product([True, False], repeat=2)))
def test_a_layer(recipe, spectral, path):
    task = tiny_task()
    layer = build("sigformer", recipe, task, path_encoding=path, walk_length=3).transformer.layers[
        0
    ]
    walks = sample_walks(*signed_graph(task.feedback), 11, 3)
    nodes, encoding = torch.randn(11, 4, requires_grad=True), torch.randn(11, 2)
    ours = layer(nodes, walks, encoding if spectral else None)

    def softmax(logits):
        """`[n, n, n_types]`; a key that was met twice counts twice."""
        powers = met * logits.clamp_max(math.log(5)).exp()
        return functional.normalize(powers.sum(2), p=1)

    cells = (walks.edges.rows, walks.edges.columns, walks.types)
    met = torch.zeros(11, 11, 16).index_put(cells, torch.ones(len(walks.types)), accumulate=True)
    values = functional.layer_norm(nodes, (4,))
    logits = values @ values.T / 2 * layer.log_gain.exp()
    weights = softmax(
        (logits + spectral * layer.log_theta.exp() * encoding @ encoding.T)[..., None]
    )
    if path:
        weights = (weights + softmax(layer.path_logits)) / 2
    assert_same_outputs_and_gradients(ours, weights @ values, [nodes, *layer.parameters()])


def test_walks_find_exactly_the_paths_without_cycles_and_type_them_by_their_signs():
    graph, signs = signed_graph(tiny_task().feedback)
    steps = list(zip(graph.rows.tolist(), graph.columns.tolist(), signs.tolist(), strict=True))
    paths, possible = [([node], 1) for node in range(11)], set()
    for _ in range(4):
        paths = [
            ([*path, tail], 2 * kind + sign)
            for path, kind in paths
            for head, tail, sign in steps
            if head == path[-1] and tail not in path
        ]
        possible |= {(path[0], path[-1], kind) for path, kind in paths}
    torch.manual_seed(0)
    found = set()
    for _ in range(300):
        walks = sample_walks(graph, signs, 11, 4)
        found |= set(
            map(
                tuple, torch.stack([walks.edges.rows, walks.edges.columns, walks.types], 1).tolist()
            )
        )
    assert found == possible


@pytest.mark.parametrize("gamma", [-0.3, 0, 0.4])
def test_the_encoding_spans_the_lowest_eigenvectors_of_the_signed_laplacian(gamma):
    torch.manual_seed(0)
    feedback = planted_task().feedback
    graph, signs = signed_graph(feedback)

    def laplacian(has_sign):
        adjacency = dense(graph, has_sign.float())
        scales = adjacency.sum(1).clamp_min(1).rsqrt()
        return torch.eye(240) - scales[:, None] * adjacency * scales

    lowest = torch.linalg.eigh(laplacian(signs) + gamma * laplacian(1 - signs)).eigenvectors[:, :4]
    encoding = spectral_encoding(feedback, gamma, 4, 60)
    torch.testing.assert_close(encoding @ encoding.T, lowest @ lowest.T, atol=1e-4, rtol=0)


def test_the_published_output_is_the_mean_of_the_layers():
    task = tiny_task()
    model = build("sigformer", "paper", task, dimension=4, eigenvectors=2)
    layers = [torch.cat([model.nodes, model.users])]
    for layer in model.transformer.layers:
        layer.register_forward_hook(lambda _layer, _inputs, output: layers.append(output))
    outputs = model.propagate(task.feedback)
    assert len(layers) == 4
    torch.testing.assert_close(outputs, sum(layers) / 4)


def test_a_path_s_factor_is_the_product_of_its_edges():
    graph, signs = signed_graph(tiny_task().feedback)
    walks = sample_walks(graph, signs, 11, 3, torch.where(signs == 1, 1.0, -0.5))
    n_negative = [f"{kind:b}".count("0") for kind in walks.types.tolist()]
    assert max(n_negative) > 1
    assert walks.factors.tolist() == [(-0.5) ** n for n in n_negative]
