"""What the training loop and the export need from a model."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor, nn

from whyrec.storage.graph import FactGraph
from whyrec.training.model_settings import ModelSettings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Batch, Feedback
from whyrec.training.tensors.validation import Validation

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound=ModelSettings)


class Model(nn.Module, ABC, Generic[Settings]):
    """A trainable model with `nodes: [n_nodes, d]`: an embedding per item, then per entity."""

    def __init__(self, settings: Settings, n_items: int, n_nodes: int) -> None:
        super().__init__()
        assert settings.dimension is not None
        self.settings, self.n_items, self.dimension = settings, n_items, settings.dimension
        self.nodes = nn.Parameter(0.1 * torch.randn(n_nodes, self.dimension))

    @abstractmethod
    def ranking_loss(self, batch: Batch) -> Tensor:
        """The mean loss of predicting the batch's targets from its visible feedback."""

    def graph_loss(self) -> Tensor | float:
        """The weighted loss on a random sample of the facts, for a model that has one."""
        return 0.0

    @abstractmethod
    def block(self, feedback: Feedback, *, quick: bool = False) -> BlockVectors:
        """The model's block of the served vectors, computed over the given feedback.

        A model that samples averages several samples, unless `quick` is true.
        """

    def extra_arrays(self, feedback: Feedback, graph: FactGraph) -> "dict[str, DataclassInstance]":
        """What a bundle stores for this model besides its block, by the name of the files."""
        return {}

    def evaluate(self, feedback: Feedback, validation: Validation) -> float:
        """The quality on the validation users that early stopping watches; higher is better."""
        return validation.evaluate(self.block(feedback, quick=True))
