"""The numbers of a traced function that may differ from call to call. Others are int and float."""

import math
import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from frit import _core, _tracing
from frit._calls.producers import is_frit_tensor_or_stand_in, is_producer

__all__ = ["Scalar", "Size", "sym_max", "sym_min"]

_LARGEST = sys.float_info.max


def value_of(number: Any) -> Any:
    """Reads a symbolic number, which ties the compiled code to its value."""
    if isinstance(number, _core.Number):
        return number._integer() if isinstance(number, Size) else float(number)
    return number


def float_in(value: Any) -> Any:
    """The plain or symbolic float that a real number holds. None if it is something else."""
    if getattr(type(value), "_frit_is_scalar", False):
        value = value._frit_number
    if type(value) in (Scalar, Size):
        return value if type(value) is Scalar else value * 1.0
    return float(value) if type(value) in (int, float, np.float64) else None


def _is_integer(number: object) -> bool:
    return isinstance(number, int | Size)


def _on_values(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def applied(left: Any, right: Any) -> Any:
        if not all(isinstance(side, numbers.Number | _core.Number) for side in (left, right)):
            return NotImplemented
        return apply(value_of(left), value_of(right))

    return applied


def as_in_python(result: Any, apply: Callable[..., Any], *operands: Any) -> Any:
    """Where C's math makes a NaN or an infinity, Python's raises or gives a complex number."""
    if not isinstance(result, Scalar) or not _core.sees_stand_ins():
        return result
    # For several operands, this is NaN unless all are finite.
    given = operands[0] if len(operands) == 1 else sum(each * 0.0 for each in operands)
    return apply(*map(value_of, operands)) if _core.is_math_error(result, given) else result


def _divide(left: Any, right: Any) -> Any:
    quotient = _core.divide(left, right)
    if quotient is not NotImplemented and _core.sees_stand_ins():
        # Only zero makes a NaN of this. Unlike a comparison, the test does not bind a saved file.
        is_zero = _core.is_math_error(_core.divide(0.0, right), right)
        if is_zero:
            raise ZeroDivisionError("division by zero")
    return quotient


def _divides_exactly(number: Any, divisor: Any) -> bool:
    """Whether it is a float, divided by 1, 1/2, 1/4 or the like with no rounding or overflow."""
    is_power = type(divisor) in (int, float) and divisor <= 1 and math.frexp(divisor)[0] == 0.5
    return is_power and type(number) is Scalar and bool(abs(number) < divisor * _LARGEST)


def _floor_divide(left: Any, right: Any) -> Any:
    if _divides_exactly(left, right):
        return _core.scalar_math("floor", left / right)
    if not (_is_integer(left) and _is_integer(right)):
        return _on_values(operator.floordiv)(left, right)
    if right == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return _core.quotient(left, right)


def _remainder(left: Any, right: Any) -> Any:
    if not (_is_integer(left) and _is_integer(right)) and not _divides_exactly(left, right):
        return _on_values(operator.mod)(left, right)
    return left - _floor_divide(left, right) * right


def _power(base: Any, exponent: Any) -> Any:
    if _is_integer(base) and _is_integer(exponent) and exponent >= 0:
        if type(exponent) is int and exponent < 8:
            return math.prod([base] * exponent)
        return value_of(base) ** value_of(exponent)
    return as_in_python(_core.power(base, exponent), operator.pow, base, exponent)


def _is_foreign(value: object) -> bool:
    return is_producer(value) or isinstance(value, np.number | np.bool_)


def _both_ways(name: str, on_numbers: Callable[[Any, Any], Any] | None = None) -> tuple[Any, Any]:
    """An operator and its reflection. By default, it reads the numbers."""
    plain = getattr(operator, name)

    def apply(left: Any, right: Any) -> Any:
        if is_frit_tensor_or_stand_in(left) or is_frit_tensor_or_stand_in(right):
            return NotImplemented
        if _is_foreign(left) or _is_foreign(right):
            return plain(*map(_tracing.as_stand_in, (left, right)))
        # frit's numbers hold no complex number or fraction.
        result = on_numbers(left, right) if on_numbers else NotImplemented
        return _on_values(plain)(left, right) if result is NotImplemented else result

    return apply, lambda self, other: apply(other, self)


class _Symbolic(_core.Number):
    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Converts to an array of numbers, where NumPy would make one of objects."""
        return np.array(value_of(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, _core.TensorBase) for each in inputs):
            return NotImplemented
        return _tracing.adapter("numpy").apply_ufunc(ufunc, method, inputs, kwargs)

    __add__, __radd__ = _both_ways("add", _core.add)
    __sub__, __rsub__ = _both_ways("sub", _core.subtract)
    __mul__, __rmul__ = _both_ways("mul", _core.multiply)
    __truediv__, __rtruediv__ = _both_ways("truediv", _divide)
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", _floor_divide)
    __mod__, __rmod__ = _both_ways("mod", _remainder)
    __pow__, __rpow__ = _both_ways("pow", _power)
    __lt__, __gt__ = _both_ways("lt", _core.less)
    __le__, __ge__ = _both_ways("le", _core.at_most)

    def __eq__(self, other: object) -> Any:
        """A NumPy scalar answers for itself, and so gives NumPy's bool."""
        return NotImplemented if isinstance(other, np.generic) else _core.equal(self, other)

    def __hash__(self) -> int:
        return hash(value_of(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(value_of(self))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return round(value_of(self), digits)

    def __floor__(self) -> Any:
        return math.floor(value_of(self))

    def __ceil__(self) -> Any:
        return math.ceil(value_of(self))

    def __trunc__(self) -> Any:
        return math.trunc(value_of(self))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        value = value_of(self)
        return type(value), (value,)

    def __str__(self) -> str:
        """Formats the number's real value, since the text may become a key or a result."""
        return str(value_of(self))

    def __repr__(self) -> str:
        """The same goes for the user's `str(x.shape)`. A library's messages show the symbols."""
        caller = sys._getframe(1).f_globals
        # Only the user's code runs with stand-ins for its globals.
        is_users = type(caller) is not dict and _core.sees_stand_ins()
        return repr(value_of(self)) if is_users else super().__repr__()

    def __format__(self, specification: str) -> str:
        return format(value_of(self), specification)

    def __getattr__(self, name: str) -> Any:
        """The number's other methods, such as `is_integer` and `bit_length`, read it."""
        if name.startswith("_") or not hasattr(int if isinstance(self, Size) else float, name):
            raise AttributeError(f"a number has no attribute '{name}'")
        return getattr(value_of(self), name)


class Size(_Symbolic):
    """A symbolic integer: a dynamic size, or an integer argument that has changed.

    Arithmetic keeps it symbolic. A comparison ties the compiled code to its outcome, and `int()`
    to its value.
    """

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(n, int)` hold on every call."""
        if not _core.sees_stand_ins():
            return Size
        return _tracing.adapter("torch").Integer if "torch" in sys.modules else int

    @property
    def node(self) -> Any:
        """PyTorch reads this of what it takes for a `torch.SymInt`."""
        return _tracing.adapter("torch").NumberNode(self)

    def __index__(self) -> int:
        return self._integer()

    def __abs__(self) -> Any:
        return sym_max(self, -self)

    def __invert__(self) -> Any:
        return -self - 1

    __lshift__, __rlshift__ = _both_ways("lshift")
    __rshift__, __rrshift__ = _both_ways("rshift")
    __and__, __rand__ = _both_ways("and_")
    __or__, __ror__ = _both_ways("or_")
    __xor__, __rxor__ = _both_ways("xor")


class Scalar(_Symbolic):
    """A float that is an input of the compiled code.

    Arithmetic and the functions of `math` keep it one. A comparison ties the compiled code to its
    outcome, and anything else to its value.
    """

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float if _core.sees_stand_ins() else Scalar

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _tracing.adapter("torch").torch_function(function, types, args, kwargs)

    def __abs__(self) -> Any:
        return _core.scalar_math("fabs", self)


def sym_min(left: Any, right: Any) -> Any:
    """`min` that does not compare integers, so that one compile serves both outcomes."""
    both_integers = _is_integer(left) and _is_integer(right)
    return _core.smaller(left, right) if both_integers else min(left, right)


def sym_max(left: Any, right: Any) -> Any:
    """`max` that does not compare integers, so that one compile serves both outcomes."""
    both_integers = _is_integer(left) and _is_integer(right)
    return _core.larger(left, right) if both_integers else max(left, right)
