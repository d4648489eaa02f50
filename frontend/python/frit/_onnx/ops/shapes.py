"""Ops that make, measure, rearrange, join or cut tensors."""

import math
from typing import Any

import numpy as np

import frit
from frit._onnx.dtypes import dtype_for
from frit._onnx.ops.table import Numbers, Tensor, axis_of, lowers, ops
from frit._onnx.values import Value, is_symbolic

# Exporters write "to the end" as the largest integer of 32 or 64 bits.
UNBOUNDED = 2**31 - 1


@lowers("Constant")
def constant(
    *,
    value: Value | None = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Value:
    if value_float is not None or value_floats is not None:
        return Value.constant(np.array(value_floats if value_float is None else value_float, "f4"))
    return value or Value.constant(np.array(value_ints if value_int is None else value_int, "i8"))


@lowers("ConstantOfShape")
def constant_of_shape(shape: Numbers, *, value: Value | None = None) -> Tensor:
    return ops.zeros(shape) if value is None else ops.expand(value.tensor().reshape([]), shape)


@lowers("Range")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Tensor:
    (first,), (last,), (step,) = start.numbers(), limit.numbers(), delta.numbers()
    if start.dtype.is_floating_point:
        count = math.ceil((last - first) / step)
    else:
        count = -((first - last) // step)
    steps = ops.arange(frit.sym_max(count, 0))
    return (first + (steps.to(frit.float64) if type(step) is float else steps) * step).to(
        start.dtype
    )


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = map(ops.arange, x.shape)
    return (rows[:, None] + k == columns).to(dtype_for(dtype) if dtype else x.dtype)


@lowers("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    sizes = x.shape[start:end]
    return Value.of_numbers(sizes, [len(sizes)], frit.int64)


@lowers("Size")
def size_of(x: Value) -> Value:
    return Value.of_numbers([math.prod(x.shape)], [], frit.int64)


@lowers("Reshape")
def reshape(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    def size_at(axis: int, size: Any) -> Any:
        # A 0 stands for the input's size. Where that is the same, asking would only add a guard.
        if (
            allowzero
            or axis >= x.ndim
            or (not is_symbolic(size - x.shape[axis]) and is_symbolic(size))
        ):
            return size
        try:
            return x.shape[axis] if size == 0 else size
        except frit.TraceError:  # It depends on data.
            return size

    return x.reshape([size_at(axis, size) for axis, size in enumerate(shape)])


@lowers("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@lowers("Squeeze")
def squeeze(x: Tensor, axes: Numbers | None = None) -> Tensor:
    if not axes:
        return x.reshape([size for size in x.shape if size != 1])
    chosen = {axis_of(axis, x.ndim) for axis in axes}
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in chosen])


@lowers("Unsqueeze")
def unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    for axis in sorted(axis_of(axis, x.ndim + len(axes)) for axis in axes):
        x = ops.unsqueeze(x, axis)
    return x


@lowers("Transpose")
def transpose(x: Tensor, *, perm: Numbers | None = None) -> Tensor:
    return ops.permute(x, list(range(x.ndim))[::-1] if perm is None else perm)


@lowers("Expand")
def expand(x: Tensor, shape: Numbers) -> Tensor:
    own = [1] * (len(shape) - x.ndim) + list(x.shape)
    wanted = [1] * (x.ndim - len(shape)) + shape

    def broadcast(size: Any, target: Any) -> Any:
        # Constants are asked first, so that a symbolic size gets a guard only if it must.
        if not is_symbolic(size) and size == 1:
            return target
        if not is_symbolic(target) and target == 1:
            return size
        return size if size == target or target == 1 else target

    return ops.expand(x, list(map(broadcast, own, wanted)))


@lowers("Tile")
def tile(x: Tensor, repeats: Numbers) -> Tensor:
    return ops.repeat(x, repeats)


@lowers("Concat")
def concat(*pieces: Tensor, axis: int) -> Tensor:
    return ops.cat(list(pieces), axis)


@lowers("Split")
def split(
    x: Tensor, split: Numbers | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> Tensor:
    if not split:
        count, size = num_outputs or outputs, x.shape[axis]
        each = (size + count - 1) // count
        split = [each] * (count - 1) + [size - each * (count - 1)]
    return tuple(ops.split_with_sizes(x, split, axis))


@lowers("Slice")
def take_slice(
    x: Tensor,
    starts: Numbers,
    ends: Numbers,
    axes: Numbers | None = None,
    steps: Numbers | None = None,
) -> Tensor:
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = int(axes[at]) if axes else at, int(steps[at]) if steps else 1
        if step < 0:
            # Position p of the input is position -1 - p of its mirror image, from either end.
            x, step, size = ops.flip(x, [axis]), -step, x.shape[axis]
            start, end = frit.sym_min(-1 - start, size - 1), -1 - end
        is_open = not is_symbolic(end) and end >= UNBOUNDED
        x = ops.slice(x, axis, start, None if is_open else end, step)
    return x


@lowers("Pad")
def pad(
    x: Tensor,
    pads: Numbers,
    value: Tensor = None,
    axes: Numbers | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    chosen = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    sides = zip(chosen, pads[: len(chosen)], pads[len(chosen) :], strict=True)
    if isinstance(value, frit.Tensor):
        value = value.reshape([])
    for axis, before, after in sides:
        if not any(is_symbolic(amount) or amount != 0 for amount in (before, after)):
            continue
        if mode == "constant":
            # Elements are added first, since a negative amount may remove some of those.
            for side in (frit.sym_max, frit.sym_min):
                amounts = [0, 0] * (x.ndim - 1 - axis) + [side(before, 0), side(after, 0)]
                x = ops.pad(x, amounts, value=value)
        else:
            x = padded_with_own(x, axis, before, after, mode)
    return x


def padded_with_own(x: Tensor, axis: int, before: Any, after: Any, mode: str) -> Tensor:
    """A negative amount removes elements first, and the others may go round more than once."""
    size = x.shape[axis] + frit.sym_min(before, 0) + frit.sym_min(after, 0)
    x = ops.narrow(x, axis, frit.sym_max(-before, 0), size)
    positions = ops.arange(-frit.sym_max(before, 0), size + frit.sym_max(after, 0))
    if mode == "reflect":
        last = size - 1
        positions = last - abs(positions % frit.sym_max(2 * last, 1) - last)
    elif mode in ("edge", "wrap"):
        positions = ops.clamp(positions, 0, size - 1) if mode == "edge" else positions % size
    else:
        raise frit.UnsupportedError(f"frit has no mode '{mode}'")
    return ops.index_select(x, axis, positions)


@lowers("Trilu")
def trilu(x: Tensor, k: Numbers | None = None, *, upper: int = 1) -> Tensor:
    return (ops.triu if upper else ops.tril)(x, k[0] if k else 0)


@lowers("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, [blocksize, blocksize]
    if mode == "DCR":
        x = x.reshape([batch, *block, depth, height, width]).permute([0, 3, 4, 1, 5, 2])
    else:
        x = x.reshape([batch, depth, *block, height, width]).permute([0, 1, 4, 2, 5, 3])
    return x.reshape([batch, depth, height * blocksize, width * blocksize])


@lowers("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape([batch, channels, rows, blocksize, columns, blocksize])
    x = x.permute([0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return x.reshape([batch, channels * blocksize**2, rows, columns])
