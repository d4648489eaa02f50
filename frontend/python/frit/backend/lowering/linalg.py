"""Lowerings of linear algebra and Fourier transforms, where ATen's ops differ from frit's."""

import functools
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from frit.backend import bridge
from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import gives_layout, lowers, require, sees_layout


def nothing(like: Value) -> Value:
    """A result that was not asked for."""
    return ops.empty([0], dtype=like.dtype)


@lowers("_linalg_check_errors")
def check_errors(info: Value, api_name: str, is_matrix: bool) -> None:
    problem = "not positive-definite" if "cholesky" in api_name else "singular"
    name = api_name.removeprefix("torch.")
    bridge.raise_unless(info == 0, f"{name}: the input matrix is {problem}")


@functools.cache
def factors_transpose(op: str) -> bool:
    """Whether this op of ATen's factors the transpose of a contiguous real matrix, to save a copy.

    Its backward pass then counts on that. Which ops do so depends on the version of PyTorch.
    """
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        matrix = torch.tensor([[1.0, 1.0], [0.0, 1.0]], device="cpu", dtype=torch.float32)
        results = getattr(torch.ops.aten, op)(*[matrix] * (2 if "solve" in op else 1))
        return bool(next(each for each in results[1:] if each.ndim == 2)[1, 0] != 0)


def factored(op: str, A: Value, is_contiguous: bool) -> Value:
    transposes = is_contiguous and not A.is_complex() and factors_transpose(op)
    return ops.transpose(A, -2, -1) if transposes else A


# These also give the LU factorisation, for the backward pass. It is computed only once.


@lowers("_linalg_solve_ex")
@sees_layout
def solve(A: Value, B: Value, left: bool, check_errors: bool, is_contiguous: bool) -> Any:
    result, info = ops.linalg.solve_ex(A, B, left=left, check_errors=check_errors)
    lu, pivots, _ = ops.linalg.lu_factor_ex(factored("_linalg_solve_ex", A, is_contiguous))
    return result, lu, pivots, info


@lowers("_linalg_det")
@sees_layout
def det(A: Value, is_contiguous: bool) -> tuple[Value, ...]:
    matrices = factored("_linalg_det", A, is_contiguous)
    return ops.linalg.det(matrices), *ops.linalg.lu_factor_ex(matrices)[:2]


@lowers("_linalg_slogdet")
@sees_layout
def slogdet(A: Value, is_contiguous: bool) -> tuple[Value, ...]:
    matrices = factored("_linalg_slogdet", A, is_contiguous)
    return *ops.linalg.slogdet(matrices), *ops.linalg.lu_factor_ex(matrices)[:2]


@lowers("_linalg_eigh")
@gives_layout
def eigh(A: Value, UPLO: str, compute_v: bool) -> Any:
    return ops.linalg.eigh(A, UPLO) if compute_v else (ops.linalg.eigvalsh(A, UPLO), nothing(A))


@lowers("_linalg_eigvals")
def eigvals(input: Value) -> Value:
    return ops.linalg.eigvals(input)


@lowers("_linalg_svd")
@gives_layout
def svd(A: Value, full_matrices: bool, compute_uv: bool, driver: str | None) -> Any:
    require(driver is None, "a driver for the SVD")
    if compute_uv:
        return ops.linalg.svd(A, full_matrices)
    return nothing(A), ops.linalg.svdvals(A), nothing(A)


@lowers("_cholesky_solve_helper")
def cholesky_solve(input: Value, A: Value, upper: bool) -> Value:
    return ops.cholesky_solve(input, A, upper)


@lowers("triangular_solve")
@gives_layout
def triangular_solve(
    input: Value, A: Value, upper: bool, transpose: bool, unitriangular: bool
) -> tuple[Value, Value]:
    matrices = ops.transpose(A, -2, -1) if transpose else A
    solution = ops.linalg.solve_triangular(
        matrices, input, upper=upper != transpose, unitriangular=unitriangular
    )
    columns = ops.expand(ops.transpose(A, -2, -1), [*solution.shape[:-2], *A.shape[-2:]])
    return solution, ops.transpose(ops.contiguous(columns), -2, -1)


@lowers("stft")
@gives_layout
def stft(align_to_window: bool | None, center: bool = False, **arguments: Any) -> Value:
    """The overload that has no `center` takes a signal that is already padded."""
    require(not align_to_window, "align_to_window")
    return ops.stft(center=center, **arguments)


def norm_for(normalization: int, is_forward: bool) -> str:
    """ATen's number says whether to divide by 1, by the root of the length or by the length."""
    if normalization == 1:
        return "ortho"
    return "forward" if (normalization == 2) == is_forward else "backward"


@lowers("_fft_c2c")
def complex_fft(input: Value, dim: list[int], normalization: int, forward: bool) -> Value:
    transform = ops.fft.fftn if forward else ops.fft.ifftn
    return transform(input, None, dim, norm_for(normalization, forward))


@lowers("_fft_r2c")
def fft_from_real(input: Value, dim: list[int], normalization: int, onesided: bool) -> Value:
    transform = ops.fft.rfftn if onesided else ops.fft.fftn
    return transform(input, None, dim, norm_for(normalization, True))


@lowers("_fft_c2r")
def fft_to_real(input: Value, dim: list[int], normalization: int, last_dim_size: int) -> Value:
    lengths = [*(input.shape[axis] for axis in dim[:-1]), last_dim_size]
    return ops.fft.irfftn(input, lengths, dim, norm_for(normalization, False))
