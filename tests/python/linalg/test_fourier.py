"""Transforms of every kind of length, against NumPy's in double precision."""

import numpy as np
import pytest

import frit

# Every small length, then mixed radices, primes, a prime's multiple, and long rows.
LENGTHS = [*range(1, 40), 62, 74, 400, 441, 1009, 2 * 1009, 1 << 15, 3**9, 44_100, 65_537]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "order"), [(1, "C"), (5, "F"), (19, "C"), (19, "F")])
def test_any_length_is_within_the_stated_bound(dtype, rows, order):
    random = np.random.default_rng(rows)
    for n in (n for n in LENGTHS if n * rows < 400_000):
        real, imag = random.standard_normal((2, rows, n)).astype(dtype)
        for name in ("fft", "ifft", "rfft", "irfft"):
            x = np.array(real if name == "rfft" else real + 1j * imag, order=order)
            got = getattr(frit.fft, name)(frit.as_tensor(x), n).numpy()
            expected = getattr(np.fft, name)(x.astype(np.result_type(x, float)), n)
            bound = np.finfo(dtype).eps * (2 + np.log2(n)) * np.linalg.norm(expected)
            assert np.linalg.norm(got - expected) <= bound, (name, n)


def test_one_variant_serves_every_length():
    compiled = frit.compile(lambda x: np.fft.irfft(np.fft.rfft(x) * 2, x.shape[1]), dynamic=True)
    for shape in [(3, 8), (9, 37), (2, 250), (0, 5)]:
        x = np.random.default_rng(0).standard_normal(shape)
        np.testing.assert_allclose(compiled(x), 2 * x, atol=1e-13)
    assert compiled.stats().compiles == 1


def test_a_nan_stays_in_its_row():
    x = np.ones((7, 12), np.float32)
    x[2, 5] = np.nan
    spoiled = np.isnan(frit.fft.rfft(frit.as_tensor(x)).numpy()).any(1)
    assert spoiled.tolist() == [row == 2 for row in range(7)]


def test_istft_inverts_stft():
    def round_trip(x):
        options = {"hop_length": 30, "window": frit.hann_window(100)}
        spectra = frit.stft(x, 100, return_complex=True, **options)
        return frit.istft(spectra, 100, length=x.shape[-1], **options)

    x = frit.randn(2, 1003)
    assert (frit.compile(round_trip)(x) - x).abs().max() < 1e-5
