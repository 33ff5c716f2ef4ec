"""From a split to a servable model: choose, train, blend, calibrate; and again on every row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from whyrec.feedback import Kind
from whyrec.lists.click import RippleModel
from whyrec.score.scoring import Scorer
from whyrec.storage.graph import FactGraph
from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.closed_form.neighbours import neighbour_tables
from whyrec.training.closed_form.popularity import choose_fallback, popularity_columns
from whyrec.training.closed_form.spectrum import factorise, spectrum_block
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.assembly import fact_regression, served_blend, served_vectors
from whyrec.training.fitting.blending import Parts, Weights, choose_weights
from whyrec.training.fitting.choosing import Choices, choose
from whyrec.training.learning.loop import Curve, seed_torch
from whyrec.training.learning.trainer import Trainer
from whyrec.training.models.kgat import KGAT
from whyrec.training.models.ripple import Ripple
from whyrec.training.progress import say
from whyrec.training.settings import Settings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.task import Task

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

DISLIKE_STRENGTHS = [0.02, 0.05, 0.12, 0.3]


@dataclass(frozen=True)
class Learned:
    """What the models learned from one task, before it is weighed."""

    parts: Parts
    graph: FactGraph
    ripples: RippleModel | None
    ridge: FactRidge
    curves: dict[str, Curve]


@dataclass(frozen=True)
class Fitted:
    task: Task
    choices: Choices
    learned: Learned
    weights: Weights
    fallback: str

    @cached_property
    def scorer(self) -> Scorer:
        parts, weights = self.learned.parts, self.weights
        blend = served_blend(parts, weights, self.choices, self.fallback, self.task.repeats)
        return Scorer(blend, served_vectors(parts, weights))

    def served_parts(self) -> "dict[str, DataclassInstance]":
        """The arrays that a bundle stores for this model, by the name of their files."""
        vectors, learned = self.scorer.vectors, self.learned
        parts: dict[str, DataclassInstance] = {
            "vectors": vectors,
            "fact_regression": fact_regression(learned.ridge, vectors),
        }
        return parts if learned.ripples is None else {**parts, "ripples": learned.ripples}


def fit_task(task: Task, settings: Settings, trainer: Trainer) -> Fitted:
    say("Choosing settings on validation." if task.validation else "Using default settings.")
    choices = choose(task, settings, trainer)
    if choices.fade is not None:
        task = replace(task, fade=choices.fade)
    learned = _learn(task, choices, trainer, {})
    say("Blending.")
    weights = choose_weights(learned.parts, task, settings.blend)
    fallback = choose_fallback(learned.parts.popularity, task.validation)
    return _with_dislike_strength(Fitted(task, choices, learned, weights, fallback))


def refit(fitted: Fitted, task: Task, trainer: Trainer) -> Fitted:
    """Learn from other rows with the same settings, epochs and weights."""
    epochs = {name: curve.best_epoch for name, curve in fitted.learned.curves.items()}
    return replace(fitted, task=task, learned=_learn(task, fitted.choices, trainer, epochs))


def _with_dislike_strength(fitted: Fitted) -> Fitted:
    """Dislikes add up, so where users give many, each must push less. It always pushes."""
    settings, valid, inventory = fitted.choices.settings, fitted.task.valid, fitted.task.inventory
    if "dislike_strength" in settings.blend.model_fields_set or not fitted.task.validation:
        return fitted
    if valid is None or not (valid.history.kinds == Kind.DISLIKE.value).any():
        return fitted
    panel, scorer = (
        EvaluationUsers.of(valid, inventory.n_users, inventory.hidden).first(1000),
        fitted.scorer,
    )

    def judge(values: dict[str, float]) -> float:
        trial = Scorer(scorer.blend.model_copy(update=values), scorer.vectors)
        return sum(panel.evaluate(trial).headline().values())

    start = {"dislike_strength": settings.blend.dislike_strength}
    best = coordinate_search(start, {"dislike_strength": DISLIKE_STRENGTHS}, judge, least_gain=1.01)
    settings = settings.model_copy(update={"blend": settings.blend.model_copy(update=best)})
    return replace(fitted, choices=replace(fitted.choices, settings=settings))


def _learn(task: Task, choices: Choices, trainer: Trainer, epochs: dict[str, int]) -> Learned:
    settings, graph, ripples = choices.settings, task.inventory.graph, None
    blocks, curves = {}, {}
    for name in settings.models:
        trained = trainer.train(name, getattr(settings, name), task, epochs.get(name))
        blocks[str(name)], curves[str(name)] = trained.model.block(task.feedback), trained.curve
        if isinstance(trained.model, KGAT):
            graph = trained.model.attend(graph)
        if isinstance(trained.model, Ripple):
            ripples = trained.model.servable(task.feedback)
        curve = trained.curve
        say(f"Trained {name}: kept epoch {curve.best_epoch}, {curve.step_seconds:.1f} s in steps.")
    seed_torch(trainer.seed)
    if settings.has_spectrum:
        factors = factorise(task, settings.spectrum)
        blocks["spectrum"] = spectrum_block(factors, settings.spectrum)
    ridge = FactRidge(graph, task.is_cold)
    blocks = {name: _with_cold_items(block, ridge) for name, block in blocks.items()}
    popularity = popularity_columns(task, ridge, choices.popularity_half_life_seconds)
    likes = popularity["likes"]
    renown = likes - likes[task.feedback.likes.edges.columns].mean()
    parts = Parts(blocks, neighbour_tables(task, settings.blend.neighbours), popularity, renown)
    return Learned(parts, graph, ripples, ridge, curves)


def _with_cold_items(block: BlockVectors, ridge: FactRidge) -> BlockVectors:
    if block.users is not None:
        return block
    keys, history = ridge.fill(torch.cat([block.item_embeddings, block.history], 1)).chunk(2, 1)
    return replace(block, item_embeddings=keys.contiguous(), history=history.contiguous())
