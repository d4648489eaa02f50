"""Linear resizing as eager does it.

PyTorch captures it as `a + (b - a) * t`, which makes NaN of an infinity, and applies a factor even
to an axis whose size stays the same. Eager weighs `a` and `b`, and leaves such an axis alone.
"""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx
from torch._prims_common import suggest_memory_format

from frit.backend.aten.nodes import aten
from frit.backend.repairs.interpolation import whole_interpolation

LINEAR_MODES = ("linear", "bilinear", "trilinear")
LINEAR_OPS = (aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_trilinear3d)
SIGNATURE = inspect.signature(F.interpolate)

# The positions that an axis of results reads, and their weights.
Tap = tuple[torch.Tensor, torch.Tensor]


def taps_along(input: torch.Tensor, axis: int, count: int, aligned: bool, factor: Any) -> list[Tap]:
    size = input.size(axis)
    dtype = torch.promote_types(input.dtype, torch.float32)

    def real(number: Any) -> torch.Tensor:
        return torch.scalar_tensor(number, dtype=dtype, device=input.device)

    places = torch.arange(count, device=input.device).view(-1, *[1] * (input.dim() - 1 - axis))
    if aligned:
        points = places.to(dtype) * (real(size - 1) / real(torch.sym_max(count - 1, 1)))
    else:
        step = real(size) / real(count) if factor is None else real(1 / factor)
        points = ((places.to(dtype) + 0.5) * step - 0.5).clamp(min=0)
    is_kept = real(size - count) == 0
    points = torch.where(is_kept, places.to(dtype), points)
    below = points.long().clamp(max=size - 1)
    above = (below + ~is_kept).clamp(max=size - 1)
    fraction = (points - below).clamp(0, 1)
    return [(below, 1 - fraction), (above, fraction)]


def resize(
    input: torch.Tensor, sizes: Sequence[int], aligned: bool, factors: Sequence[Any] | None
) -> torch.Tensor:
    taps = [
        taps_along(input, axis, count, aligned, factors[axis - 2] if factors else None)
        for axis, count in enumerate(sizes, 2)
    ]
    terms = [
        aten._unsafe_index(input, [None, None, *(positions for positions, _ in corner)])
        for corner in itertools.product(*taps)
    ]
    for (_, first), (_, second) in reversed(taps):
        terms = [a * first + b * second for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def resized_like(
    captured: torch.Tensor, input: torch.Tensor, aligned: bool, factors: Sequence[Any] | None
) -> torch.Tensor:
    """PyTorch's own result gives the sizes, dtype and layout, and is then dead code."""
    if not input.is_floating_point():
        return captured
    result = resize(input, captured.shape[2:], aligned, factors).to(captured.dtype)
    return result.contiguous(memory_format=suggest_memory_format(captured))


def interpolate(*args: Any, **kwargs: Any) -> torch.Tensor:
    if (whole := whole_interpolation(*args, **kwargs)) is not None:
        return whole
    given = SIGNATURE.bind(*args, **kwargs).arguments
    captured: torch.Tensor = F.interpolate(*args, **kwargs)
    if captured.dim() == 3 and given.get("mode") != "area":
        captured = captured.contiguous()  # A captured gather would follow the input's strides.
    if given.get("mode") not in LINEAR_MODES or given.get("antialias"):
        return captured
    factors = None if given.get("recompute_scale_factor") else given.get("scale_factor")
    if factors is not None and not isinstance(factors, list | tuple):
        factors = [factors] * (captured.dim() - 2)
    return resized_like(captured, given["input"], bool(given.get("align_corners")), factors)


def repaired(op: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def upsample(input: torch.Tensor, size: Any, aligned: bool, *factors: Any) -> torch.Tensor:
        # The factors come in one list, or else one for each axis, and those may be left out.
        each = factors[0] if factors and isinstance(factors[0], list | tuple) else factors
        captured = op(input, size, aligned, *factors)
        return resized_like(captured, input, aligned, [*each, None, None, None])

    return upsample


def repair_resizing(graph: fx.Graph) -> None:
    names = [op.__name__ for op in LINEAR_OPS]
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        if node.target is F.interpolate:
            node.target = interpolate
        elif getattr(node.target, "__name__", "").partition(".")[0] in names and not node.kwargs:
            node.target = repaired(node.target)
