"""The bought-together score: what goes in the same basket or session as some given items.

    score(i) = sum over given items j of  B[j, i] / sqrt(n_given)
               +  item_scores[i]  +  the usual score for a history of those items

B is sparse, and `item_scores` holds how fast the demand for an item is rising.
`whyrec.training.placements.together` fits both.
"""

import math
from dataclasses import dataclass

import numpy as np

from whyrec.arrays import Floats, Ints


@dataclass(frozen=True)
class TogetherModel:
    """items, scores: `[n_items, width]`, the rows of B, padded with zero scores.

    item_scores: `[n_items]`.
    """

    items: Ints
    scores: Floats
    item_scores: Floats


def basket_scores(items: Ints, scores: Floats, given: Ints, n_items: int) -> Floats:
    """The first sum of the formula for every item, from the rows of B: `[n_items]`.

    A given item that has no row, because it was added after training, adds nothing.
    """
    rows = given[given < len(items)]
    totals = np.bincount(items[rows].ravel(), scores[rows].ravel(), n_items)
    scaled: Floats = np.divide(totals, math.sqrt(len(given)), dtype=np.float32)
    return scaled
