"""The same task with one input taken away."""

from dataclasses import replace

import numpy as np

from whyrec.feedback import Kind
from whyrec.storage.graph import FactGraph
from whyrec.training.dataset import Holdout
from whyrec.training.tensors.task import Task


def without_graph(task: Task) -> Task:
    """The same task with no facts."""
    none = np.zeros(0, np.int32)
    graph = FactGraph.of(none, none, none, task.inventory.n_items)
    inventory = replace(task.inventory, graph=graph, entity_ids=[], relation_names=[], numbers={})
    return replace(task, inventory=inventory)


def without_negatives(task: Task) -> Task:
    """The same task with likes as the only feedback."""
    valid = task.valid and muted(task.valid)
    return replace(task, rows=task.rows[task.rows.is_like], valid=valid)


def muted(holdout: Holdout) -> Holdout:
    """Items that were not liked weigh nothing in a history, and still count as seen.

    Dropping them would let them into the lists, and so flatter the model that knows of them.
    """
    rows = holdout.history
    kinds = np.where(rows.is_like, rows.kinds, Kind.TRIED.value)
    history = replace(rows, kinds=kinds, strengths=rows.strengths * rows.is_like)
    return Holdout(history, holdout.targets)
