"""`np.linalg`, `np.fft` and `np.einsum` give NumPy's values, dtypes, classes and errors."""

import numpy as np
import pytest
from numpy_checks import check

import frit

RANDOM = np.random.default_rng(0)
SQUARE = RANDOM.standard_normal((2, 7, 7)) + 4 * np.eye(7)
SMALL = SQUARE[0, :2, :2].astype(np.float32)
TALL = RANDOM.standard_normal((5, 3))
INTEGERS = np.array([[3, 1, 0], [1, 4, 1], [0, 2, 5]], np.int32)
SINGULAR = np.ones((3, 3))
NAMES = {"np": np, "la": np.linalg, "fft": np.fft}

CASES = [
    ("la.solve(x, x[0]), la.solve(x, x[0, 0]), la.solve(x, x[:, 0].T), la.inv(x)", SQUARE),
    ("la.solve(x[:, :2, :2], x[0, :2, :2]), la.det(x), la.slogdet(x), la.cond(x, 1)", SQUARE),
    ("la.cholesky(x @ x.mT, upper=True), la.eigvalsh(x, 'U'), la.eigh(x).eigenvalues", SQUARE),
    ("la.inv(x), la.det(x), la.slogdet(x * 1j), la.matrix_power(x, -2), la.cholesky(x)", SMALL),
    (
        "la.inv(x), la.matrix_power(x, 3), la.matrix_rank(x), la.norm(x, 2), la.eigvals(x + 0j)",
        INTEGERS,
    ),
    ("la.qr(x), la.qr(x, 'r'), la.svdvals(x), abs(la.svd(x, False).U), la.pinv(x)", TALL),
    ("la.lstsq(x, x[:, 0] ** 2), la.lstsq(x.T, x[:3]), la.lstsq(x[:, [0, 0]], x)", TALL),
    ("la.norm(x, 'nuc'), la.norm(x, 1, (1, 0), True), la.matrix_norm(x, ord=-np.inf)", TALL),
    ("la.multi_dot([x.T, x, x[0]]), la.matrix_rank(x, 1.5), la.tensorinv(x[:3], 1)", TALL),
    ("la.det(x), la.slogdet(x), la.cond(x, 'fro'), la.matrix_rank(x), la.pinv(x)", SINGULAR),
    ("la.inv(x)", SINGULAR),
    ("la.cholesky(-x)", SINGULAR),
    ("la.svd(x * np.nan)", SINGULAR),
    ("la.inv(x)", TALL),
    ("la.inv(x.astype(np.float16))", SMALL),
    ("fft.fft(x), fft.ifft(x, 4, 0, 'ortho'), fft.rfft2(x), fft.irfftn(x), fft.hfft(x)", TALL),
    ("fft.rfft(x), fft.ihfft(x), fft.irfft(x, 5), fft.fftn(x, (3, 4), (1, 0))", SMALL),
    ("fft.fft2(x), fft.fftshift(x), fft.ifftshift(x, 0), fft.fftfreq(len(x), x[0, 0])", INTEGERS),
    (
        "fft.rfft(x[:, np.arange(3)[:, None] * 2 + np.arange(3)]), x[1, :, [[0, 2], [1, 3]]]",
        SQUARE,
    ),
    ("x[0, np.array([[1, 3], [4, 6]]), ::2], x[..., np.array([[0, 1], [2, 4]])]", SQUARE),
    ("x[np.array([[1, 3], [3, 5]])]", TALL),
    ("fft.rfft(x * 1j)", TALL),
    ("fft.fft(x, 0)", TALL),
    (
        "np.einsum('ij,kj,k', x, x, x[:, 0]), np.einsum(x, [1, 0], x[:1], [1, 0], [0])",
        TALL,
    ),
    ("np.einsum('ij,jk', x > 1, x > 3), np.einsum('ii', x), np.einsum('ij->j', x > 3)", INTEGERS),
]


@pytest.mark.parametrize(("source", "x"), CASES, ids=[source[:40] for source, _ in CASES])
def test_like_numpy(source, x):
    check(eval(f"lambda x: ({source})", dict(NAMES)), x, scale=100)


def test_real_eigenvalues_have_no_dtype_to_trace():
    if np.linalg.eigvals(np.eye(2)).dtype.kind == "c":
        check(np.linalg.eigvals, INTEGERS, scale=100)
        return
    with pytest.raises(frit.TraceError, match="astype"):
        frit.compile(lambda x: np.linalg.eigvals(x))(INTEGERS)
