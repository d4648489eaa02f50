"""Draws whose parameters are traced, such as `rng.normal(0, self.sigma, n)`.

A generator shifts and scales a standard draw. The same arithmetic in the compiled code gives the
same numbers, and lets the parameters change without a compile. Each function here gives None where
the generator itself must answer, which it may do with an error.
"""

import inspect
import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from frit import _core, _tracing
from frit._tracing.symbolic import float_in


def _on_numbers(draw: Callable[[], Any], shift: Any, scale: Any) -> Any:
    shift, scale = float_in(shift), float_in(scale)
    if shift is None or scale is None or not 0 < scale < math.inf:
        return None
    return shift + scale * draw()


def _normal(generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    if float_in(loc) is not None and float_in(scale) is not None:
        return _on_numbers(lambda: generator.standard_normal(size), loc, scale)
    numpy = _tracing.adapter("numpy")
    loc, scale = numpy.array_of(loc), numpy.array_of(scale)
    shape = np.broadcast_shapes(loc.shape, scale.shape)
    size = shape if size is None else np.broadcast_shapes(size)
    is_real = all(np.can_cast(each.dtype, np.float64) for each in (loc, scale))
    if not (is_real and size and np.broadcast_shapes(shape, size) == size):
        return None
    numpy.require(~(_core.as_tensor(scale).double() < 0), "scale < 0")
    return loc + scale * generator.standard_normal(size)


def _uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low, high = float_in(low), float_in(high)
    if low is None or high is None:
        return None
    is_python = isinstance(generator, random.Random)
    return _on_numbers(
        generator.random if is_python else lambda: generator.random(size), low, high - low
    )


def _exponential(generator: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _on_numbers(lambda: generator.standard_exponential(size), 0.0, scale)


def _gauss(generator: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return _on_numbers(generator.gauss, mu, sigma)


_RULES: dict[str, Callable[..., Any]] = {
    "exponential": _exponential,
    "gauss": _gauss,
    "normal": _normal,
    "uniform": _uniform,
}


def from_standard(
    generator: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The result of a method of a generator's stand-in, or None."""
    # A subclass may define the method in another way.
    is_standard = generator.__class__.__module__.partition(".")[0] in ("numpy", "random")
    if (rule := _RULES.get(method)) is None or not is_standard:
        return None
    try:
        given = inspect.signature(rule).bind(generator, *args, **kwargs).arguments
    except TypeError:
        return None
    parameters = [value for name, value in given.items() if name not in ("generator", "size")]
    return rule(**given) if _tracing.adapter("numpy").holds_traced(parameters) else None
