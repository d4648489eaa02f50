"""Lowerings of the gradients of padding and upsampling. Each sends its terms back axis by axis."""

from typing import Any

from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import F32, I64, Lowering, lowers, widened

Taps = list[tuple[Value, Value]]


def sent_back(terms: Value, axis: int, size: int, positions: Value) -> Value:
    """Adds each slice to the nearest of `size` places."""
    sizes = list(terms.shape)
    sizes[axis] = size
    places = ops.clamp(ops.to(positions, I64), 0, size - 1)
    return ops.index_add(ops.zeros(sizes, dtype=terms.dtype), axis, places, terms)


@lowers(*(f"replication_pad{rank}d_backward" for rank in (1, 2, 3)))
@widened
def replication_pad_backward(grad_output: Value, input: Value, padding: list[int]) -> Value:
    total = grad_output
    for count, before in enumerate(padding[::2], 1):
        positions = ops.arange(total.shape[-count]) - before
        total = sent_back(total, -count, input.shape[-count], positions)
    return total


def source_points(
    mode: str, size: int, count: int, factor: float | None, aligned: bool, dtype: Any
) -> Value:
    """Where along an axis of `size` each of `count` results lies."""

    def real(number: float) -> Value:
        return ops.full([], number, dtype=dtype)

    places = ops.arange(count, dtype=dtype)
    if aligned:
        return places * (real(size - 1) / real(ops.sym_max(count - 1, 1)))
    step = real(1 / factor) if factor else real(size) / real(count)
    if mode == "nearest":
        return places * step
    if mode == "nearest-exact":
        return (places + 0.5) * step
    if mode == "cubic":
        return (places + 0.5) * step - 0.5
    return ops.where(real(size - count) == 0, places, ops.clamp((places + 0.5) * step - 0.5, 0))


def cubic_weight(distance: Value) -> Value:
    inner = (1.25 * distance - 2.25) * distance * distance + 1
    return ops.where(distance <= 1, inner, -0.75 * (distance - 1) * ops.square(distance - 2))


def taps_around(mode: str, points: Value) -> Taps:
    """The positions that the points read, and their weights."""
    below = ops.floor(points)
    fraction = points - below
    if mode == "linear":
        return [(below, 1 - fraction), (below + 1, fraction)]
    if mode == "cubic":
        return [(below + step, cubic_weight(ops.abs(fraction - step))) for step in (-1, 0, 1, 2)]
    return [(below, ops.ones_like(points))]


def upsampling_backward(mode: str) -> Lowering:
    @widened
    def backward(
        grad_output: Value,
        output_size: list[int],
        input_size: list[int],
        align_corners: bool = False,
        **factors: float | None,
    ) -> Value:
        total = grad_output
        dtype = F32 if mode.startswith("nearest") else total.dtype
        for axis, (count, factor) in enumerate(zip(output_size, factors.values(), strict=True), 2):
            size = input_size[axis]
            taps = taps_around(mode, source_points(mode, size, count, factor, align_corners, dtype))
            line = [count] + [1] * (total.ndim - 1 - axis)
            terms = ops.cat([total * ops.reshape(weights, line) for _, weights in taps], axis)
            total = sent_back(terms, axis, size, ops.cat([positions for positions, _ in taps]))
        return total

    return backward


for rank, prefix in ((1, ""), (2, "bi"), (3, "tri")):
    lowers(f"upsample_nearest{rank}d_backward")(upsampling_backward("nearest"))
    lowers(f"_upsample_nearest_exact{rank}d_backward")(upsampling_backward("nearest-exact"))
    lowers(f"upsample_{prefix}linear{rank}d_backward")(upsampling_backward("linear"))
lowers("upsample_bicubic2d_backward")(upsampling_backward("cubic"))
