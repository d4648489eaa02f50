"""Gathers and scatters. ONNX's indices may count from the end."""

import math

import frit
from frit._onnx.ops.table import Numbers, Tensor, along, axis_of, lowers, ops
from frit._onnx.values import Value

COMBINING = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def from_front(indices: Tensor, size: int) -> Tensor:
    indices = indices.to(frit.int64)
    return ops.where(indices < 0, indices + size, indices)


@lowers("Gather")
def gather(x: Tensor, indices: Value, *, axis: int = 0) -> Tensor:
    if indices.array is not None and indices.array.size == 1:
        taken = ops.select(x, axis, indices.numbers()[0])
        for _ in indices.shape:
            taken = ops.unsqueeze(taken, axis_of(axis, x.ndim))
        return taken
    return ops.index(x, [indices.tensor().to(frit.int64)], [axis])


@lowers("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return ops.gather(x, axis, from_front(indices, x.shape[axis]))


@lowers("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    rank = indices.ndim - 1
    batch = [along(ops.arange(x.shape[axis]), axis, rank) for axis in range(batch_dims)]
    return ops.index(x, [*batch, *ops.unbind(indices, -1)])


@lowers("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    indices = from_front(indices, x.shape[axis])
    if reduction == "none":
        return ops.scatter(x, axis, indices, updates)
    return ops.scatter_reduce(x, axis, indices, updates, COMBINING[reduction])


@lowers("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    coordinates = ops.unbind(indices, -1)
    if reduction in ("none", "add"):
        return ops.index_put(x, coordinates, updates, reduction == "add")
    indexed, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    rows = ops.flatten(ops.index(ops.arange(math.prod(indexed)).reshape(indexed), coordinates))
    flat, updates = x.reshape([math.prod(indexed), *rest]), updates.reshape([len(rows), *rest])
    return ops.index_reduce(flat, 0, rows, updates, COMBINING[reduction]).reshape(x.shape)


@lowers("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    places = along(ops.arange(update.shape[axis]), axis, cache.ndim)
    if starts is not None:
        places = places + along(starts, 0, cache.ndim)
    if mode == "circular":
        places = places % cache.shape[axis]
    return ops.scatter(cache, axis, ops.expand(places, update.shape), update)


@lowers("OneHot")
def one_hot(indices: Tensor, depth: Numbers, values: Tensor, *, axis: int = -1) -> Tensor:
    count = int(depth[0]) if isinstance(depth[0], float) else depth[0]
    axis = axis_of(axis, indices.ndim + 1)
    classes = along(ops.arange(count), axis, indices.ndim + 1)
    return ops.where(
        ops.unsqueeze(from_front(indices, count), axis) == classes, values[1], values[0]
    )


@lowers("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    times = along(ops.arange(x.shape[time_axis]), time_axis, x.ndim)
    lengths = along(lengths.to(frit.int64), batch_axis, x.ndim)
    sources = ops.where(times < lengths, lengths - 1 - times, times)
    return ops.gather(x, time_axis, ops.expand(sources, x.shape))


@lowers("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return ops.nonzero(x).T


@lowers("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    source = ops.flatten(x) if axis is None else x
    return ops.index_select(source, axis or 0, ops.nonzero(condition)[:, 0])
