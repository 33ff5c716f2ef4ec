"""The layers of KGAT: Knowledge Graph Attention Network (Wang, He, Cao, Liu and Chua, KDD 2019).

TransR (1)       g(h,r,t) = |W_r e_h + e_r - W_r e_t|^2
graph loss (2)   -ln sigmoid(g(h,r,t') - g(h,r,t)), where t' is a wrong tail
attention (4,5)  pi(h,r,t) = (W_r e_t) . tanh(W_r e_h + e_r), softmax over the edges leaving h
message (3)      n_h = sum of pi(h,r,t) e_t
aggregators      GCN (6), GraphSage (7) and Bi-Interaction (8)
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.training.model_settings import Aggregator, KGATSettings
from whyrec.training.tensors.dense import dropout
from whyrec.training.tensors.facts import RelationGroups
from whyrec.training.tensors.sparse import Edges

LEAK = 0.2
Initialiser = Callable[[Tensor], Any]


class HeadGroups:
    """Edges grouped by their relation and head, so that a matrix is applied once for each group."""

    def __init__(self, edges: Edges, relations: Tensor) -> None:
        self.pairs = RelationGroups(relations[: len(edges)], edges.rows, edges.n_rows)
        self.order = self.pairs.of_edge.argsort(stable=True)
        rows, tails = self.pairs.of_edge[self.order], edges.columns[self.order]
        self.to_tails = Edges(rows, tails, len(self.pairs), edges.n_columns)


class TransR(nn.Module):
    """Each relation's matrix W_r and translation e_r, over a graph with `relations: [n_edges]`.

    They give both the graph loss and the attention. An edge's row is its head.
    """

    def __init__(self, edges: Edges, relations: Tensor, n_relations: int, dimension: int) -> None:
        super().__init__()
        self.edges, self.relations = edges, relations
        self.matrices = nn.Parameter(torch.eye(dimension).repeat(n_relations, 1, 1))
        self.translations = nn.Parameter(torch.zeros(n_relations, dimension))

    def attention_logits(self, nodes: Tensor, groups: HeadGroups) -> Tensor:
        """pi before the softmax for each edge in `groups`, from `nodes: [n_nodes, d]`.

        It is computed as `e_t . W_r^T tanh(W_r e_h + e_r)`, which never projects the tails.
        """
        logits, pairs = nodes.new_zeros(len(groups.order)), groups.pairs
        if not len(logits):
            return logits
        heads = pairs.project(self.matrices, nodes.index_select(0, pairs.nodes))
        heads = (heads + self.translations.index_select(0, pairs.relations)).tanh()
        queries = pairs.project(self.matrices.mT, heads)
        return logits.index_copy(0, groups.order, groups.to_tails.dots(queries, nodes))

    def loss(self, nodes: Tensor, settings: KGATSettings) -> Tensor | float:
        """The weighted graph loss of a random sample of edges, each against one wrong tail."""
        if not settings.transr or not len(self.edges):
            return 0.0
        size = settings.graph_batch
        sample = torch.randint(len(self.edges), (size,), device=nodes.device)
        relations, heads = self.relations[sample].repeat(3), self.edges.rows[sample]
        ends = torch.cat([heads, self.edges.columns[sample], torch.randint_like(heads, len(nodes))])
        groups = RelationGroups(relations, ends, len(nodes))
        projected = groups.project(self.matrices, nodes.index_select(0, groups.nodes))
        head, tail, wrong = projected.index_select(0, groups.of_edge).chunk(3)
        moved = head + self.translations.index_select(0, relations[:size])
        gaps = (moved - wrong).square().sum(1) - (moved - tail).square().sum(1)
        return settings.graph_weight * functional.softplus(-gaps).mean()


class PeriodicLogits(nn.Module):
    """Attention logits that training computes only once in `period` steps, to save time.

    The steps between reuse the last values, without a gradient. Outside training they are always
    computed, so a model is never evaluated or exported with old attention.
    """

    last: Tensor
    n_steps: Tensor

    def __init__(self, n_edges: int, period: int) -> None:
        super().__init__()
        self._period = period
        self.register_buffer("last", torch.zeros(n_edges))
        self.register_buffer("n_steps", torch.zeros((), dtype=torch.int64))

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        if not self.training:
            return compute()
        self.n_steps = self.n_steps.cpu() + 1  # Reading it from a GPU would stall every step.
        if (self.n_steps - 1) % self._period:
            return self.last
        logits = compute()
        self.last = logits.detach()
        return logits


class Aggregate(nn.Module):
    """One layer: from nodes and their messages, each `[n, dimension]`, to `[n, width]`."""

    def __init__(
        self, settings: KGATSettings, dimension: int, width: int, initialise: Initialiser
    ) -> None:
        super().__init__()
        self.kind: Aggregator = settings.aggregator
        self.dropout = settings.dropout
        n_summed = dimension * (1 + (self.kind == "graphsage"))
        n_multiplied = dimension * (self.kind == "bi-interaction")
        self.sum_matrix = nn.Parameter(torch.empty(n_summed, width))
        self.product_matrix = nn.Parameter(torch.empty(n_multiplied, width))
        for matrix in (self.sum_matrix, self.product_matrix):
            for block in matrix.data.view(-1, dimension, width):
                initialise(block)

    def forward(self, nodes: Tensor, messages: Tensor) -> Tensor:
        joined = torch.cat([nodes, messages], 1) if self.kind == "graphsage" else nodes + messages
        output = functional.leaky_relu_(joined @ self.sum_matrix, LEAK)
        if self.kind == "bi-interaction":
            output = output + functional.leaky_relu_((nodes * messages) @ self.product_matrix, LEAK)
        return dropout(output, self.dropout) if self.training and self.dropout else output


def aggregators(settings: KGATSettings, dimension: int, initialise: Initialiser) -> nn.ModuleList:
    """One `Aggregate` per layer. `initialise` fills each `[dimension, width]` weight matrix."""
    assert settings.depth is not None
    widths = [max(dimension >> (layer * settings.taper), 1) for layer in range(settings.depth)]
    return nn.ModuleList(
        Aggregate(settings, before, after, initialise)
        for before, after in zip([dimension, *widths], widths, strict=False)
    )
