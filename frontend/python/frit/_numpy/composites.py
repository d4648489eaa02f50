"""Functions that are a few calls of other traced functions."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from frit._numpy.dispatch import implements
from frit._numpy.dtypes import Untraceable, weak_type
from frit._numpy.shapes import ndim
from frit._numpy.values import array_of, integer, miniature, operand


def _array(value: Any) -> Any:
    """The type checker knows none of the methods of a traced array."""
    return array_of(value)


def _along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [_array(each) for each in condlist]
    choices = [operand(each) for each in choicelist]
    small = [[miniature(each) for each in group] for group in (conditions, choices)]
    dtype = np.select(small[0], small[1], miniature(default)).dtype
    result = np.full_like(conditions[0], default, dtype) if weak_type(default) else _array(default)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = np.where(condition, choice, result.astype(dtype))
    return result


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise Untraceable("indexing must be 'xy' or 'ij'")
    vectors = [_array(each).flatten() for each in xi]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[each].size for each in axes]
    grids = [
        vector[tuple(slice(None) if each == own else None for each in axes)]
        for own, vector in enumerate(vectors)
    ]
    return tuple(grid if sparse else np.broadcast_to(grid, shape).copy() for grid in grids)


@implements(np.rot90, views=True)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    array = _array(m)[...]
    first, second = normalize_axis_tuple(axes, array.ndim)
    for _ in range(integer(k) % 4):
        array = np.swapaxes(np.flip(array, second), first, second)
    return array


@implements(np.hsplit, views=True)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(_array(ary), indices_or_sections, min(ndim(ary) - 1, 1))


@implements(np.vsplit, views=True)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if ndim(ary) < 2:
        raise Untraceable("it needs two axes")
    return np.split(_array(ary), indices_or_sections)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    arrays = [np.atleast_2d(_array(each)) for each in tup]
    return np.concatenate([each[..., None] if each.ndim == 2 else each for each in arrays], 2)


@implements(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = _array(a), _array(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise Untraceable("the vectors must have three elements")
    pairs = itertools.pairwise((1, 2, 0, 1))
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    f = _array(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = spacings * len(axes) if len(spacings) == 1 else spacings or (1.0,) * len(axes)
    if f.dtype.kind == "b" or any(map(ndim, spacings)) or any(f.shape[n] < 2 for n in axes):
        raise Untraceable("it needs numbers, even spacing, and two elements along each axis")
    f = f.astype(float) if f.dtype.kind in "iu" else f
    slopes = []
    for each, spacing in zip(axes, spacings, strict=True):
        slope = np.empty_like(f)
        for place, high, low, steps in (
            (slice(1, -1), slice(2, None), slice(None, -2), 2.0 * spacing),
            (slice(None, 1), slice(1, 2), slice(None, 1), spacing),
            (slice(-1, None), slice(-1, None), slice(-2, -1), spacing),
        ):
            slope[_along(each, place)] = (f[_along(each, high)] - f[_along(each, low)]) / steps
        slopes.append(slope)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    indices, axis = _array(indices), normalize_axis_index(axis, arr.ndim)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise Untraceable("the indices must be integers, of the array's rank")
    key = [np.arange(size)[(..., *[None] * (arr.ndim - 1 - n))] for n, size in enumerate(arr.shape)]
    key[axis] = indices
    arr[tuple(key)] = values


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = _array(a)
    if a.dtype.kind != "f":
        if a.dtype.kind == "c":
            raise Untraceable("its operand is complex")
        return a.var(axis, ddof=ddof, keepdims=keepdims)
    is_number = ~np.isnan(a)
    deviations = np.where(is_number, a - np.nanmean(a, axis, keepdims=True), 0)
    freedom = is_number.sum(axis, keepdims=keepdims) - ddof
    variance = np.square(deviations).sum(axis, keepdims=keepdims) / freedom
    return np.where(freedom > 0, variance, math.nan).astype(a.dtype)[()]


implements(np.nanstd)(lambda *args, **options: np.sqrt(nanvar(*args, **options)))
