"""Ripple attention (RippleNet, CIKM 2018, equations 4 to 7), for torch to train and NumPy to serve.

    p_i = softmax over ripple set k of  q . (R_i h_i)     q = the query at hop 1, then o_(k-1)
    o_k = sum of p_i t_i

A ripple set is a sample with replacement: each of its slots continues one random walk.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from array_api_compat import array_namespace

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


@dataclass(frozen=True)
class RippleGraph:
    """Edges sorted by head, at least one for every node; see `whyrec.storage.graph.FactGraph`."""

    offsets: Array
    tails: Array
    relations: Array


@dataclass(frozen=True)
class RippleSet:
    """`[n, set_size]` heads and edge positions. A slot is dead once its walk could only go back."""

    heads: Array
    edges: Array
    alive: Array


class Memory(Protocol):
    """One hop's facts, embedded."""

    @property
    def alive(self) -> Array: ...

    def match(self, queries: Array) -> Array:
        """`q . (R_i h_i)`: from `[n, d]` to `[n, set_size]`."""

    def mix(self, attention: Array) -> Array:
        """`sum of p_i t_i`: from `[n, set_size]` to `[n, d]`."""


def ripple_sets(graph: RippleGraph, seeds: Array, draws: Array) -> Iterator[RippleSet]:
    """Walk out from `seeds: [n, set_size]`, by uniform `draws: [n_hops, n, set_size]`."""
    xp = array_namespace(seeds)
    heads, previous, alive = seeds, xp.full_like(seeds, -1), seeds >= 0
    for draw in draws:
        starts = graph.offsets[heads]
        degrees = graph.offsets[heads + 1] - starts
        places = xp.astype(draw * degrees, starts.dtype) % degrees
        goes_back = graph.tails[starts + places] == previous
        edges = starts + xp.where(goes_back, (places + 1) % degrees, places)
        tails = graph.tails[edges]
        alive = alive & (tails != previous)
        yield RippleSet(heads, edges, alive)
        heads, previous = tails, heads


def responses(queries: Array, memories: Iterable[Memory]) -> list[Array]:
    """`o_1` to `o_H`, each `[n, d]`. A set with no live slot responds with zero."""
    xp = array_namespace(queries)
    outputs = []
    for memory in memories:
        logits = xp.where(memory.alive, memory.match(queries), -1e9)
        powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
        queries = memory.mix(powers * memory.alive / xp.sum(powers, axis=-1, keepdims=True))
        outputs.append(queries)
    return outputs
