"""Tiny graphs and tasks for testing the models."""

from dataclasses import replace

import numpy as np
import torch

from tests.support.bundles import flat, make_artifacts
from whyrec.feedback import TYPE_CODES
from whyrec.score.blend import TermWeights
from whyrec.storage.graph import FactGraph
from whyrec.training.dataset import Holdout, Interactions, Inventory
from whyrec.training.fitting.choosing import filled
from whyrec.training.learning.trainer import MODELS
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.parts.paths.tables import path_arrays, uniform_attention
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.task import Task

CPU = torch.device("cpu")


def interactions(users, items, kinds=None, times=None):
    n_rows = len(users)
    rows = Interactions(
        np.asarray(users, np.int32),
        np.asarray(items, np.int32),
        np.zeros(n_rows, np.uint8) if kinds is None else np.asarray(kinds, np.uint8),
        np.ones(n_rows, np.float32),
        np.full(n_rows, 2, np.uint8),
        np.full(n_rows, np.nan) if times is None else np.asarray(times, np.float64),
    )
    return rows[np.lexsort((rows.items, rows.users))]


def inventory(n_users, n_items, facts=()):
    """facts: (head, relation, tail) as numbers; nodes from `n_items` up are entities."""
    heads, relations, tails = np.array(facts, np.int32).reshape(-1, 3).T
    n_nodes = max([n_items, *(heads + 1), *(tails + 1)])
    return Inventory(
        [f"u{n:06}" for n in range(n_users)],
        [f"i{n:06}" for n in range(n_items)],
        [None] * n_items,
        np.zeros(n_items, bool),
        [f"e{n:06}" for n in range(n_nodes - n_items)],
        [f"r{n}" for n in range(relations.max(initial=-1) + 1)],
        FactGraph.of(heads, relations, tails, n_nodes),
    )


def tiny_task(with_facts=True):
    """Five users and six items. The last of each has no feedback, and item 4 has no fact."""
    rows = interactions(
        [0, 0, 0, 1, 1, 2, 2, 2, 3, 3],
        [0, 1, 2, 1, 3, 0, 3, 4, 2, 4],
        [0, 0, 1, 0, 0, 1, 0, 0, 0, 1],
    )
    facts = [(0, 0, 6), (1, 0, 6), (1, 1, 7), (2, 1, 7), (3, 0, 7), (5, 1, 6), (6, 2, 7), (0, 1, 8)]
    return Task(inventory(5, 6, facts if with_facts else ()), rows, None, False, CPU)


def planted_task(*, with_facts=True, signed=True, n_cold=0, timed=False, device=CPU):
    """A checkerboard of 4 tastes over 160 users and 80 items, with a fifth of its likes held out.

    Item i has taste i % 4, and so has user i. The last `n_cold` items have no training row.
    """
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(160 * 80), 80)
    fits, draws = users % 4 == items % 4, rng.random(len(users))
    times = rng.uniform(0, 1e8, len(users)) if timed else None
    rows = interactions(users, items, ~fits, times)
    is_known = np.where(fits, draws < 0.4, (draws < 0.03) & signed) & (items < 80 - n_cold)
    valid = Holdout(rows[is_known], rows[fits & (draws > 0.9)])
    facts = [(item, 0, 80 + item % 4) for item in range(80)]
    facts += [(item, 1, 84 + rng.integers(5)) for item in range(80)]
    known = inventory(160, 80, facts if with_facts else ())
    return Task(known, rows[is_known], valid, False, device)


def model_settings(name, recipe, task, **changes):
    assignments = [f"{name}.{key}={value}" for key, value in changes.items()]
    settings = getattr(resolve_settings(recipe, None, assignments), name)
    return filled(settings, {"dimension": 16, "temperature": 0.2, "beta": 0.1}, task)


def build(name, recipe, task, **changes):
    """An untrained model whose every parameter is random, so that none hides a mistake."""
    torch.manual_seed(0)
    settings = model_settings(name, recipe, task, **changes)
    facts = Facts.of(task.inventory.graph, task.inventory.n_items, 1, task.device)
    model = MODELS[name](settings, task.feedback, facts).to(task.device)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return model


def assert_same_outputs_and_gradients(ours, reference, inputs):
    """Compare two tensors, and the gradients of one random projection of each."""
    inputs = [tensor for tensor in inputs if tensor.requires_grad and tensor.numel()]
    torch.testing.assert_close(ours, reference, atol=2e-5, rtol=1e-4)
    probe = torch.randn_like(ours)
    found, expected = (
        torch.autograd.grad((output * probe).sum(), inputs, materialize_grads=True)
        for output in (ours, reference)
    )
    assert not ours.numel() or any(gradient.any() for gradient in expected)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-3)


def dense(edges, values):
    matrix = values.new_zeros(edges.n_rows, edges.n_columns)
    return matrix.index_put((edges.rows, edges.columns), values, accumulate=True)


def fans_of_makers(*, n_users=2000, n_makers=60, noise_relations=(1, 2, 3), hops=2, seed=0):
    """Simulated fans who follow two makers each, and facts of which only the makers mean anything.

    A maker has 20 items, under relation 0. Each of `noise_relations` deals the items out again at
    random, 10 to a value. With `hops=4`, each item has a workshop of its own under relation 0, and
    the workshop belongs to the maker under relation 4.

    Returns the likes, the facts, and the node at which the noise starts.
    """
    rng, n_items = np.random.default_rng(seed), n_makers * 20
    followed = rng.integers(n_makers, size=(n_users, 2)).repeat(5, axis=1)
    liked = followed * 20 + rng.integers(20, size=followed.shape)
    liked = np.hstack([liked, rng.integers(n_items, size=(n_users, 2))])
    pairs = np.unique(np.arange(n_users)[:, None] * n_items + liked)
    items, makers = np.arange(n_items), n_items + np.arange(n_items) // 20
    facts, noise = [(items, 0, makers)], n_items + n_makers
    if hops == 4:
        facts, noise = [(items, 0, noise + items), (noise + items, 4, makers)], noise + n_items
    for number, relation in enumerate(noise_relations):
        facts.append((items, relation, noise + (rng.permutation(items) + number * n_items) // 10))
    triples = np.vstack([np.column_stack(np.broadcast_arrays(*fact)) for fact in facts])
    return interactions(*np.divmod(pairs, n_items)), triples, noise


def artifacts_with_paths(folder, items, feedback, facts=(), *, attend=None, weight=1.0, **options):
    """As `make_artifacts`, with a path term. A fact's tail is an item if it is given as `[item]`.

    `attend(relation, node)` gives the attention of each step to a node, which is named by its id.
    Without it attention is uniform.
    """
    plain = [
        (head, relation, tail[0] if isinstance(tail, list) else tail)
        for head, relation, tail in facts
    ]
    bundle = make_artifacts(folder / "first", items, feedback, plain, **options)
    names = [*bundle.items.ids, *bundle.entities.ids]

    def node(name, is_item):
        return bundle.items.index(name) if is_item else len(items) + bundle.entities.index(name)

    triples = [
        (
            node(head, head in bundle.items.ids),
            bundle.relations.index(relation),
            node(tail, given != tail),
        )
        for (head, relation, tail), (*_, given) in zip(plain, facts, strict=True)
    ]
    graph = FactGraph.of(*np.array(triples, np.int32).reshape(-1, 3).T, len(names))
    steps = Steps.of(graph, len(items))
    attention = uniform_attention(steps)
    if attend is not None:
        relations = [*bundle.relations.ids, None]
        for step, (relation, tail) in enumerate(
            zip(steps.relations // 2, steps.tails, strict=True)
        ):
            attention[step] = attend(relations[relation], names[tail])
    arrays = path_arrays(graph, steps, Chains.of(steps), attention, np.zeros(len(items)))
    scorer = bundle.scorer
    terms = {**scorer.blend.terms, "paths": TermWeights(weights=flat(weight), tried=0.5)}
    blend = scorer.blend.model_copy(update={"terms": terms})
    types = {
        (bundle.users.index(user), bundle.items.index(item)): name
        for user, item, name, *_ in feedback
    }
    histories = replace(
        bundle.histories, types=np.uint8([TYPE_CODES[types[pair]] for pair in sorted(types)])
    )
    parts = {**scorer.arrays, "paths": arrays, "graph": graph, "histories": histories}
    model = blend, scorer.vectors, parts
    return make_artifacts(folder, items, feedback, plain, **options | {"model": model})
