"""The layers of ripple attention (Zhang, Liu and Xu, after RippleNet, CIKM 2018).

The attention itself is in `whyrec.score.ripples`, which serving shares. This module holds the
graph that the ripples spread over, each relation's matrix R, and the loss on facts:

    lambda2 * the squared error of sigmoid(h . (R t)), on true and on false facts

Besides its facts, each item has edges to co-liked items, so that there are ripples without a graph.
They are drawn from the visible feedback in every step. A node with no edge gets one to itself.
"""

from dataclasses import dataclass
from itertools import starmap

import torch
from torch import Tensor, nn

from whyrec.lists.click import RippleModel
from whyrec.score.ripples import RippleGraph, RippleSet, responses, ripple_sets
from whyrec.training.model_settings import RippleSettings
from whyrec.training.tensors.facts import Facts, RelationGroups
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges, offsets_of

FACTS_PER_STEP = 1024
SERVED_SET_SIZE = 64


@dataclass(frozen=True)
class SparseMemory:
    """A `whyrec.score.ripples.Memory` that never copies vectors out per slot.

    A slot's key is `R h`, plus `tail_gain` times its tail where that is given.
    """

    keys: Tensor
    key_edges: Edges
    values: Tensor
    value_edges: Edges
    alive: Tensor
    tail_gain: Tensor | None

    def match(self, queries: Tensor) -> Tensor:
        logits = self.key_edges.dots(queries, self.keys)
        if self.tail_gain is not None:
            logits = logits + self.tail_gain * self.value_edges.dots(queries, self.values)
        return logits.view_as(self.alive)

    def mix(self, attention: Tensor) -> Tensor:
        return self.value_edges.gather(attention.flatten(), self.values)


class UniformMemory(SparseMemory):
    """A memory that ignores the query, so that its response is the mean of its tails."""

    def match(self, queries: Tensor) -> Tensor:
        return queries.new_zeros(self.alive.shape)


class Ripples(nn.Module):
    """The graph and `matrices: [n_relations + 1, d, d]`. The last relation is "co-liked"."""

    def __init__(self, settings: RippleSettings, facts: Facts, first_matrix: Tensor) -> None:
        super().__init__()
        self.settings, self.facts = settings, facts
        edges, device = facts.edges, facts.relations.device
        n_slots = settings.co_liked if len(edges) else max(settings.co_liked, 8)
        slots = torch.arange(facts.n_items, device=device).repeat_interleave(n_slots)
        isolated = (edges.degrees == 0).nonzero().squeeze(1)
        extra = torch.cat([slots, isolated[isolated >= facts.n_items * bool(n_slots)]])
        heads, order = torch.cat([edges.rows, extra]).sort(stable=True)
        relations = torch.cat([facts.relations, torch.full_like(extra, facts.n_relations)])[order]
        tails = torch.cat([edges.columns, extra])[order]
        self._graph = RippleGraph(offsets_of(heads, facts.n_nodes), tails, relations)
        self._slot_items, self._slots = slots, order.argsort()[len(edges) :][: len(slots)]
        self._groups = RelationGroups(relations, heads, facts.n_nodes)
        self.matrices = nn.Parameter(first_matrix.repeat(facts.n_relations + 1, 1, 1))

    def forward(
        self,
        nodes: Tensor,
        queries: Tensor,
        seeds: Tensor,
        feedback: Feedback,
        tail_gains: Tensor | None = None,
    ) -> list[Tensor]:
        """Each hop's response `[n, d]` to `queries: [n, d]`, from `seeds: [n, set_size]`.

        With `tail_gains: [n_hops]`, each key also holds that multiple of its fact's tail.
        """
        graph, groups = self._with_co_liked(feedback), self._groups
        keys = groups.project(self.matrices, nodes.index_select(0, groups.nodes))
        draws = torch.rand(self.settings.hops, *seeds.shape, device=nodes.device)
        rows = torch.arange(len(seeds), device=nodes.device).repeat_interleave(seeds.shape[1])

        kind = SparseMemory if self.settings.attention else UniformMemory

        def memory(number: int, hop: RippleSet) -> SparseMemory:
            key_edges, value_edges = (
                Edges(rows, of_edge.index_select(0, hop.edges.flatten()), len(seeds), len(table))
                for of_edge, table in ((groups.of_edge, keys), (graph.tails, nodes))
            )
            tail_gain = None if tail_gains is None else tail_gains[number]
            return kind(keys, key_edges, nodes, value_edges, hop.alive, tail_gain)

        return responses(queries, starmap(memory, enumerate(ripple_sets(graph, seeds, draws))))

    def loss(self, nodes: Tensor) -> Tensor | float:
        """The weighted loss of a random sample of facts, and of as many with a random tail."""
        edges = self.facts.edges
        if not self.settings.lambda2 or not len(edges):
            return 0.0
        sample = torch.randint(len(edges), (FACTS_PER_STEP,), device=nodes.device)
        groups = RelationGroups(self.facts.relations[sample], edges.rows[sample], edges.n_rows)
        tails = torch.cat([edges.columns[sample], torch.randint_like(sample, edges.n_rows)])
        heads, tails = nodes.index_select(0, torch.cat([groups.nodes, tails])).split(
            [len(groups), len(tails)]
        )
        keys = groups.project(self.matrices, heads).index_select(0, groups.of_edge)
        true, false = (tails.view(2, *keys.shape) * keys).sum(2).sigmoid()
        return self.settings.lambda2 * ((1 - true).square() + false.square()).mean()

    @torch.no_grad()
    def for_serving(self, nodes: Tensor, feedback: Feedback) -> RippleModel:
        """The NumPy arrays with which `POST /rank` runs this attention."""
        graph = self._with_co_liked(feedback)
        draws = torch.rand(1 + self.settings.hops, max(self.settings.set_size, SERVED_SET_SIZE))
        draws[0] = (torch.arange(draws.shape[1]) + 0.5) / draws.shape[1]  # every seed in turn
        matrices = self.matrices * self.settings.attention  # Zero keys give uniform attention.
        tensors = (graph.offsets, graph.tails.int(), graph.relations.int())
        return RippleModel(*(t.detach().cpu().numpy() for t in (*tensors, nodes, matrices, draws)))

    def _with_co_liked(self, feedback: Feedback) -> RippleGraph:
        """Point each slot at a random item of a random user who liked or tried the slot's item."""
        graph, likes = self._graph, feedback.without_dislikes.edges
        if not len(likes) or not len(self._slots):
            return graph
        picks, is_liked = likes.reversed.pick(self._slot_items)
        picks, _ = likes.pick(likes.reversed.columns.index_select(0, picks))
        others = torch.where(is_liked, likes.columns.index_select(0, picks), self._slot_items)
        return RippleGraph(
            graph.offsets, graph.tails.index_copy(0, self._slots, others), graph.relations
        )
