"""Filling in, on validation, the settings that the user left open."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whyrec.score.blend import Fade
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.fitting.network_settings import choose_temperature, filled
from whyrec.training.learning.loop import seed_torch
from whyrec.training.learning.trainer import Trainer
from whyrec.training.model_settings import ModelSettings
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
MOST_SEARCHED_ROWS = 1_500_000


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
        shared["temperature"] = choose_temperature(sample, shared["beta"], trainer)
    models = {name: filled(model, shared, task) for name, model in models.items()}
    has_times = settings.blend.time and not np.isnan(task.rows.times).all()
    if has_times and (fade := _choose_fade(sample, spectrum, trainer.seed)):
        task = replace(task, fade=fade)
    blend = settings.blend.model_copy(update={"dislike_strength": task.dislike_strength})
    return task, settings.model_copy(update={**models, "spectrum": spectrum, "blend": blend})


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
