"""Functions that rearrange, join and split arrays."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view as numpy_sliding_window_view

from frit import _ops
from frit._numpy.dispatch import Function, implements
from frit._numpy.functions.borrowed import on_a_copy
from frit._numpy.functions.indexing import reversed_view
from frit._numpy.stand_ins.dtypes import (
    DType,
    NeedsMemory,
    Untraceable,
    as_dtype,
    dtype_of,
    require,
)
from frit._numpy.stand_ins.values import (
    Traced,
    TracedArray,
    TracedScalar,
    array_of,
    element_of,
    holds_traced,
    integer,
    integers,
    miniature,
    new_array,
    new_scalar,
    operand,
    row_major_copy,
    stored,
    tensor_of,
    view,
    view_or_copy,
)
from frit._tensor import Tensor
from frit._tracing.symbolic import sym_max, sym_min


def like_operand(given: Any, result: TracedArray) -> Any:
    """What a scalar's methods give is a scalar again, if it has no axes."""
    is_scalar = isinstance(given, TracedScalar) and result.ndim == 0
    return new_scalar(result._frit_tensor) if is_scalar else result


def _is_column_major(order: Any) -> bool:
    if order not in (None, "C", "F"):
        raise NeedsMemory("order must be 'C' or 'F'")
    return bool(order == "F")


def _is_single(value: Any) -> bool:
    return not isinstance(value, list | tuple | range) and getattr(value, "ndim", 0) == 0


# Views.


@implements(np.reshape, views=True)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    if copy is not None and not copy:
        raise NeedsMemory("copy=False depends on the strides; leave it out")
    if copy:
        a = transpose(a.T.copy()) if _is_column_major(order) else a.copy()
    if _is_column_major(order):
        return transpose(reshape(transpose(a), integers(shape)[::-1]))
    array = array_of(a)
    return like_operand(a, view_or_copy(array, array._frit_tensor.reshape(integers(shape))))


@implements(np.ravel, views=True)
def ravel(a: Any, order: Any = "C") -> TracedArray:
    array = array_of(transpose(a) if _is_column_major(order) else a)
    return view_or_copy(array, array._frit_tensor.contiguous().reshape(-1))


def flatten(a: Any, order: Any = "C") -> TracedArray:
    tensor = tensor_of(a)
    return new_array((tensor.T if _is_column_major(order) else tensor).reshape(-1).clone())


def _permuted(a: Any, order: list[int]) -> Any:
    array = array_of(a)
    keeps_order = order == sorted(order)
    return like_operand(a, view(array, array._frit_tensor.permute(order), keeps_order=keeps_order))


@implements(np.transpose, views=True)
def transpose(a: Any, axes: Any = None) -> Any:
    rank = ndim(a)
    order = range(rank)[::-1] if axes is None else normalize_axis_tuple(axes, rank)
    return _permuted(a, list(order))


@implements(np.swapaxes, views=True)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(ndim(a)))
    first, second = (normalize_axis_index(axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return _permuted(a, order)


@implements(np.matrix_transpose, views=True)
def matrix_transpose(x: Any, /) -> Any:
    return swapaxes(x, -2, -1)


@implements(np.moveaxis, views=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    # Each axis of this empty array is as long as its number.
    numbered = np.empty(range(ndim(a)))
    return _permuted(a, list(np.moveaxis(numbered, source, destination).shape))


@implements(np.squeeze, views=True)
def squeeze(a: Any, axis: Any = None) -> Any:
    array = array_of(a)
    if axis is None:
        return like_operand(a, view(array, array._frit_tensor.squeeze()))
    axes = normalize_axis_tuple(axis, array.ndim)
    if any(array.shape[each] != 1 for each in axes):
        raise Untraceable("an axis is not of size 1")
    return like_operand(a, view(array, array._frit_tensor.squeeze(axes)))


@implements(np.expand_dims, views=True)
def expand_dims(a: Any, axis: Any) -> TracedArray:
    array, axes = array_of(a), integers(axis)
    tensor = array._frit_tensor
    for each in sorted(normalize_axis_tuple(axes, array.ndim + len(axes))):
        tensor = tensor.unsqueeze(each)
    return view(array, tensor)


def _with_rank(a: Any, rank: int) -> TracedArray:
    array = array_of(a)
    return array if array.ndim >= rank else expand_dims(array, tuple(range(rank - array.ndim)))


def _at_least(rank: int) -> Function:
    def adapter(*arrays: Any) -> Any:
        results = tuple(_with_rank(array, rank) for array in arrays)
        return results[0] if len(results) == 1 else results

    return adapter


implements(np.atleast_1d, views=True)(_at_least(1))
implements(np.atleast_2d, views=True)(_at_least(2))


@implements(np.broadcast_to, views=True)
def broadcast_to(array: Any, shape: Any) -> TracedArray:
    array, sizes = array_of(array), integers(shape)
    if any(size < 0 for size in sizes):
        raise Untraceable("a size is negative")
    return view(array, array._frit_tensor.expand(sizes), is_writeable=False)


@implements(np.broadcast_arrays, views=True)
def broadcast_arrays(*args: Any) -> tuple[TracedArray, ...]:
    arrays = [array_of(each) for each in args]
    masks = [array._frit_tensor.new_zeros(()).bool().expand(array.shape) for array in arrays]
    common = functools.reduce(_ops.logical_or, masks).shape
    return tuple(each if each.shape == common else broadcast_to(each, common) for each in arrays)


@implements(np.flip, views=True)
def flip(m: Any, axis: Any = None) -> Any:
    array = array_of(m)
    tensor = array._frit_tensor
    for each in range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim):
        tensor = reversed_view(tensor, each)
    return view(array, tensor) if array.ndim else new_scalar(tensor.clone())


implements(np.flipud, views=True)(lambda m: flip(m, 0))
implements(np.fliplr, views=True)(lambda m: flip(m, 1))


@implements(np.diagonal, views=True)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> TracedArray:
    array = array_of(a)
    axes = normalize_axis_tuple((axis1, axis2), array.ndim)
    tensor = array._frit_tensor.diagonal(integer(offset), *axes)
    return view(array, tensor, keeps_order=False, is_writeable=False)


@implements(numpy_sliding_window_view, views=True)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> TracedArray:
    array = array_of(x)
    every_axis = range(array.ndim)
    axes = every_axis if axis is None else normalize_axis_tuple(axis, array.ndim, None, True)
    tensor = array._frit_tensor
    for each, size in zip(axes, integers(window_shape), strict=True):
        tensor = tensor.unfold(each, size, 1)
    return view(array, tensor, keeps_order=False, is_writeable=False)


@implements(np.array_split, views=True)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    axis = normalize_axis_index(axis, ndim(ary))
    array = array_of(ary)
    tensor, size = array._frit_tensor, array.shape[axis]
    if _is_single(indices_or_sections):
        count = int(integer(indices_or_sections))
        if count < 1:
            raise Untraceable("there must be a section")
        ends = [n * (size // count) + sym_min(n, size % count) for n in range(count + 1)]
    else:
        ends = [None, *integers(indices_or_sections), None]
    return [view(array, tensor.slice(axis, *pair)) for pair in itertools.pairwise(ends)]


@implements(np.split, views=True)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    pieces = array_split(ary, indices_or_sections, axis)
    if _is_single(indices_or_sections) and shape(ary)[axis] % len(pieces) != 0:
        raise Untraceable("the sections would not be equal")
    return pieces


# Copies.


def _common_dtype(arrays: list[Any], dtype: Any, casting: Any) -> DType:
    dtypes = [array.dtype for array in arrays]
    common = np.result_type(*dtypes) if dtype is None else as_dtype(dtype)
    if not all(np.can_cast(each, common, casting) for each in dtypes):
        raise Untraceable("the casting rule forbids the dtype")
    return common


def _arrays(sequence: Any) -> list[TracedArray]:
    if not hasattr(sequence, "__getitem__"):
        raise Untraceable("the arrays must be in a sequence")
    return [array_of(each) for each in sequence]


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if axis is None:
        if not all(hasattr(operand(each), "dtype") for each in arrays):
            raise Untraceable("a Python number is among the arrays")
        arrays, axis = [flatten(each) for each in arrays], 0
    arrays = _arrays(arrays)
    if len({array.ndim for array in arrays}) != 1 or (out is not None and dtype is not None):
        raise Untraceable("the arrays must have one rank")
    common = _common_dtype(arrays, dtype, casting)
    axis = normalize_axis_index(axis, arrays[0].ndim)
    joined = _ops.cat([tensor_of(array, common) for array in arrays], axis)
    return stored(out, new_array(joined, *arrays))


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    arrays = _arrays(arrays)
    if out is not None and dtype is not None:
        raise Untraceable("it takes out or dtype, and not both")
    common = _common_dtype(arrays, dtype, casting)
    axis = normalize_axis_index(axis, arrays[0].ndim + 1)
    joined = _ops.stack([tensor_of(array, common) for array in arrays], axis)
    return stored(out, new_array(joined, *arrays))


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Any:
    return concatenate([_with_rank(array, 2) for array in _arrays(tup)], 0, None, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Any:
    arrays = [_with_rank(array, 1) for array in _arrays(tup)]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, None, **options)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    arrays = [_with_rank(array, 1) for array in _arrays(tup)]
    return concatenate([each if each.ndim > 1 else expand_dims(each, 1) for each in arrays], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([array_of(arr), array_of(values)], axis)


def _modest(shift: Any, size: Any) -> Any:
    """The same shift, but never so large that formulas of it could overflow."""
    return shift if shift // 2**40 in (0, -1) else int(shift) % max(int(size), 1)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> TracedArray:
    tensor, shifts = tensor_of(a), integers(shift)
    if axis is None:
        return new_array(tensor.roll([_modest(sum(shifts), tensor.numel())]))
    axes = list(normalize_axis_tuple(axis, tensor.ndim, allow_duplicate=True))
    if tensor.ndim == 0:
        raise Untraceable("the array has no axes")
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    shifts = [_modest(each, tensor.shape[at]) for each, at in zip(shifts, axes, strict=True)]
    return new_array(tensor.roll(shifts, axes) if axes else tensor.clone(), a)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> TracedArray:
    tensor = tensor_of(a)
    if axis is None or tensor.ndim == 0:
        tensor, axis = tensor.reshape(-1), 0 if axis is None else axis
    axis = normalize_axis_index(axis, tensor.ndim)
    before, size, after = tensor.shape[:axis], tensor.shape[axis], tensor.shape[axis + 1 :]
    if not _is_single(repeats):
        if not isinstance(repeats, Traced):
            positions = tensor_of(np.arange(int(size)).repeat(repeats))
            return new_array(tensor.index_select(axis, positions))
        if not np.can_cast(repeats.dtype, np.int64):
            raise Untraceable("the counts must be integers that fit int64")
        counts = tensor_of(repeats).long()
        require(counts >= 0, "repeat: the counts must not be negative")
        return new_array(tensor.repeat_interleave(counts.clamp(min=0), axis))
    count = integer(repeats)
    if count < 0:
        raise Untraceable("the count is negative")
    spread = row_major_copy(tensor.unsqueeze(axis + 1).expand((*before, size, count, *after)))
    return new_array(spread.reshape((*before, size * count, *after)))


@implements(np.tile)
def tile(A: Any, reps: Any) -> TracedArray:
    tensor, counts = tensor_of(A), integers(reps)
    return new_array(tensor.repeat([1] * (tensor.ndim - len(counts)) + counts), A)


def _triangle(op: Function) -> Function:
    def adapter(m: Any, k: Any = 0) -> TracedArray:
        if getattr(k, "dtype", np.dtype(int)).kind == "u":
            raise Untraceable("NumPy negates k, which wraps if it is unsigned; pass a signed one")
        return new_array(op(tensor_of(m), integer(k)), m)

    return adapter


implements(np.tril)(_triangle(_ops.tril))
implements(np.triu)(_triangle(_ops.triu))


@implements(np.diag, views=True)
def diag(v: Any, k: Any = 0) -> TracedArray:
    if ndim(v) == 2:
        return diagonal(v, k)
    tensor, offset = tensor_of(v), integer(k)
    (length,) = tensor.shape
    size = length + abs(offset)
    return new_array(tensor.new_zeros((size, size)).diagonal_scatter(tensor, offset))


def _pairs(values: Any, rank: int) -> list[Any]:
    """One pair for each axis, from the short forms that `np.pad` takes."""
    if _is_single(values):
        return [(values, values)] * rank
    rows = [values] if all(map(_is_single, values)) else list(values)
    pairs = [tuple(row) * 2 if len(row) == 1 else tuple(row) for row in rows]
    return pairs * rank if len(pairs) == 1 else pairs


_PADDING_MODES = ("constant", "edge", "wrap", "symmetric", "reflect")


def _padding_sources(mode: Any, positions: Tensor, size: Any) -> Any:
    if size == 0:
        raise Untraceable("an empty axis has nothing to repeat")
    if mode == "edge":
        return positions.clamp(0, size - 1)
    if mode == "wrap":
        return positions % size
    period = 2 * size if mode == "symmetric" else sym_max(2 * size - 2, 1)
    folded = positions % period
    return _ops.minimum(folded, period - folded - int(mode == "symmetric"))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    is_usual = not options.keys() - ({"constant_values"} if mode == "constant" else set())
    if type(pad_width) is dict or mode not in _PADDING_MODES or not is_usual:
        return on_a_copy(np.pad)(array, pad_width, mode, **options)
    tensor = tensor_of(array).clone()
    widths = _pairs(pad_width, tensor.ndim)
    fills = _pairs(options.get("constant_values", 0), tensor.ndim)
    for axis, size, width, fill in zip(
        range(tensor.ndim), tensor.shape, widths, fills, strict=True
    ):
        before, after = integers(width)
        if before < 0 or after < 0:
            raise Untraceable("a width is negative")
        if mode != "constant":
            positions = _ops.arange(-before, size + after)
            tensor = tensor.index_select(axis, _padding_sources(mode, positions, size))
            continue
        left, right = (
            element_of(value, dtype_of(tensor)).expand(
                (*tensor.shape[:axis], count, *tensor.shape[axis + 1 :])
            )
            for value, count in zip(fill, (before, after), strict=True)
        )
        tensor = _ops.cat([left, tensor, right], axis)
    return new_array(tensor, array)


# Questions that need no values.


@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return getattr(operand(a), "shape", ())


@implements(np.ndim)
def ndim(a: Any) -> int:
    return len(shape(a))


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    sizes = shape(a)
    return math.prod(sizes) if axis is None else sizes[integer(axis)]


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(
        *(miniature(each) if holds_traced(each) else each for each in arrays_and_dtypes)
    )


@implements(np.shares_memory, np.may_share_memory)
def shares_memory(*_arrays: Any, **_options: Any) -> bool:
    raise NeedsMemory("traced arrays have no addresses")


implements(np.can_cast)(
    lambda from_, to, casting="safe": np.can_cast(getattr(from_, "dtype", from_), to, casting)
)
implements(np.iscomplexobj)(lambda x: np.iscomplexobj(miniature(x)))
implements(np.isrealobj)(lambda x: np.isrealobj(miniature(x)))
