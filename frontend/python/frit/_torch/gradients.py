"""What PyTorch code says about gradients, inside a function that frit differentiates."""

import contextlib
import contextvars
from collections.abc import Iterator

import torch

from frit import Tensor, UnsupportedError
from frit._torch.context import setting

# Whether grad mode was on around the outermost such function, or None outside one.
_AROUND: contextvars.ContextVar[bool | None] = contextvars.ContextVar("grad mode", default=None)


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """As in `torch.func`, a `no_grad` around the transform does not reach inside it."""
    token = _AROUND.set(autograd_is_on())
    try:
        with torch.enable_grad():
            yield
    finally:
        _AROUND.reset(token)


def is_differentiating() -> bool:
    return _AROUND.get() is not None


def autograd_is_on() -> bool:
    """Whether PyTorch itself would record the ops for a backward pass."""
    return _AROUND.get() is not False and bool(setting(torch.is_grad_enabled))


def detached(traced: Tensor) -> Tensor:
    return traced.detach() if is_differentiating() else traced


def stops_gradients() -> bool:
    """Whether the op that is being traced is under a `no_grad`."""
    if not is_differentiating() or torch.is_grad_enabled():
        return False
    # Unlike `no_grad`, the forward pass of such a function turns forward mode off too.
    if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
        raise UnsupportedError(
            "frit cannot differentiate a torch.autograd.Function; write it with frit.custom_vjp"
        )
    return True


def sinc(x: torch.Tensor) -> torch.Tensor:
    """At 0, it is the start of its series, which has the right first and second derivatives."""
    angle = torch.pi * x
    divisor = torch.where(x == 0, 1, angle)
    return torch.where(x == 0, 1 - angle * angle / 6, divisor.sin() / divisor)
