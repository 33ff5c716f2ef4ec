"""The sparse term against its formula."""

import torch

from tests.support.graphs import planted_task
from whyrec.training.parts.neighbours import nearest


def test_neighbours_match_the_dense_formula():
    likes = planted_task(signed=False).feedback
    table = nearest(likes.edges, likes.weights, 5, (0.5, 0.5, 0.3))
    matrix = torch.zeros(160, 80).index_put((likes.edges.rows, likes.edges.columns), likes.weights)
    degrees = matrix.sum(0) + 2
    expected = (
        degrees[:, None] ** -0.5 * (matrix.T * matrix.sum(1) ** -0.5 @ matrix) * degrees**-0.3
    )
    expected.fill_diagonal_(0)
    items, scores = torch.as_tensor(table.items), torch.as_tensor(table.scores)
    torch.testing.assert_close(scores, expected.gather(1, items.long()))
    torch.testing.assert_close(scores.sort(descending=True).values, expected.topk(5).values)
