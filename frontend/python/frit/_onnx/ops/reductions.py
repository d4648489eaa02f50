"""Reductions, scans and selections along an axis."""

import math
from collections.abc import Callable
from typing import Any

import frit
from frit._onnx.ops.table import Numbers, Tensor, along, axis_of, lowers, ops, widened


def _bound_of(dtype: Any, sign: int) -> Any:
    if dtype.is_floating_point:
        return sign * math.inf
    bits = 8 * dtype.itemsize
    if dtype is frit.bool or dtype.name.startswith("u"):
        return 0 if sign < 0 else 1 if dtype is frit.bool else 2**bits - 1
    return -(2 ** (bits - 1)) if sign < 0 else 2 ** (bits - 1) - 1


def _extreme(reduce: Callable[..., Tensor], sign: int) -> Callable[[Tensor, list[int]], Tensor]:
    """The maximum of nothing is the lowest value, where frit's own raises."""

    def extreme(x: Tensor, axes: list[int]) -> Tensor:
        if all(x.shape[axis] != 0 for axis in axes):
            return reduce(x, axes, True)
        sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return ops.full(sizes, _bound_of(x.dtype, sign), dtype=x.dtype)

    return extreme


def _real(x: Tensor) -> Tensor:
    return widened(x) if x.dtype.is_floating_point else x.to(frit.float64)


def _mean(x: Tensor, axes: list[int]) -> Tensor:
    if x.dtype.is_floating_point:
        return ops.mean(x, axes, True)
    count = math.prod(x.shape[axis] for axis in axes)
    return ops.div(ops.sum(x, axes, True), count, rounding_mode="trunc")


# Each keeps the axes, and may give a wider dtype.
REDUCTIONS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "ReduceL1": lambda x, axes: ops.sum(abs(x), axes, True),
    "ReduceL2": lambda x, axes: ops.sqrt(ops.sum(ops.square(_real(x)), axes, True)),
    "ReduceLogSum": lambda x, axes: ops.log(ops.sum(_real(x), axes, True)),
    "ReduceLogSumExp": lambda x, axes: ops.logsumexp(_real(x), axes, True),
    "ReduceMax": _extreme(ops.amax, -1),
    "ReduceMean": _mean,
    "ReduceMin": _extreme(ops.amin, 1),
    "ReduceProd": lambda x, axes: ops.prod(x, axes, True),
    "ReduceSum": lambda x, axes: ops.sum(x, axes, True),
    "ReduceSumSquare": lambda x, axes: ops.sum(x * x, axes, True),
}


def _reduction(reduce: Callable[[Tensor, list[int]], Tensor]) -> Callable[..., Tensor]:
    def lowering(
        x: Tensor, axes: Numbers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if x.ndim == 0 or (not axes and noop_with_empty_axes):
            return reduce(x[..., None], [x.ndim])[..., 0].to(x.dtype)
        chosen = sorted({axis_of(axis, x.ndim) for axis in axes or range(x.ndim)})
        result = reduce(x, chosen).to(x.dtype)
        return result if keepdims else ops.squeeze(result, chosen)

    return lowering


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lowering(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - find(ops.flip(x, [axis]), axis, bool(keepdims))
        return find(x, axis, bool(keepdims))

    return lowering


def _cumulative(scan: Callable[..., Tensor], start: int) -> Callable[..., Tensor]:
    def lowering(x: Tensor, axis: Numbers, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        dim = axis_of(axis[0], x.ndim)
        terms = ops.flip(x, [dim]) if reverse else x
        if exclusive:
            padded = ops.pad(terms, [0, 0] * (x.ndim - 1 - dim) + [1, 0], value=start)
            terms = ops.narrow(padded, dim, 0, x.shape[dim])
        result = scan(terms, dim, dtype=x.dtype)
        return ops.flip(result, [dim]) if reverse else result

    return lowering


def _normalizing(apply: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def lowering(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
        if opset >= 13:
            return apply(x, -1 if axis is None else axis)
        # Older opsets take all the axes from this one on as one.
        return apply(ops.flatten(x, 1 if axis is None else axis), -1).reshape(x.shape)

    return lowering


def _hardmax(x: Tensor, axis: int) -> Tensor:
    positions = along(ops.arange(x.shape[axis]), axis_of(axis, x.ndim), x.ndim)
    return (positions == ops.argmax(x, axis, True)).to(x.dtype)


for _op, _reduce in REDUCTIONS.items():
    lowers(_op)(_reduction(_reduce))
lowers("ArgMax")(_position(ops.argmax))
lowers("ArgMin")(_position(ops.argmin))
lowers("CumSum")(_cumulative(ops.cumsum, 0))
lowers("CumProd")(_cumulative(ops.cumprod, 1))
lowers("Softmax")(_normalizing(ops.softmax))
lowers("LogSoftmax")(_normalizing(ops.log_softmax))
lowers("Hardmax")(_normalizing(_hardmax))


@lowers("TopK")
def top_k(x: Tensor, k: Numbers, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Tensor:
    return tuple(ops.topk(x, k[0] if isinstance(k, list) else k, axis, bool(largest)))


@lowers("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> Tensor:
    if axis is None:
        x = ops.flatten(x)
    values, inverse, counts = ops.unique(x, return_inverse=True, return_counts=True, dim=axis)
    positions = ops.arange(inverse.shape[0])
    first = ops.scatter_reduce(counts, 0, inverse, positions, "amin", include_self=False)
    if sorted:
        return values, first, inverse, counts
    order = ops.argsort(first)
    values = ops.index_select(values, axis or 0, order)
    return values, first[order], ops.argsort(order)[inverse], counts[order]
