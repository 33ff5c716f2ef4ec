"""Scorers that hold one part of a fitted model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whyrec.score.blend import LENGTH_KNOTS
from whyrec.score.scoring import Scorer
from whyrec.training.fitting.assembly import TIE_BREAK
from whyrec.training.fitting.blending import even_weights
from whyrec.training.fitting.fitted import Fitted


def parts_alone(fitted: Fitted) -> Iterator[tuple[str, Scorer]]:
    """One at a time, since each holds a copy of its vectors."""
    for name in fitted.learned.parts.blocks:
        yield name, block_alone(fitted, name)
    if fitted.scorer.blend.neighbours is not None:
        yield "co-liked", _neighbours_alone(fitted.scorer, fitted.fallback)


def block_alone(fitted: Fitted, name: str) -> Scorer:
    """The block as it was trained, with its own bias, and nothing that the blend fitted."""
    parts = fitted.learned.parts
    parts = replace(parts, blocks={name: parts.blocks[name]}, neighbours={})
    weights = even_weights(parts, fitted.task.feedback)
    return replace(fitted, learned=replace(fitted.learned, parts=parts), weights=weights).scorer


def _neighbours_alone(scorer: Scorer, fallback: str) -> Scorer:
    """A scorer needs a block, so one column stays, with no weight."""
    blend, vectors, n_knots = scorer.blend, scorer.vectors, len(LENGTH_KNOTS)
    column = blend.width - len(blend.popularity) + list(blend.popularity).index(fallback)
    idle = {"width": 1, "stored": False, "weights": [0.0] * n_knots}
    changes = {
        "blocks": [blend.blocks[0].model_copy(update=idle)],
        "popularity": {fallback: [TIE_BREAK] * n_knots},
    }
    narrow = replace(
        vectors,
        item_embeddings=vectors.item_embeddings.take([0, column], axis=1),
        history=np.zeros((scorer.n_items, 1), np.float32),
        tried_scales=vectors.tried_scales.take([0, -1], axis=1),
        stored_users=None,
    )
    return Scorer(blend.model_copy(update=changes), narrow)
