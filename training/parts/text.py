"""Text: for each item, the items whose titles and descriptions are most like its own.

    T[j, i] = the cosine of their words and word pairs, weighed by TF-IDF

The blend gives it a popularity exponent, by which it can count most for rarely seen items.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from whyrec.arrays import Floats
from whyrec.score.blend import LENGTH_KNOTS, TermWeights
from whyrec.score.parts.text import TextTable
from whyrec.score.scoring import Scorer
from whyrec.training.parts.base import FitContext, FittedTerm, Learned
from whyrec.training.parts.neighbours import LONGEST_ROW, nearest
from whyrec.training.tensors.sparse import Edges

N_NEAREST = 40
PRODUCTS_PER_ITEM = 2000
"""The table leaves out the commonest tokens, until it costs no more than this to make."""
LINK_WEIGHT = 1.1
"""The weight of an added item's links beside all the blocks', if words are all of the content."""
TRIED_WEIGHT = 0.2


def fit(context: FitContext) -> Learned:
    """The `text` term, where some items share a word."""
    content, n_items = context.ridge.content, context.task.inventory.n_items
    sizes = np.diff(content.offsets)[: content.keys.searchsorted(0)]
    ordered = np.sort(sizes[sizes <= LONGEST_ROW])
    longest = ordered[(ordered**2).cumsum() <= PRODUCTS_PER_ITEM * n_items].max(initial=0)
    if longest < 2:
        return Learned()
    [positions] = ((sizes > 1) & (sizes <= longest)).repeat(sizes).nonzero()
    tokens = torch.tensor(np.arange(len(sizes)).repeat(sizes)[positions])
    items, norms = content.items[positions], content.word_norms(n_items)
    rows = Edges(tokens, torch.tensor(items).long(), len(sizes), n_items)
    values = content.values[positions] / norms[items]
    table = nearest(rows, torch.tensor(values), N_NEAREST, (0, 0, 0))
    # Where items have many facts, as films do, their titles say less and their links count less.
    share = np.full(len(LENGTH_KNOTS), np.mean(norms[np.unique(items)] ** 2), np.float32)
    unweighed = TextTable(table.items, table.scores, LINK_WEIGHT * share)
    return Learned(terms={"text": FittedTerm([unweighed], _scaled)})


def _scaled(tables: Sequence[TextTable], factors: Floats) -> TextTable:
    [table], [own] = tables, factors
    return replace(table, scores=table.scores * own[table.items])


def with_links_weighed(scorer: Scorer, learned: Learned) -> Scorer:
    """The score, with a weight for the words of items that will be added.

    They keep the term even where validation found that trained items gain nothing from it.
    """
    blend = scorer.blend
    if "text" not in learned.terms or not blend.blocks:
        return scorer
    link_weights = np.sum([block.weights for block in blend.blocks], 0, np.float32)
    link_weights *= learned.terms["text"].tables[0].link_weights
    if "text" in blend.terms:
        table = replace(scorer.arrays["text"], link_weights=link_weights)
    else:
        empty = np.zeros((scorer.n_items, 0), np.float32)
        table = TextTable(empty.astype(np.int32), empty, link_weights)
        idle = TermWeights(weights=[0] * len(LENGTH_KNOTS), tried=TRIED_WEIGHT)
        blend = blend.model_copy(update={"terms": blend.terms | {"text": idle}})
    return Scorer(blend, scorer.vectors, {**scorer.arrays, "text": table})
