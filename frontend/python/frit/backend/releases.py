"""The answers that differ between releases of PyTorch.

frit's own ops follow the newest release, but PyTorch code must give what the installed one gives.
So each function here asks the installed kernel, once. The faults of an older capture cannot be
asked about cheaply, so their remedies go by the version.
"""

import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

# Whether PyTorch is as new as the release that frit's own ops follow.
IS_RECENT = torch.__version__ >= "2.16"


@contextlib.contextmanager
def plain_eager() -> Iterator[None]:
    """Hides the calls from whatever is tracing or transforming."""
    with (
        torch._C._DisableTorchDispatch(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableFuncTorch(),
    ):
        yield


@functools.cache
def angle_sees_sign_of_zero() -> bool:
    """The angle of a real -0 is 0 in PyTorch 2.11, and pi in 2.16."""
    with plain_eager():
        return bool(torch.tensor(-0.0, dtype=torch.float32).angle() != 0)


@functools.cache
def antialiasing_misreads_one_column() -> bool:
    """If the result has one column, PyTorch 2.11 gives every row the value of the first."""
    with plain_eager():
        column = torch.arange(4, dtype=torch.float32).view(1, 1, 4, 1)
        rows = torch.ops.aten._upsample_bilinear2d_aa(column, [2, 1], False).flatten()
        return bool(rows[0] == rows[1])


@functools.cache
def rounds_to_halves_twice() -> bool:
    """PyTorch 2.11 takes f64 to f16 and bf16 through f32, and 2.16 rounds once."""
    with plain_eager():
        above_tie = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64, device="cpu")
        return bool(above_tie.half() == 1)


@functools.cache
def clamp_passes_gradient_at_bound() -> bool:
    """In PyTorch 2.11, an element that equals its bound gets the whole gradient."""

    def slope() -> bool:
        x = torch.zeros((), dtype=torch.float32, requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(min=0), x)[0] == 1)

    if IS_RECENT:
        return False  # To ask would start autograd's threads.
    # Autograd is off in a thread that is tracing.
    with ThreadPoolExecutor(1) as fresh:
        return fresh.submit(slope).result()
