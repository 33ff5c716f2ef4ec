"""KGAT: Knowledge Graph Attention Network (Wang, He, Cao, Liu and Chua, KDD 2019).

    TransR (1)      g(h,r,t) = |W_r e_h + e_r - W_r e_t|^2
    attention (4,5) pi(h,r,t) = (W_r e_t) . tanh(W_r e_h + e_r), softmax over the edges leaving h
    message (3)     n_h = sum of pi(h,r,t) e_t
    output (11)     e^0 | e^1 | ... | e^L

As in the authors' code, pi is refreshed now and then and the ranking loss does not reach it. One
Adam step takes a weighted sum of both losses, where the paper alternates.

With user embeddings, likes are `interact` edges under the same softmax as facts. Without them, a
live history must have attention too, so a feedback edge's is its share of the node's feedback.
The ranking loss then also learns a prior on the facts' attention (by relation and by how specific
the tail is), and how much each layer listens to facts against feedback.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.storage.graph import FactGraph
from whyrec.training.model_settings import Aggregator, KGATSettings
from whyrec.training.models.base import Model, Outputs
from whyrec.training.tensors.dense import dropout, unit_rows
from whyrec.training.tensors.facts import Facts, RelationGroups, directed_relations
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges

LEAK = 0.2


class Aggregate(nn.Module):
    """Equations 6 to 8: from a node `e: [n, d]` and its message `n: [n, d]` to `[n, width]`."""

    def __init__(self, kind: Aggregator, dimension: int, width: int, identity: bool) -> None:
        super().__init__()
        self.kind = kind
        self.sum_matrix = nn.Parameter(torch.empty(dimension * (1 + (kind == "graphsage")), width))
        self.product_matrix = nn.Parameter(
            torch.empty(dimension * (kind == "bi-interaction"), width)
        )
        for matrix in (self.sum_matrix, self.product_matrix):
            for block in matrix.data.view(-1, dimension, width):
                (nn.init.eye_ if identity else nn.init.xavier_uniform_)(block)

    def forward(self, nodes: Tensor, messages: Tensor) -> Tensor:
        joined = torch.cat([nodes, messages], 1) if self.kind == "graphsage" else nodes + messages
        output = functional.leaky_relu_(joined @ self.sum_matrix, LEAK)
        if self.kind == "bi-interaction":
            return output + functional.leaky_relu_((nodes * messages) @ self.product_matrix, LEAK)
        return output


class KGAT(Model[KGATSettings]):
    logits: Tensor
    n_steps: Tensor

    def __init__(self, settings: KGATSettings, feedback: Feedback, facts: Facts) -> None:
        super().__init__(settings, feedback, facts)
        d = self.dimension
        self.edges, self.relations = facts.edges, facts.relations
        if self.stored:
            self.edges, self.relations = _with_likes(facts, feedback.likes.edges)
        numbers = torch.arange(self.edges.n_rows, device=self.relations.device)
        self._scored = torch.cat([numbers[: self.n_items], numbers[facts.n_nodes :]])
        self._groups = RelationGroups(self.relations, self.edges.rows, self.edges.n_rows)
        self._by_group = self._groups.of_edge.argsort(stable=True)
        self._item_edges = self.edges.head(self.n_items)
        self._hubs = self.edges.degrees.clamp_min(1).log().index_select(0, self.edges.columns)
        self.register_buffer("logits", torch.zeros(len(self.edges)))
        self.register_buffer("n_steps", torch.zeros((), dtype=torch.int64))

        n_relations = facts.n_relations + 2
        self.matrices = nn.Parameter(torch.eye(d).repeat(n_relations, 1, 1))
        self.translations = nn.Parameter(torch.zeros(n_relations, d))
        widths = [max(d >> (layer * settings.taper), 1) for layer in range(settings.depth)]
        self.layers = nn.ModuleList(
            Aggregate(settings.aggregator, before, after, identity=not self.stored)
            for before, after in zip([d, *widths], widths, strict=False)
        )
        self.relation_priors = nn.Parameter(torch.zeros(n_relations))
        self.hub_prior = nn.Parameter(torch.tensor(-0.5))
        # Per layer: the node itself, its facts, its feedback, and the layer's part of the output.
        self.log_gains = nn.Parameter(torch.tensor([[-2.0, 0.0, 1.0, 2.0]] * settings.depth))
        if self.stored:
            for embeddings in (self.nodes, self.users, self.translations, *self.matrices):
                nn.init.xavier_uniform_(embeddings.data)

    def propagate(self, feedback: Feedback) -> Outputs:
        if self.training:
            self.n_steps = self.n_steps.cpu()  # Reading it from a GPU would stall every step.
            if self.n_steps % self.settings.attention_every == 0:
                self.logits = self.attention_logits()
            self.n_steps += 1
        return (
            self._propagate_one_graph() if self.stored else self._propagate_from_histories(feedback)
        )

    @torch.no_grad()
    def attention_logits(self) -> Tensor:
        """pi for each edge, as `e_t . W_r^T tanh(W_r e_h + e_r)`, once per head and relation."""
        logits = self.nodes.new_zeros(len(self.edges))
        if not self.settings.attention or not len(logits):
            return logits
        groups, order, nodes = self._groups, self._by_group, self._all_nodes()
        heads = groups.project(self.matrices, nodes.index_select(0, groups.nodes))
        heads.add_(self.translations.index_select(0, groups.relations)).tanh_()
        queries = groups.project(self.matrices.mT, heads)
        edges = Edges(groups.of_edge[order], self.edges.columns[order], len(groups), len(nodes))
        return logits.index_copy_(0, order, edges.dots(queries, nodes))

    def side_loss(self) -> Tensor | float:
        """Equation 2, on a sample of edges, each against one wrong tail."""
        if not self.settings.transr or not len(self.edges):
            return 0.0
        nodes, size = self._all_nodes(), self.settings.graph_batch
        sample = torch.randint(len(self.edges), (size,), device=nodes.device)
        relations, heads = self.relations[sample].repeat(3), self.edges.rows[sample]
        ends = torch.cat([heads, self.edges.columns[sample], torch.randint_like(heads, len(nodes))])
        groups = RelationGroups(relations, ends, len(nodes))
        projected = groups.project(self.matrices, nodes.index_select(0, groups.nodes))
        head, tail, wrong = projected.index_select(0, groups.of_edge).chunk(3)
        moved = head + self.translations.index_select(0, relations[:size])
        gaps = (moved - wrong).square().sum(1) - (moved - tail).square().sum(1)
        return self.settings.graph_weight * functional.softplus(-gaps).mean()

    @torch.no_grad()
    def attend(self, graph: FactGraph) -> FactGraph:
        """The bundle's graph with attention. An edge left out here takes its relation's mean."""
        is_fact = self.relations < self.facts.n_relations
        learned = (self.logits + self._priors(len(self.edges)))[is_fact].cpu().numpy()
        relations, kept, size = directed_relations(graph), self.facts.kept, self.facts.n_relations
        counts = np.maximum(np.bincount(relations[kept], minlength=size), 1)
        logits = (np.bincount(relations[kept], learned, size) / counts)[relations]
        logits[kept] = learned
        heads = torch.from_numpy(graph.heads())
        attention = Edges(heads, heads, graph.n_nodes, graph.n_nodes).softmax(torch.tensor(logits))
        return replace(graph, attention=attention.float().numpy())

    def _all_nodes(self) -> Tensor:
        return torch.cat([self.nodes, self.users]) if self.stored else self.nodes

    def _attention(self, edges: Edges) -> Tensor:
        """For the first `len(edges)` edges."""
        return edges.softmax(self.logits[: len(edges)] + self._priors(len(edges)))

    def _priors(self, n_edges: int) -> Tensor | float:
        if self.stored or not self.settings.attention:
            return 0.0
        by_relation = self.relation_priors.index_select(0, self.relations[:n_edges])
        return by_relation + self.hub_prior * self._hubs[:n_edges]

    def _layer(self, depth: int, nodes: Tensor, messages: Tensor) -> Tensor:
        output = self.layers[depth](nodes, messages)
        share = self.settings.dropout
        return dropout(output, share) if self.training and share else output

    def _propagate_one_graph(self) -> Outputs:
        nodes, attention = self._all_nodes(), self._attention(self.edges)
        outputs = [torch.cat([self.nodes[: self.n_items], self.users])]
        for depth in range(self.settings.depth):
            nodes = self._layer(depth, nodes, self.edges.gather(attention, nodes))
            outputs.append(unit_rows(nodes.index_select(0, self._scored)))
        return Outputs(*torch.cat(outputs, 1).split([self.n_items, len(self.users)]))

    def _propagate_from_histories(self, feedback: Feedback) -> Outputs:
        nodes, met, weights = self.first_nodes(), feedback.edges, self.edge_weights(feedback)
        users = self.first_users(feedback, nodes[: self.n_items])
        user_shares = met.reversed.shares(weights.index_select(0, met.reverse_order))
        outputs = [nodes[: self.n_items]]
        for depth, (own, of_facts, of_feedback, of_output) in enumerate(self.log_gains.exp()):
            # Only the items' output is used, so the last layer skips users and entities.
            is_last = depth == self.settings.depth - 1
            edges = self._item_edges if is_last else self.edges
            messages = of_feedback * met.reversed.gather(user_shares, users)
            messages = functional.pad(messages, (0, 0, 0, edges.n_rows - self.n_items))
            if len(edges):
                messages = messages + edges.gather(of_facts * self._attention(edges), nodes)
            if not is_last:
                items = met.gather(met.shares(weights), nodes[: self.n_items])
                users = unit_rows(self._layer(depth, own * users, of_feedback * items))
            nodes = unit_rows(self._layer(depth, own * nodes[: edges.n_rows], messages))
            outputs.append(of_output * nodes[: self.n_items])
        return Outputs(torch.cat(outputs, 1))


def _with_likes(facts: Facts, likes: Edges) -> tuple[Edges, Tensor]:
    """The collaborative knowledge graph: users follow the entities, with an edge each way."""
    users = likes.rows + facts.n_nodes
    interact = torch.full_like(users, facts.n_relations)
    heads, order = torch.cat([facts.edges.rows, users, likes.columns]).sort(stable=True)
    tails = torch.cat([facts.edges.columns, likes.columns, users])[order]
    n_nodes = facts.n_nodes + likes.n_rows
    relations = torch.cat([facts.relations, interact, interact + 1])[order]
    return Edges(heads, tails, n_nodes, n_nodes), relations
