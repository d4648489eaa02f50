"""Keeps `interpolate` whole, so that frit can resample one axis at a time.

PyTorch would capture a gather for each corner of a pixel, and its gradient as that many scatters.
It decomposes its own ops before any backend sees them, so the call becomes an op of frit's.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

# How each mode's ATen ops are named, but for their rank.
STEMS = {
    "nearest": "upsample_nearest",
    "nearest-exact": "_upsample_nearest_exact",
    **{mode: f"upsample_{mode}" for mode in ("linear", "bilinear", "trilinear", "bicubic")},
}


def resize(input: Tensor, size: list[int], mode: str, align_corners: bool | None) -> Tensor:
    result = F.interpolate(input, size, mode=mode, align_corners=align_corners)
    return result.contiguous(memory_format=suggest_memory_format(input))


def resize_backward(
    input: Tensor, size: list[int], mode: str, align_corners: bool | None
) -> Tensor:
    """From the gradient of the result, to that of a tensor whose last axes had `size`."""
    op = getattr(torch.ops.aten, f"{STEMS[mode]}{len(size)}d_backward")
    alignment = [] if mode.startswith("nearest") else [bool(align_corners)]
    result = op(input, input.shape[2:], [*input.shape[:2], *size], *alignment)
    return result.contiguous(memory_format=suggest_memory_format(input))


def resized_type(input: Tensor, size: list[int], mode: str, align_corners: bool | None) -> Tensor:
    sizes, layout = [*input.shape[:2], *size], suggest_memory_format(input)
    return torch.empty(sizes, dtype=input.dtype, device=input.device, memory_format=layout)


def define(name: str, function: Callable[..., Tensor]) -> Any:
    schema = "(Tensor input, SymInt[] size, str mode, bool? align_corners) -> Tensor"
    op = torch.library.custom_op(name, function, mutates_args=(), schema=schema)
    op.register_fake(resized_type)
    return op


RESIZE = define("frit::interpolate", resize)
# Some of ATen's own gradients cannot be traced with symbolic sizes.
RESIZE_BACKWARD = define("frit::interpolate_backward", resize_backward)


def remember_call(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    input, _, *settings = inputs
    ctx.arguments = list(input.shape[2:]), *settings


def gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return RESIZE_BACKWARD(gradient, *ctx.arguments), None, None, None


RESIZE.register_autograd(gradients, setup_context=remember_call)


def is_plain(input: Tensor) -> bool:
    """Whether no subclass, transform or autocast would need a rule of its own for the op."""
    return (
        type(input) is FunctionalTensor
        and input.is_floating_point()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        and not torch.is_autocast_enabled(input.device.type)
    )


def result_size(input: Tensor, size: Any, scale_factor: Any) -> list[int] | None:
    """There is none if the factors say more than the sizes do, as fractions may."""
    given = scale_factor if size is None else size
    each = list(given) if isinstance(given, list | tuple) else [given] * (input.dim() - 2)
    if size is not None:
        return each if all(isinstance(length, int | torch.SymInt) for length in each) else None
    if all(isinstance(factor, int | float) and factor == int(factor) for factor in each):
        return [length * int(factor) for length, factor in zip(input.shape[2:], each, strict=True)]
    return None


def whole_interpolation(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor | None:
    """Takes the arguments of `F.interpolate`, and gives nothing if frit's op does not apply."""
    is_covered = mode in STEMS and not antialias and is_plain(input)
    sizes = result_size(input, size, scale_factor) if is_covered else None
    return RESIZE(input, sizes, mode, align_corners) if sizes else None
