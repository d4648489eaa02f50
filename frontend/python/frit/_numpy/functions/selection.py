"""The functions whose results have sizes that depend on data."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frit import _ops
from frit._numpy.dispatch import implements
from frit._numpy.stand_ins.dtypes import BOOL, INT64, Untraceable, require
from frit._numpy.stand_ins.values import TracedArray, integer, new_array, operand, tensor_of, view


@implements(np.argwhere)
def argwhere(a: Any) -> TracedArray:
    return new_array(tensor_of(a, BOOL).nonzero(), row_major=None)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[TracedArray, ...]:
    if tensor_of(a).ndim == 0:
        raise Untraceable("the array has no axis")
    rows = argwhere(a)
    return tuple(view(rows, column) for column in rows._frit_tensor.unbind(1))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> TracedArray:
    return new_array(tensor_of(a, BOOL).reshape(-1).nonzero().select(1, 0))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> TracedArray:
    mask, tensor = tensor_of(condition, BOOL), tensor_of(a)
    if axis is None:
        tensor, axis = tensor.reshape(-1), 0
    axis = normalize_axis_index(axis, tensor.ndim)
    if mask.ndim != 1 or mask.shape[0] > tensor.shape[axis]:
        raise Untraceable("the condition must be a vector that is no longer than the axis")
    return new_array(_ops.index(tensor.narrow(axis, 0, mask.shape[0]), [mask], [axis]))


@implements(np.extract)
def extract(condition: Any, arr: Any) -> TracedArray:
    return compress(new_array(tensor_of(condition, BOOL).reshape(-1)), arr)


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    tensor = tensor_of(ar)
    if axis is not None and tensor.ndim < 2:
        raise Untraceable("leave out the axis of a vector")
    results = _ops.unique(
        tensor,
        dim=None if axis is None else normalize_axis_index(axis, tensor.ndim),
        return_index=bool(return_index),
        return_inverse=bool(return_inverse),
        return_counts=bool(return_counts),
        equal_nan=bool(equal_nan) and axis is None,
    )
    if not isinstance(results, tuple):
        return new_array(results, row_major=None)
    return tuple(new_array(each, row_major=None) for each in results)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> TracedArray:
    if not np.can_cast(operand(x).dtype, INT64):
        raise Untraceable("the values must be integers that fit int64")
    values = tensor_of(x, INT64)
    require(values >= 0, "bincount: the values must not be negative")
    terms = None if weights is None else tensor_of(weights, np.dtype(np.float64))
    return new_array(_ops.bincount(values.clamp(min=0), terms, integer(minlength)))
