"""A block of the served vector, while it is being trained and weighed."""

from dataclasses import dataclass

from torch import Tensor

from whyrec.score.blend import BlockKind
from whyrec.score.formula import EPSILON
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.feedback import Feedback


@dataclass(frozen=True)
class BlockVectors:
    """`item_embeddings` and `history` are `[n_items, d]`; see `whyrec.score.scoring.ItemVectors`.

    A transductive block has precomputed `users: [n_users, d]`, and its history vectors go unused.
    `bias: [n_items]` adds to the block's own scores, and becomes a popularity column in the blend.
    """

    item_embeddings: Tensor
    history: Tensor
    tried_scales: Tensor
    bias: Tensor | None = None
    users: Tensor | None = None
    kind: BlockKind = "history"
    """The vector part that serves the block, unless it is transductive."""

    def user_vectors(self, feedback: Feedback) -> Tensor:
        """The user embedding of each row of the feedback, `[n_rows, d]`, at a block weight of 1.

        This is the served formula in differentiable form: the normalised sum over the liked and
        tried items, less `dislike_strength` times the unit embedding of each disliked item.
        """
        if self.users is not None:
            return self.users.index_select(0, feedback.users)
        sums = feedback.edges.gather(feedback.signed(self.tried_scales), self.history)
        users = unit_rows(sums, EPSILON)
        if not feedback.dislike_strength or not len(disliked := feedback.dislikes.edges):
            return users
        strengths = users.new_full((len(disliked),), feedback.dislike_strength)
        return users - disliked.gather(strengths, unit_rows(self.item_embeddings, EPSILON))


def spread(scores: Tensor, history: Feedback) -> float:
    """The mean standard deviation of each user's 150 best `scores: [n_rows, n_items]`, leaving
    out the items in their history. It gives the scores of different parts a common unit."""
    unseen = scores.index_put((history.edges.rows, history.edges.columns), scores.new_zeros(()))
    return float(unseen.topk(min(150, scores.shape[1])).values.std(1, correction=0).mean())
