"""Sorting and searching. Ties keep their order, which every kind of sort permits."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frit import _ops
from frit._numpy.dispatch import implements
from frit._numpy.functions.indexing import integer_indices
from frit._numpy.stand_ins.dtypes import Untraceable, kind_of, require
from frit._numpy.stand_ins.values import ndarray, new_array, new_result, tensor_of, write
from frit._tensor import Tensor


def _sorted(a: Any, axis: Any, kind: Any, stable: Any) -> Any:
    np.sort(np.empty(0), kind=kind, stable=stable)
    tensor = tensor_of(a)
    if axis is None:
        tensor, axis = tensor.reshape(-1), 0
    return tensor.sort(normalize_axis_index(axis, tensor.ndim))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return new_array(_sorted(a, axis, kind, stable).values, a)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    tensor = tensor_of(a)
    tensor = tensor if tensor.ndim else tensor.unsqueeze(0)
    return new_array(_sorted(tensor, axis, kind, stable).indices, a)


def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    values = _sorted(a, normalize_axis_index(axis, a.ndim), kind, stable).values
    write(a, lambda tensor: tensor.copy_(values))


def _check_partition(a: Any, kth: Any, axis: Any, kind: Any) -> None:
    """A sorted array is partitioned around every position."""
    np.partition(np.empty(1), 0, kind=kind)
    array, positions = ndarray(a), integer_indices(kth)
    size = array.size if axis is None else array.shape[axis]
    if positions.ndim > 1:
        raise Untraceable("kth must be an integer or a vector")
    if array.size > 0:
        require((positions >= -size) & (positions < size), "partition: kth is out of bounds")


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> Any:
    _check_partition(a, kth, axis, kind)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> Any:
    _check_partition(a, kth, axis, kind)
    return argsort(a, axis)


def partition_in_place(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> None:
    _check_partition(a, kth, axis, kind)
    sort_in_place(a, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    first, *rest = (ndarray(key) for key in keys)
    if first.ndim == 0 or any(key.shape != first.shape for key in rest):
        raise Untraceable("the keys must be arrays of one shape")
    order = argsort(first, axis)
    for key in rest:
        order = np.take_along_axis(order, argsort(np.take_along_axis(key, order, axis), axis), axis)
    return order


def _insertion_points(ordered: Tensor, values: Tensor, is_right: bool) -> Any:
    if kind_of(ordered) == "b":
        ordered, values = ordered.byte(), values.byte()
    if not ordered.is_floating_point():
        return _ops.searchsorted(ordered, values, right=is_right)
    # NaN comes last, after the infinities.
    is_nan, size = ordered.isnan(), ordered.shape[0]
    numbers = size - is_nan.sum()
    found = _ops.searchsorted(_ops.where(is_nan, math.inf, ordered), values, right=is_right)
    return _ops.where(values.isnan(), size if is_right else numbers, _ops.minimum(found, numbers))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v = ndarray(a), ndarray(v)
    dtype = np.result_type(a.dtype, v.dtype)
    if a.ndim != 1 or side not in ("left", "right") or dtype.kind == "c":
        raise Untraceable("it searches a vector of real numbers, from the left or the right")
    ordered = tensor_of(a, dtype)
    if sorter is not None:
        if (order := integer_indices(sorter)).shape != a.shape:
            raise Untraceable("the sorter must have the vector's shape")
        ordered = ordered.index_select(0, order)
    found = _insertion_points(ordered, tensor_of(v, dtype), side == "right")
    return new_result(found.contiguous())


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, side = ndarray(bins), "left" if right else "right"
    if edges.ndim != 1:
        raise Untraceable("the bins must be a vector")
    wide = edges.astype(float)
    is_rising = np.all(~(wide[1:] < wide[:-1]))
    message = "bins must be monotonically increasing or decreasing"
    require(tensor_of(is_rising | np.all(~(wide[1:] > wide[:-1]))), message)
    found = searchsorted(np.where(is_rising, edges, edges[::-1]), x, side)
    return np.where(is_rising, found, edges.size - found)[()]
