"""A block of the served vector, while it is being trained and weighed."""

from dataclasses import dataclass

from torch import Tensor

from whyrec.score.formula import EPSILON
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.feedback import Feedback


@dataclass(frozen=True)
class BlockVectors:
    """`item_embeddings` and `history` are `[n_items, d]`; see `whyrec.score.scoring.ItemVectors`.

    A stored block has `users: [n_users, d]`, and its history vectors go unused. `bias: [n_items]`
    adds to the block's own scores, and becomes a popularity column in the blend.
    """

    item_embeddings: Tensor
    history: Tensor
    tried_scales: Tensor
    bias: Tensor | None = None
    users: Tensor | None = None

    def user_vectors(self, feedback: Feedback) -> Tensor:
        """The batched, differentiable twin of `Scorer.query`, for one block at weight 1."""
        if self.users is not None:
            return self.users.index_select(0, feedback.users)
        tastes = feedback.edges.gather(feedback.signed(self.tried_scales), self.history)
        return unit_rows(tastes, EPSILON)


def spread(scores: Tensor, history: Feedback) -> float:
    """How far apart these users' best unseen items score: a common unit for unlike scores."""
    unseen = scores.index_put((history.edges.rows, history.edges.columns), scores.new_zeros(()))
    return float(unseen.topk(min(150, scores.shape[1])).values.std(1, correction=0).mean())
