"""The fact graph on the training device."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Flags, Ints
from whyrec.storage.graph import FactGraph
from whyrec.training.tensors.dense import project_groups
from whyrec.training.tensors.sparse import Edges


@dataclass(frozen=True)
class Facts:
    """Edges between nodes: the items, then the entities. An inverse is a relation of its own."""

    edges: Edges
    relations: Tensor
    n_relations: int
    n_items: int

    @classmethod
    def of(
        cls,
        graph: FactGraph,
        n_items: int,
        min_degree: int,
        device: torch.device,
        most_edges: int = 2**62,
    ) -> Self:
        """The graph on the device, without the entities that have fewer than `min_degree` edges.

        An entity with a single edge links nothing. If the graph has more than `most_edges` edges,
        those of the nodes with the most edges are sampled.
        """
        is_node_kept = np.diff(graph.offsets) >= min_degree
        is_node_kept[:n_items] = True
        heads, numbers = graph.heads(), np.cumsum(is_node_kept) - 1
        kept = is_node_kept[heads] & is_node_kept[graph.tails]
        kept &= _sampled(np.diff(graph.offsets)[heads], most_edges)
        relations = 2 * graph.relations.astype(np.int64) + graph.inverse
        rows, columns, kept_relations = (
            torch.as_tensor(array, dtype=torch.int64, device=device)
            for array in (numbers[heads[kept]], numbers[graph.tails[kept]], relations[kept])
        )
        n_nodes, n_relations = int(is_node_kept.sum()), int(relations.max(initial=-1)) + 1
        edges = Edges(rows, columns, n_nodes, n_nodes)
        return cls(edges, kept_relations, n_relations, n_items)

    @property
    def n_nodes(self) -> int:
        return self.edges.n_rows


def _sampled(degrees: Ints, most_edges: int) -> Flags:
    """Which edges to keep, given their heads' degrees, so that no head keeps more than some cap."""
    if len(degrees) <= most_edges:
        return np.ones(len(degrees), dtype=bool)
    cap = 1024.0
    while cap > 2 and np.minimum(cap / degrees, 1).sum() > most_edges:
        cap /= 2**0.5
    return np.random.default_rng(0).random(len(degrees)) < cap / degrees  # the same on every rank


class RelationGroups:
    """The distinct (relation, node) pairs of some edges, so that each is projected only once.

    `of_edge` gives each edge's pair. Pairs are sorted by relation.
    """

    def __init__(self, relations: Tensor, nodes: Tensor, n_nodes: int) -> None:
        pairs, self.of_edge = torch.unique(relations * n_nodes + nodes, return_inverse=True)
        self.nodes, self.relations = pairs % n_nodes, pairs // n_nodes
        present, sizes = torch.unique_consecutive(self.relations, return_counts=True)
        self._present, self._sizes = present, sizes.tolist()

    def __len__(self) -> int:
        return len(self.nodes)

    def project(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        """`matrices[relation] @ vector` for each pair: from `[n_pairs, d]` to `[n_pairs, k]`."""
        if not self._sizes:
            return vectors.new_zeros(0, matrices.shape[1])
        return project_groups(matrices.index_select(0, self._present), vectors, self._sizes)
