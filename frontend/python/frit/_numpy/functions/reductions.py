"""Reductions, scans, means and variances."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from frit import _ops
from frit._numpy.dispatch import NO_VALUE, Function, implements
from frit._numpy.loops import folds
from frit._numpy.loops.numpy_loops import LOOPS
from frit._numpy.stand_ins.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    Untraceable,
    as_dtype,
    cast,
    constant,
    dtype_of,
    kind_of,
    weak_type,
)
from frit._numpy.stand_ins.values import (
    TracedScalar,
    array_of,
    element_of,
    miniature,
    new_array,
    new_result,
    stored,
    tensor_of,
)
from frit._tensor import Tensor


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    if isinstance(axis, list):
        raise Untraceable("axis must be an integer or a tuple")
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def _over(op: Function, tensor: Tensor, axes: tuple[int, ...], keep: Any, **options: Any) -> Any:
    """An empty list of axes reduces nothing in NumPy, but everything in frit."""
    if not axes:
        return op(tensor.unsqueeze(0), 0, **options)
    return op(tensor, axes, keepdim=bool(keep), **options)


def _ignoring_nan(op: Function, filler: float) -> Function:
    def reduction(x: Tensor, axes: Any, **options: Any) -> Any:
        if not x.is_floating_point():
            return op(x, axes, **options)
        is_nan = x.isnan()
        extreme = op(_ops.where(is_nan, filler, x), axes, **options)
        return _ops.where(is_nan.all(axes, **options), math.nan, extreme)

    return reduction


def _total(op: Function, of_bools: Function) -> Function:
    def total(x: Tensor, axes: Any, **options: Any) -> Any:
        if kind_of(x) == "b":
            return of_bools(x, axes, **options)
        return op(x, axes, dtype=x.dtype, **options)

    return total


_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: _total(_ops.sum, _ops.any),
    np.multiply: _total(_ops.prod, _ops.all),
    np.maximum: _ops.amax,
    np.minimum: _ops.amin,
    np.fmax: _ignoring_nan(_ops.amax, -math.inf),
    np.fmin: _ignoring_nan(_ops.amin, math.inf),
    np.logical_and: _ops.all,
    np.logical_or: _ops.any,
}


def _lone(out: Any) -> Any:
    """A ufunc's methods get `out` in a tuple."""
    return out[0] if type(out) is tuple else out


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    if initial is None or (ufunc not in _REDUCTIONS and where is not True):
        raise Untraceable("frit has no such reduction")
    array = array_of(array)
    dtype = None if dtype is None else as_dtype(dtype)
    dtype = ufunc.reduce(miniature(array), axis, dtype).dtype
    tensor = tensor_of(array, dtype)
    axes = _axes(axis, array.ndim) if array.ndim else ()
    first = None if initial is NO_VALUE else element_of(initial, dtype)
    if first is not None and first.ndim > 0:
        raise Untraceable("initial must be one number")
    if where is not True:
        neutral = first if ufunc.identity is None else constant(ufunc.identity, dtype)
        if neutral is None:
            raise Untraceable("where needs initial")
        tensor = _ops.where(tensor_of(where).expand(tensor.shape), tensor, neutral)
    if ufunc not in _REDUCTIONS:
        result = folds.reduce(ufunc, tensor, axes, bool(keepdims), first)
    elif first is not None and ufunc.identity is None and any(array.shape[n] == 0 for n in axes):
        result = first.expand(_over(_ops.any, tensor, axes, keepdims).shape).clone()
    else:
        result = _over(_REDUCTIONS[ufunc], tensor, axes, keepdims)
        result = result if first is None else LOOPS[ufunc](first, result)
    return stored(_lone(out), new_result(result, array, where))


def _with_dtype(ufunc: np.ufunc, of_sizes: Function) -> Function:
    def adapter(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        is_shape = type(a) in (list, tuple) and all(weak_type(each) is int for each in a)
        if is_shape and a and axis is None and not args and not options:
            # `np.prod(x.shape)` stays a symbolic size.
            return TracedScalar(INT64, number=of_sizes(a))
        return reduce(ufunc, a, axis, *args, **options)

    return adapter


def _without_dtype(ufunc: np.ufunc, dtype: DType | None = None) -> Function:
    def adapter(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        return reduce(ufunc, a, axis, dtype, *args, **options)

    return adapter


implements(np.sum)(_with_dtype(np.add, sum))
implements(np.prod)(_with_dtype(np.multiply, math.prod))
implements(np.max, np.amax)(_without_dtype(np.maximum))
implements(np.min, np.amin)(_without_dtype(np.minimum))
implements(np.nanmax)(_without_dtype(np.fmax))
implements(np.nanmin)(_without_dtype(np.fmin))
implements(np.all)(_without_dtype(np.logical_and, BOOL))
implements(np.any)(_without_dtype(np.logical_or, BOOL))


def _without_nan(a: Any) -> Any:
    tensor = tensor_of(a)
    return new_array(_ops.where(tensor.isnan(), constant(0, dtype_of(tensor)), tensor), a)


@implements(np.nansum)
def nansum(a: Any, *args: Any, **options: Any) -> Any:
    return np.sum(_without_nan(a), *args, **options)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.add, new_array(tensor_of(a, BOOL), a), axis, np.intp, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    ends = (reduce(each, a, axis, keepdims=keepdims) for each in (np.maximum, np.minimum))
    return stored(out, np.subtract(*ends))


def _position(op: Function) -> Function:
    def adapter(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        tensor = tensor_of(a)
        tensor = tensor.byte() if kind_of(tensor) == "b" else tensor
        axis = None if axis is None else normalize_axis_index(axis, max(tensor.ndim, 1))
        return stored(out, new_result(op(tensor, axis, bool(keepdims))))

    return adapter


implements(np.argmax)(_position(_ops.argmax))
implements(np.argmin)(_position(_ops.argmin))


# Scans.

_SCANS: dict[np.ufunc, Function] = {
    np.add: _total(_ops.cumsum, lambda x, axis: x.cummax(axis).values),
    np.multiply: _total(_ops.cumprod, lambda x, axis: x.cummin(axis).values),
    np.maximum: lambda x, axis: x.cummax(axis).values,
    np.minimum: lambda x, axis: x.cummin(axis).values,
}


def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    array = array_of(array)
    dtype = None if dtype is None else as_dtype(dtype)
    dtype = ufunc.accumulate(miniature(array), axis, dtype).dtype
    scan = _SCANS.get(ufunc, functools.partial(folds.accumulate, ufunc))
    result = scan(tensor_of(array, dtype), normalize_axis_index(axis, array.ndim))
    return stored(_lone(out), new_array(result, array))


def _running(ufunc: np.ufunc) -> Function:
    def adapter(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        a = array_of(a)
        if axis is None or a.ndim == 0:
            a, axis = new_array(a._frit_tensor.reshape(-1)), 0 if axis is None else axis
        return accumulate(ufunc, a, axis, dtype, out)

    return adapter


implements(np.cumsum)(_running(np.add))
implements(np.cumprod)(_running(np.multiply))


# Statistics.


def _inexact(tensor: Tensor, dtype: Any) -> Tensor:
    """The values in the dtype of their mean."""
    if dtype is None:
        return tensor if kind_of(tensor) in "fc" else cast(tensor, FLOAT64)
    wanted = as_dtype(dtype)
    if wanted.kind not in "fc" or tensor.is_complex() != (wanted.kind == "c"):
        raise Untraceable("dtype must be of floats, and complex only for complex values")
    return cast(tensor, wanted)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    tensor = _inexact(tensor_of(a), dtype)
    axes = _axes(axis, tensor.ndim)
    if where is not True:
        own, mask = dtype_of(tensor), new_array(tensor_of(where).expand(tensor.shape))
        wide = np.promote_types(own, FLOAT32)
        total = reduce(np.add, a, axes, wide, keepdims=keepdims, where=mask)
        return stored(out, (total / count_nonzero(mask, axes, keepdims=keepdims)).astype(own))
    if not tensor.is_complex():
        return stored(out, new_result(_over(_ops.mean, tensor, axes, keepdims), a))
    # A complex division lets NaN pass from one part to the other.
    count = math.prod(tensor.shape[each] for each in axes)
    return stored(out, new_result(_over(_ops.sum, tensor, axes, keepdims), a) / count)


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    tensor = tensor_of(a)
    if kind_of(tensor) not in "fc":
        return mean(a, axis, dtype, out, keepdims)
    total = nansum(a, axis, dtype_of(_inexact(tensor, dtype)), keepdims=keepdims)
    count = count_nonzero(new_array(~tensor.isnan(), a), axis, keepdims=keepdims)
    return stored(out, new_result(tensor_of(total / count, total.dtype), a))


def _masked_variance(a: Any, axes: Any, keepdims: Any, correction: float, where: Any) -> Tensor:
    squares = np.square(abs(a - mean(a, axes, keepdims=True, where=where)))
    total = reduce(np.add, squares, axes, keepdims=keepdims, where=where)
    count = count_nonzero(new_array(tensor_of(where).expand(a.shape)), axes, keepdims=keepdims)
    return tensor_of(total / np.maximum(count - correction, 0), total.dtype)


def _spread(op: Function) -> Function:
    def adapter(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        correction: Any = None,
        where: Any = True,
    ) -> Any:
        if correction is not None and ddof != 0:
            raise Untraceable("ddof and correction are one parameter")
        tensor = tensor_of(a)
        if dtype is not None and tensor.is_complex():
            raise Untraceable("dtype is given for complex values")
        tensor = _inexact(tensor, dtype)
        correction = float(ddof if correction is None else correction)
        axes = _axes(axis, tensor.ndim)
        if where is True:
            result = _over(op, tensor, axes, keepdims, correction=correction)
        else:
            result = _masked_variance(new_array(tensor), axes, keepdims, correction, where)
            result = result.sqrt() if op is _ops.std else result
        return stored(out, new_result(result, a, where))

    return adapter


implements(np.var)(_spread(_ops.var))
implements(np.std)(_spread(_ops.std))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    tensor = _inexact(tensor_of(x), None)
    axes = _axes(axis, tensor.ndim)
    is_euclidean = ord is None and (axis is None or len(axes) in (1, 2))
    if is_euclidean or (len(axes) == 2 and isinstance(ord, str) and ord == "fro"):
        ord = 2
    elif len(axes) != 1 or isinstance(ord, str):
        # The order of the axes matters.
        order = (0, 1) if axis is None and tensor.ndim == 2 else axis
        return new_result(_ops.linalg_matrix_norm(tensor, ord, order, bool(keepdims)), x)
    result = _over(
        lambda tensor, axes, **options: tensor.vector_norm(float(ord), axes, **options),
        tensor,
        axes,
        keepdims,
    )
    return new_result(result, x)
