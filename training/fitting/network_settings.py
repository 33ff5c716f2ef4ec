"""Filling in the networks' open settings, from the size of the data and from short trial runs."""

import math
from collections.abc import Mapping
from typing import TypeVar

from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.learning.trainer import Trainer
from whyrec.training.model_settings import ModelSettings, SIGformerSettings
from whyrec.training.tensors.task import Task

TEMPERATURES = [0.06, 0.08, 0.11, 0.15, 0.2, 0.27]
PILOT_SHARE = 1 / 3
LEAST_STEP_EDGES = 80_000
MOST_EDGES_SEEN = 16_000_000

Chosen = TypeVar("Chosen", bound=ModelSettings)


def filled(model: Chosen, values: Mapping[str, float], task: Task) -> Chosen:
    """A copy of the model's settings, with the open ones taken from `values` or from the task.

    Small data gets some dozens of full steps. Larger data gets more steps in fewer
    passes, and so needs less noise. A step costs in proportion to the catalogue as well as to its
    edges, so a large catalogue gets large steps.
    """
    model = model.for_graph(has_facts=len(task.inventory.graph.tails) > 0)
    n_edges, n_items = len(task.rows), task.inventory.n_items
    step_edges = model.step_edges or max(LEAST_STEP_EDGES, 3 * n_items)
    passes = math.ceil(model.usual_epochs / math.sqrt(math.ceil(n_edges / step_edges)))
    epochs = model.epochs or min(passes, round(MOST_EDGES_SEEN / n_edges) or 1)
    sizes = {
        "step_edges": step_edges,
        "epochs": epochs,
        "check_every": math.ceil(epochs / 5),
        "noise": min(0.7 * epochs / min(model.usual_epochs, 50), 0.85),
        "negatives": min(max(n_items // 8, 512), 3072 if n_edges < 2e6 else 1024),
    }
    open_values = {k: v for k, v in {**sizes, **values}.items() if getattr(model, k) is None}
    return model.model_copy(update=open_values)


def choose_temperature(task: Task, beta: float, trainer: Trainer) -> float:
    """The softmax temperature that does best on validation, in short runs of the fastest model."""
    start = {"temperature": 0.15}
    if task.validation is None or not task.validation.with_history(1):
        return start["temperature"]
    usual = filled(SIGformerSettings(), {}, task)
    assert usual.epochs is not None
    epochs = math.ceil(usual.epochs * PILOT_SHARE)
    pilot = SIGformerSettings(
        dimension=64,
        beta=beta,
        epochs=epochs,
        check_every=epochs,
        walk_length=1,
        spectral_encoding=False,
    )

    def evaluate(values: dict[str, float]) -> float:
        return trainer.train("sigformer", filled(pilot, values, task), task).curve.quality[-1]

    return coordinate_search(start, {"temperature": TEMPERATURES}, evaluate)["temperature"]
