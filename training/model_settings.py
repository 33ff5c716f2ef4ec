"""The settings of the three trained models. None means that `train` chooses the value."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

ModelName = Literal["kgat", "ripple", "sigformer"]
Aggregator = Literal["bi-interaction", "gcn", "graphsage"]


class Section(BaseModel):
    """A group of settings. It cannot be changed, and it rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelSettings(Section):
    """What the three models and their training loop share."""

    objective: Literal["softmax", "pairwise", "click"] = Field(
        "softmax", description="The served score's softmax, the papers' BPR, or ripple's clicks."
    )
    dimension: int | None = Field(None, ge=2, le=1024, description="The embeddings' width.")
    temperature: float | None = Field(None, gt=0, description="Divides cosines in the softmax.")
    epochs: int | None = Field(None, ge=1, description="The most passes; unset, by data size.")
    batch_users: int | None = Field(None, ge=1, description="Unset, as many as fit `step_edges`.")
    step_edges: int | None = Field(None, ge=1, description="The most feedback edges in one step.")
    step_facts: int = Field(1_000_000, ge=1, description="Past this many fact edges, it samples.")
    hidden_share: float = Field(0.3, ge=0, lt=1, description="Edges hidden as a step's targets.")
    learning_rate: float = Field(0.04, gt=0, description="Adam's learning rate.")
    matrix_pace: float = Field(
        0.1, ge=0, description="The learning-rate multiplier for weight matrices."
    )
    beta2: float = Field(0.99, gt=0, lt=1, description="Adam's decay of squared gradients.")
    schedule: Literal["cosine", "constant"] = Field(
        "cosine", description="The learning rate's schedule."
    )
    l2: float = Field(0.0, ge=0, description="The penalty on the embeddings that a step scores.")
    noise: float | None = Field(None, ge=0, description="The norm of the noise on unit embeddings.")
    negatives: int | None = Field(
        None, ge=1, description="Items sampled for the softmax's denominator."
    )
    beta: float | None = Field(None, description="How a negative edge counts as a target.")
    min_entity_degree: int = Field(2, ge=1, description="Entities with fewer facts are left out.")
    check_every: int | None = Field(
        None, ge=1, description="Epochs between evaluations on validation."
    )
    patience: int = Field(3, ge=1, description="Evaluations without a gain before training stops.")

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if (self.objective == "pairwise") != (self.hidden_share == 0):
            raise ValueError("hidden_share must be 0 under the pairwise objective, and only there")
        return self

    @property
    def usual_epochs(self) -> int:
        """The epochs for data that fits in one step. Larger data gets fewer."""
        return 50

    def for_graph(self, *, has_facts: bool) -> Self:
        """These settings, with those that depend on whether the data has facts filled in."""
        return self


class KGATSettings(ModelSettings):
    objective: Literal["softmax", "pairwise"] = Field("softmax", description="Or the paper's BPR.")
    aggregator: Aggregator = Field("bi-interaction", description="How a node takes in messages.")
    depth: int | None = Field(None, ge=1, le=4, description="Layers; unset, 2 if there are facts.")
    taper: bool = Field(False, description="Halve the width at each layer after the first.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On each layer's output.")
    transr: bool = Field(True, description="Train the graph loss.")
    attention: bool = Field(True, description="False gives every edge of a node the same weight.")
    graph_batch: int = Field(1024, ge=1, description="Facts in a step's graph loss.")
    graph_weight: float = Field(0.1, ge=0, description="The graph loss's weight.")
    attention_every: int = Field(3, ge=1, description="Steps between computations of attention.")

    @property
    def usual_epochs(self) -> int:
        """A deeper model learns more in a step, and each step takes longer."""
        return 50 if self.depth == 1 else 25

    def for_graph(self, *, has_facts: bool) -> Self:
        """A second layer computes each entity from its items. With no facts, it gains nothing."""
        return self.model_copy(update={"depth": self.depth or (2 if has_facts else 1)})


class RippleSettings(ModelSettings):
    objective: Literal["softmax", "click"] = Field("softmax", description="Or the paper's clicks.")
    hops: int = Field(2, ge=1, le=8, description="Ripple sets per query.")
    set_size: int = Field(16, ge=1, le=256, description="Facts per ripple set.")
    attention: bool = Field(True, description="False ignores the query, and averages each set.")
    lambda2: float = Field(0.01, ge=0, description="The weight of the loss on facts.")
    co_liked: int = Field(16, ge=0, description="Co-liked items among an item's facts.")


class SIGformerSettings(ModelSettings):
    objective: Literal["softmax", "pairwise"] = Field("softmax", description="Or the paper's BPR.")
    depth: int = Field(1, ge=1, le=6, description="Layers.")
    walk_length: int = Field(2, ge=1, le=6, description="Edges in the walks that find keys.")
    gamma: float = Field(0.2, description="The negative graph's weight in the Laplacian.")
    eigenvectors: int = Field(32, ge=1, description="The spectral encoding's width.")
    spectral_encoding: bool = Field(True, description="Use P_s.")
    path_encoding: bool = Field(True, description="Use P_p.")
    negative_edges: bool = Field(True, description="False drops tried and disliked items.")

    @property
    def usual_epochs(self) -> int:
        """Its steps are the cheapest of the three."""
        return 75
