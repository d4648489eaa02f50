"""The operators of traced arrays and scalars."""

import functools
import operator
from typing import Any

import numpy as np

from frit import _core
from frit._calls.table import is_tensor
from frit._errors import TraceError
from frit._numpy import dispatch
from frit._numpy.dispatch import Function
from frit._numpy.functions import (
    ufuncs,
)
from frit._numpy.loops import numpy_loops
from frit._numpy.protocols import shortcuts
from frit._numpy.stand_ins.dtypes import FLOAT64, fits, is_symbolic, weak_type
from frit._numpy.stand_ins.made import are_real
from frit._numpy.stand_ins.values import (
    Traced,
    TracedArray,
    TracedScalar,
    tensor_of,
)
from frit._numpy.stand_ins.weak_scalars import CheckedScalar, is_done_by_python, is_weak
from frit._tracing.symbolic import Size, float_in

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), ufuncs.COMPARISONS, strict=True))
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

# These ufuncs keep integer scalars symbolic, so that their results can serve as sizes.
_ON_SIZES = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
}
_ON_FLOATS: dict[Any, Any] = {
    np.add: _core.add,
    np.subtract: _core.subtract,
    np.multiply: _core.multiply,
    np.divide: _core.divide,
}
_DECIDING: dict[Any, Any] = {ufunc: getattr(operator, name) for name, ufunc in _COMPARISONS.items()}
# No sum or product of two smaller integers overflows.
_SMALL = 2**31
# In a recurrence, a formula may double in size with each product or quotient.
_DEEPEST_FORMULA = 4

# The whole powers for which `**` calls another ufunc, by the kinds of dtype where that shows.
_SHORTCUTS: dict[str, list[tuple[int, np.ufunc]]] = {
    "b": [(2, np.square)],
    "c": [(2, np.square), (-1, np.reciprocal)],
}


def _number_in(value: Any) -> Any:
    if isinstance(value, TracedScalar):
        return value._frit_number if value.dtype.kind in "iu" else None
    return value if type(value) in (int, Size) else None


def _is_small(number: Any) -> bool:
    if type(number) is Size:
        # A guard that compared the number itself could overflow.
        return bool(number // _SMALL == 0)
    return number is not None and abs(number) < _SMALL


def _on_numbers(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """The result if it needs no tensor, and otherwise None."""
    numbers = _number_in(left), _number_in(right)
    if ufunc not in (*_ON_SIZES, *ufuncs.COMPARISONS) or not all(map(_is_small, numbers)):
        return None
    if ufunc in _DECIDING:
        return np.bool_(_DECIDING[ufunc](*numbers))
    dtype = np.result_type(*(0 if weak_type(each) else each.dtype for each in (left, right)))
    if dtype.kind not in "iu":
        return None
    if ufunc in (np.floor_divide, np.remainder) and numbers[1] == 0:
        return None
    depth = max(getattr(each, "_depth", 0) for each in (left, right))
    is_product = ufunc is np.multiply and all(type(each) is Size for each in numbers)
    depth += is_product or ufunc in (np.floor_divide, np.remainder)
    if depth > _DEEPEST_FORMULA:
        return None
    result = _ON_SIZES[ufunc](*numbers)
    if not all(fits(number, dtype) for number in (*numbers, result)):
        return None
    scalar = TracedScalar(dtype, number=result)
    scalar._depth = depth if type(result) is Size else 0
    return scalar


def _floats_in(left: Any, right: Any) -> list[Any] | None:
    """The numbers that the operands hold, if one is symbolic and NumPy computes in float64."""
    numbers = [float_in(left), float_in(right)]
    if any(each is None for each in numbers) or not any(map(is_symbolic, numbers)):
        return None
    dtype = np.result_type(
        *(weak() if (weak := weak_type(each)) else each.dtype for each in (left, right))
    )
    return numbers if dtype == FLOAT64 and ufuncs.ignores_errors() else None


def _on_floats(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """Keeps a float64 a number, so that `math` and a branch on it cost no compile. Or None."""
    is_known = ufunc in _ON_FLOATS or ufunc in _DECIDING
    if not is_known or (numbers := _floats_in(left, right)) is None:
        return None
    if ufunc in _ON_FLOATS:
        return TracedScalar(FLOAT64, number=_ON_FLOATS[ufunc](*numbers))
    outcome = ufunc(left, right)
    outcome._decide = functools.partial(_DECIDING[ufunc], *numbers)
    return outcome


def _power(base: Any, exponent: Any, **options: Any) -> Any:
    """The operator has shortcuts that the ufunc lacks, and between scalars it has none."""
    if are_real((base, exponent)):
        real = operator.ipow if options else operator.pow
        return dispatch.call("numpy.power", None, real, (base, exponent), {})
    loop = None
    if isinstance(base, TracedArray):
        for whole, ufunc in _SHORTCUTS.get(base.dtype.kind, ()):
            if weak_type(exponent) is int and exponent == whole:
                return ufuncs.apply_ufunc(ufunc, "__call__", [base], options)
        loop = numpy_loops.power_or_root if weak_type(exponent) is float else None
    elif all(is_weak(each) or isinstance(each, np.generic) for each in (base, exponent)):
        loop = numpy_loops.plain_power
    if loop is None:
        return np.power(base, exponent, **options)
    adapter = functools.partial(ufuncs.call, np.power, loop)
    return dispatch.call("numpy.power", adapter, np.power, (base, exponent), options)


def _is_torch(other: Any) -> bool:
    """NumPy leaves the operator to a torch tensor on its right, which refuses most arrays."""
    return getattr(type(other), "_frit_library", None) == "torch"


def _defers_to(other: Any) -> bool:
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return not is_tensor(other) and getattr(other, "__array_priority__", 0) > 0


def _apply(ufunc: np.ufunc, this: Traced, other: Any, is_reflected: bool) -> Any:
    left, right = (other, this) if is_reflected else (this, other)
    if _defers_to(other) or (not is_reflected and _is_torch(other)):
        return NotImplemented
    if ufunc in (np.equal, np.not_equal) and (other is None or isinstance(other, str)):
        outcome = np.bool_(ufunc is np.not_equal)
        return np.full_like(this, outcome, bool) if this.ndim else outcome
    if ufunc in (np.equal, np.not_equal) and is_done_by_python(other, this):
        raise TraceError(
            "comparing a float64 scalar with a Python complex gives Python's bool or NumPy's, "
            "depending on their order; write np.equal or np.not_equal"
        )
    if isinstance(this, TracedScalar):
        # `[0] * n` repeats the list.
        if ufunc is np.multiply and isinstance(other, list | tuple | str):
            return NotImplemented
        for compute in (_on_numbers, _on_floats):
            if (result := compute(ufunc, left, right)) is not None:
                return result
    result = _power(left, right) if ufunc is np.power else ufunc(left, right)
    return CheckedScalar.of(tensor_of(result)) if is_done_by_python(left, right) else result


def _binary(ufunc: np.ufunc, is_reflected: bool = False) -> Function:
    shortcut = shortcuts.arithmetic(ufunc, is_reflected)

    def apply(self: Traced, other: Any) -> Any:
        result = shortcut(self, other) if shortcut else None
        return _apply(ufunc, self, other, is_reflected) if result is None else result

    return apply


def _in_place(ufunc: Function) -> Function:
    function = _power if ufunc is np.power else ufunc

    def apply(self: Traced, other: Any) -> Any:
        return NotImplemented if _is_torch(other) else function(self, other, out=(self,))

    return apply


def _unary(ufunc: np.ufunc) -> Function:
    def apply(self: Any) -> Any:
        is_number = ufunc is np.negative and self.dtype == FLOAT64 and is_symbolic(float_in(self))
        return self * -1.0 if is_number else ufunc(self)

    return apply


def _define_operators() -> None:
    for name, ufunc in {**_ARITHMETIC, "divmod": np.divmod, "matmul": np.matmul}.items():
        owner = TracedArray if name == "matmul" else Traced
        setattr(owner, f"__{name}__", _binary(ufunc))
        setattr(owner, f"__r{name}__", _binary(ufunc, is_reflected=True))
        if name != "divmod":
            setattr(TracedArray, f"__i{name}__", _in_place(ufunc))
    for name, ufunc in _COMPARISONS.items():
        setattr(Traced, f"__{name}__", _binary(ufunc))
    for name, ufunc in _UNARY.items():
        setattr(Traced, f"__{name}__", _unary(ufunc))


_define_operators()
