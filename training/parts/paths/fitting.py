"""Trains the attention on facts, and exports it as the path term.

The attention learns from a share of the training likes that is hidden from it, so validation stays
unseen for the blend. It is a network of a few hundred numbers, and always trains on the CPU.
"""

from dataclasses import replace

import torch

from whyrec.arrays import Floats
from whyrec.training.parts.base import FitContext, FittedTerm, Learned
from whyrec.training.parts.paths.features import step_features
from whyrec.training.parts.paths.network import Attention, train_attention
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.parts.paths.tables import path_arrays, uniform_attention
from whyrec.training.tensors.feedback import Feedback, take_batch
from whyrec.training.tensors.task import Task

HIDDEN_SHARE = 0.2
MAX_ROWS = 5_000_000
STEPS_PER_CHUNK = 2**16


def fit(context: FitContext) -> Learned:
    """The term `paths`, or nothing where it is switched off or no path has any attention."""
    inventory, previous = context.task.inventory, context.previous
    if not context.settings.blend.paths or (previous and "paths" not in previous.terms):
        return Learned()
    steps = Steps.of(inventory.graph, inventory.n_items)
    if not steps.n_item_steps:
        return Learned()
    chains, likes, network = Chains.of(steps), _likes(context.task), None
    if not context.settings.kgat.attention:
        attention = uniform_attention(steps)
    elif previous is not None:
        attention = _attend(network := previous.notes["paths"], steps, likes)
    else:
        data = take_batch(likes, torch.arange(inventory.n_users), HIDDEN_SHARE)
        network = train_attention(steps, chains, step_features(steps, data.visible), data)
        attention = _attend(network, steps, likes)
    arrays = path_arrays(inventory.graph, steps, chains, attention, likes.item_counts.numpy())
    if previous is None and not arrays.scores.any():
        return Learned()
    return Learned(
        terms={"paths": FittedTerm([arrays], is_preferred=True)}, notes={"paths": network}
    )


def _likes(task: Task) -> Feedback:
    thinned = task.thinned(MAX_ROWS)
    if task.device.type != "cpu":
        thinned = replace(thinned, device=torch.device("cpu"))
    return thinned.feedback.likes


@torch.no_grad()
def _attend(network: Attention, steps: Steps, likes: Feedback) -> Floats:
    """`[n_steps, 2]`, with features from all the likes."""
    columns = step_features(steps, likes).table, torch.from_numpy(steps.relations)
    chunks = zip(*(column.split(STEPS_PER_CHUNK) for column in columns), strict=True)
    return torch.cat([network(*chunk) for chunk in chunks]).numpy()
