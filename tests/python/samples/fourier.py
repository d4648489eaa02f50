import torch
from support import COMPLEX, Error, Sample, tensor

REAL = (torch.float64,)
BOTH = (torch.float64, torch.complex128)
WINDOW = tensor(6, low=0.5, high=1, dtype=torch.float64)


def sample(op, *args, dtypes=REAL, **kwargs):
    return Sample(op, *args, dtypes=dtypes, **kwargs)


def contiguous(function):
    """For the transforms that PyTorch does in two steps, which leave an order of their own."""
    return lambda *args, **kwargs: function(*args, **kwargs).contiguous()


SAMPLES = [
    sample("fft_fft", tensor(3, 10), dtypes=(torch.float32, *COMPLEX, torch.int32), tolerance=1e-5),
    sample("fft_fft", tensor(7, 3), 9, 0, "ortho"),
    sample("fft_ifft", tensor(2, 37), dtypes=BOTH),
    sample("fft_rfft", tensor(5, 12), norm="forward"),
    sample("fft_rfft", tensor(9), 7),
    sample("fft_irfft", tensor(3, 5), dtypes=BOTH),
    sample("fft_irfft", tensor(3, 5), 11, dtypes=BOTH[1:]),
    sample("fft_hfft", tensor(3, 5), dtypes=BOTH[1:]),
    sample("fft_ihfft", tensor(3, 6)),
    *(sample(f"fft_{name}2", tensor(2, 3, 4)) for name in ("fft", "ifft", "rfft", "irfft")),
    *(sample(f"fft_{name}n", tensor(3, 4, 5), [2, 6]) for name in ("fft", "ifft", "rfft", "irfft")),
    sample("fft_hfft2", tensor(3, 4), dtypes=BOTH[1:], reference=contiguous(torch.fft.hfft2)),
    sample("fft_hfftn", tensor(3, 4), [-1, 5], reference=contiguous(torch.fft.hfftn)),
    sample("fft_ihfft2", tensor(3, 4), reference=contiguous(torch.fft.ihfft2)),
    sample("fft_ihfftn", tensor(3, 4), norm="ortho", reference=contiguous(torch.fft.ihfftn)),
    Error("fft_fft", tensor(3, 0)),
    Error("fft_fft", tensor(3), norm="both"),
    Error("fft_rfft", tensor(4), dtypes=COMPLEX[:1]),
    Error("fft_irfft", tensor(3, 1)),
    Error("fft_fftn", tensor(3, 4), dim=[0, 0]),
    Error("fft_fft2", tensor(3)),
    sample("fft_fftshift", tensor(3, 4)),
    sample("fft_ifftshift", tensor(3, 5), 1),
    sample("fft_fftfreq", 5, 0.5),
    sample("fft_rfftfreq", 6, dtype=torch.float64),
    sample("hann_window", 6),
    sample("hann_window", 1),
    sample("hamming_window", 5, False, dtype=torch.float64),
    sample("stft", tensor(2, 30), 8, 3, 6, WINDOW, return_complex=True),
    sample("stft", tensor(30), 6, 2, None, WINDOW, False, normalized=True, dtypes=BOTH[1:]),
    Error("stft", tensor(5), 8, center=False, return_complex=True),
    sample("istft", tensor(2, 5, 7), 8, 3, 6, WINDOW, dtypes=BOTH[1:]),
    sample(
        "istft", tensor(6, 7), 6, 2, None, WINDOW, length=9, return_complex=True, dtypes=BOTH[1:]
    ),
    Error("istft", tensor(4, 7), 6, 6, None, torch.hann_window(6), dtypes=COMPLEX[:1]),
]
