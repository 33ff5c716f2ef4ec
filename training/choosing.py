"""Filling in, on validation, the settings that the user left open."""

import math
from dataclasses import dataclass, replace

import numpy as np

from training.popularity import list_quality, recent_counts
from training.search import climb
from training.settings import ModelSettings, Settings, SIGformerSettings
from training.spectrum import SEARCH_USERS, choose_spectrum, factorise, spectrum_block
from training.task import Task
from training.trainer import Trainer
from whyrec.blend import Fade

DAY = 86_400
HISTORY_HALF_LIVES = [120, 1800, DAY / 4, 3 * DAY, 30 * DAY, 180 * DAY, 1000 * DAY]
FADE_FLOORS = [0.1, 0.25]
POPULARITY_HALF_LIVES = [DAY / 4, DAY, 3 * DAY, 10 * DAY, 30 * DAY, 120 * DAY, 500 * DAY]
TEMPERATURES = [0.06, 0.08, 0.11, 0.15, 0.2, 0.27]
PILOT_STEPS = 30


@dataclass(frozen=True)
class Choices:
    settings: Settings
    fade: Fade | None = None
    popularity_half_life_seconds: float | None = None


def choose(task: Task, settings: Settings, trainer: Trainer) -> Choices:
    """The spectrum is cheap to fit, so it stands in for the trained models where it can: its best
    rank sets their width, and its weight of negative edges sets theirs."""
    spectrum = settings.spectrum
    if any(getattr(settings, name).objective == "softmax" for name in settings.models):
        spectrum = choose_spectrum(task, spectrum)
    shared: dict[str, float] = {
        "dimension": 128 if spectrum.rank > 256 else 64,
        "beta": max(spectrum.negative_weight, 0) / 4,
    }
    models = {name: getattr(settings, name) for name in settings.models}
    if any(m.objective == "softmax" and m.temperature is None for m in models.values()):
        shared["temperature"] = _choose_temperature(task, shared["beta"], trainer)
    filled = {name: _filled(model, shared, task) for name, model in models.items()}
    choices = Choices(settings.model_copy(update={**filled, "spectrum": spectrum}))
    has_times = not np.isnan(task.rows.times).all()
    return _choose_fading(task, choices) if settings.blend.time and has_times else choices


def _filled(model: ModelSettings, shared: dict[str, float], task: Task) -> ModelSettings:
    values = {**shared, "epochs": _count_epochs(len(task.rows), model.step_edges)}
    return model.model_copy(update={k: v for k, v in values.items() if getattr(model, k) is None})


def _count_epochs(n_edges: int, step_edges: int) -> int:
    """Fifty full steps on small data, where more would overfit; fewer passes over more data."""
    return max(round(50 / math.sqrt(math.ceil(n_edges / step_edges))), 3)


def _choose_temperature(task: Task, beta: float, trainer: Trainer) -> float:
    """By short runs of the fastest model."""
    start = {"temperature": 0.15}
    if task.validation is None or not task.validation.with_history(1):
        return start["temperature"]
    n_batches = math.ceil(len(task.rows) / SIGformerSettings().step_edges)
    epochs = math.ceil(PILOT_STEPS / n_batches)

    def judge(values: dict[str, float]) -> float:
        pilot = SIGformerSettings(
            dimension=64,
            temperature=values["temperature"],
            beta=beta,
            epochs=epochs,
            check_every=epochs,
            learning_rate=0.06,
            walk_length=1,
            spectral_encoding=False,
        )
        return trainer.train("sigformer", pilot, task).curve.quality[-1]

    return climb(start, {"temperature": TEMPERATURES}, judge)["temperature"]


def _choose_fading(task: Task, choices: Choices) -> Choices:
    if task.validation is None or not (users := task.validation.with_history(SEARCH_USERS)):
        return choices
    half_life = max(
        POPULARITY_HALF_LIVES, key=lambda seconds: list_quality(recent_counts(task, seconds), users)
    )
    spectrum = choices.settings.spectrum
    block = spectrum_block(factorise(task, spectrum), spectrum)

    def quality(fade: Fade | None) -> float:
        validation = replace(task, fade=fade).validation
        assert validation is not None
        return validation.with_history(SEARCH_USERS).judge(block) * (1 if fade else 1.005)

    fades = [Fade(half_life_seconds=s, floor=f) for s in HISTORY_HALF_LIVES for f in FADE_FLOORS]
    return Choices(choices.settings, max([None, *fades], key=quality), half_life)
