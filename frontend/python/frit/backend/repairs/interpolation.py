"""Keeps `interpolate` whole, so that frit can resample one axis at a time.

PyTorch would capture a gather for each corner of a pixel, and its gradient as that many scatters.
It decomposes its own ops before any backend sees them, so the call becomes an op of frit's.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx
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


def resized_type(input: Tensor, size: list[int], mode: str, align_corners: bool | None) -> Tensor:
    sizes, layout = [*input.shape[:2], *size], suggest_memory_format(input)
    return torch.empty(sizes, dtype=input.dtype, device=input.device, memory_format=layout)


def remember_call(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.input_size, (ctx.size, ctx.mode, ctx.align_corners) = inputs[0].shape, inputs[1:]


def resize_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    op = getattr(torch.ops.aten, f"{STEMS[ctx.mode]}{len(ctx.size)}d_backward")
    alignment = [] if ctx.mode.startswith("nearest") else [bool(ctx.align_corners)]
    return op(gradient, ctx.size, ctx.input_size, *alignment), None, None, None


SCHEMA = "(Tensor input, SymInt[] size, str mode, bool? align_corners) -> Tensor"
RESIZE = torch.library.custom_op("frit::interpolate", resize, mutates_args=(), schema=SCHEMA)
RESIZE.register_fake(resized_type)
RESIZE.register_autograd(resize_backward, setup_context=remember_call)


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


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    is_covered = mode in STEMS and not antialias and is_plain(input)
    if is_covered and (sizes := result_size(input, size, scale_factor)):
        return RESIZE(input, sizes, mode, align_corners)
    return F.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )


def keep_interpolation_whole(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=F.interpolate):
        # The graph indexes its nodes by target, so the node is replaced and not changed.
        with graph.inserting_before(node):
            whole = graph.call_function(interpolate, node.args, node.kwargs)
        node.replace_all_uses_with(whole, propagate_meta=True)
        graph.erase_node(node)
