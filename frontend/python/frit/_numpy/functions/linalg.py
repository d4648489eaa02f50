"""`np.linalg`. Like NumPy, these compute in double precision whatever the dtype of the result."""

import functools
import math
import operator
from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.dispatch import NO_VALUE, implements
from frit._numpy.stand_ins.dtypes import (
    FLOAT32,
    FLOAT64,
    DType,
    Untraceable,
    cast,
    dtype_of,
    kind_of,
)
from frit._numpy.stand_ins.values import new_result, tensor_of
from frit._tensor import Tensor


def _doubles(*arrays: Any) -> tuple[list[Tensor], DType]:
    """The operands in one dtype of double precision, and the real dtype of the results."""
    tensors = [tensor_of(array) for array in arrays]
    if any(kind_of(each) == "f" and dtype_of(each).itemsize == 2 for each in tensors):
        raise Untraceable("linalg takes no half precision")
    is_single = all(dtype_of(each) in (np.float32, np.complex64) for each in tensors)
    double = np.result_type(FLOAT64, *map(dtype_of, tensors))
    return [cast(each, double) for each in tensors], FLOAT32 if is_single else FLOAT64


def _result(tensor: Tensor, real: DType) -> Any:
    dtype = np.result_type(real, np.complex64) if kind_of(tensor) == "c" else real
    return new_result(cast(tensor, dtype).contiguous())


@functools.cache
def _class_of_result(function: Any) -> Any:
    """The named tuple that one of NumPy's functions gives."""
    return type(function(np.ones((1, 1))))


def _apply(function: Any, op: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    (matrices,), real = _doubles(a)
    results = op(matrices, *args, **kwargs)
    if isinstance(results, Tensor):
        return _result(results, real)
    return _class_of_result(function)(*(_result(each, real) for each in results))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    return _apply(np.linalg.cholesky, _ops.linalg_cholesky, a, upper=bool(upper))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return _apply(np.linalg.inv, _ops.linalg_inv, a)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return _apply(np.linalg.det, _ops.linalg_det, a)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return _apply(np.linalg.slogdet, _ops.linalg_slogdet, a)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    (matrices, right), real = _doubles(a, b)
    if 1 < right.ndim < matrices.ndim:
        # PyTorch might take these matrices for a batch of vectors.
        right = right.unsqueeze(0)
    return _result(_ops.linalg_solve(matrices, right), real)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    (matrices, right), real = _doubles(a, b)
    if right.ndim == matrices.ndim or any(axis < 0 for axis in axes or ()):
        raise Untraceable("the solution must have an axis, and `axes` must not be negative")
    return _result(_ops.linalg_tensorsolve(matrices, right, axes), real)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Any:
    return _apply(np.linalg.tensorinv, _ops.linalg_tensorinv, a, ind)


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    factors = _apply(np.linalg.qr, _ops.linalg_qr, a, mode)
    return factors.R if mode == "r" else factors


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    return _apply(np.linalg.eigh, _ops.linalg_eigh, a, UPLO)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return _apply(np.linalg.eigvalsh, _ops.linalg_eigvalsh, a, UPLO)


def _require_complex_eigenvalues(a: Any) -> None:
    if kind_of(tensor_of(a)) != "c" and np.linalg.eigvals(np.ones((1, 1))).dtype.kind != "c":
        raise Untraceable(
            "for a real matrix, the dtype of NumPy's result depends on the values; pass "
            "a.astype(complex), or use frit.linalg, whose results are always complex"
        )


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    _require_complex_eigenvalues(a)
    return _apply(np.linalg.eig, _ops.linalg_eig, a)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    _require_complex_eigenvalues(a)
    return _apply(np.linalg.eigvals, _ops.linalg_eigvals, a)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian:
        raise Untraceable("frit has no SVD that reads one triangle")
    if not compute_uv:
        return svdvals(a)
    return _apply(np.linalg.svd, _ops.linalg_svd, a, bool(full_matrices))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return _apply(np.linalg.svdvals, _ops.linalg_svdvals, x)


def _rounding_error(matrices: Tensor, real: DType) -> Any:
    return max(matrices.shape[-2:]) * float(np.finfo(real).eps)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = NO_VALUE) -> Any:
    (matrices,), real = _doubles(a)
    if rtol is not NO_VALUE:
        if rcond is not None:
            raise Untraceable("it takes rtol or rcond, and not both")
        rcond = _rounding_error(matrices, real) if rtol is None else rtol
    tolerance = tensor_of(1e-15 if rcond is None else rcond, FLOAT64)
    return _result(_ops.linalg_pinv(matrices, tolerance, bool(hermitian)), real)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    (matrices,), real = _doubles(A)
    if tol is None:
        tol, rtol = 0, _rounding_error(matrices, real) if rtol is None else rtol
    elif rtol is not None:
        raise Untraceable("it takes tol or rtol, and not both")
    absolute, relative = (tensor_of(0 if each is None else each, FLOAT64) for each in (tol, rtol))
    return new_result(_ops.linalg_matrix_rank(matrices, absolute, bool(hermitian), rtol=relative))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    (matrix, right), real = _doubles(a, b)
    if matrix.ndim != 2:
        raise Untraceable("it takes one matrix")
    epsilon = float(np.finfo(FLOAT64).eps)
    # LAPACK takes a tolerance outside (0, 1) for the unit roundoff.
    rcond = None if rcond is None else float(rcond) if 0 < rcond < 1 else epsilon / 2
    x, residuals, rank, values = _ops.linalg_lstsq(matrix, right, rcond, driver="gelsd")
    if matrix.shape[0] > matrix.shape[1]:
        residuals = residuals.masked_select(rank == matrix.shape[1])
    rank = new_result(cast(rank, np.dtype(np.int32)))
    return _result(x, real), _result(residuals, real), rank, _result(values, real)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    (matrices,), real = _doubles(x)
    if 0 in matrices.shape[-2:]:
        raise Untraceable("the matrices must not be empty")
    ratio = _ops.linalg_cond(matrices, p)
    is_singular = ratio.isnan() & ~matrices.isnan().any([-2, -1])
    return _result(_ops.where(is_singular, math.inf, ratio), real)


@implements(np.linalg.matrix_power, views=True)
def matrix_power(a: Any, n: Any) -> Any:
    n = operator.index(n)
    power = _ops.linalg_matrix_power(tensor_of(inv(a) if n < 0 else a), abs(n))
    return a if n == 1 else new_result(power)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)
