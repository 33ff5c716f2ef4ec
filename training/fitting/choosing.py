"""Filling in, on validation, the settings that the user left open."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from whyrec.score.blend import Fade
from whyrec.training.closed_form.popularity import list_quality, recent_counts
from whyrec.training.closed_form.spectrum import choose_spectrum, factorise, spectrum_block
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.learning.loop import seed_torch
from whyrec.training.learning.trainer import Trainer
from whyrec.training.model_settings import ModelSettings, SIGformerSettings
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task

DAY = 86_400
HISTORY_HALF_LIVES = [120, 1800, DAY / 4, 3 * DAY, 30 * DAY, 180 * DAY, 1000 * DAY]
FADE_FLOORS = [0.1, 0.25]
LEAST_FADE_GAIN = 1.005
POPULARITY_HALF_LIVES = [DAY / 4, DAY, 3 * DAY, 10 * DAY, 30 * DAY, 120 * DAY, 500 * DAY]
TEMPERATURES = [0.06, 0.08, 0.11, 0.15, 0.2, 0.27]
PILOT_SHARE = 1 / 3
LEAST_STEP_EDGES = 80_000
MOST_SEARCHED_ROWS = 1_500_000
MOST_EDGES_SEEN = 16_000_000

Chosen = TypeVar("Chosen", bound=ModelSettings)


@dataclass(frozen=True)
class Choices:
    settings: Settings
    fade: Fade | None = None
    popularity_half_life_seconds: float | None = None


def choose(task: Task, settings: Settings, trainer: Trainer) -> Choices:
    """The spectrum is cheap to fit, so it stands in for the trained models where it can: its best
    rank sets their width, and its weight of negative edges sets theirs."""
    spectrum, sample = settings.spectrum, task.thinned(MOST_SEARCHED_ROWS)
    if any(getattr(settings, name).objective == "softmax" for name in settings.models):
        spectrum = choose_spectrum(sample, spectrum)
    shared: dict[str, float] = {
        "dimension": 128 if spectrum.rank > 256 else 64,
        "beta": max(spectrum.negative_weight, 0) / 4,
    }
    models: dict[str, ModelSettings] = {name: getattr(settings, name) for name in settings.models}
    if any(m.objective == "softmax" and m.temperature is None for m in models.values()):
        shared["temperature"] = _choose_temperature(sample, shared["beta"], trainer)
    models = {name: filled(model, shared, task) for name, model in models.items()}
    choices = Choices(settings.model_copy(update={**models, "spectrum": spectrum}))
    has_times = not np.isnan(task.rows.times).all()
    return (
        _choose_fading(sample, choices, trainer.seed)
        if settings.blend.time and has_times
        else choices
    )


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

    def judge(values: dict[str, float]) -> float:
        return trainer.train("sigformer", filled(pilot, values, task), task).curve.quality[-1]

    return coordinate_search(start, {"temperature": TEMPERATURES}, judge)["temperature"]


def _choose_fading(task: Task, choices: Choices, seed: int) -> Choices:
    if task.validation is None or not (users := task.validation.for_search()):
        return choices
    half_life = max(
        POPULARITY_HALF_LIVES, key=lambda seconds: list_quality(recent_counts(task, seconds), users)
    )
    spectrum = choices.settings.spectrum
    seed_torch(seed)
    block = spectrum_block(factorise(task, spectrum), spectrum)
    fades = [Fade(half_life_seconds=s, floor=f) for s in HISTORY_HALF_LIVES for f in FADE_FLOORS]
    unfaded, *faded = (each.evaluate(block) for each in task.under_fades(users, [None, *fades]))
    is_better = max(faded) > LEAST_FADE_GAIN * unfaded
    return Choices(choices.settings, fades[np.argmax(faded)] if is_better else None, half_life)
