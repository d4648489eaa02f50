"""Resize, one axis at a time."""

import dataclasses
import math
from typing import Any

import numpy as np

import frit
from frit._onnx.ops.table import Numbers, Tensor, along, axis_of, lowers, ops, widened
from frit._onnx.values import Value


@dataclasses.dataclass
class Axis:
    position: int
    size: Any
    new_size: Any
    scale: Any
    # The part of the input that `tf_crop_and_resize` keeps, as fractions.
    start: float = 0.0
    end: float = 1.0

    def sources(self, transformation: str) -> Tensor:
        """For each element of the result, its coordinate in the input."""
        x = ops.arange(self.new_size, dtype=frit.float64)
        steps = frit.sym_max(self.new_size - 1, 1)
        centred = (x + 0.5) / self.scale - 0.5
        match transformation:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + (self.size - self.new_size / self.scale) / 2
            case "pytorch_half_pixel":
                return centred * frit.sym_min(self.new_size - 1, 1)
            case "tf_half_pixel_for_nn":
                return centred + 0.5
            case "asymmetric":
                return x / self.scale
            case "align_corners":
                return x * (self.size - 1) / steps
            case "tf_crop_and_resize":
                fractions = x / steps if self.new_size > 1 else x + 0.5
                return (self.start + fractions * (self.end - self.start)) * (self.size - 1)
        raise frit.UnsupportedError(f"frit has no transformation '{transformation}'")


ROUNDINGS = {
    "round_prefer_floor": lambda x: ops.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: ops.floor(x + 0.5),
    "floor": ops.floor,
    "ceil": ops.ceil,
}


def cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return ops.where(distance <= 1, near, ops.where(distance < 2, far, 0))


def scaled_size(size: Any, scale: float) -> Any:
    """A scale that is a simple fraction keeps a symbolic size symbolic."""
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= 64:
        return size * numerator // denominator
    return math.floor(np.float32(int(size)) * np.float32(scale))


def plan(x: Tensor, scales: Any, sizes: Any, axes: Any, policy: str) -> list[Axis]:
    positions = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    old = [x.shape[axis] for axis in positions]
    if not sizes:
        sizes = list(map(scaled_size, old, scales))
    else:
        scales = [new / size for new, size in zip(sizes, old, strict=True)]
        if policy != "stretch":
            scale = (min if policy == "not_larger" else max)(scales)
            scales, sizes = [scale] * len(old), [math.floor(size * scale + 0.5) for size in old]
    return [Axis(*each) for each in zip(positions, old, sizes, scales, strict=True)]


@lowers("Resize")
def resize(
    x: Tensor,
    roi: Value | None = None,
    scales: Numbers | None = None,
    sizes: Numbers | None = None,
    *,
    antialias: int = 0,
    axes: Numbers | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Tensor:
    if opset < 11 and roi is not None:
        return upsample(x, roi.numbers(), mode=mode)
    planned = plan(x, scales, sizes, axes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops and roi is not None:
        bounds = roi.numbers()
        for at, axis in enumerate(planned):
            axis.start, axis.end = bounds[at], bounds[len(planned) + at]

    def filtered(x: Tensor, axis: Axis, sources: Tensor) -> Tensor:
        # Against aliasing, the filter widens by as much as the axis shrinks.
        narrowing = min(float(axis.scale), 1.0) if antialias else 1.0
        reach = math.ceil({"linear": 1, "cubic": 2}[mode] / narrowing)
        taps = ops.floor(sources) + ops.arange(1 - reach, reach + 1)[:, None]
        distances = abs(taps - sources) * narrowing
        weights = cubic(distances, cubic_coeff_a) if mode == "cubic" else ops.relu(1 - distances)
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps < axis.size))
        if exclude_outside or antialias:
            weights = weights / weights.sum(0)
        pairs = zip(ops.unbind(taps), ops.unbind(weights.to(x.dtype)), strict=True)
        terms = [
            taken(x, axis, tap) * along(weight, axis.position, x.ndim) for tap, weight in pairs
        ]
        return sum(terms[1:], terms[0])

    result, is_outside = x if mode == "nearest" else widened(x), None
    for axis in planned:
        if axis.new_size == axis.size and axis.scale == 1 and (axis.start, axis.end) == (0, 1):
            continue
        sources = axis.sources(coordinate_transformation_mode)
        if mode == "nearest":
            result = taken(result, axis, ROUNDINGS[nearest_mode](sources))
        else:
            result = filtered(result, axis, sources)
        if crops:
            outside = along((sources < 0) | (sources > axis.size - 1), axis.position, x.ndim)
            is_outside = outside if is_outside is None else is_outside | outside
    if is_outside is not None:
        result = ops.where(is_outside, extrapolation_value, result)
    return result.to(x.dtype)


def taken(x: Tensor, axis: Axis, positions: Tensor) -> Tensor:
    return ops.index_select(x, axis.position, ops.clamp(positions.to(frit.int64), 0, axis.size - 1))


@lowers("Upsample")
def upsample(x: Tensor, scales: Numbers, *, mode: str = "nearest") -> Tensor:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(x, None, scales, mode=mode, opset=11, **settings)  # type: ignore[arg-type]
