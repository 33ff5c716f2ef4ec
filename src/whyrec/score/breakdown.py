"""From a score back to its parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.score.formula import Formula, Terms


@dataclass(frozen=True)
class Breakdown:
    """One score, split by model in `shares` and by history entry in `contributions`.

    The shares add up to the score. So do the contributions, the `popularity` share and `stored`,
    the part from stored blocks.
    """

    score: float
    shares: dict[str, float]
    contributions: Floats
    stored: float


def breakdown(formula: Formula, history: History, item: int) -> Breakdown:
    return breakdowns(formula, [history], np.array([[item]]))[0]


def breakdowns(formula: Formula, histories: Sequence[History], items: Ints) -> list[Breakdown]:
    """One for each cell of `items: [n_histories, n_each]`, by row."""
    rows = [formula.history.take(history.items) for history in histories]
    terms, keys = formula.terms(histories, rows), formula.item_embeddings.take(items)
    parts = _parts(formula, terms, rows, items, keys)
    fixed, by_entry = keys * terms.fixed[:, None], parts.sum(axis=1)
    all_stored = formula.block_sums(fixed[..., : formula.n_columns]).tolist()
    popularities, found = fixed[..., formula.n_columns :].sum(axis=2).tolist(), []
    for row, (start, stop) in enumerate(pairwise(terms.bounds)):
        for column, (*by_block, boost) in enumerate(parts[..., start:stop].sum(axis=2).tolist()):
            shares: dict[str, float] = {}
            stored, contributions = all_stored[row][column], by_entry[column, start:stop]
            for block, share, own in zip(formula.blend.blocks, by_block, stored, strict=True):
                shares[block.model] = shares.get(block.model, 0.0) + share + own
            if formula.blend.neighbours is not None:
                shares["neighbours"] = boost
            shares["popularity"] = popularities[row][column]
            found.append(Breakdown(sum(shares.values()), shares, contributions, sum(stored)))
    return found


def _parts(formula: Formula, terms: Terms, rows: list[Floats], items: Ints, keys: Floats) -> Floats:
    """What each entry adds through each block, then as a boost: `[n_each, b + 1, n]`."""
    parts = np.zeros((items.shape[1], *terms.factors.shape), np.float32)
    for row, (start, stop) in enumerate(pairwise(terms.bounds)):
        own, met = parts[..., start:stop], terms.items[start:stop]
        for block, columns in enumerate(formula.columns):
            np.matvec(rows[row][:, columns], keys[row, :, columns], out=own[:, block])
        if formula.blend.neighbours is not None:
            neighbours, closeness = formula.neighbours.take(met), formula.closeness.take(met)
            for boosts, item in zip(own[:, -1], items[row].tolist(), strict=True):
                [cells] = (neighbours.ravel() == item).nonzero()
                np.add.at(boosts, cells // neighbours.shape[1], closeness.take(cells))
    parts[:, :-1] *= terms.factors[:-1] * terms.gains.T.repeat(list(map(len, rows)), axis=1)
    parts[:, -1] *= terms.boost_factors
    if terms.pushes is not None:
        products = terms.pushes[:, None] * keys[terms.dislikers, :, : formula.n_columns]
        parts[:, :-1, terms.disliked] = formula.block_sums(products).transpose(1, 2, 0)
    return parts
