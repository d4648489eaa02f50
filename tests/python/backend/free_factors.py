"""What can be compared of the factorisations whose vectors have free signs, phases or order.

Each function takes an op's input and results. A tensor of zeros keeps a factor's sizes and strides.
"""

import torch


def of_svd(_matrix, u, s, vh):
    k = s.shape[-1]
    if u.dim() < 2:
        return s
    product = u[..., :k] * s.unsqueeze(-2) @ vh[..., :k, :]
    return s, product, torch.zeros_like(u), torch.zeros_like(vh)


def of_svd_with_v(matrix, u, s, v):
    return of_svd(matrix, u, s, v.mH)


def of_eigh(_matrix, values, vectors):
    return values, vectors * values.unsqueeze(-2) @ vectors.mH, torch.zeros_like(vectors)


def of_eigvals(_matrix, values):
    return values.real.sort().values, values.imag.sort().values, values.abs().sort().values


def of_eig(matrix, values, vectors):
    residual = matrix.to(vectors.dtype) @ vectors - vectors * values.unsqueeze(-2)
    lengths = torch.linalg.vector_norm(vectors, dim=-2)
    return *of_eigvals(matrix, values), residual, lengths, torch.zeros_like(vectors)


INVARIANTS = {
    "linalg.eig": of_eig,
    "linalg.eigh": of_eigh,
    "linalg.eigvals": of_eigvals,
    "linalg.svd": of_svd,
    "pca_lowrank": of_svd_with_v,
    "svd": of_svd_with_v,
    "svd_lowrank": of_svd_with_v,
}


def comparable(op, matrix, results):
    """The results of the op with this name, or what is defined of them."""
    if op not in INVARIANTS:
        return results
    return INVARIANTS[op](matrix, *(results if isinstance(results, tuple) else [results]))
