"""What the ops' samples cannot check: factors that are not unique, sizes, errors and threads."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch

import frit
from frit import linalg

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def call(function, *args):
    results = function(*map(frit.as_tensor, args))
    return results.torch() if isinstance(results, frit.Tensor) else [x.torch() for x in results]


def assert_small(error, *factors):
    """The backward error that docs/numerics.md states."""
    scale = math.prod(torch.linalg.matrix_norm(each, 2) for each in factors)
    bound = 10 * max(*error.shape[-2:], *factors[0].shape[-2:]) * torch.finfo(error.dtype).eps
    assert (torch.linalg.matrix_norm(error, 2) <= bound * scale).all()


def assert_orthonormal(q):
    assert_small(q.mH @ q - torch.eye(q.shape[-1]), q)


def factorise(square, tall, wide):
    positive = square @ square.conj().transpose(-2, -1) + frit.eye(square.shape[-1])
    return (
        *(positive, linalg.cholesky(positive), *linalg.eigh(positive), *linalg.eig(square)),
        *(linalg.solve(square, wide), *linalg.lu(tall), *linalg.qr(tall), *linalg.svd(wide, False)),
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_factors_multiply_back(dtype):
    compiled = frit.compile(factorise, dynamic=True)
    # These sizes reach LAPACK's blocked code, and leave the microkernel's last tiles ragged.
    for function, batch, n in [(factorise, 2, 5), (compiled, 3, 11), (compiled, 2, 133)]:
        shapes = [(batch, n, n), (batch, n + 20, n), (batch, n, n + 9)]
        square, tall, wide = (randn(*shape, dtype=dtype) for shape in shapes)
        results = iter(call(function, square, tall, wide))
        positive, lower, values, vectors, roots, axes, x = itertools.islice(results, 7)
        p, unit_lower, upper, q, r, u, s, vh = results
        assert_small(lower @ lower.mH - positive, positive)
        assert_small(positive @ vectors - vectors * values[:, None], positive)
        assert_small(square.to(axes.dtype) @ axes - axes * roots[:, None], square)
        assert_small(square @ x - wide, square, x)
        assert_small(p @ unit_lower @ upper - tall, tall)
        assert_small(q @ r - tall, tall)
        assert_small(u * s[:, None] @ vh - wide, wide)
        for columns in (vectors, q, u, vh.mH):
            assert_orthonormal(columns)
        torch.testing.assert_close(torch.linalg.vector_norm(axes, dim=1), torch.ones_like(values))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (3, 0)])
def test_a_full_svd_is_unitary(shape):
    a = randn(*shape)
    u, s, vh = call(linalg.svd, a)
    torch.testing.assert_close(u[:, : len(s)] * s @ vh[: len(s)], a)
    for square in (u, vh):
        torch.testing.assert_close(square.T @ square, torch.eye(len(square), dtype=a.dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_a_triangular_solve_reads_one_triangle_in_any_layout(dtype):
    forms = list(itertools.product([False, True], repeat=3))

    def solve_all(lower, b):
        return [
            linalg.solve_triangular(
                lower.t() if upper else lower,
                b if left else b.t(),
                upper=upper,
                left=left,
                unitriangular=unit,
            )
            for upper, left, unit in forms
        ]

    lower = (randn(75, 75, dtype=dtype) / 20 + 2 * torch.eye(75)).tril()
    b = randn(75, 140, dtype=dtype)[:, ::2]
    spoiled = lower + torch.full((75, 75), math.nan).triu(1)
    for (upper, left, unit), got in zip(
        forms, call(frit.compile(solve_all), spoiled, b), strict=True
    ):
        expected = torch.linalg.solve_triangular(
            lower.T if upper else lower,
            b if left else b.T,
            upper=upper,
            left=left,
            unitriangular=unit,
        )
        torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("n", [1, 2, 4, 6])
def test_small_matrices_are_unrolled(n):
    def run(a, b):
        positive = (a.unsqueeze(-2) * a.unsqueeze(-3)).sum(-1)
        return linalg.solve(a, b), linalg.det(a), linalg.cholesky(positive), *linalg.lu_factor(a)

    a, b = randn(37, n, n), randn(37, n)
    compiled = frit.compile(run)
    for got, expected in zip(call(compiled, a, b), call(run, a, b), strict=True):
        torch.testing.assert_close(got, expected)
    assert "prim.linalg" not in compiled.dump("decomposed")
    assert "prim.solve" not in compiled.dump("decomposed")


def test_a_small_result_is_assembled_in_one_kernel_and_may_replace_its_operand():
    def reverse(x):
        x.copy_(frit.stack([x[..., k] + 1 for k in range(8, -1, -1)], -1))

    for shape in [(9,), (40, 9)]:
        x = randn(*shape)
        expected, compiled = x.flip(-1) + 1, frit.compile(reverse)
        compiled(frit.as_tensor(x))
        assert torch.equal(x, expected)
        assert compiled.stats().kernels <= 2


def test_solves_with_one_matrix_share_its_factorisation():
    compiled = frit.compile(
        lambda a, b: (linalg.solve(a, b), linalg.solve(a, b.t(), left=False), linalg.det(a))
    )
    call(compiled, randn(9, 9), randn(9, 2))
    assert compiled.dump("loops").count("= lu(") == 1


def test_results_do_not_depend_on_the_thread_count():
    def run(a):
        positive = a @ a.transpose(-2, -1)
        return linalg.inv(a), linalg.cholesky(positive), *linalg.qr(a), frit.fft.rfft2(a)

    functions = [frit.compile(run, threads=count, dynamic=True) for count in (1, 3)]
    for a in (randn(2, 200, 200), randn(30, 20, 20)):
        for one, many in zip(*(call(function, a) for function in functions), strict=True):
            assert torch.equal(one, many)


@pytest.mark.parametrize("n", [3, 8])
def test_a_bad_matrix_raises_the_error_of_each_library(n):
    batch = torch.eye(n).repeat(20, 1, 1)
    batch[13, 2, 2] = 0
    for op, words in [
        (linalg.inv, "singular.* 3 "),
        (linalg.cholesky, "not positive-definite.* 3 "),
    ]:
        for function in (op, frit.compile(op)):
            with pytest.raises(frit.LinAlgError, match=words) as raised:
                call(function, batch)
            assert isinstance(raised.value, torch.linalg.LinAlgError)
            assert isinstance(pickle.loads(pickle.dumps(raised.value)), np.linalg.LinAlgError)
    infos = call(frit.compile(lambda a: (linalg.inv_ex(a).info, linalg.cholesky_ex(a).info)), batch)
    assert [each.tolist() for each in infos] == [[0] * 13 + [3] + [0] * 6] * 2


def test_a_singular_matrix_still_has_lu_factors():
    a = torch.tensor([[0.0, 1, 2], [0, 2, 4], [0, 3, 5]])
    for function in (linalg.lu_factor_ex, frit.compile(linalg.lu_factor_ex)):
        torch.testing.assert_close(call(function, a), list(torch.linalg.lu_factor_ex(a)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize("fault", [math.nan, math.inf])
def test_values_that_are_not_finite_raise_or_spread(dtype, fault):
    a = randn(40, 40, dtype=dtype)
    a[5, 3] = fault
    iterating = ("eigh", "eigvalsh", "eig", "eigvals", "svd", "svdvals", "pinv", "matrix_exp")
    for name in (*iterating, "qr", "lu_factor", "det"):
        try:
            results = call(getattr(linalg, name), a)
        except frit.LinAlgError:
            assert math.isnan(fault) or name in ("eig", "eigvals")
        else:
            assert not all(each.isfinite().all() for each in tensors(results)), name


def tensors(results):
    return [results] if isinstance(results, torch.Tensor) else results


def test_matrix_exp_of_any_norm():
    a = randn(4, 6, 6) * torch.tensor([0, 1e-9, 1, 30]).view(4, 1, 1)
    torch.testing.assert_close(call(linalg.matrix_exp, a), torch.linalg.matrix_exp(a))
    assert call(linalg.matrix_exp, torch.tensor([[-1e38, 0], [0, 0]])).tolist() == [[0, 0], [0, 1]]


def test_einsum_finds_the_cheap_order():
    compiled = frit.compile(lambda a, b, v: frit.einsum("ij,jk,k->i", a, b, v))
    a, b, v = randn(50, 60), randn(60, 70), randn(70)
    torch.testing.assert_close(call(compiled, a, b, v), a @ b @ v)
    assert "[50, 70]" not in compiled.dump("decomposed")


def test_einsum_takes_many_operands_and_numbered_axes():
    sizes = [2, 5, 3, 7, 2, 4, 6, 3, 2, 5, 4, 3]
    matrices = [randn(*pair) for pair in itertools.pairwise(sizes)]
    ring = [*matrices, randn(3, 2)]
    items = [item for k, each in enumerate(ring) for item in (each, [k, (k + 1) % len(ring)])]
    torch.testing.assert_close(frit.einsum(*items), torch.linalg.multi_dot(ring).trace())
