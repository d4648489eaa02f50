"""The stand-ins for a Python number that the compiled code computes, such as an index."""

from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.stand_ins.dtypes import (
    FLOAT32,
    FLOAT64,
    DType,
    cast,
    converted,
    dtype_of,
    is_bfloat16,
    require,
    require_fit,
    weak_type,
)
from frit._numpy.stand_ins.values import Traced, TracedScalar, new_scalar, tensor_of
from frit._tensor import Tensor

TOO_LARGE = "frit cannot trace a Python integer that does not fit in 64 bits"

_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_WEAK_DTYPES = np.int64, np.float64, np.complex128
_UNARY = ("neg", "pos", "abs")
# The operations that may make an integer too large, as they act on floats.
_GROWING: dict[str, Any] = {
    "add": _ops.add,
    "sub": _ops.sub,
    "mul": _ops.mul,
    "pow": _ops.pow,
    "lshift": lambda x, y: x * y.clamp(max=64).exp2(),
}


class WeakScalar(TracedScalar):
    """A scalar whose dtype, like a Python number's, gives way to an array's."""

    __slots__ = ()
    _frit_is_weak = True

    @classmethod
    def of(cls, tensor: Tensor) -> "WeakScalar":
        return cls(dtype_of(tensor), tensor)


class CheckedScalar(WeakScalar):
    """One that Python gave, as `float` and `math` do. Its arithmetic raises where Python's does."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._dtype.type(0).item())


def is_weak(value: object) -> bool:
    return type(value) in (WeakScalar, CheckedScalar, bool) or weak_type(value) is not None


def is_done_by_python(left: Any, right: Any) -> bool:
    """NumPy's float64 is a float, so a Python complex to its left keeps the operator to itself."""
    is_complex = type(left) is complex or (isinstance(left, WeakScalar) and left.dtype.kind == "c")
    return is_complex and isinstance(right, TracedScalar) and right.dtype == FLOAT64


def before_weak_cast(value: Any, dtype: DType) -> Any:
    """A ufunc, `full` and `copyto` take a Python float to bfloat16 through float32."""
    if not is_bfloat16(dtype):
        return value
    if type(value) is float:
        return np.float32(converted(value, FLOAT32))
    is_float = (
        value.dtype == FLOAT64 if isinstance(value, WeakScalar) else weak_type(value) is float
    )
    return new_scalar(tensor_of(value, FLOAT32)) if is_float else value


def promoted(operands: list[Any], is_comparison: bool = False) -> list[Any]:
    """Casts each `WeakScalar` to the dtype that the other operands would give a Python number."""
    if not any(isinstance(each, WeakScalar) for each in operands) or all(map(is_weak, operands)):
        return operands
    dtypes = [each.dtype for each in operands if not is_weak(each)]

    def strong(scalar: WeakScalar) -> TracedScalar:
        dtype = np.result_type(*dtypes, scalar.dtype.type(0).item())
        if dtype.kind in "iu" and dtype != scalar.dtype:
            if is_comparison:
                return scalar
            require_fit(scalar._frit_tensor, dtype)
        return new_scalar(cast(before_weak_cast(scalar, dtype)._frit_tensor, dtype))

    return [strong(each) if isinstance(each, WeakScalar) else each for each in operands]


def _require_as_in_python(name: str, result: TracedScalar, left: Any, right: Any) -> None:
    if name in ("truediv", "floordiv", "mod") and isinstance(right, Traced):
        require(tensor_of(right) != 0, "division by zero")
    elif name in ("truediv", "floordiv", "mod") and right == 0:
        raise ZeroDivisionError("division by zero")
    if result.dtype.kind == "c":
        return
    x, y = tensor_of(left, FLOAT64), tensor_of(right, FLOAT64)
    if result.dtype.kind == "i" and name in _GROWING:
        require(_GROWING[name](x, y).abs() < 2.0**63, TOO_LARGE)
    elif name == "pow":
        message = "a power of Python floats overflows, or is not real"
        require(tensor_of(result).isfinite() | ~(x.isfinite() & y.isfinite()), message)
    if name in ("lshift", "rshift"):
        require(y >= 0, "negative shift count")


def _staying_weak(name: str) -> Any:
    operation = name.strip("_")
    is_reflected = operation not in (*_BINARY.split(), *_UNARY)

    def apply(self: WeakScalar, *others: Any) -> Any:
        result = getattr(TracedScalar, name)(self, *others)
        is_number = type(result) is TracedScalar and result.dtype in _WEAK_DTYPES
        if not is_number or not all(map(is_weak, others)):
            return result
        if CheckedScalar not in map(type, (self, *others)):
            return WeakScalar.of(result._frit_tensor)
        if others and is_reflected:
            _require_as_in_python(operation[1:], result, others[0], self)
        elif others:
            _require_as_in_python(operation, result, self, others[0])
        return CheckedScalar.of(result._frit_tensor)

    return apply


for _name in (*_BINARY.split(), *(f"r{each}" for each in _BINARY.split()), *_UNARY):
    setattr(WeakScalar, f"__{_name}__", _staying_weak(f"__{_name}__"))
