"""SIGformer's two forms, over the layers in `sigformer_layers.py`. Neither reads the facts."""

import torch
from torch import Tensor, nn

from whyrec.training.model_settings import SIGformerSettings
from whyrec.training.models.base import Model
from whyrec.training.models.inductive import InductiveModel
from whyrec.training.models.sigformer_layers import Attention, Transformer
from whyrec.training.models.transductive import TransductiveModel
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Feedback

N_PASSES = 8


def build(
    settings: SIGformerSettings, feedback: Feedback, facts: Facts
) -> Model[SIGformerSettings]:
    """An untrained SIGformer, in the form that `settings.objective` trains."""
    form = TransductiveSIGformer if settings.objective == "pairwise" else InductiveSIGformer
    return form(settings, feedback)


class TransductiveSIGformer(TransductiveModel[SIGformerSettings]):
    """SIGformer as published. Its output is the mean of layers 0 to L."""

    n_passes = N_PASSES

    def __init__(self, settings: SIGformerSettings, feedback: Feedback) -> None:
        super().__init__(settings, feedback, feedback.edges.n_columns)
        self.transformer = Transformer(settings, n_rounds=60)

    def propagate(self, feedback: Feedback) -> Tensor:
        feedback = feedback if self.settings.negative_edges else feedback.likes
        nodes = torch.cat([self.nodes, self.users])
        layers = self.transformer(nodes, feedback, len(nodes))
        return sum(layers, nodes) / (len(layers) + 1)


class InductiveSIGformer(InductiveModel[SIGformerSettings]):
    """SIGformer without user embeddings, and with a learned weight for each layer's output.

    The spectral encoding is fitted again on each step's visible edges, so that it cannot give the
    hidden ones away. In the paper, attention over any negative edge pulls its ends together. Here
    a value that is reached over a dislike pushes away, as strongly as a served dislike does.
    """

    n_passes = N_PASSES

    def __init__(self, settings: SIGformerSettings, feedback: Feedback) -> None:
        super().__init__(settings, feedback, feedback.edges.n_columns)
        self.transformer = Transformer(settings, n_rounds=4)
        for layer in self.transformer.layers:
            assert isinstance(layer, Attention)
            layer.start_soft()
        self.log_gains = nn.Parameter(torch.full((settings.depth,), 2.0))

    def propagate(self, feedback: Feedback) -> Tensor:
        feedback = feedback if self.settings.negative_edges else feedback.likes
        items = self.input_nodes()
        nodes = torch.cat([items, self.input_users(feedback, items)])
        factors = None
        if len(feedback.dislikes.edges):
            factors = torch.where(feedback.is_dislike, -feedback.dislike_strength, 1.0)
        layers = self.transformer(nodes, feedback, self.n_items, factors)
        gains = self.log_gains.exp() * self.dimension**-0.5
        return sum((gain * layer for gain, layer in zip(gains, layers, strict=True)), items)
