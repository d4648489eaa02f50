"""NumPy's dtypes and casts, and the Python numbers whose type gives way to an array's."""

import functools
import importlib
from typing import Any

import numpy as np

from frit import _core, _dtypes, _ops
from frit._rounding import nearest_bfloat16
from frit._tensor import Tensor
from frit._tracing import mirrors
from frit._tracing.symbolic import Scalar, Size

DType = np.dtype[Any]

BOOL: DType = np.dtype(bool)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_WEAK_TYPES: dict[type, type] = {int: int, float: float, complex: complex, Size: int, Scalar: float}


class Untraceable(Exception):
    """An adapter gives up. Whether the call is an error is then for NumPy to say."""


class NeedsMemory(Untraceable):
    """The call depends on an array's memory, so that even its known values would not serve."""


def as_dtype(given: Any) -> DType:
    if type(given) is _dtypes.dtype:
        return _numpy_dtype(given.value)
    is_dtype_class = isinstance(given, type) and issubclass(given, np.dtype)
    return _canonical(np.dtype(given.type if is_dtype_class else given))


@functools.cache
def _canonical(dtype: DType) -> DType:
    return _numpy_dtype(frit_dtype(dtype).value)


@functools.cache
def frit_dtype(dtype: DType) -> _dtypes.dtype:
    if dtype.name not in _dtypes.dtype.__members__ or not dtype.isnative:
        raise Untraceable(f"frit has no dtype for {dtype}")
    return _dtypes.dtype[dtype.name]


@functools.cache
def _numpy_dtype(number: int) -> DType:
    name = _dtypes.dtype(number).name
    dtype: DType = np.dtype(
        importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name
    )
    return dtype


def dtype_of(tensor: Tensor) -> DType:
    return _numpy_dtype(tensor._dtype)


def kind_of(tensor: Tensor) -> str:
    """One of "b", "i", "u", "f" and "c". NumPy's own letter for bfloat16 is "V"."""
    return "f" if tensor.is_floating_point() else dtype_of(tensor).kind


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    """Casts as NumPy does. Gives the tensor itself if it has that dtype."""
    given = dtype_of(tensor)
    if given == dtype:
        return tensor
    if given.kind == "c" and dtype.kind not in "bc":
        return cast(tensor.real.clone(), dtype)
    if is_bfloat16(dtype) and given.kind in "iuf" and given.itemsize >= 4 and given != FLOAT32:
        if not _rounds_once(given, dtype):
            tensor = tensor.float()
        elif given.kind in "iu":
            return nearest_bfloat16(tensor)
    return _ops.to(tensor, frit_dtype(dtype))


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V"


@functools.cache
def _rounds_once(given: DType, bfloat16: DType) -> bool:
    """Asks the installed ml_dtypes, which may go through float32."""
    above_tie = np.array([2**28 + 2**20 + 1], given)
    return bool(float(above_tie.astype(bfloat16)[0]) > 2**28)


def bitcast(tensor: Tensor, dtype: DType) -> Tensor:
    return mirrors.bitcast(tensor, frit_dtype(dtype))


def require(condition: Tensor, message: str) -> None:
    """Makes the compiled call raise unless all of the condition holds."""
    _core.call("require", [condition, message])


def is_symbolic(value: object) -> bool:
    return issubclass(type(value), _core.Number)


def weak_type(value: object) -> type | None:
    """int, float or complex, if the value is a Python number or stands for one."""
    return _WEAK_TYPES.get(type(value))


def fits(integer: Any, dtype: DType) -> bool:
    """For a symbolic integer, this guards the outcome."""
    limits = np.iinfo(dtype)
    if is_symbolic(integer) and limits.bits == 64:
        return bool(limits.min < 0 or integer >= 0)
    return bool(limits.min <= integer <= limits.max)


def lies_within(tensor: Tensor, dtype: DType) -> Tensor:
    """Whether an integer dtype can hold the whole part of each element."""
    given, limits = dtype_of(tensor), np.iinfo(dtype)
    if given.kind in "iu":
        own = np.iinfo(given)
        low, high = max(limits.min, own.min), min(limits.max, own.max)
        return (tensor >= constant(low, given)) & (tensor <= constant(high, given))
    whole = cast(tensor, FLOAT64).trunc()
    return (whole >= float(limits.min)) & (whole < float(limits.max + 1))


def require_fit(tensor: Tensor, dtype: DType) -> None:
    """The check that NumPy makes where it stores one number in an array of integers."""
    require(lies_within(tensor, dtype), f"a number is NaN or out of bounds for {dtype}")


def converted(number: Any, dtype: DType) -> Any:
    """The Python number that an array of this dtype would hold for a number that is known."""
    if type(number) is float and dtype == FLOAT64:
        return number
    with np.errstate(all="ignore"):
        return np.asarray(number, dtype).item()


def constant(number: Any, dtype: DType) -> Tensor:
    """A tensor of rank 0, for a number that is known or symbolic."""
    if not is_symbolic(number):
        number = converted(number, dtype)
        if type(number) is int and number >= 2**63:
            return cast(constant(number - 2**64, INT64), dtype)
        tensor: Tensor = _ops.full((), number, dtype=frit_dtype(dtype))
        return tensor
    is_integer = type(number) is Size
    wide = _ops.full((), number, dtype=_dtypes.int64 if is_integer else _dtypes.float64)
    if dtype.kind not in "iu":
        return cast(cast(wide, FLOAT64), dtype)
    if not is_integer:
        require_fit(wide, dtype)
    elif not fits(number, dtype):
        raise Untraceable(f"an integer is out of bounds for {dtype}")
    return cast(wide, dtype)
