"""Batches of small matrices, which compiled code factors side by side, and unread factors."""

import math

import pytest
import torch
from torch import linalg
from torch.testing import assert_close

import frit

REALS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def randn(*shape, dtype):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def factors(a, positive, b):
    return (
        *linalg.lu_factor_ex(a),
        *linalg.cholesky_ex(positive),
        linalg.solve_triangular(positive, b, upper=True),
        linalg.solve_triangular(positive.mT / 64, b, upper=False, unitriangular=True),
    )


def operands(count, n, dtype):
    a = randn(count, n, n, dtype=dtype)
    return a, a @ a.mT / n + torch.eye(n), randn(count, n, 3, dtype=dtype)


@REALS
def test_any_number_of_matrices_of_any_small_order(dtype):
    compiled = frit.compile(factors)
    tolerance = 1000 * torch.finfo(dtype).eps
    for count, n in [(4, 7), (19, 13), (33, 32), (5, 33)]:
        given = operands(count, n, dtype)
        assert_close(compiled(*given), factors(*given), rtol=tolerance, atol=tolerance)


@REALS
@pytest.mark.parametrize("fault", [0, math.inf, math.nan])
def test_an_irregular_matrix_is_done_as_it_is_alone_and_spoils_no_other(dtype, fault):
    a, positive, b = operands(11, 9, dtype)
    compiled = frit.compile(factors)
    regular = compiled(a, positive, b)
    a[6, :, 4] = positive[6, 4, 4] = fault
    alone = compiled(a[6], positive[6], b[6])
    for got, expected, own in zip(compiled(a, positive, b), regular, alone, strict=True):
        assert_close(got[6], own, equal_nan=True)
        expected[6] = got[6]
        assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize(
    ("function", "method"),
    [
        (lambda a: linalg.eigh(a[:, :20]).eigenvalues, "eigvalsh"),
        (lambda a: linalg.eig(a[:, :20]).eigenvalues.abs().sort().values, "eigvals"),
        (lambda a: linalg.svd(a).S, "svdvals"),
        (lambda a: linalg.qr(a).R, "geqrf"),
        (lambda a: linalg.qr(a.mT).R, "geqrf"),
        (lambda a: linalg.qr(a, "complete").R, "geqrf"),
    ],
)
def test_factors_that_nothing_reads_are_not_computed(function, method, dtype):
    a = randn(2, 45, 20, dtype=dtype)
    compiled = frit.compile(function)
    assert_close(compiled(a), function(a), rtol=1e-4, atol=1e-4)
    assert f"{method}(" in compiled.dump("loops")
