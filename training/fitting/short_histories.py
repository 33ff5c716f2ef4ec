"""Making the list for a short history follow from it, where validation has few such histories.

If nearly every user has a long history, the blend's weights for short ones are only carried over
from the long ones, and popularity outweighs what three likes say. Yet every newcomer starts with a
short history, and judges the lists by whether they follow from it.
"""

from dataclasses import replace

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.formula import knot_mix
from whyrec.training.evaluation.metrics import K
from whyrec.training.fitting.assembly import Weights
from whyrec.training.fitting.components import Components
from whyrec.training.tensors.validation import Validation

N_SHORT_KNOTS = 2
"""The weights for 1 and for 4 items change, so a history of 16 or more is scored as before."""
STEPS = [(0.5, 1.25), (0.25, 1.5), (0.1, 2.0)]
"""Each step's factors for the weights of popularity, and of the terms that explain well."""
MOST_SHORT_SHARE = 0.05
"""With more short histories than this, validation has already weighed them."""
MOST_LOSS = 0.0025
"""The share of validation quality that a step may cost, beyond two standard errors."""


def following_short_histories(
    components: Components, weights: Weights, users: Validation
) -> Weights:
    """`weights`, with as little popularity for short histories as these users' quality allows."""
    lengths = users.history.without_dislikes.edges.degrees.clamp_min(1)
    shortness = knot_mix(lengths.cpu().numpy())[1 : 1 + N_SHORT_KNOTS].sum(axis=0)
    # Squared, because near the best weights a loss grows with the square of the change.
    if np.mean(shortness**2) > MOST_SHORT_SHARE:
        return weights
    trials = [_stepped(components, weights, *factors) for factors in STEPS]
    if not len(short := users.of_rows(lengths.new_tensor(np.flatnonzero(shortness)))):
        return trials[-1]

    def quality(trial: Weights) -> Floats:
        return short.quality(components.best_candidates(trial, short, K).items)

    before = quality(weights)
    allowed = MOST_LOSS * before.mean() * len(users)
    for trial in trials:
        losses = before - quality(trial)
        if losses.sum() > allowed + 2 * np.linalg.norm(losses):
            break
        weights = trial
    return weights


def _stepped(
    components: Components, weights: Weights, popularity_factor: float, term_factor: float
) -> Weights:
    learned, popularity, terms = components.learned, weights.popularity, weights.terms
    popularity, terms = popularity.clone(), terms.clone()
    # `new` is not a count: it holds back the items that nobody has met.
    popularity[:N_SHORT_KNOTS, [name != "new" for name in learned.popularity]] *= popularity_factor
    terms[:N_SHORT_KNOTS, [term.is_preferred for term in learned.terms.values()]] *= term_factor
    return replace(weights, popularity=popularity, terms=terms)
