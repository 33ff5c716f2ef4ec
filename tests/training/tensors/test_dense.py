"""The fused table operations against torch's own."""

import pytest
import torch
from torch.nn import functional

from tests.support.graphs import assert_same_outputs_and_gradients
from whyrec.training.tensors.dense import dropout, project_groups, unit_rows


def test_unit_rows_with_a_zero_row_and_one_below_the_least_norm():
    torch.manual_seed(0)
    vectors = (torch.randn(4, 3) * torch.tensor([[1], [0], [0.02], [50]])).requires_grad_()
    reference = functional.normalize(vectors, eps=0.1)
    assert_same_outputs_and_gradients(unit_rows(vectors, 0.1), reference, [vectors])


def test_each_group_is_projected_by_its_own_matrix():
    torch.manual_seed(0)
    matrices, vectors = (torch.randn(shape, requires_grad=True) for shape in ((3, 2, 4), (6, 4)))
    reference = (matrices[[0, 0, 1, 2, 2, 2]] @ vectors[:, :, None]).squeeze(2)
    ours = project_groups(matrices, vectors, [2, 1, 3])
    assert_same_outputs_and_gradients(ours, reference, [matrices, vectors])


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_000, 4), share)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 4, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-3)
    assert dropout(torch.ones(3, 3), share).shape == (3, 3)
