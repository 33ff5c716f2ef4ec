"""Ripple attention (Zhang, Liu and Xu, after RippleNet, CIKM 2018); see `whyrec.score.ripples`.

    click       y = sigmoid((o_1 + ... + o_H) . v), with the user's likes as seeds and v as query
    fact loss   lambda2 * the squared error of sigmoid(h . (R t)) on true and false facts

A click score depends on the candidate, so it cannot be indexed. For the retrieval block, each item
is the seed and the query of its own ripples, and its output is itself plus their responses.

Each item also has edges to co-liked items, drawn from the visible feedback at every step, so that
there are ripples without a graph. A node with no edge gets one to itself.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from whyrec.lists.click import RippleModel
from whyrec.score.ripples import RippleGraph, RippleSet, responses, ripple_sets
from whyrec.training.model_settings import RippleSettings
from whyrec.training.models.base import Model, Outputs
from whyrec.training.tensors.facts import Facts, RelationGroups
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges, offsets_of
from whyrec.training.tensors.validation import Validation

FACTS_PER_STEP = 1024
SERVED_SET_SIZE = 64


@dataclass(frozen=True)
class SparseMemory:
    """A `whyrec.score.ripples.Memory` that never copies vectors out per slot."""

    keys: Tensor
    key_edges: Edges
    values: Tensor
    value_edges: Edges
    alive: Tensor

    def match(self, queries: Tensor) -> Tensor:
        return self.key_edges.dots(queries, self.keys).view_as(self.alive)

    def mix(self, attention: Tensor) -> Tensor:
        return self.value_edges.gather(attention.flatten(), self.values)


class Ripple(Model[RippleSettings]):
    n_passes = 8

    def __init__(self, settings: RippleSettings, feedback: Feedback, facts: Facts) -> None:
        super().__init__(settings, feedback, facts)
        edges, device = facts.edges, facts.relations.device
        n_slots = settings.co_liked if len(edges) else max(settings.co_liked, 8)
        slots = torch.arange(self.n_items, device=device).repeat_interleave(n_slots)
        lonely = (edges.degrees == 0).nonzero().squeeze(1)
        extra = torch.cat([slots, lonely[lonely >= self.n_items * bool(n_slots)]])
        heads, order = torch.cat([edges.rows, extra]).sort(stable=True)
        relations = torch.cat([facts.relations, torch.full_like(extra, facts.n_relations)])[order]
        tails = torch.cat([edges.columns, extra])[order]
        self._graph = RippleGraph(offsets_of(heads, facts.n_nodes), tails, relations)
        self._slot_items, self._slots = slots, order.argsort()[len(edges) :][: len(slots)]
        self._groups = RelationGroups(relations, heads, facts.n_nodes)
        self.matrices = nn.Parameter(torch.zeros(facts.n_relations + 1, *[self.dimension] * 2))
        if settings.objective == "click":
            self.matrices.data += torch.eye(self.dimension)
        self.log_gains = nn.Parameter(0.5 - torch.arange(settings.hops))

    def propagate(self, feedback: Feedback) -> Outputs:
        nodes = self.first_nodes()
        items = nodes[: self.n_items]
        seeds = torch.arange(self.n_items, device=nodes.device)[:, None]
        outputs = self._respond(nodes, items, seeds.expand(-1, self.settings.set_size), feedback)
        gains = self.log_gains.exp()
        return Outputs(items + sum(gain * o for gain, o in zip(gains, outputs, strict=True)))

    def click_logits(
        self, history: Feedback, rows: Tensor, items: Tensor, feedback: Feedback
    ) -> Tensor:
        """The logit of each pair of a row of `history` and an item; zero for a row with no like."""
        likes = history.likes.edges
        if not len(likes):
            return self.nodes.new_zeros(len(rows))
        picks, has_likes = likes.pick(rows.repeat_interleave(self.settings.set_size))
        seeds = likes.columns.index_select(0, picks).view(len(rows), self.settings.set_size)
        nodes = self.first_nodes()
        candidates = nodes.index_select(0, items)
        response = torch.stack(self._respond(nodes, candidates, seeds, feedback)).sum(0)
        return (response * candidates).sum(1) * has_likes.view_as(seeds)[:, 0]

    @torch.no_grad()
    def evaluate(self, feedback: Feedback, validation: Validation) -> float:
        """Trained on clicks, it is judged by how often a held-out like beats a random item."""
        if self.settings.objective != "click":
            return super().evaluate(feedback, validation)
        self.eval()
        targets, history = validation.targets.edges, validation.history
        items = torch.cat([targets.columns, torch.randint_like(targets.columns, self.n_items)])
        liked, others = self.click_logits(history, targets.rows.repeat(2), items, feedback).chunk(2)
        return float(torch.searchsorted(others.sort().values, liked).float().mean()) / len(others)

    def side_loss(self) -> Tensor | float:
        edges = self.facts.edges
        if not self.settings.lambda2 or not len(edges):
            return 0.0
        sample = torch.randint(len(edges), (FACTS_PER_STEP,), device=self.nodes.device)
        groups = RelationGroups(self.facts.relations[sample], edges.rows[sample], edges.n_rows)
        tails = torch.cat([edges.columns[sample], torch.randint_like(sample, edges.n_rows)])
        heads, tails = self.nodes.index_select(0, torch.cat([groups.nodes, tails])).split(
            [len(groups), len(tails)]
        )
        keys = groups.project(self.matrices, heads).index_select(0, groups.of_edge)
        true, false = (tails.view(2, *keys.shape) * keys).sum(2).sigmoid()
        return self.settings.lambda2 * ((1 - true).square() + false.square()).mean()

    @torch.no_grad()
    def servable(self, feedback: Feedback) -> RippleModel:
        graph = self._with_co_liked(feedback)
        draws = torch.rand(1 + self.settings.hops, max(self.settings.set_size, SERVED_SET_SIZE))
        draws[0] = (torch.arange(draws.shape[1]) + 0.5) / draws.shape[1]  # every seed in turn
        tensors = (graph.offsets, graph.tails.int(), graph.relations.int())
        return RippleModel(
            *(
                t.detach().cpu().numpy()
                for t in (*tensors, self.first_nodes(), self.matrices, draws)
            )
        )

    def _respond(
        self, nodes: Tensor, queries: Tensor, seeds: Tensor, feedback: Feedback
    ) -> list[Tensor]:
        graph, groups = self._with_co_liked(feedback), self._groups
        keys = groups.project(self.matrices, nodes.index_select(0, groups.nodes))
        draws = torch.rand(self.settings.hops, *seeds.shape, device=nodes.device)
        rows = torch.arange(len(seeds), device=nodes.device).repeat_interleave(seeds.shape[1])

        def memory(hop: RippleSet) -> SparseMemory:
            key_edges, value_edges = (
                Edges(rows, of_edge.index_select(0, hop.edges.flatten()), len(seeds), len(table))
                for of_edge, table in ((groups.of_edge, keys), (graph.tails, nodes))
            )
            return SparseMemory(keys, key_edges, nodes, value_edges, hop.alive)

        return responses(queries, map(memory, ripple_sets(graph, seeds, draws)))

    def _with_co_liked(self, feedback: Feedback) -> RippleGraph:
        """Point each slot at an item liked by a random liker of the slot's item."""
        graph, likes = self._graph, feedback.edges
        if not len(likes) or not len(self._slots):
            return graph
        picks, is_liked = likes.reversed.pick(self._slot_items)
        picks, _ = likes.pick(likes.reversed.columns.index_select(0, picks))
        others = torch.where(is_liked, likes.columns.index_select(0, picks), self._slot_items)
        return RippleGraph(
            graph.offsets, graph.tails.index_copy(0, self._slots, others), graph.relations
        )
