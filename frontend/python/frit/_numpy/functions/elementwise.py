"""Elementwise functions that are not ufuncs."""

import math
from typing import Any

import numpy as np

from frit import _ops
from frit._errors import TraceError
from frit._numpy.dispatch import NO_VALUE, implements
from frit._numpy.functions.selection import nonzero
from frit._numpy.loops.numpy_loops import by_parts
from frit._numpy.stand_ins.dtypes import (
    BOOL,
    FLOAT64,
    Untraceable,
    cast,
    dtype_of,
    fits,
    kind_of,
    weak_type,
)
from frit._numpy.stand_ins.values import (
    array_of,
    miniature,
    new_array,
    new_result,
    operand,
    stored,
    tensor_of,
)
from frit._numpy.stand_ins.weak_scalars import promoted
from frit._tensor import Tensor

# Larger powers of ten are not exact, and NumPy rounds them in its own way.
_MOST_DECIMALS = 22


@implements(np.where)
def where(condition: Any, x: Any = NO_VALUE, y: Any = NO_VALUE, /) -> Any:
    if x is NO_VALUE and y is NO_VALUE:
        return nonzero(condition)
    condition, (x, y) = operand(condition), promoted([operand(x), operand(y)])
    dtype = np.where(True, miniature(x), miniature(y)).dtype
    result = _ops.where(tensor_of(condition, BOOL), tensor_of(x, dtype), tensor_of(y, dtype))
    return new_array(result, condition, x, y)


def _bound(value: Any, array: Any, side: int) -> Any:
    """NumPy ignores a Python integer bound that every value of the array's dtype meets."""
    is_integer = weak_type(value) is int and array.dtype.kind in "iu"
    if value is None or (is_integer and not fits(value, array.dtype) and value * side > 0):
        return None
    return operand(value)


def clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    a = array_of(a)
    low, high = _bound(min, a, -1), _bound(max, a, 1)
    dtype = miniature(a).clip(miniature(low), miniature(high)).dtype
    result = tensor_of(a, dtype).clone()
    if low is not None:
        result = _ops.maximum(result, tensor_of(low, dtype))
    if high is not None:
        result = _ops.minimum(result, tensor_of(high, dtype))
    if out is None:
        return new_result(result, a, low, high)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise Untraceable("the result cannot be cast to out")
    return stored(out, new_array(cast(result, out.dtype)))


@implements(np.clip)
def clip(
    a: Any, a_min: Any = NO_VALUE, a_max: Any = NO_VALUE, out: Any = None, **bounds: Any
) -> Any:
    if a_min is NO_VALUE and a_max is NO_VALUE:
        return clip_method(a, out=out, **bounds)
    return clip_method(a, a_min, a_max, out, **bounds)


def _rounded(x: Tensor, decimals: int) -> Tensor:
    """Each of NumPy's three steps rounds to the dtype."""
    if decimals == 0:
        return x.round()
    scale = tensor_of(10.0 ** abs(decimals), dtype_of(x))
    return (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale


@implements(np.round, np.around)
def round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    tensor, decimals = tensor_of(a), decimals.__index__()
    dtype = np.round(miniature(tensor), decimals).dtype
    if abs(decimals) > _MOST_DECIMALS:
        raise Untraceable(f"it takes at most {_MOST_DECIMALS} decimals")
    if kind_of(tensor) not in "iu":
        result = by_parts(lambda part: _rounded(part, decimals), cast(tensor, dtype))
    elif decimals < 0:
        result = cast(_rounded(cast(tensor, FLOAT64), decimals), dtype)
    else:
        result = tensor.clone()
    return stored(out, new_result(result, a))


@implements(np.i0)
def i0(x: Any) -> Any:
    return new_array(tensor_of(x, np.i0(miniature(x)).dtype).i0(), x)


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = array_of(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def replaced(part: Tensor) -> Any:
        dtype = dtype_of(part)
        limits = np.finfo(dtype)
        high = tensor_of(limits.max if posinf is None else posinf, dtype)
        low = tensor_of(limits.min if neginf is None else neginf, dtype)
        finite = _ops.where(part == math.inf, high, _ops.where(part == -math.inf, low, part))
        return _ops.where(part.isnan(), tensor_of(nan, dtype), finite)

    tensor = tensor_of(x)
    is_inexact = dtype_of(tensor).kind in "fc"
    result = new_result(by_parts(replaced, tensor) if is_inexact else tensor.clone(), x)
    return result if copy or not isinstance(x, np.ndarray) else stored(x, result)


@implements(np.allclose, np.array_equal, np.array_equiv)
def _answering_in_python(*_arrays: Any, **_options: Any) -> bool:
    """Left to NumPy, the last two would take a refusal for a mismatch."""
    raise TraceError("it gives a Python bool; np.isclose(a, b).all() and (a == b).all() do not")


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b = (each if weak_type(each) else array_of(each) for each in (a, b))
    b = b * 1.0 if weak_type(b) else b.astype(np.result_type(b.dtype, 1.0))
    is_close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close
