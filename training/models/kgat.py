"""KGAT's two forms, over the layers in `kgat_layers.py`. Both output e^0 | e^1 | ... | e^L.

In both, one Adam step takes a weighted sum of the ranking loss and the graph loss, where the paper
alternates between them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.training.model_settings import KGATSettings
from whyrec.training.models.base import Model
from whyrec.training.models.inductive import InductiveModel
from whyrec.training.models.kgat_layers import HeadGroups, PeriodicLogits, TransR, aggregators
from whyrec.training.models.transductive import TransductiveModel
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges

TAIL_DEGREE_EXPONENT = 0.4
"""Attention on a fact grows with its tail's degree to this power. The ranking loss must not choose
it: that loss favours the rarest tails, whose embeddings can memorise an item's training edges."""


def build(settings: KGATSettings, feedback: Feedback, facts: Facts) -> Model[KGATSettings]:
    """An untrained KGAT, in the form that `settings.objective` trains."""
    form = TransductiveKGAT if settings.objective == "pairwise" else InductiveKGAT
    return form(settings, feedback, facts)


class TransductiveKGAT(TransductiveModel[KGATSettings]):
    """KGAT as published: likes are `interact` edges, under the same softmax as the facts.

    As in the authors' code, only the graph loss trains the attention.
    """

    def __init__(self, settings: KGATSettings, feedback: Feedback, facts: Facts) -> None:
        super().__init__(settings, feedback, facts.n_nodes)
        self.edges, relations = _with_likes(facts, feedback.likes.edges)
        self.transr = TransR(self.edges, relations, facts.n_relations + 2, self.dimension)
        self.layers = aggregators(settings, self.dimension, nn.init.xavier_uniform_)
        for table in (self.nodes, self.users, self.transr.translations, *self.transr.matrices):
            nn.init.xavier_uniform_(table.data)
        numbers = torch.arange(self.edges.n_rows, device=relations.device)
        self._items_and_users = torch.cat([numbers[: self.n_items], numbers[facts.n_nodes :]])
        self._groups = HeadGroups(self.edges, relations)
        self.periodic = PeriodicLogits(len(self.edges), settings.attention_every)

    def propagate(self, feedback: Feedback) -> Tensor:
        nodes = torch.cat([self.nodes, self.users])
        attention = self.edges.softmax(self.periodic(self._logits))
        outputs = [torch.cat([self.nodes[: self.n_items], self.users])]
        for layer in self.layers:
            nodes = layer(nodes, self.edges.gather(attention, nodes))
            outputs.append(unit_rows(nodes.index_select(0, self._items_and_users)))
        return torch.cat(outputs, 1)

    def graph_loss(self) -> Tensor | float:
        return self.transr.loss(torch.cat([self.nodes, self.users]), self.settings)

    @torch.no_grad()
    def _logits(self) -> Tensor:
        if not self.settings.attention:
            return self.nodes.new_zeros(len(self.edges))
        return self.transr.attention_logits(torch.cat([self.nodes, self.users]), self._groups)


class InductiveKGAT(InductiveModel[KGATSettings]):
    """KGAT without user embeddings.

    The ranking loss trains the attention on facts: pi, plus a learned number for each relation.
    A history that training never saw must have attention too, so a feedback edge's attention is
    its share of the node's feedback. Each layer learns how much it takes from each kind of edge.
    """

    def __init__(self, settings: KGATSettings, feedback: Feedback, facts: Facts) -> None:
        super().__init__(settings, feedback, facts.n_nodes)
        self.facts, edges = facts, facts.edges
        self.transr = TransR(edges, facts.relations, facts.n_relations, self.dimension)
        self.layers = aggregators(settings, self.dimension, nn.init.eye_)
        self.relation_priors = nn.Parameter(torch.zeros(facts.n_relations))
        # Per layer: the node itself, its facts, its feedback, and the layer's part of the output.
        self.log_gains = nn.Parameter(torch.tensor([[-2.0, 0.0, 1.0, 2.0]] * len(self.layers)))
        self._item_edges = edges.head(self.n_items)
        self._degree_priors = TAIL_DEGREE_EXPONENT * edges.degrees.clamp_min(1).log()[edges.columns]
        attended = self._item_edges if len(self.layers) == 1 else edges
        self._groups = HeadGroups(attended, facts.relations)
        self.periodic = PeriodicLogits(len(attended), settings.attention_every)

    def propagate(self, feedback: Feedback) -> Tensor:
        nodes, seen, weights = self.input_nodes(), feedback.edges, self.edge_weights(feedback)
        users = self.input_users(feedback, nodes[: self.n_items])
        user_shares = seen.reversed.shares(weights.index_select(0, seen.reverse_order))
        logits, outputs = self._logits(nodes), [nodes[: self.n_items]]
        for layer, gains in zip(self.layers, self.log_gains.exp(), strict=True):
            own, of_facts, of_feedback, of_output = gains
            # Only the items' output is used, so the last layer skips users and entities.
            is_last = layer is self.layers[-1]
            edges = self._item_edges if is_last else self.facts.edges
            messages = of_feedback * seen.reversed.gather(user_shares, users)
            messages = functional.pad(messages, (0, 0, 0, edges.n_rows - self.n_items))
            if len(edges):
                attention = edges.softmax(logits[: len(edges)])
                messages = messages + edges.gather(of_facts * attention, nodes)
            if not is_last:
                items = seen.gather(seen.shares(weights), nodes[: self.n_items])
                users = unit_rows(layer(own * users, of_feedback * items))
            nodes = unit_rows(layer(own * nodes[: edges.n_rows], messages))
            outputs.append(of_output * nodes[: self.n_items])
        return torch.cat(outputs, 1)

    def graph_loss(self) -> Tensor | float:
        return self.transr.loss(self.nodes, self.settings)

    def _logits(self, nodes: Tensor) -> Tensor:
        """The attention logits of the facts that the layers use, which are the first of them."""
        n_edges = len(self._groups.order)
        if not self.settings.attention:
            return nodes.new_zeros(n_edges)
        pi: Tensor = self.periodic(lambda: self.transr.attention_logits(nodes, self._groups))
        by_relation = self.relation_priors.index_select(0, self.facts.relations[:n_edges])
        return pi + by_relation + self._degree_priors[:n_edges]


def _with_likes(facts: Facts, likes: Edges) -> tuple[Edges, Tensor]:
    """The collaborative knowledge graph: users follow the entities, with an edge each way."""
    users = likes.rows + facts.n_nodes
    interact = torch.full_like(users, facts.n_relations)
    heads, order = torch.cat([facts.edges.rows, users, likes.columns]).sort(stable=True)
    tails = torch.cat([facts.edges.columns, likes.columns, users])[order]
    n_nodes = facts.n_nodes + likes.n_rows
    relations = torch.cat([facts.relations, interact, interact + 1])[order]
    return Edges(heads, tails, n_nodes, n_nodes), relations
