"""Lowerings of the random ops, from frit's uniform and normal draws."""

import functools
import math
from typing import Any

from frit import Tensor
from frit.backend.bridge import Value, draw, ops, raise_unless
from frit.backend.lowering.lowerings import (
    BOOL,
    COMPLEX,
    F32,
    F64,
    Lowering,
    lowers,
    require,
    wide,
    widened,
)


def draws(function: Lowering) -> Lowering:
    """All draws come from frit's own generator."""

    @functools.wraps(function)
    def drawing(generator: Any = None, **arguments: Any) -> Any:
        require(generator is None, "a generator")
        return function(**arguments)

    return drawing


def uniform_like(input: Value) -> Value:
    return draw("rand", input.shape, dtype=input.dtype if input.dtype in (F64, *COMPLEX) else F32)


def normal_like(input: Value) -> Value:
    return draw("randn", input.shape, dtype=input.dtype)


def exponential_like(input: Value) -> Value:
    """Never 0, since users divide by it and take its logarithm."""
    half_step = 2.0 ** (-54 if input.dtype == F64 else -25)
    return -ops.log1p(-ops.clamp(uniform_like(input), half_step))


def shifted(values: Value, offset: Value) -> Value:
    """The offset applies to both parts of a complex number."""
    if values.dtype in COMPLEX:
        return ops.complex(ops.real(values) + offset, ops.imag(values) + offset)
    return values + offset


def factory(op: str) -> Lowering:
    @draws
    def drawn(dtype: Any, size: list[int] | None = None, input: Value = None) -> Value:
        return draw(op, input.shape if size is None else size, dtype=dtype)

    return drawn


lowers("rand", "rand_like")(factory("rand"))
lowers("randn", "randn_like")(factory("randn"))


@lowers("randperm")
@draws
def randperm(n: int, dtype: Any) -> Value:
    return draw("randperm", n, dtype=dtype)


@lowers("randint")
@draws
def randint(high: int, size: list[int], dtype: Any, low: int = 0) -> Value:
    return draw("randint", low, high, size, dtype=dtype)


@lowers("randint_like")
def randint_like(input: Value, **arguments: Any) -> Value:
    return randint(size=input.shape, **arguments)


@lowers("bernoulli")
@draws
def bernoulli(input: Value, p: Value = None) -> Value:
    chance = wide(input if p is None else p)
    if isinstance(chance, Tensor):
        raise_unless((chance >= 0) & (chance <= 1), "bernoulli: a probability is outside [0, 1]")
    else:
        require(0 <= chance <= 1, "a probability outside [0, 1]")
    return ops.to(uniform_like(input) < chance, input.dtype)


@lowers("uniform")
@draws
def uniform(input: Value, to: float, **start: float) -> Value:
    require(start["from"] <= to, "an empty range")
    dtype = ops.real(input).dtype
    low, high = (wide(ops.full([], bound, dtype=dtype)) for bound in (start["from"], to))
    raise_unless(ops.isfinite(high - low), "uniform_: the range is too wide for the dtype")

    def scaled(fractions: Value) -> Value:
        values = ops.to(fractions * (high - low) + low, dtype)
        return ops.where(values < high, values, ops.to(low, dtype))  # Rounding may reach the bound.

    drawn = uniform_like(input)
    if input.dtype in COMPLEX:
        return ops.complex(scaled(ops.real(drawn)), scaled(ops.imag(drawn)))
    return scaled(drawn)


@lowers("normal_functional")
@widened
@draws
def normal_functional(input: Value, mean: float, std: float) -> Value:
    require(std >= 0, "a negative deviation")
    return shifted(normal_like(input) * std, mean)


@lowers("normal")
@widened
@draws
def normal(mean: Value, std: Value, size: list[int] | None = None, dtype: Any = None) -> Value:
    if not isinstance(std, Tensor):
        require(std >= 0, "a negative deviation")
    else:
        raise_unless(std >= 0, "normal: a deviation is negative")
    if size is not None:
        return shifted(normal_like(wide(ops.empty(size, dtype=dtype))) * std, mean)
    return normal_like(mean + std) * std + mean


@lowers("log_normal")
@widened
@draws
def log_normal(input: Value, mean: float, std: float) -> Value:
    require(std > 0, "a deviation that is not positive")
    return ops.exp(normal_like(input) * std + mean)


@lowers("exponential")
@widened
@draws
def exponential(input: Value, lambd: float) -> Value:
    require(lambd > 0 and input.dtype in (F32, F64), "this rate or dtype")
    return exponential_like(input) / lambd


@lowers("geometric")
@widened
@draws
def geometric(input: Value, p: float) -> Value:
    require(0 < p < 1, "a probability outside (0, 1)")
    return ops.ceil(exponential_like(input) / -math.log1p(-p))


@lowers("cauchy")
@widened
@draws
def cauchy(input: Value, median: float, sigma: float) -> Value:
    require(sigma > 0 and input.dtype in (F32, F64), "this scale or dtype")
    return ops.tan((uniform_like(input) - 0.5) * math.pi) * sigma + median


@lowers("multinomial")
@draws
def multinomial(input: Value, num_samples: int, replacement: bool) -> Value:
    return draw("multinomial", input, num_samples, replacement)


@lowers("native_dropout")
def dropout(input: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    if train is False:
        return input, ops.ones_like(input, dtype=BOOL)
    kept = uniform_like(ops.real(input)) >= p
    return input * kept * (0.0 if p == 1 else 1 / (1 - p)), kept


@lowers("rrelu_with_noise_functional")
@widened
@draws
def rrelu(
    input: Value, noise: Value, lower: float, upper: float, training: bool
) -> tuple[Value, Value]:
    if not training:
        return ops.leaky_relu(input, (lower + upper) / 2), noise
    slopes = ops.where(input <= 0, uniform_like(input) * (upper - lower) + lower, 1)
    return input * slopes, slopes
