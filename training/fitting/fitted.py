"""From a task to a score that can be served: choose the settings, fit the parts, weigh them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from whyrec.score.scoring import Scorer
from whyrec.training.closed_form.content import content_of
from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.assembly import Weights, weighed_scorer
from whyrec.training.fitting.blending import choose_weights
from whyrec.training.fitting.choosing import best_dislike_strength, choose
from whyrec.training.fitting.components import Components
from whyrec.training.learning.trainer import Trainer
from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.parts.popularity import choose_fallback
from whyrec.training.parts.registry import fit_parts
from whyrec.training.parts.text import with_links_weighed
from whyrec.training.progress import say
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

DISLIKE_USERS = 1000


@dataclass(frozen=True)
class Fitted:
    """The parts that were learned from a task, and their weights."""

    task: Task
    settings: Settings
    """With every open setting chosen."""
    learned: Learned
    weights: Weights
    fallback: str
    """The popularity column that orders the list of a user with no history."""

    @cached_property
    def scorer(self) -> Scorer:
        """The score as it is served."""
        scorer = weighed_scorer(self.learned, self.task, self.weights, self.fallback)
        return with_links_weighed(scorer, self.learned)

    def served_parts(self) -> "dict[str, DataclassInstance]":
        """The arrays that a bundle stores for this model, by the name of their files."""
        scorer, ridge = self.scorer, _ridge(self.task, self.settings)
        own = {"content": ridge.content, "fact_regression": ridge.served(scorer)}
        return {"vectors": scorer.vectors, **own, **scorer.arrays, **self.learned.arrays}


def fit_task(task: Task, settings: Settings, trainer: Trainer) -> Fitted:
    """Choose the open settings on validation, fit every part, and weigh the parts."""
    is_strength_open = "dislike_strength" not in settings.blend.model_fields_set
    task, settings = choose(task, settings, trainer)
    ridge = _ridge(task, settings)
    learned = fit_parts(FitContext(task, settings, trainer, ridge, Learned(), None))
    say("Blending.")
    weights = choose_weights(Components(learned, task), settings.blend)
    fallback = choose_fallback(learned.popularity, task.validation)
    fitted = Fitted(task, settings, learned, weights, fallback)
    return _with_dislikes_checked(fitted) if is_strength_open else fitted


def refit(fitted: Fitted, task: Task, trainer: Trainer) -> Fitted:
    """Learn from other rows with the same settings, epochs and weights."""
    ridge = _ridge(task, fitted.settings)
    context = FitContext(task, fitted.settings, trainer, ridge, Learned(), fitted.learned)
    return replace(fitted, task=task, learned=fit_parts(context))


def with_parts(fitted: Fitted, names: Collection[str]) -> Fitted:
    """The model with only popularity and the named blocks and terms, weighed again."""
    learned = fitted.learned.only(names)
    weights = choose_weights(Components(learned, fitted.task), fitted.settings.blend)
    return replace(fitted, learned=learned, weights=weights)


def _with_dislikes_checked(fitted: Fitted) -> Fitted:
    """The strength of a dislike was chosen on the spectrum. Check it on the whole served score."""
    task, known = fitted.task, fitted.task.inventory
    if task.valid is None or not task.validation or not task.validation.history.is_dislike.any():
        return fitted
    users, scorer = EvaluationUsers.of(task.valid, known.n_users, known.hidden), fitted.scorer

    def evaluate(strength: float) -> float:
        blend = scorer.blend.model_copy(update={"dislike_strength": strength})
        outcome = users.first(DISLIKE_USERS).evaluate(Scorer(blend, scorer.vectors, scorer.arrays))
        return sum(outcome.headline().values())

    if (
        strength := best_dislike_strength(task.dislike_strength, evaluate)
    ) == task.dislike_strength:
        return fitted
    task = replace(task, dislike_strength=strength)
    blend = fitted.settings.blend.model_copy(update={"dislike_strength": strength})
    settings = fitted.settings.model_copy(update={"blend": blend})
    weights = choose_weights(Components(fitted.learned, task), blend)
    return replace(fitted, task=task, settings=settings, weights=weights)


def _ridge(task: Task, settings: Settings) -> FactRidge:
    return FactRidge(content_of(task.inventory, task.rows, settings.blend.text), task.is_cold)
