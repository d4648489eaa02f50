"""Linear algebra and FFTs in PyTorch code, with the fallback off."""

import pytest
import torch
from checks import check, check_gradients, compiled

import frit

linalg, fft = torch.linalg, torch.fft


def matrices(*shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return values + 3 * torch.eye(*shape[-2:])


def factorisations(a):
    positive = a @ a.mT
    return (
        *(linalg.inv(a), linalg.solve(a, a[0].T), linalg.cholesky(positive), linalg.det(a)),
        *(linalg.slogdet(a.mT), linalg.lu(a), linalg.qr(a), linalg.eigvalsh(positive)),
        *(linalg.svdvals(a), linalg.pinv(a), linalg.matrix_rank(a), linalg.matrix_exp(a / 9)),
        *(linalg.lu_solve(*linalg.lu_factor(a), a.mT), torch.cholesky_solve(a, a)),
    )


def transforms(x):
    window = torch.hann_window(4, dtype=x.dtype)
    return (
        *(fft.rfft(x, norm="ortho"), fft.irfft2(x), fft.ifftn(x), fft.hfft(x, 5, 1), fft.ihfft(x)),
        torch.stft(x[0], 4, window=window, return_complex=True),
    )


@pytest.mark.parametrize("function", [factorisations, transforms])
def test_like_eager(function):
    x = matrices(2, 7, 7)
    check(function, x)
    torch.testing.assert_close(frit.compile(function)(x), function(x))


def test_the_backward_pass_gets_the_factors_that_it_expects():
    def function(a):
        terms = (
            linalg.det(a),
            linalg.det(a.mT * 2),
            linalg.slogdet(a)[1],
            fft.rfft(a).abs()[:, 0, 1],
        )
        return torch.stack(terms) + linalg.solve(a, a[0, 0])[:, 0]

    check_gradients(function, matrices(2, 7, 7) / 3)


def test_a_singular_matrix_raises_pytorchs_error():
    def inverse(a):
        return linalg.inv(a)

    for function in (compiled(inverse), frit.compile(inverse)):
        with pytest.raises(linalg.LinAlgError, match="singular"):
            function(torch.ones(2, 2))


def test_an_exported_model_keeps_its_error(tmp_path):
    class Inverse(torch.nn.Module):
        def forward(self, a):
            return linalg.inv(a)

    a = matrices(7, 7)
    frit.export(Inverse(), (a,), tmp_path / "inverse.frit")
    model = frit.load(tmp_path / "inverse.frit")
    torch.testing.assert_close(model(a), linalg.inv(a))
    with pytest.raises(frit.LinAlgError, match="singular"):
        model(torch.zeros_like(a))
