"""Fits the weights of a linear ranker."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from whyrec.arrays import Floats

PENALTY = 0.05


def fit_ranking(
    features: Sequence[Floats],
    targets: Sequence[Floats],
    prior: Floats,
    lowest: Floats | None = None,
) -> Floats:
    """Weights under which each example's targets rank first, by a softmax over its candidates.

    An example has `features: [n_candidates, n_features]` and `targets: [n_candidates]`, each
    candidate's importance. The weights stay near `prior`, and no lower than `lowest`.
    """
    rows, wanted = np.concatenate(features).astype(np.float64), np.concatenate(targets)
    lengths = np.array([len(each) for each in targets])
    starts = np.cumsum(lengths) - lengths
    totals = np.add.reduceat(wanted, starts).repeat(lengths)
    scales = rows.std(axis=0) + 1e-6

    def loss(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled / scales
        logits = rows @ weights
        logits -= np.maximum.reduceat(logits, starts).repeat(lengths)
        logits -= np.log(np.add.reduceat(np.exp(logits), starts)).repeat(lengths)
        slope = (np.exp(logits) * totals - wanted) @ rows + 2 * PENALTY * (weights - prior)
        return PENALTY * np.square(weights - prior).sum() - wanted @ logits, slope / scales

    bounds = None if lowest is None else optimize.Bounds(lowest * scales)
    found = optimize.minimize(
        loss, prior * scales, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 80}
    )
    weights: Floats = found.x / scales
    return weights
