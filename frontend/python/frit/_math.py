"""The functions of `math`, as a traced function sees them: a symbolic number stays symbolic."""

import math
from collections.abc import Callable
from typing import Any

from frit import _core
from frit._numbers import Scalar, as_in_python, float_in

_FUNCTIONS = """acos asin atan cos cosh erf exp exp2 expm1 fabs log log10 log1p log2 sin sinh sqrt
    tan tanh"""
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


_REAL = [*(getattr(math, name) for name in _FUNCTIONS.split()), *_TESTS, *_FACTORS]
REPLACEMENTS: dict[Any, Any] = {real: _symbolic(real) for real in _REAL} | {math.pow: _power}
