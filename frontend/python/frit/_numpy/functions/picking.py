"""Functions that read or write elements by their flat positions, and that convert positions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from frit import _ops
from frit._numpy.dispatch import implements
from frit._numpy.functions.indexing import flat_positions, integer_indices
from frit._numpy.stand_ins.dtypes import BOOL, Untraceable, require
from frit._numpy.stand_ins.values import (
    element_of,
    integer,
    integers,
    miniature,
    ndarray,
    new_array,
    new_result,
    require_writeable,
    stored,
    tensor_of,
    write,
)
from frit._tensor import Tensor


def _bounded(index: Tensor, size: Any, mode: Any, message: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise Untraceable("the mode must be 'raise', 'wrap' or 'clip'")
    if mode == "raise":
        require((index >= 0) & (index < size), message)
    return index % size if mode == "wrap" else index.clamp(0, size - 1)


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    options = list(choices)
    dtype = np.choose(0, [miniature(each) for each in options]).dtype
    if not np.can_cast(ndarray(a).dtype, np.int64):
        raise Untraceable("the choice must be of integers")
    index = _bounded(tensor_of(a).long(), len(options), mode, "invalid entry in choice array")
    result = tensor_of(options[0], dtype)
    for number, option in enumerate(options):
        result = _ops.where(index == number, tensor_of(option, dtype), result)
    return stored(out, new_result(result, a, *options))


def _cycled(values: Tensor, positions: Tensor) -> Tensor:
    """The values are repeated as often as needed."""
    if values.ndim == 0:
        return values
    cycled: Tensor = _ops.index(values.reshape(-1), [positions % values.numel()])
    return cycled


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if isinstance(ind, np.ndarray):
        # This raises for a dtype that the installed NumPy refuses, as 2.4 does uint64.
        np.put(np.zeros(1), np.zeros(1, ind.dtype), 0)  # type: ignore[arg-type]
    index, values = integer_indices(ind).reshape(-1), element_of(v, a.dtype)
    if a.size == 0 or values.numel() == 0:
        if a.size == 0 and index.numel() > 0:
            raise Untraceable("the array is empty")
        require_writeable(a)
        return
    index = index if mode == "raise" else _bounded(index, a.size, mode, "")
    values = _cycled(values, _ops.arange(index.numel()))

    def change(x: Tensor) -> None:
        if x.ndim == 1:
            x.index_put_([index], values)
        else:
            x.copy_(x.reshape(-1).index_put([index], values).reshape(x.shape))

    write(a, change)


def _put_where(a: Any, mask: Tensor, values: Tensor, positions: Tensor) -> None:
    chosen = _cycled(values, positions.reshape(a.shape))
    write(a, lambda x: x.copy_(_ops.where(mask.reshape(a.shape), chosen, x)))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise Untraceable("the values must cast safely")
    flags, given = tensor_of(mask, BOOL).reshape(a.shape), element_of(values, a.dtype)
    if given.numel() > 0:
        _put_where(a, flags, given, tensor_of(flat_positions(a.shape)))
    else:
        require_writeable(a)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    given, flags = element_of(vals, arr.dtype), tensor_of(mask, BOOL).reshape(-1)
    is_unsafe = isinstance(vals, np.ndarray) and not np.can_cast(vals.dtype, arr.dtype)
    if is_unsafe or given.numel() == 0:
        raise Untraceable("it needs some values, which must cast safely")
    _put_where(arr, flags, given, flags.cumsum(0) - 1)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    sizes = integers(shape)
    if order != "C":
        if order != "F":
            raise Untraceable("order must be 'C' or 'F'")
        return unravel_index(indices, sizes[::-1])[::-1]
    if not sizes or any(size < 1 for size in sizes):
        raise Untraceable("the shape must have elements")
    message = "unravel_index: an index is out of bounds"
    index = _bounded(integer_indices(indices), math.prod(sizes), "raise", message)
    return tuple(
        new_result(index // math.prod(sizes[axis + 1 :]) % size, indices)
        for axis, size in enumerate(sizes)
    )


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    sizes = integers(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, sizes, modes, strict=True))
    if order not in ("C", "F") or not axes or any(size < 1 for size in sizes):
        raise Untraceable("it needs an order of 'C' or 'F', and a shape that has elements")
    # NumPy checks the indices only once they are broadcast, which may leave none.
    flat: Any = 0 * sum(integer_indices(index) for index, _, _ in axes)
    for index, size, own in axes if order == "C" else reversed(axes):
        message = "invalid entry in coordinates array"
        flat = flat * size + _bounded(integer_indices(index).expand(flat.shape), size, own, message)
    return new_result(flat, *(index for index, _, _ in axes))


def _bit_positions(bitorder: Any) -> Any:
    if bitorder not in ("big", "little"):
        raise Untraceable("the bit order must be 'big' or 'little'")
    return np.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]


def _axis_last(a: Any, axis: Any) -> tuple[Any, int]:
    a = ndarray(a)
    if axis is None or a.ndim == 0:
        a, axis = a.flatten(), 0 if axis is None else axis
    return np.moveaxis(a, axis, -1), normalize_axis_index(axis, a.ndim)


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> Any:
    rows, axis = _axis_last(a, axis)
    if rows.dtype.kind not in "biu":
        raise Untraceable("the bits must be integers or bools")
    count = (rows.shape[-1] + 7) // 8
    bits = np.pad(rows != 0, [(0, 0)] * (rows.ndim - 1) + [(0, 8 * count - rows.shape[-1])])
    shifted = bits.reshape(*rows.shape[:-1], count, 8) << _bit_positions(bitorder)
    return new_array(tensor_of(np.moveaxis(shifted.sum(-1, np.uint8), -1, axis).copy()), a)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: Any = "big") -> Any:
    rows, axis = _axis_last(a, axis)
    length = 8 * rows.shape[-1]
    if rows.dtype != np.uint8 or (count is not None and abs(integer(count)) > length):
        raise Untraceable("it needs bytes that hold the count of bits")
    bits = ((rows[..., None] >> _bit_positions(bitorder)) & 1).reshape(*rows.shape[:-1], length)
    return new_array(tensor_of(np.moveaxis(bits[..., :count], -1, axis).copy()), a)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x, conditions, pieces = ndarray(x), list(ndarray(condlist).astype(bool)), list(funclist)
    if x.ndim == 0 or any(each.shape != x.shape for each in conditions):
        raise Untraceable("it needs an array, and a list of conditions of that shape")
    if len(pieces) == len(conditions) + 1:
        conditions.append(~np.any(ndarray(conditions), axis=0))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, pieces, strict=True):
        result[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return result
