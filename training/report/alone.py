"""Scorers that hold one part of a fitted model."""

from collections.abc import Iterator
from dataclasses import replace

from whyrec.score.blend import LENGTH_KNOTS
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.scoring import Scorer
from whyrec.training.fitting.assembly import TIE_BREAK
from whyrec.training.fitting.blending import even_weights
from whyrec.training.fitting.components import Components
from whyrec.training.fitting.fitted import Fitted


def parts_alone(fitted: Fitted) -> Iterator[tuple[str, Scorer]]:
    """Each served block and term by name, one at a time, since each holds a copy of its vectors."""
    for name in fitted.learned.blocks:
        yield name, block_alone(fitted, name)
    for name, term in fitted.scorer.blend.terms.items():
        if any(term.weights):  # The text term may be there for added items alone.
            yield name, term_alone(fitted, name)


def block_alone(fitted: Fitted, name: str) -> Scorer:
    """A block as it was trained, with its own bias, and with nothing that the blend fitted."""
    learned = fitted.learned.only([name])
    weights = even_weights(Components(learned, fitted.task))
    return replace(fitted, learned=learned, weights=weights).scorer


def term_alone(fitted: Fitted, name: str) -> Scorer:
    """A term as it is served. Popularity only breaks its ties."""
    scorer, column = (
        fitted.scorer,
        fitted.learned.popularity[fitted.fallback].cpu().numpy()[:, None],
    )
    changes = {
        "blocks": [],
        "popularity": {fitted.fallback: [TIE_BREAK] * len(LENGTH_KNOTS)},
        "terms": {name: scorer.blend.terms[name]},
    }
    arrays = {name: scorer.arrays[name], "popularity": TypicalItem(column.mean(axis=0))}
    vectors = ItemVectors(column, column[:, :0], column[:, :0])
    return Scorer(scorer.blend.model_copy(update=changes), vectors, arrays)
