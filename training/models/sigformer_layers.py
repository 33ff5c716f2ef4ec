"""The layers of SIGformer: Sign-aware Graph Transformer (Chen et al., SIGIR 2024).

    E^l = 1/2 (softmax(Q K^T / sqrt(d) + P_s) + softmax(P_p)) V,   Q = K = V = LayerNorm(E^(l-1))
    P_s = theta_l H H^T      H: the lowest eigenvectors of L+ + gamma L-
    P_p = one learned number per layer and sequence of signs along the path

Both softmaxes run over the keys of a node: the nodes that it meets on one cycle-free random walk
from each of its edges. Nodes are the items, then the users. As in the authors' code, though not in
the paper, each node's row of H is layer-normalised, and logits are capped, so that no key takes all
the attention.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.training.model_settings import SIGformerSettings
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.svd import top_singular

LOGIT_CAP = math.log(5)


@dataclass(frozen=True)
class Walks:
    """An edge from each node to each of its keys, and the type of the path there.

    `factors` multiplies each key's value. None stands for all ones.
    """

    edges: Edges
    types: Tensor
    factors: Tensor | None = None


def signed_graph(feedback: Feedback) -> tuple[Edges, Tensor]:
    """Each feedback edge in both directions, and whether it is positive."""
    forward, backward = feedback.edges, feedback.edges.reversed
    n_items, n_nodes = forward.n_columns, forward.n_columns + forward.n_rows
    rows = torch.cat([backward.rows, forward.rows + n_items])
    columns = torch.cat([backward.columns + n_items, forward.columns])
    return Edges(rows, columns, n_nodes, n_nodes), both_ways(feedback, feedback.is_like).long()


def both_ways(feedback: Feedback, values: Tensor) -> Tensor:
    """From one value per feedback edge, one per edge of `signed_graph`."""
    return torch.cat([values.index_select(0, feedback.edges.reverse_order), values])


def sample_walks(
    graph: Edges, signs: Tensor, n_rows: int, length: int, factors: Tensor | None = None
) -> Walks:
    """One walk of up to `length` edges from each edge of the first `n_rows` nodes.

    A path's type is 1 followed by its signs, read in binary. Given `factors` for the graph's edges,
    a path's factor is the product of its edges'.
    """
    first = graph.head(n_rows)
    path, types = [first.rows, first.columns], [2 + signs[: len(first)]]
    alive = [torch.ones_like(first.rows, dtype=torch.bool)]
    steps = [torch.arange(len(first), device=signs.device)]
    for _ in range(length - 1):
        steps.append(graph.pick(path[-1])[0])
        nodes = graph.columns.index_select(0, steps[-1])
        is_new = alive[-1]
        for earlier in path[-2::-2]:  # the graph is bipartite
            is_new = is_new & (nodes != earlier)
        path.append(nodes)
        alive.append(is_new)
        types.append(2 * types[-1] + signs.index_select(0, steps[-1]))
    kept = torch.stack(alive, 1).flatten().nonzero().squeeze(1)
    rows, keys, kept_types = (
        torch.stack(columns, 1).flatten().index_select(0, kept)
        for columns in ([first.rows] * length, path[1:], types)
    )
    if factors is not None:
        factors = factors[torch.stack(steps, 1)].cumprod(1).flatten().index_select(0, kept)
    return Walks(Edges(rows, keys, n_rows, graph.n_columns), kept_types, factors)


def spectral_encoding(feedback: Feedback, gamma: float, rank: int, n_rounds: int) -> Tensor:
    """H, `[n_nodes, rank]`. The graph is bipartite, so these are the stacked top singular vectors
    of the normalised positive adjacency plus gamma times the negative one."""
    edges, values = feedback.edges, torch.zeros_like(feedback.weights)
    for has_sign, weight in (
        (feedback.is_like.float(), 1.0),
        (1 - feedback.is_like.float(), gamma),
    ):
        degrees = edges.row_sums(has_sign).index_select(0, edges.rows)
        degrees = degrees * edges.column_sums(has_sign).index_select(0, edges.columns)
        values += weight * has_sign * degrees.clamp_min(1).rsqrt()
    _, items = top_singular(edges, values, rank, n_rounds)
    users = functional.normalize(edges.gather(values, items), dim=0)
    return torch.cat([items, users]) * 0.5**0.5


class Attention(nn.Module):
    """One layer: from `[n_nodes, d]` to a row for each node that has walks."""

    def __init__(self, settings: SIGformerSettings) -> None:
        super().__init__()
        self.path_encoding = settings.path_encoding
        self.path_logits = nn.Parameter(torch.zeros(2 ** (settings.walk_length + 1)))
        self.log_theta = nn.Parameter(torch.tensor(0.0))
        self.log_gain = nn.Parameter(torch.tensor(0.0), requires_grad=False)

    def start_soft(self) -> None:
        """Start with nearly uniform attention, and let training choose the gain of Q K^T."""
        self.log_theta.data.fill_(-3.0)
        self.log_gain.requires_grad_().data.fill_(-1.5)

    def forward(self, nodes: Tensor, walks: Walks, encoding: Tensor | None) -> Tensor:
        edges, values = walks.edges, functional.layer_norm(nodes, nodes.shape[1:])
        logits = (
            edges.dots(values[: edges.n_rows], values)
            * nodes.shape[1] ** -0.5
            * self.log_gain.exp()
        )
        if encoding is not None:
            logits = logits + self.log_theta.exp() * edges.dots(encoding[: edges.n_rows], encoding)
        attention = edges.softmax(logits.clamp_max(LOGIT_CAP))
        if self.path_encoding:
            by_path = edges.softmax(
                self.path_logits.clamp_max(LOGIT_CAP).index_select(0, walks.types)
            )
            attention = (attention + by_path) / 2
        return edges.gather(
            attention if walks.factors is None else attention * walks.factors, values
        )


class Transformer(nn.Module):
    """The stack of layers. `n_rounds` is how many rounds of subspace iteration find H."""

    def __init__(self, settings: SIGformerSettings, n_rounds: int) -> None:
        super().__init__()
        self.settings, self._n_rounds = settings, n_rounds
        self.layers = nn.ModuleList(Attention(settings) for _ in range(settings.depth))
        self._last: tuple[Feedback, Edges, Tensor, Tensor | None] | None = None

    def forward(
        self, nodes: Tensor, feedback: Feedback, n_outputs: int, factors: Tensor | None = None
    ) -> list[Tensor]:
        """From layer 0, `[n_items + n_users, d]`, each later layer's first `n_outputs` rows.

        `factors`, one per feedback edge, multiply the values that are reached over that edge.
        """
        factors = None if factors is None else both_ways(feedback, factors)
        graph, signs, encoding = self._structure(feedback)
        outputs = []
        for layer in self.layers:
            n_rows = n_outputs if layer is self.layers[-1] else len(nodes)
            walks = sample_walks(graph, signs, n_rows, self.settings.walk_length, factors)
            nodes = layer(nodes, walks, encoding)
            outputs.append(nodes[:n_outputs])
        return outputs

    def _structure(self, feedback: Feedback) -> tuple[Edges, Tensor, Tensor | None]:
        """The signed graph and H. They are reused for as long as the feedback is the same."""
        if self._last is None or self._last[0] is not feedback:
            settings, encoding = self.settings, None
            if settings.spectral_encoding:
                encoding = spectral_encoding(
                    feedback, settings.gamma, settings.eigenvectors, self._n_rounds
                )
                encoding = functional.layer_norm(encoding, encoding.shape[1:], eps=1e-12)
            self._last = (feedback, *signed_graph(feedback), encoding)
        return self._last[1:]
