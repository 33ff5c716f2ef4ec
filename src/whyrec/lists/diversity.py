"""Varied lists, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.lists.options import ListOptions
from whyrec.score.formula import EPSILON
from whyrec.score.ranking import Ranked
from whyrec.score.scoring import Scorer

POOL = 50
"""Items are reordered within each run of this many, so that every page is cut from one order."""


def pooled_depth(options: ListOptions) -> int:
    """How many of the best items a page is chosen from."""
    return -(-options.depth // POOL) * POOL if options.diversity else options.depth


def varied_page(scorer: Scorer, best: Ranked, options: ListOptions) -> Ranked:
    """The page that `options` asks for, out of the `pooled_depth` best items."""
    return varied_order(scorer, best, options.diversity, options.depth, options.offset)


def varied_order(
    scorer: Scorer, best: Ranked, diversity: float, stop: int, first: int = 0
) -> Ranked:
    """The places from `first` up to `stop`, once each pool of the `best` items is reordered."""
    skipped = first % POOL
    places: list[Ints] = [np.zeros(0, np.intp)]
    for start in range(first - skipped, min(stop, len(best.items)), POOL):
        pool = slice(start, start + POOL)
        likeness = _likeness(scorer, best.items[pool])
        places.append(start + _pick(best.scores[pool], likeness, diversity, stop - start))
    page = np.concatenate(places)[skipped:]
    return Ranked(best.items[page], best.scores[page])


def _likeness(scorer: Scorer, items: Ints) -> Floats:
    """The cosine between item embeddings, averaged over the blocks, whose scales differ."""
    embeddings = scorer.item_embeddings.take(items)
    cosines = np.zeros((len(items), len(items)), np.float32)
    for columns in scorer.tables.columns:
        products = embeddings[:, columns] @ embeddings[:, columns].T
        norms = np.maximum(np.sqrt(products.diagonal()), EPSILON)
        cosines += products / np.outer(norms, norms)
    return cosines / max(len(scorer.blend.blocks), 1)


def _stretched(values: Floats) -> Floats:
    stretched: Floats = (values - values.min()) / max(np.ptp(values), EPSILON)
    return stretched


def _pick(scores: Floats, likeness: Floats, diversity: float, count: int) -> Ints:
    """Start with the best item. Each next one trades its score against its closest pick so far."""
    gains, penalties = (1 - diversity) * _stretched(scores), diversity * _stretched(likeness)
    picks, closest = [0], penalties[0]
    for _ in range(min(count, len(scores)) - 1):
        gains[picks[-1]] = -np.inf
        picks.append(int(np.argmax(gains - closest)))
        closest = np.maximum(closest, penalties[picks[-1]])
    return np.array(picks)
