"""What PyTorch code says about gradients, inside a function that frit differentiates."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import torch

from frit import Tensor, UnsupportedError
from frit._torch.context import setting

aten = torch.ops.aten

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


# PyTorch's decompositions of these ops have a derivative of NaN somewhere.


def celu(x: torch.Tensor, alpha: float = 1.0) -> Any:
    return aten.elu(x, alpha, 1.0, 1 / alpha)


def std_mean(
    x: torch.Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    return aten.std(x, dim, correction=correction, keepdim=keepdim), aten.mean(x, dim, keepdim)


def log_ndtr(x: torch.Tensor) -> torch.Tensor:
    is_low, scaled = x < -1, x * 0.5**0.5
    low, rest = torch.where(is_low, scaled, -1), torch.where(is_low, 0, scaled)
    of_low = (torch.special.erfcx(-low) / 2).log() - low * low
    return torch.where(is_low, of_low, (-rest.erfc() / 2).log1p())


def sinc(x: torch.Tensor) -> torch.Tensor:
    """At 0, it is the start of its series, which has the right first and second derivatives."""
    angle = torch.pi * x
    divisor = torch.where(x == 0, 1, angle)
    return torch.where(x == 0, 1 - angle * angle / 6, divisor.sin() / divisor)


def entr(x: torch.Tensor) -> torch.Tensor:
    """At 0, it is a square root, which has the same value and the same infinite derivatives."""
    at_zero, rest = torch.where(x == 0, x, 1), torch.where(x == 0, 1, x)
    of_rest = torch.where(x < 0, -torch.inf, -rest * rest.log())
    return torch.where(x == 0, at_zero.sqrt(), of_rest)


def clamp_closed_at_bounds(result: Any, x: Any, low: Any, high: Any) -> Any:
    """Gives `result`, which is detached, the gradient that `clamp` has in PyTorch 2.11."""
    low, high = -torch.inf if low is None else low, torch.inf if high is None else high
    chosen = torch.where((x >= low) & (x <= high), x, result)
    if torch.is_tensor(low):
        chosen = torch.where((x < low) & (low < high), low, chosen)
    if torch.is_tensor(high):
        chosen = torch.where((x > high) | (high < low), high, chosen)
    return torch.where(result.isnan(), result, chosen.to(result.dtype))


FORMS: dict[Any, Callable[..., Any]] = {
    aten.celu.default: celu,
    aten.std_mean.correction: std_mean,
    aten.special_log_ndtr.default: log_ndtr,
    aten.sinc.default: sinc,
    aten.special_entr.default: entr,
}
