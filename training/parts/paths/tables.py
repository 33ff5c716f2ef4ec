"""From the attention on every step to the arrays that are served."""

import numpy as np
from scipy import sparse

from whyrec.arrays import Flags, Floats, Ints
from whyrec.score.parts import path_steps as served
from whyrec.score.parts.path_steps import (
    ARRIVING,
    LEAVING,
    MAX_ARRIVALS,
    N_LINKED,
    NO_RELATION,
    PathArrays,
)
from whyrec.storage.graph import FactGraph
from whyrec.training.parts.paths.steps import Chains, Steps, first_of_each

MAX_FACTS = 512
"""The most facts of one item that paths take."""
PRODUCTS_PER_CHUNK = 10**7


def uniform_attention(steps: Steps) -> Floats:
    """`[n_steps, 2]`, where every step that leaves a node has the same attention."""
    sizes = np.diff(steps.offsets)[steps.heads], steps.degrees[steps.tails]
    return (1 / np.stack(sizes, axis=1)).astype(np.float32)


def path_arrays(
    graph: FactGraph, steps: Steps, chains: Chains, attention: Floats, popularity: Floats
) -> PathArrays:
    """The served form of `attention: [n_steps, 2]`. A step with none is left out.

    Where a node has more items than paths may arrive at, `popularity: [n_items]` settles ties.
    """
    own = _item_steps(graph, steps, attention)
    counts = np.bincount(own.nodes, minlength=steps.n_nodes)
    sums = [np.bincount(own.nodes, column, steps.n_nodes) for column in own.attention.T]
    typical = (np.stack(sums, axis=1) / np.maximum(counts, 1)[:, None]).astype(np.float32)
    # Paths arrive at a hub's most attended items only, so not at an item that is merely typical.
    typical[counts > 2 * MAX_ARRIVALS, ARRIVING] = 0

    arriving = own.attention[:, ARRIVING]
    arriving[_is_surplus(own.nodes, arriving, popularity[own.items], MAX_ARRIVALS)] = 0
    strengths = own.attention.max(axis=1)
    is_kept = (strengths > 0) & ~_is_surplus(own.items, strengths, -counts[own.nodes], MAX_FACTS)
    index = served.StepIndex.of(own.take(np.flatnonzero(is_kept)))

    hops = np.stack([chains.first, chains.second], axis=1)
    along = np.where(hops < 0, 1, attention[hops, LEAVING]).astype(np.float32)
    bridges = np.where(chains.second < 0, -1, steps.tails[chains.first])
    open_ = np.flatnonzero(along.all(axis=1))
    chain_nodes = np.stack([chains.starts, chains.ends, bridges]).take(open_, 1).astype(np.int32)
    return PathArrays(
        *_strongest_links(index.steps, chain_nodes, along[open_].prod(axis=1), steps),
        index.steps.items,
        index.steps.nodes,
        index.steps.relations,
        index.steps.attention,
        index.arrivals,
        index.arrival_nodes,
        chain_nodes,
        steps.relations[hops[open_]].astype(np.int32),
        along[open_],
        typical,
    )


def _is_surplus(groups: Ints, values: Floats, tie_breaks: Floats | Ints, count: int) -> Flags:
    """True for all but the `count` highest values of each group."""
    is_surplus: Flags = np.bincount(groups)[groups] > count
    [crowded] = is_surplus.nonzero()
    crowded = crowded[np.argsort(-tie_breaks[crowded], kind="stable")]
    is_surplus[crowded[first_of_each(groups[crowded], -values[crowded], count)]] = False
    return is_surplus


def _item_steps(graph: FactGraph, steps: Steps, attention: Floats) -> served.Steps:
    """The items' steps, with those to an entity that no other item has yet.

    Such a step is on no path until an item is added, and takes its relation's mean attention.
    """
    own = slice(steps.n_item_steps)
    relations, attention = steps.relations[own], attention[own].copy()
    is_self = steps.edges[own] < 0
    attention[is_self, ARRIVING] = 0
    counts = np.maximum(np.bincount(relations, minlength=steps.n_relations), 1)
    means = np.stack([np.bincount(relations, a, len(counts)) / counts for a in attention.T], axis=1)

    is_lone = np.ones(graph.offsets[steps.n_items], bool)
    is_lone[steps.edges[own][~is_self]] = False
    [lone] = is_lone.nonzero()
    lone_relations = 2 * graph.relations[lone] + graph.inverse[lone]
    items = np.concatenate([steps.heads[own], graph.offsets.searchsorted(lone, "right") - 1])
    joined = served.Steps(
        items.astype(np.int32),
        np.concatenate([steps.tails[own], graph.tails[lone]]).astype(np.int32),
        np.concatenate([np.where(is_self, NO_RELATION, relations), lone_relations]).astype(
            np.int32
        ),
        np.concatenate([attention, means[lone_relations]]).astype(np.float32),
    )
    return joined.take(items.argsort(kind="stable"))


def _strongest_links(
    own: served.Steps, chain_nodes: Ints, along: Floats, steps: Steps
) -> tuple[Ints, Floats]:
    """For each item, the items with the largest sums of paths from it, and those sums."""
    shape = steps.n_items, steps.n_nodes
    leaving, arriving = (
        sparse.csr_array((column, (own.items, own.nodes)), shape) for column in own.attention.T
    )
    arriving = arriving.T.tocsr()
    arriving.eliminate_zeros()
    onward = sparse.csr_array((along, (chain_nodes[0], chain_nodes[1])), (steps.n_nodes,) * 2)
    sizes = np.diff(arriving.indptr).astype(np.float64)
    n_products = np.cumsum(leaving.sign() @ (sizes + onward.sign() @ sizes))
    cuts = np.flatnonzero(np.diff(n_products // PRODUCTS_PER_CHUNK)) + 1

    items = np.zeros((steps.n_items, N_LINKED), np.int32)
    scores = np.zeros(items.shape, np.float32)
    for start, stop in zip([0, *cuts], [*cuts, steps.n_items], strict=True):
        sums = (leaving[start:stop] + leaving[start:stop] @ onward) @ arriving
        bounds = sums.indptr.tolist()
        for item, first, last in zip(range(start, stop), bounds, bounds[1:], strict=False):
            others = sums.indices[first:last]
            values = sums.data[first:last] * (others != item)
            best = values.argpartition(-N_LINKED)[-N_LINKED:] if len(values) > N_LINKED else ...
            n_kept = min(len(values), N_LINKED)
            items[item, :n_kept], scores[item, :n_kept] = others[best], values[best]
    # One column of padding is kept, so that a row's last score says whether the row is full.
    width = min(np.count_nonzero(scores, axis=1).max(initial=0) + 1, N_LINKED)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :width]
    return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
