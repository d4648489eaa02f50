"""Python's own functions of numbers, such as `float`, `math.sqrt` and `max`, on traced scalars."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.stand_ins.dtypes import FLOAT64, INT64, cast, lies_within, require, weak_type
from frit._numpy.stand_ins.values import (
    Traced,
    TracedScalar,
    known_if_any,
    ndarray,
    new_scalar,
    tensor_of,
)
from frit._numpy.stand_ins.weak_scalars import TOO_LARGE, CheckedScalar, is_weak

_OF_THE_SAME_NAME = """cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod hypot log log10 log1p
    log2 radians sin sinh sqrt tan tanh"""
_INVERSES = ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")
_UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _OF_THE_SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSES},
    "pow": np.power,
}
_OPS = {"erf": _ops.erf, "erfc": _ops.erfc, "lgamma": _ops.lgamma}
# These give an infinity where the others raise.
_UNCHECKED = ("degrees", "hypot")


def _is_real_scalar(value: Any) -> bool:
    if isinstance(value, Traced | np.generic):
        return bool(value.ndim == 0 and value.dtype.kind in "biuf")
    return weak_type(value) in (int, float)


def _is_computed(value: Any) -> bool:
    """Whether it is a real scalar that has no number, plain or symbolic, to go by."""
    if not isinstance(value, Traced) or value._real is not None:
        return False
    return _is_real_scalar(value) and getattr(value, "_frit_number", None) is None


def _apply_to(values: Sequence[Any]) -> bool:
    return any(map(_is_computed, values)) and all(map(_is_real_scalar, values))


def to_float(value: Any) -> Any:
    return (
        CheckedScalar.of(tensor_of(value, FLOAT64).clone()) if _is_computed(value) else float(value)
    )


def to_int(value: Any) -> Any:
    """An integer often serves as a size, so one that is known is read."""
    if not _is_computed(value) or known_if_any(value) is not None:
        return int(value)
    tensor = tensor_of(value)
    if value.dtype.kind == "f":
        require(tensor.isfinite(), "cannot convert NaN or infinity to an integer")
    if not np.can_cast(value.dtype, INT64):
        require(lies_within(tensor, INT64) | ~tensor.isfinite(), TOO_LARGE)
    return CheckedScalar.of(cast(tensor, INT64).clone())


def item(array: Any, *index: Any) -> Any:
    """`ndarray.item`."""
    if len(index) == 1 and type(index[0]) is not tuple:
        value = ndarray(array).flat[index[0]]
    else:
        value = array[index[0] if len(index) == 1 else index] if index else array.reshape(())[()]
    if not isinstance(value, TracedScalar) or value.dtype.kind not in "iuf":
        return value.__array__().item()
    return to_float(value) if value.dtype.kind == "f" else to_int(value)


def of_math(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Gives NotImplemented unless the function of `math` needs tracing."""
    name = function.__name__
    count = _UFUNCS[name].nin if name in _UFUNCS else 1
    if (name not in _UFUNCS and name not in _OPS) or len(args) != count or not _apply_to(args):
        return NotImplemented
    operands = [tensor_of(each, FLOAT64) for each in args]
    if name in _OPS:
        result = _OPS[name](*operands)
    else:
        with np.errstate(all="ignore"):
            result = tensor_of(_UFUNCS[name](*map(new_scalar, operands)))
    had_nan = functools.reduce(_ops.logical_or, (each.isnan() for each in operands))
    were_finite = functools.reduce(_ops.logical_and, (each.isfinite() for each in operands))
    if name not in _UNCHECKED:
        is_error = (result.isnan() & ~had_nan) | ((result.abs() == math.inf) & were_finite)
        require(~is_error, f"math.{name}: math domain or range error")
    return CheckedScalar.of(result)


def extreme(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """`max` or `min`, which keep the earlier of two values unless the later one wins."""
    if not _apply_to(values):
        return function(values)

    def chosen(kept: Any, later: Any) -> Any:
        if not _apply_to((kept, later)):
            return function(kept, later)
        result = np.where(later > kept if function is max else later < kept, later, kept)[()]
        return CheckedScalar.of(tensor_of(result)) if is_weak(kept) and is_weak(later) else result

    return functools.reduce(chosen, values)
