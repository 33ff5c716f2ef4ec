"""Filling in, on validation, the settings that the user left open."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from whyrec.score.blend import Fade
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.learning.loop import seed_torch
from whyrec.training.learning.trainer import Trainer
from whyrec.training.model_settings import ModelSettings, SIGformerSettings
from whyrec.training.parts.spectrum import choose_spectrum, factorise, spectrum_block
from whyrec.training.progress import say
from whyrec.training.settings import Settings, SpectrumSettings
from whyrec.training.tensors.task import Task

DAY = 86_400
HISTORY_HALF_LIVES = [120, 1800, DAY / 4, 3 * DAY, 30 * DAY, 180 * DAY, 1000 * DAY]
FADE_FLOORS = [0.1, 0.25]
LEAST_FADE_GAIN = 1.005
DISLIKE_STRENGTHS = [0.02, 0.05, 0.12, 0.3]
LEAST_DISLIKE_GAIN = 1.01
TEMPERATURES = [0.06, 0.08, 0.11, 0.15, 0.2, 0.27]
PILOT_SHARE = 1 / 3
LEAST_STEP_EDGES = 80_000
MOST_SEARCHED_ROWS = 1_500_000
MOST_EDGES_SEEN = 16_000_000

Chosen = TypeVar("Chosen", bound=ModelSettings)


def choose(task: Task, settings: Settings, trainer: Trainer) -> tuple[Task, Settings]:
    """The task with its fade and dislike strength set, and the settings with none left open.

    The spectrum is cheap to fit, so it stands in for the networks where it can: its best rank sets
    their width, and its weight of negative edges sets theirs.
    """
    task = replace(task, dislike_strength=settings.blend.dislike_strength)
    say("Choosing settings on validation." if task.validation else "Using default settings.")
    if "dislike_strength" not in settings.blend.model_fields_set:
        task = _with_dislike_strength(task, settings.spectrum, trainer.seed)
    spectrum, sample = settings.spectrum, task.thinned(MOST_SEARCHED_ROWS)
    models: dict[str, ModelSettings] = {name: getattr(settings, name) for name in settings.models}
    if spectrum.enabled or any(model.objective == "softmax" for model in models.values()):
        spectrum = choose_spectrum(sample, spectrum)
    shared: dict[str, float] = {
        "dimension": 128 if spectrum.rank > 256 else 64,
        "beta": max(spectrum.negative_weight, 0) / 4,
    }
    if any(m.objective == "softmax" and m.temperature is None for m in models.values()):
        shared["temperature"] = _choose_temperature(sample, shared["beta"], trainer)
    models = {name: filled(model, shared, task) for name, model in models.items()}
    has_times = settings.blend.time and not np.isnan(task.rows.times).all()
    if has_times and (fade := _choose_fade(sample, spectrum, trainer.seed)):
        task = replace(task, fade=fade)
    blend = settings.blend.model_copy(update={"dislike_strength": task.dislike_strength})
    return task, settings.model_copy(update={**models, "spectrum": spectrum, "blend": blend})


def filled(model: Chosen, values: Mapping[str, float], task: Task) -> Chosen:
    """Set what is open from `values`, and the sizes of the work from the size of the data.

    Small data gets some dozens of full steps. Larger data gets more steps in fewer
    passes, and so needs less noise. A step costs in proportion to the catalogue as well as to its
    edges, so a large catalogue gets large steps.
    """
    n_edges, n_items = len(task.rows), task.inventory.n_items
    step_edges = model.step_edges or max(LEAST_STEP_EDGES, 3 * n_items)
    passes = math.ceil(model.usual_epochs / math.sqrt(math.ceil(n_edges / step_edges)))
    epochs = model.epochs or min(passes, round(MOST_EDGES_SEEN / n_edges) or 1)
    sizes = {
        "step_edges": step_edges,
        "epochs": epochs,
        "check_every": math.ceil(epochs / 5),
        "noise": min(0.7 * epochs / 50, 0.85),
        "negatives": min(max(n_items // 8, 512), 3072 if n_edges < 2e6 else 1024),
    }
    open_values = {k: v for k, v in {**sizes, **values}.items() if getattr(model, k) is None}
    return model.model_copy(update=open_values)


def _choose_temperature(task: Task, beta: float, trainer: Trainer) -> float:
    """By short runs of the fastest model."""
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


def _with_dislike_strength(task: Task, spectrum: SpectrumSettings, seed: int) -> Task:
    """Dislikes add up, so where users give many, each must push less. A dislike always pushes."""
    if not task.validation or not task.validation.history.is_dislike.any():
        return task
    sample = task.thinned(MOST_SEARCHED_ROWS)
    if sample.validation is None or not (users := sample.validation.for_search()):
        return task
    seed_torch(seed)
    block = spectrum_block(factorise(sample, spectrum), spectrum)

    def evaluate(strength: float) -> float:
        history = replace(users.history, dislike_strength=strength)
        return replace(users, history=history).evaluate(block)

    return replace(task, dislike_strength=best_dislike_strength(task.dislike_strength, evaluate))


def best_dislike_strength(start: float, evaluate: Callable[[float], float]) -> float:
    """The strength of a dislike that `evaluate` rates clearly higher than `start`, or `start`."""
    return coordinate_search(
        {"strength": start},
        {"strength": DISLIKE_STRENGTHS},
        lambda values: evaluate(values["strength"]),
        least_gain=LEAST_DISLIKE_GAIN,
    )["strength"]


def _choose_fade(task: Task, spectrum: SpectrumSettings, seed: int) -> Fade | None:
    """How old feedback should lose weight, or None if it is as good to keep it whole."""
    if task.validation is None or not (users := task.validation.for_search()):
        return None
    seed_torch(seed)
    block = spectrum_block(factorise(task, spectrum), spectrum)
    fades = [Fade(half_life_seconds=s, floor=f) for s in HISTORY_HALF_LIVES for f in FADE_FLOORS]
    unfaded, *faded = (each.evaluate(block) for each in task.under_fades(users, [None, *fades]))
    return fades[np.argmax(faded)] if max(faded) > LEAST_FADE_GAIN * unfaded else None
