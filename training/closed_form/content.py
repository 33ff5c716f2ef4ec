"""Every trained item's content vector; see `whyrec.items.content`."""

from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from whyrec.arrays import Floats, Ints, offsets_of
from whyrec.items.content import LEAST_NORM, Content, token_counts
from whyrec.training.dataset import Interactions, Inventory

FULL_LIFT, POWER_OF_BEST = 1.2, 0.25
"""A relation counts in full from this lift, or from the best lift to this power if that is more."""
LEAST_RELEVANCE = 0.15
"""A relation that would count less than this is left out."""
PRIOR_LIFT, PRIOR_PAIRS = 2.0, 2.0
"""Before any feedback a relation is taken to matter, with the weight of this many pairs."""
MOST_PRODUCTS = 4 * 10**6

Texts = tuple[str | None, ...]


def content_of(inventory: Inventory, rows: Interactions, with_words: bool) -> Content:
    """The items' vectors. `rows` show which relations matter."""
    n_items, graph = inventory.n_items, inventory.graph
    end = graph.offsets[n_items]
    pairs = graph.heads()[:end] * graph.n_nodes + graph.tails[:end]
    [edges] = np.diff(pairs, prepend=-1).nonzero()  # Two relations may give an item one tail.
    items, keys = np.divmod(pairs[edges], graph.n_nodes)
    weights = _rarity(np.bincount(keys, minlength=graph.n_nodes), n_items)
    facts = sparse.csr_array((weights[keys], (items, keys)), (n_items, graph.n_nodes))
    relation_of = np.zeros(graph.n_nodes, np.intp)
    relation_of[keys] = graph.relations[edges]
    weights *= relevance(facts, relation_of, rows)[relation_of]
    items, keys = items[weights[keys] > 0], keys[weights[keys] > 0]
    counts: Any = np.ones(len(keys))
    if with_words:
        descriptions = inventory.descriptions or [None] * n_items
        tokens = _tokens(tuple(inventory.titles), tuple(descriptions))
        items, keys, counts = map(np.concatenate, zip(tokens, (items, keys, counts), strict=True))

    order = keys.argsort(kind="stable")
    items, keys, counts = items[order], keys[order], counts[order]
    keys, sizes = np.unique(keys, return_counts=True)
    weights = np.concatenate([_rarity(sizes[keys < 0], n_items), weights[keys[keys >= 0]]])
    values = counts * weights.repeat(sizes)
    values /= np.maximum(np.sqrt(np.bincount(items, values**2, n_items)), LEAST_NORM)[items]
    return Content(
        keys,
        weights.astype(np.float32),
        np.append(0, sizes.cumsum()),
        items.astype(np.int32),
        values.astype(np.float32),
        items.argsort(kind="stable").astype(np.uint32) if with_words else None,
        offsets_of(items, n_items) if with_words else None,
    )


def relevance(facts: sparse.csr_array, relation_of: Ints, rows: Interactions) -> Floats:
    """For each relation, from 0 to 1, whether its values say anything about what people like.

    Its *lift* is how often two items that one user likes share a value, over how often two that
    different users like do. A random column has a lift of 1. `facts` is `[n_items, n_nodes]`.
    """
    if not facts.nnz:
        return np.zeros(1)
    # A sample of the users is enough, and bounds the time and memory on a large log.
    n_products = np.bincount(rows.items, minlength=facts.shape[0]) @ (np.diff(facts.indptr) + 1)
    lengths = np.bincount(rows.users[rows.is_like], minlength=1)
    is_kept = np.random.default_rng(0).random(len(lengths)) * n_products < MOST_PRODUCTS
    likes = rows[(is_kept & (lengths > 1)).take(rows.users, mode="clip") & rows.is_like]
    liked = sparse.csr_array(
        (np.ones(len(likes)), (likes.users, likes.items)), (len(lengths), facts.shape[0])
    )
    # Each like counts once, as the share of its user's other likes that have the same value.
    has = facts.sign()
    sums, per_pair = liked @ has, 1 / np.maximum(lengths - 1, 1)
    seen = per_pair @ (sums * sums - sums)
    counts: Any = liked.sum(axis=0)
    by_chance = ((counts @ has) ** 2 - counts**2 @ has) * len(likes)
    by_chance /= max(len(likes) ** 2 - counts @ counts, 1)
    # Rare values weigh more, as they do in a cosine. The commonest weighs 1.
    rarity = facts.max(axis=0).toarray() / np.log(2)
    seen, by_chance = (np.bincount(relation_of, n * rarity, 1) for n in (seen, by_chance))
    prior = PRIOR_PAIRS * np.bincount(relation_of, rarity, 1)
    prior /= np.maximum(np.bincount(relation_of, rarity > 0, 1), 1)
    lift = (seen + PRIOR_LIFT * prior) / np.maximum(by_chance + prior, 1e-9)
    full = max(FULL_LIFT, lift.max() ** POWER_OF_BEST)
    share: Floats = np.log(lift.clip(1, full)) / np.log(full)
    return share * (share >= LEAST_RELEVANCE)


def _rarity(n_holders: Ints, n_items: int) -> Floats:
    rarity: Floats = np.log1p(n_items / np.maximum(n_holders, 1))
    return rarity


@lru_cache(maxsize=1)
def _tokens(titles: Texts, descriptions: Texts) -> tuple[Ints, Ints, Floats]:
    """The item, key and count of each token. It is kept, because a run asks more than once."""
    items, keys, counts = [np.zeros(0, np.intp)], [np.zeros(0, np.int64)], [np.zeros(0)]
    for start in range(0, len(titles), 4096):
        own = slice(start, start + 4096)
        found = list(map(token_counts, titles[own], descriptions[own]))
        items.append(np.arange(start, start + len(found)).repeat(list(map(len, found))))
        keys.append(np.fromiter(chain.from_iterable(found), np.int64))
        counts.append(np.fromiter(chain.from_iterable(map(dict.values, found)), np.float64))
    return np.concatenate(items), np.concatenate(keys), np.concatenate(counts)
