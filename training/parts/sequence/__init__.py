"""The `sequence` part: what people go on to after their latest likes.

It has a trained block, which generalises, and a sparse term of counted successors, which keeps the
exact pairs that the block blurs. Neither is fitted unless a quick count shows that order matters in
the data, and each is kept only where validation gains.
"""

import time

import numpy as np

from whyrec.score.blend import Blend
from whyrec.training.dataset import Split
from whyrec.training.parts.base import FitContext, FittedTerm, Learned
from whyrec.training.parts.sequence.model import train_block
from whyrec.training.parts.sequence.switching import block_gains, order_matters
from whyrec.training.parts.sequence.timelines import Timelines, successor_table
from whyrec.training.progress import say
from whyrec.training.settings import Settings

MOST_ROWS = 10_000_000
"""Past this, the part learns from a sample of the users."""


def fit(context: FitContext) -> Learned:
    """The `sequence` block and the `successors` term, or nothing where order does not help."""
    task, settings, previous = context.task, context.settings.sequence, context.previous
    if previous is not None:
        is_on = "successors" in previous.terms
    elif settings.enabled is not None:
        is_on = settings.enabled
    else:
        is_on = context.settings.blend.time and order_matters(task)
    if not is_on:
        return Learned()
    rng = np.random.default_rng(context.trainer.seed)
    timelines = Timelines(task.thinned(MOST_ROWS).rows, rng)
    terms = {"successors": FittedTerm([successor_table(timelines, task.inventory.n_items)])}
    if previous is not None and "sequence" not in previous.blocks:
        return Learned(terms=terms)
    if previous is None and not len(timelines.targets):
        say("The sequence part is left out: no user has two likes at different times.")
        return Learned()
    block, step_weights = train_block(timelines, task, settings, rng)
    is_open = previous is None and settings.enabled is None
    if is_open and not block_gains(block, step_weights, [*context.so_far.blocks.values()], task):
        say("Trained sequence, and left its block out: it adds nothing on validation.")
        return Learned(terms=terms)
    say("Trained sequence.")
    return Learned(blocks={"sequence": block}, terms=terms, arrays={"sequence": step_weights})


def with_sessions(blend: Blend, split: Split, settings: Settings) -> Blend:
    """The blend to serve, in which a session that goes past the data's latest time counts most.

    It is unchanged if the data has no times, or the settings turn sessions off.
    """
    holdouts = [] if split.valid is None else [split.valid.targets]
    tables = [split.train if split.refit is None else split.refit, *holdouts]
    latest = np.fmax.reduce([np.fmax.reduce(rows.times, initial=np.nan) for rows in tables])
    if np.isnan(latest) or not (settings.blend.time and settings.sequence.session):
        return blend
    # One row that is dated in the future by mistake must not keep every session from counting.
    return blend.model_copy(update={"session_since": min(float(latest), time.time())})
