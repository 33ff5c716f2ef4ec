"""A block's user embeddings in training, against the served formula."""

import torch

from tests.support.graphs import CPU, interactions
from whyrec.feedback import Kind
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Feedback


def test_a_like_pulls_a_tried_item_pulls_less_and_a_dislike_only_pushes():
    kinds = [Kind.LIKE, Kind.TRIED, Kind.DISLIKE, Kind.DISLIKE]
    rows = interactions([0, 0, 0, 1], [0, 1, 2, 2], kinds)
    feedback = Feedback.of(rows, 2, 3, CPU, dislike_strength=0.3)
    block = BlockVectors(5 * torch.eye(3), 4 * torch.eye(3), torch.tensor(0.75))
    expected = torch.tensor([[0.8, 0.6, -0.3], [0, 0, -0.3]])
    torch.testing.assert_close(block.user_vectors(feedback), expected)
    torch.testing.assert_close(
        block.user_vectors(feedback.of_rows(torch.tensor([1]))), expected[1:]
    )
