"""Matrices of order 3 are unrolled when they are compiled, and those of order 9 go to LAPACK."""

import math

import torch
from support import COMPLEX, Error, Sample, tensor

F64 = (torch.float64,)
DOUBLES = (torch.float64, torch.complex128)
EVERY = (torch.float32, torch.float64, *COMPLEX)


def unit(x):
    return torch.eye(*x.shape[-2:], dtype=x.dtype)


def invertible(*shape):
    """Well conditioned, but its largest elements are off the diagonal, so that rows are swapped."""
    return tensor(*shape, low=-1, high=1, view=lambda x: (x + 4 * unit(x)).roll(1, -2))


def dominant(*shape):
    return tensor(*shape, low=-1, high=1, view=lambda x: x + 4 * unit(x))


def positive(*shape):
    return tensor(*shape, low=-1, high=1, view=lambda x: x @ x.mH + 2 * unit(x))


def low_rank(*shape):
    return tensor(*shape, view=lambda x: torch.cat([x[..., :-1], x[..., :1]], -1))


def sample(op, *args, dtypes=F64, **kwargs):
    return Sample(
        op, *args, dtypes=dtypes, **{"tolerance": 1e-4 if dtypes is EVERY else 1e-10} | kwargs
    )


def least_squares(a, b, **options):
    """PyTorch's solution is part of a taller matrix, and its singular values have no gradient."""
    solution, residuals, rank, values = torch.linalg.lstsq(a, b, **options)
    dense = solution.mT.contiguous().mT if solution.ndim > 1 else solution.clone()
    return dense, residuals, rank, torch.linalg.svdvals(a) if values.numel() else values


def upper_factor(a, upper):
    """PyTorch's own gradient flips a part that depends on the diagonal's imaginary cotangent."""
    return torch.linalg.cholesky(a.mH, upper=not upper).conj().contiguous().mT.resolve_conj()


def inverse_from_upper(factor, upper):
    """PyTorch's gradient also reads the triangle that the op itself ignores."""
    return torch.cholesky_inverse(factor.triu(), upper)


def broadcast_ldl_solve(factors, pivots, b):
    """PyTorch does not broadcast the pivots, and reads past their end."""
    batch = torch.broadcast_shapes(factors.shape[:-2], b.shape[:-2])
    factors, pivots = factors.expand(*batch, -1, -1), pivots.expand(*batch, -1).contiguous()
    return torch.linalg.ldl_solve(factors, pivots, b)


GENERATOR = torch.Generator().manual_seed(0)
LU = {n: torch.linalg.lu_factor(torch.randn(2, n, n, generator=GENERATOR).double()) for n in (3, 9)}
COMPLEX_LU = torch.linalg.lu_factor(torch.randn(4, 4, generator=GENERATOR, dtype=torch.complex128))
LDL = torch.linalg.ldl_factor(torch.randn(2, 5, 5, generator=GENERATOR).double())
HERMITIAN_LDL = torch.linalg.ldl_factor(
    torch.randn(4, 4, generator=GENERATOR, dtype=torch.complex128), hermitian=True
)
SINGULAR = torch.tensor([[1.0, 2.0], [2.0, 4.0]], dtype=torch.float64)
NAN = torch.full((3, 3), math.nan, dtype=torch.float64)

SAMPLES = [
    sample("linalg_cholesky", positive(2, 9, 9), dtypes=EVERY),
    sample(
        "linalg_cholesky", positive(5, 3, 3), upper=True, dtypes=DOUBLES, reference=upper_factor
    ),
    sample("linalg_cholesky", tensor(2, 0, 0)),
    sample("linalg_cholesky_ex", positive(2, 2)),
    Error("linalg_cholesky", -SINGULAR),
    Error("linalg_cholesky", tensor(3, 4)),
    Error("linalg_cholesky", positive(3, 3), dtypes=(torch.float16, torch.int64)),
    sample("linalg_lu_factor", tensor(2, 9, 7)),
    sample("linalg_lu_factor", tensor(2, 3, 4)),
    sample("linalg_lu_factor_ex", tensor(3, 3)),
    Error("linalg_lu_factor", SINGULAR),
    sample("linalg_lu", tensor(2, 4, 3)),
    sample("linalg_lu", tensor(7, 9)),
    sample("lu_unpack", *LU[9]),
    sample("lu_unpack", *LU[3], False),
    Error("lu_unpack", LU[3][0], LU[3][1] + 3),
    sample("linalg_ldl_factor", tensor(2, 5, 5), dtypes=EVERY),
    sample("linalg_ldl_factor", tensor(70, 70), hermitian=True, dtypes=DOUBLES, tolerance=1e-8),
    sample("linalg_ldl_factor", tensor(2, 0, 0)),
    sample("linalg_ldl_factor_ex", SINGULAR),
    Error("linalg_ldl_factor", SINGULAR),
    sample("linalg_ldl_solve", *LDL, tensor(3, 1, 5, 2), reference=broadcast_ldl_solve),
    sample("linalg_ldl_solve", *HERMITIAN_LDL, tensor(4, 3), hermitian=True, dtypes=DOUBLES[1:]),
    Error("linalg_ldl_solve", LDL[0], LDL[1] + 9, tensor(5, 2)),
    sample("linalg_polar", tensor(2, 5, 3), dtypes=EVERY, recent=True),
    sample("linalg_polar", tensor(3, 3, view=unit), recent=True),
    Error("linalg_polar", tensor(3, 5), recent=True),
    sample("linalg_qr", tensor(2, 5, 3), dtypes=DOUBLES),
    sample("linalg_qr", tensor(5, 3), "complete"),
    sample("linalg_qr", tensor(3, 5), "r"),
    sample("linalg_qr", tensor(3, 0), "complete"),
    Error("linalg_qr", tensor(3, 3), "raw"),
    sample("geqrf", tensor(2, 4, 3)),
    sample(
        "linalg_householder_product", tensor(2, 5, 3), tensor(2, 2, low=0, high=1), dtypes=DOUBLES
    ),
    Error("linalg_householder_product", tensor(3, 5), tensor(2)),
    sample("ormqr", tensor(4, 3), tensor(3, low=0, high=1), tensor(4, 2)),
    sample("ormqr", tensor(4, 3), tensor(3), tensor(2, 4), False, True, dtypes=DOUBLES[1:]),
    # The vectors are not unique, so test_linalg.py checks their values.
    sample("linalg_eigh", tensor(2, 4, 4), values=False, dtypes=DOUBLES),
    sample("linalg_eig", tensor(2, 4, 4), values=False),
    sample("linalg_eigvals", tensor(4, 4, view=torch.triu), dtypes=DOUBLES),
    sample("linalg_svd", tensor(2, 4, 3), values=False),
    sample("linalg_svd", tensor(3, 4), False, values=False, dtypes=COMPLEX[:1]),
    sample("linalg_eigvalsh", tensor(2, 5, 5), dtypes=EVERY),
    sample("linalg_eigvalsh", tensor(5, 5), "U", dtypes=DOUBLES[1:]),
    sample("linalg_svdvals", tensor(2, 3, 5), dtypes=EVERY),
    sample("linalg_svdvals", tensor(0, 3)),
    Error("linalg_eig", NAN),
    Error("linalg_svdvals", NAN),
    sample("linalg_solve", invertible(2, 9, 9), tensor(2, 9, 2), dtypes=EVERY),
    sample("linalg_solve", invertible(2, 1, 3, 3), tensor(1, 4, 3, 2)),
    sample("linalg_solve", invertible(2, 3, 3), tensor(2, 3)),
    sample("linalg_solve", invertible(9, 9), tensor(2, 4, 9), left=False, dtypes=DOUBLES),
    sample("linalg_solve", tensor(0, 0), tensor(0, 2)),
    sample("linalg_solve_ex", invertible(2, 2, 2), tensor(2)),
    Error("linalg_solve", SINGULAR, SINGULAR),
    Error("linalg_solve", invertible(3, 3), tensor(4, 2)),
    sample("linalg_solve_triangular", dominant(9, 9), tensor(2, 9, 20), upper=True, dtypes=EVERY),
    sample("linalg_solve_triangular", dominant(3, 3), tensor(2, 3), upper=False, left=False),
    sample(
        "linalg_solve_triangular", tensor(2, 3, 3), tensor(3, 8), upper=False, unitriangular=True
    ),
    sample("linalg_lu_solve", *LU[3], tensor(3, 2)),
    sample("linalg_lu_solve", *LU[9], tensor(2, 9, 2), adjoint=True),
    sample("linalg_lu_solve", *COMPLEX_LU, tensor(2, 4), left=False, dtypes=DOUBLES[1:]),
    sample("cholesky_solve", tensor(2, 3, 2), dominant(3, 3)),
    sample(
        "cholesky_solve",
        tensor(9, 2),
        tensor(9, 9, view=lambda x: x.triu(1) + 9 * unit(x)),
        True,
        dtypes=DOUBLES[1:],
    ),
    sample("cholesky_inverse", dominant(2, 3, 3), True, reference=inverse_from_upper),
    sample("linalg_inv", invertible(7, 3, 3)),
    sample("linalg_inv", invertible(9, 9), dtypes=DOUBLES),
    sample("linalg_inv_ex", invertible(1, 1)),
    Error("linalg_inv", SINGULAR),
    sample("linalg_det", tensor(7, 3, 3), dtypes=DOUBLES),
    sample("linalg_det", tensor(9, 9)),
    sample("linalg_det", tensor(2, 0, 0)),
    sample("linalg_slogdet", tensor(3, 9, 9), dtypes=DOUBLES),
    sample("linalg_slogdet", SINGULAR),
    sample("logdet", tensor(6, 2, 2), dtypes=DOUBLES),
    sample("linalg_tensorinv", tensor(2, 4, 8)),
    sample("linalg_tensorsolve", tensor(8, 2, 4), tensor(2, 4), [0]),
    sample("linalg_pinv", low_rank(2, 5, 3), dtypes=DOUBLES),
    sample("linalg_pinv", tensor(4, 4), rtol=0.3, hermitian=True),
    sample("linalg_pinv", tensor(0, 3)),
    sample("linalg_matrix_rank", low_rank(2, 5, 3)),
    sample("linalg_matrix_rank", tensor(4, 4), atol=3.0, hermitian=True),
    sample("linalg_lstsq", low_rank(5, 3), tensor(5), reference=least_squares),
    sample(
        "linalg_lstsq", tensor(2, 5, 3), tensor(2, 5, 2), driver="gelsd", reference=least_squares
    ),
    sample(
        "linalg_lstsq",
        tensor(3, 5),
        tensor(3, 2),
        driver="gels",
        reference=least_squares,
        dtypes=DOUBLES[1:],
    ),
    Error("linalg_lstsq", tensor(5, 3), tensor(4, 2)),
    *(sample("linalg_matrix_norm", tensor(2, 3, 4), order) for order in ("fro", "nuc", -2, 1)),
    sample("linalg_matrix_norm", tensor(2, 3, 4), math.inf, (2, 0), True, dtypes=DOUBLES),
    Error("linalg_matrix_norm", tensor(3, 4), 3),
    sample("linalg_norm", tensor(2, 3, 4)),
    sample("linalg_norm", tensor(3, 4), -1),
    sample("linalg_norm", tensor(3, 4), 3, 1),
    Error("linalg_norm", tensor(2, 3, 4), 2),
    sample("linalg_cond", tensor(2, 3, 4)),
    sample("linalg_cond", tensor(2, 3, 3), "fro"),
    sample("linalg_cond", SINGULAR, 1),
    sample("linalg_matrix_exp", tensor(2, 4, 4, low=-1, high=1), dtypes=EVERY),
    sample("linalg_matrix_exp", tensor(20, 20)),
    sample("linalg_matrix_exp", NAN),
    sample("linalg_matrix_sqrth", positive(2, 4, 4), dtypes=EVERY, recent=True),
    sample("linalg_matrix_sqrth", tensor(0, 0), recent=True),
    *(sample("linalg_matrix_power", invertible(2, 3, 3), n) for n in (-2, 0, 5)),
    sample("linalg_matrix_power", tensor(3, 3), 3, dtypes=(torch.int64,)),
]
