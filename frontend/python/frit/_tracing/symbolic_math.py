"""The functions of `math`, as a traced function sees them: a symbolic number stays symbolic."""

import math
from collections.abc import Callable
from typing import Any

from frit import _core, _tracing
from frit._tracing.symbolic import Scalar, as_in_python, float_in

_FUNCTIONS = """acos asin atan cos cosh erf exp exp2 expm1 fabs log log10 log1p log2 sin sinh sqrt
    tan tanh"""
_ONLY_TRACED = "acosh asinh atan2 atanh cbrt copysign erfc fmod hypot lgamma"
_TESTS: dict[Any, Callable[[Any], bool]] = {
    math.isfinite: lambda number: bool(-math.inf < number < math.inf),
    math.isinf: lambda number: number in (-math.inf, math.inf),
    math.isnan: lambda number: not number <= math.inf,
}
_FACTORS: dict[Any, float] = {math.degrees: 180 / math.pi, math.radians: math.pi / 180}


def _symbolic(real: Callable[..., Any]) -> Callable[..., Any]:
    def function(number: Any, *rest: Any) -> Any:
        if real is math.log and len(rest) == 1:
            return function(number) / function(*rest)
        if rest or not isinstance(symbol := float_in(number), Scalar):
            return real(number, *rest)
        if real in _TESTS:
            return _TESTS[real](symbol)
        if real in _FACTORS:
            return symbol * _FACTORS[real]
        return as_in_python(_core.scalar_math(real.__name__, symbol), real, symbol)

    return function


def _power(base: Any, exponent: Any) -> Any:
    if not any(isinstance(each, _core.Number) for each in (base, exponent)):
        return math.pow(base, exponent)
    result = as_in_python(_core.power(base, exponent), math.pow, base, exponent)
    return math.pow(base, exponent) if result is NotImplemented else result


def _also_traced(real: Callable[..., Any], on_numbers: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the scalars of NumPy's whose values are not known."""

    def function(*args: Any) -> Any:
        if any(getattr(type(each), "_frit_library", None) == "numpy" for each in args):
            result = _tracing.adapter("numpy").python_numbers.of_math(real, args)
            if result is not NotImplemented:
                return result
        return on_numbers(*args)

    return function


_REAL = [*(getattr(math, name) for name in _FUNCTIONS.split()), *_TESTS, *_FACTORS]
_ON_NUMBERS: dict[Any, Any] = {
    **{getattr(math, name): getattr(math, name) for name in _ONLY_TRACED.split()},
    **{real: _symbolic(real) for real in _REAL},
    math.pow: _power,
}
REPLACEMENTS = {real: _also_traced(real, own) for real, own in _ON_NUMBERS.items()}
