"""Derivatives of factorisations and transforms, against PyTorch's, in both modes and of order two.

Each loss is the same whatever signs or phases a factorisation picks.
"""

import pytest
import torch

import frit


def hermitian(a):
    return a + a.conj().transpose(-2, -1)


def projected(values, vectors):
    return vectors * values.abs().sin().unsqueeze(-2) @ vectors.conj().transpose(-2, -1)


def polar(u, s, vh):
    k = s.shape[-1]
    return u[..., :k] * s.log().unsqueeze(-2) @ vh[..., :k, :]


SQUARE, TALL, WIDE = (2, 3, 3), (5, 3), (3, 5)
CASES = {
    "cholesky": (SQUARE, lambda m, a: m.linalg.cholesky(hermitian(a))),
    "solve": ((7, 7), lambda m, a: m.linalg.solve(a, a[:2].sin(), left=False)),
    "inv": (SQUARE, lambda m, a: m.linalg.inv(a)),
    "triangular": (SQUARE, lambda m, a: m.linalg.solve_triangular(a[0], a, upper=True)),
    "det": (SQUARE, lambda m, a: m.linalg.det(a)),
    "slogdet": (SQUARE, lambda m, a: sum(m.linalg.slogdet(a))),
    "lu_tall": (TALL, lambda m, a: m.linalg.lu_factor(a.flip(0))[0]),
    "lu_wide": (WIDE, lambda m, a: m.linalg.lu(a.flip(0))[2]),
    "qr_tall": (TALL, lambda m, a: m.cat(list(m.linalg.qr(a)))),
    "qr_wide": (WIDE, lambda m, a: m.cat(list(m.linalg.qr(a)), 1)),
    "eigh": (SQUARE, lambda m, a: projected(*m.linalg.eigh(hermitian(a)))),
    "eigvalsh": (SQUARE, lambda m, a: m.linalg.eigvalsh(hermitian(a))),
    "eig": (SQUARE, lambda m, a: projected(*m.linalg.eig(a))),
    "eigvals": (SQUARE, lambda m, a: m.linalg.eigvals(a).sin().sum(-1)),
    "svd_tall": (TALL, lambda m, a: polar(*m.linalg.svd(a))),
    "svd_wide": (WIDE, lambda m, a: polar(*m.linalg.svd(a, False))),
    "svdvals": (WIDE, lambda m, a: m.linalg.svdvals(a)),
    "pinv": (TALL, lambda m, a: m.linalg.pinv(a) + m.linalg.pinv(a.t()).t()),
    "matrix_exp": (SQUARE, lambda m, a: m.linalg.matrix_exp(a / 4)),
    "fft": (WIDE, lambda m, a: m.fft.ifft2(a) + m.fft.fft(a, norm="ortho")),
    "rfft": ((4, 5), lambda m, a: m.fft.rfft(a.real).t() + m.fft.rfft(a.real, dim=0)[:, :4]),
    "irfft": ((4, 3), lambda m, a: m.fft.irfft(a, 4) + m.fft.irfft(a, 5)[:, 1:]),
}


def matrices(shape, dtype, seed):
    values = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    return values / 2 + torch.eye(*shape[-2:]) * (torch.arange(shape[-1]) + 2)


def derivatives(library, transforms, function, a, direction):
    def loss(a):
        result = function(library, a).reshape(-1)
        weights = (library.arange(result.shape[0], dtype=library.float64) + 1).sin()
        return (result * weights + 0.3 * result * result).real.sum()

    gradient, curvature = transforms.jvp(transforms.grad(loss), (a,), (direction,))
    slope = transforms.jvp(loss, (a,), (direction,))[1]
    batched = transforms.vmap(loss)(library.stack([a, direction]))
    return gradient, curvature, slope, batched


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("name", CASES)
def test_like_pytorch(name, dtype):
    shape, function = CASES[name]
    a, direction = matrices(shape, dtype, 0), matrices(shape, dtype, 1)
    ours = derivatives(frit, frit, function, frit.as_tensor(a), frit.as_tensor(direction))
    expected = derivatives(torch, torch.func, function, a, direction)
    torch.testing.assert_close([each.torch() for each in ours], list(expected))


def test_degenerate_matrices_have_gradients():
    singular = frit.tensor([[1.0, 2.0], [2.0, 4.0]])
    cofactors = frit.grad(frit.linalg.det)(singular)
    torch.testing.assert_close(cofactors.torch(), torch.tensor([[4.0, -2.0], [-2.0, 1.0]]))
    identity = frit.eye(3)
    assert frit.grad(lambda a: frit.linalg.pinv(a).sum())(identity).tolist() == [[-1] * 3] * 3
    nuclear = frit.grad(lambda a: frit.linalg.matrix_norm(a, "nuc"))
    assert nuclear(identity).tolist() == identity.tolist()


def test_the_gradient_of_a_solve_reuses_its_factors():
    gradient = frit.compile(frit.grad(lambda a, b: frit.linalg.solve(a, b).sum()))
    gradient(frit.randn(9, 9), frit.randn(9))
    assert gradient.dump("loops").count("= lu(") == 1


def test_vmap_factors_a_shared_matrix_once():
    a, sides = frit.randn(9, 9) + 5 * frit.eye(9), frit.randn(4, 9)
    solve_each = frit.compile(frit.vmap(lambda b: frit.linalg.solve(a, b)))
    assert (solve_each(sides) @ a.t() - sides).abs().max() < 1e-4
    assert "f32[4, 9, 9]" not in solve_each.dump("decomposed")


@pytest.mark.parametrize("op", [frit.geqrf, lambda a: frit.linalg.qr(a, "complete")])
def test_what_has_no_derivative_says_so(op):
    with pytest.raises(frit.UnsupportedError, match="no derivative"):
        frit.grad(lambda a: op(a)[0].sum())(frit.randn(4, 2))
