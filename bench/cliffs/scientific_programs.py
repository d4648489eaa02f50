"""Programs that factor matrices, take Fourier transforms or count values."""

import torch
from program import Input, Programs, case, family, real, then, unit
from torch import Tensor, complex64, fft, float64, linalg


def definite(*batch: int, side: int, dtype: torch.dtype = torch.float32) -> Input:
    """Symmetric matrices whose eigenvalues lie between 1 and about 5."""
    roots = real(*batch, side, side, dtype=dtype)
    return then(roots, lambda x: x @ x.mT / side + torch.eye(side, dtype=dtype))


@family
def factorisations(n: int) -> Programs:
    for side, count in ((3, 5000), (12, 300), (150, 1)):
        matrices = definite(count * n, side=side)
        also = "grad" * (side == 12)
        yield case(f"solve_{side}", linalg.solve, matrices, real(count * n, side, 2), also=also)
        yield case(f"cholesky_{side}", linalg.cholesky, matrices)
        yield case(f"inverse_{side}", linalg.inv, matrices)
    yield case("log_determinant", linalg.slogdet, definite(300 * n, side=12), also="sym")
    yield case("eigenvalues", linalg.eigvalsh, definite(n, side=100, dtype=float64))
    yield case("singular_values", linalg.svdvals, real(20 * n, 40, 17, dtype=float64))
    yield case("qr", lambda x: linalg.qr(x).R.abs(), real(1000 * n, 31, dtype=float64))


@family
def fourier(n: int) -> Programs:
    def spectrogram(x: Tensor, window: Tensor) -> Tensor:
        return torch.stft(x, 400, 160, window=window, return_complex=True).abs()

    def convolve(x: Tensor, filters: Tensor) -> Tensor:
        return fft.irfft(fft.rfft(x, 2048) * fft.rfft(filters, 2048))

    for length in (16, 1024, 1009):
        yield case(
            f"complex_{length}", fft.fft, real(100_000 * n // length, length, dtype=complex64)
        )
    yield case("real", fft.rfft, real(200 * n, 1000), also="sym")
    yield case("long", fft.rfft, real(200_000 * n))
    yield case("images", fft.rfft2, real(4 * n, 240, 250))
    yield case("spectrogram", spectrogram, real(4 * n, 32_000), unit(400))
    yield case("convolve", convolve, real(64 * n, 1024), real(1024), also="grad")


@family
def counts(n: int) -> Programs:
    def segments(how: str, x: Tensor, offsets: Tensor) -> Tensor:
        return torch.segment_reduce(x, how, offsets=offsets)

    def offsets() -> Tensor:
        return torch.linspace(0, 1, 500 * n).square().mul(10_000 * n).long()

    yield case("histogram", lambda x: torch.histc(x, 64, 0, 1), unit(300_000 * n))
    yield case("segment_sum", lambda *xs: segments("sum", *xs), real(10_000 * n, 48), offsets)
    yield case("segment_max", lambda *xs: segments("max", *xs), real(10_000 * n), offsets)
