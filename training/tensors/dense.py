"""Operations on tables of vectors that are faster than torch's, by reading each table less."""

from typing import Any

import torch
from torch import Tensor


def unit_rows(vectors: Tensor, least_norm: float = 1e-12) -> Tensor:
    """Each row of `[n, d]` divided by its norm, as by `functional.normalize`."""
    result: Tensor = _UnitRows.apply(vectors, least_norm)  # type: ignore[no-untyped-call]
    return result


def dropout(vectors: Tensor, share: float) -> Tensor:
    """As `functional.dropout`, with four 16-bit draws from each random number."""
    words = torch.empty(-(-vectors.numel() // 4), dtype=torch.int64, device=vectors.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[: vectors.numel()].view(vectors.shape)
    n_dropped = int(share * 2**16)
    factors = draws.to(vectors.dtype).ge_(n_dropped - 2**15).mul_(2**16 / (2**16 - n_dropped))
    return vectors * factors


def project_groups(matrices: Tensor, vectors: Tensor, sizes: list[int]) -> Tensor:
    """`matrices[g] @ vector` for the `sizes[g]` vectors of each group: `[n, d]` to `[n, k]`."""
    result: Tensor = _ProjectGroups.apply(matrices, vectors, sizes)  # type: ignore[no-untyped-call]
    return result


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, least_norm: float) -> Tensor:
        norms = vectors.norm(dim=1, keepdim=True)
        scales = norms.clamp_min(least_norm).reciprocal()
        units: Tensor = vectors * scales
        ctx.save_for_backward(units, scales, norms >= least_norm)
        return units

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (units, scales, is_unit), (gradient,) = ctx.saved_tensors, gradients
        result = gradient * units
        along = result.sum(1, keepdim=True) * is_unit
        return torch.addcmul(gradient, units, -along, out=result).mul_(scales), None


class _ProjectGroups(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, vectors: Tensor, sizes: list[int]) -> Tensor:
        ctx.sizes = sizes
        ctx.save_for_backward(matrices, vectors)
        result = vectors.new_empty(len(vectors), matrices.shape[1])
        for matrix, group, out in zip(
            matrices.mT, vectors.split(sizes), result.split(sizes), strict=True
        ):
            torch.mm(group, matrix, out=out)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (matrices, vectors), (gradient,), sizes = ctx.saved_tensors, gradients, ctx.sizes
        for_matrices = matrices.new_empty(matrices.shape)
        for outputs, group, out in zip(
            gradient.T.split(sizes, 1), vectors.split(sizes), for_matrices, strict=True
        ):
            torch.mm(outputs, group, out=out)
        return for_matrices, project_groups(matrices.mT, gradient, sizes), None
