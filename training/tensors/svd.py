"""Top singular vectors of a sparse matrix, by randomised subspace iteration."""

import torch
from torch import Tensor

from whyrec.training.tensors.sparse import Edges, strips


@torch.no_grad()
def top_singular(edges: Edges, values: Tensor, rank: int, n_rounds: int) -> tuple[Tensor, Tensor]:
    """Squared singular values `[k]`, descending, and right vectors `[n_columns, k]`.

    k is at most `rank`. Directions past the matrix's own rank come back as zeros.
    """
    backward_values = values.index_select(0, edges.reverse_order)

    def gram(vectors: Tensor) -> Tensor:
        images = (edges.gather(values, strip) for strip in strips(vectors))
        return torch.cat([edges.reversed.gather(backward_values, each) for each in images], 1)

    basis = torch.randn(edges.n_columns, min(rank, edges.n_columns), device=values.device)
    for _ in range(n_rounds):
        basis = _orthonormal(gram(basis))
    squares, rotation = torch.linalg.eigh(basis.T @ gram(basis))
    return squares.flip(0).clamp_min(0), basis @ rotation.flip(1)


def _orthonormal(vectors: Tensor) -> Tensor:
    """By Cholesky QR, which is all matrix products. The shift lets it pass a deficient rank."""
    gram = (vectors.T @ vectors).double()
    gram.diagonal().add_(2e-6 * gram.diagonal().max() * len(gram) ** 0.5 + 1e-30)
    factor = torch.linalg.cholesky_ex(gram, upper=True).L
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    inverse: Tensor = torch.linalg.solve_triangular(factor, identity, upper=True)
    return vectors @ inverse.float()
