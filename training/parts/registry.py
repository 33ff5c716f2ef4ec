"""Every part of the score, in the order of fitting. A new part is one module and one line here."""

from collections.abc import Callable
from dataclasses import replace

from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.learning.loop import seed_torch
from whyrec.training.parts import neighbours, networks, paths, popularity, sequence, spectrum, text
from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.tensors.blocks import BlockVectors

PARTS: list[Callable[[FitContext], Learned]] = [
    networks.fit,
    spectrum.fit,
    paths.fit,
    neighbours.fit,
    sequence.fit,
    text.fit,
    popularity.fit,
]


def fit_parts(context: FitContext) -> Learned:
    """Fit every part in turn, and return all that they learned."""
    for fit in PARTS:
        seed_torch(context.trainer.seed)  # so that no part depends on which others are switched on
        learned = fit(context)
        blocks = {name: _with_cold_items(b, context.ridge) for name, b in learned.blocks.items()}
        context = replace(context, so_far=context.so_far | replace(learned, blocks=blocks))
    return context.so_far


def _with_cold_items(block: BlockVectors, ridge: FactRidge) -> BlockVectors:
    """Give the items that have no feedback the vectors that their content predicts."""
    if block.users is not None:
        return block
    items = ridge.fill(block.item_embeddings, is_embedding=True)
    return replace(block, item_embeddings=items, history=ridge.fill(block.history))
