"""Functions that are a few calls of other traced functions."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from frit._numpy.dispatch import implements
from frit._numpy.functions.shapes import ndim
from frit._numpy.stand_ins.dtypes import NeedsMemory, Untraceable, weak_type
from frit._numpy.stand_ins.values import integer, miniature, ndarray, operand


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [ndarray(each) for each in condlist]
    choices = [operand(each) for each in choicelist]
    small = [[miniature(each) for each in group] for group in (conditions, choices)]
    dtype = np.select(small[0], small[1], miniature(default)).dtype
    result = np.full_like(conditions[0], default, dtype) if weak_type(default) else ndarray(default)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = np.where(condition, choice, result.astype(dtype))
    return result


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy"
) -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise Untraceable("indexing must be 'xy' or 'ij'")
    if not copy:
        raise NeedsMemory("leave out copy=False, since a traced copy costs nothing")
    vectors = [ndarray(each).flatten() for each in xi]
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
    array = ndarray(m)[...]
    first, second = normalize_axis_tuple(axes, array.ndim)
    for _ in range(integer(k) % 4):
        array = np.swapaxes(np.flip(array, second), first, second)
    return array


@implements(np.hsplit, views=True)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ndarray(ary), indices_or_sections, min(ndim(ary) - 1, 1))


@implements(np.vsplit, views=True)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if ndim(ary) < 2:
        raise Untraceable("it needs two axes")
    return np.split(ndarray(ary), indices_or_sections)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    arrays = [np.atleast_2d(ndarray(each)) for each in tup]
    return np.concatenate([each[..., None] if each.ndim == 2 else each for each in arrays], 2)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = np.moveaxis(ndarray(a), axisa, -1), np.moveaxis(ndarray(b), axisb, -1)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise Untraceable("the vectors must have three elements")
    pairs = itertools.pairwise((1, 2, 0, 1))
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axisc)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    indices, axis = ndarray(indices), normalize_axis_index(axis, arr.ndim)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise Untraceable("the indices must be integers, of the array's rank")
    key = [np.arange(size)[(..., *[None] * (arr.ndim - 1 - n))] for n, size in enumerate(arr.shape)]
    key[axis] = indices
    arr[tuple(key)] = values


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(ndim(a), ndim(b))
    left, right = (ndarray(each)[(None,) * (rank - ndim(each))] for each in (a, b))
    blocks = left[(slice(None), None) * rank] * right[(None, slice(None)) * rank]
    return blocks.reshape([m * n for m, n in zip(left.shape, right.shape, strict=True)])
