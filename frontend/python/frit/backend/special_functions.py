"""Lowerings of the gamma, error and Bessel functions, and of those that take floats apart."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from frit import Tensor
from frit.backend.bridge import Value, bitcast, ops
from frit.backend.lowerings import (
    F32,
    F64,
    I16,
    I32,
    I64,
    INTEGERS,
    Lowering,
    lowers,
    require,
    rounds_results,
    wide,
    widened,
)

# The Bernoulli numbers of even index, from the second on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# From here on, the asymptotic series of the gamma functions are good to f64.
FAR = 10


def in_f64(function: Lowering) -> Lowering:
    @functools.wraps(function)
    def widening(input: Value, **arguments: Any) -> Any:
        return function(ops.to(input, F64), **arguments)

    return rounds_results(widening)


def floating(input: Value) -> Value:
    return input if input.dtype == F64 else ops.to(input, F32)


def polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """The constant term comes first."""
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


# The gamma functions. A recurrence carries the argument far enough for Stirling's series.


@lowers("lgamma")
@in_f64
def lgamma(x: Value) -> Value:
    positive = ops.where(x < 0, 1 - x, x)
    is_near = positive < FAR
    skipped = ops.where(is_near, math.prod(positive + step for step in range(FAR)), 1)
    far = ops.where(is_near, positive + FAR, positive)
    terms = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]
    series = polynomial(terms, 1 / (far * far)) / far + (math.log(2 * math.pi) - 1) / 2
    direct = (far - 0.5) * (ops.log(far) - 1) + series - ops.log(skipped)
    sine = ops.abs(ops.sin((x - ops.round(x)) * math.pi))
    reflected = ops.where(ops.isinf(x), math.inf, math.log(math.pi) - ops.log(sine) - direct)
    return ops.where((x == 1) | (x == 2), 0, ops.where(x < 0, reflected, direct))


def polygamma_of_positive(n: int, x: Value) -> Value:
    def power(base: Value, exponent: int) -> Value:
        return math.prod([base] * exponent)

    steps = FAR + n
    inverse = 1 / (x + steps)
    skipped = sum(power(1 / (x + step if step else x), n + 1) for step in range(steps))
    terms = [
        number * math.factorial(2 * k + n - 1) / math.factorial(2 * k)
        for k, number in enumerate(BERNOULLI, 1)
    ]
    series = math.factorial(n) / 2 + polynomial(terms, inverse * inverse) * inverse
    leading = math.factorial(n - 1) * power(inverse, n) if n else ops.log(inverse)
    total = leading + series * power(inverse, n + 1) + skipped * math.factorial(n)
    return total if n % 2 else -total


def cotangent_derivative(n: int) -> list[float]:
    """As a polynomial in the cotangent c, whose own derivative is -(1 + c * c)."""
    coefficients = [0.0, 1.0]
    for _ in range(n):
        slopes = [degree * each for degree, each in enumerate(coefficients)][1:]
        coefficients = [
            -low - high for low, high in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)
        ]
    return coefficients


@lowers("digamma", "polygamma")
@rounds_results
def polygamma(input: Value, n: int = 0) -> Value:
    require(0 <= n <= 8, "an order above 8")
    x = ops.to(input, F64)
    # PyTorch's digamma alone tells the two zeros apart.
    direct = polygamma_of_positive(n, ops.where(x < 0, 1 - x, ops.abs(x) if n else x))
    angle = (x - ops.round(x)) * math.pi
    # At a pole, PyTorch's digamma is NaN, and its trigamma is finite because pi * x is rounded.
    if n < 2:
        angle = ops.where(angle == 0, floating(input) * math.pi if n else math.nan, angle)
    poles = polynomial(cotangent_derivative(n), 1 / ops.tan(angle)) * math.pi ** (n + 1)
    return ops.where(x < 0, (-direct if n % 2 else direct) - poles, direct)


# The error function's relatives.


@lowers("special_erfcx")
@rounds_results
def erfcx(input: Value) -> Value:
    x = floating(input)
    near = ops.clamp(x, -30, 4)
    square = near * near
    direct = ops.exp(square) * ops.erfc(near) * (1 + ops.addcmul(-square, near, near))
    fraction = x
    for depth in range(24 if x.dtype == F64 else 8, 0, -1):
        fraction = x + depth / 2 / fraction
    return ops.where(x < 4, direct, 1 / math.sqrt(math.pi) / fraction)


def inverse_erf(y: Value, rest: Value, steps: int) -> Value:
    """For y from 0 to 1, with `rest` for 1 - y. Halley's method refines Winitzki's estimate."""
    shape = 0.147
    logarithm = ops.clamp(ops.log(rest * (1 + y)), max=0)
    centre = logarithm / 2 + 2 / (math.pi * shape)
    x = ops.sqrt(ops.sqrt(centre * centre - logarithm / shape) - centre)
    for _ in range(steps + (y.dtype == F64)):
        excess = ops.where(y < 0.5, ops.erf(x) - y, rest - ops.erfc(x))
        newton = excess / ops.exp(-x * x) * (math.sqrt(math.pi) / 2)
        x = ops.where(ops.isfinite(newton), x - newton / (1 + x * newton), x)
    return x


@lowers("erfinv")
@rounds_results
def erfinv(input: Value) -> Value:
    y = ops.abs(floating(input))
    return ops.copysign(inverse_erf(y, 1 - y, steps=2), floating(input))


@lowers("special_ndtri")
@rounds_results
def ndtri(input: Value) -> Value:
    p = floating(input)
    size = inverse_erf(ops.abs(2 * p - 1), 2 * ops.minimum(p, 1 - p), steps=3)
    return ops.copysign(size * math.sqrt(2), p - 0.5)


# Modified Bessel functions of the first kind.


def bessel(order: int, is_scaled: bool) -> Lowering:
    @in_f64
    def function(signed: Value) -> Value:
        x = ops.abs(signed)
        quarter_square, inverse = x * x / 4, 1 / x
        near: Value = 1.0
        for k in range(36, 0, -1):
            near = 1 + near * (quarter_square * (1 / (k * (k + order))))
        far: Value = 1.0
        for k in range(24, 0, -1):
            far = 1 + far * (inverse * (((2 * k - 1) ** 2 - 4 * order) / (8 * k)))
        near, far = near * x / 2 if order else near, far * ops.rsqrt(2 * math.pi * x)
        if is_scaled:
            value = ops.where(x < 20, near * ops.exp(-x), far)
        else:
            value = ops.where(x < 20, near, far * ops.exp(x))
        return ops.copysign(value, signed) if order else value

    return function


lowers("i0", "special_modified_bessel_i0")(bessel(0, is_scaled=False))
lowers("special_i1", "special_modified_bessel_i1")(bessel(1, is_scaled=False))
lowers("special_i0e")(bessel(0, is_scaled=True))
lowers("special_i1e")(bessel(1, is_scaled=True))


# The parts of a float.


def promoted(left: Value, right: Value) -> tuple[Value, Value]:
    dtype = (left + right).dtype
    return ops.to(left, dtype), ops.to(right, dtype)


@lowers("hypot")
@rounds_results
def hypot(input: Value, other: Value) -> Value:
    return ops.abs(ops.complex(*map(wide, promoted(input, other))))


@lowers("ldexp")
@widened
def ldexp(input: Value, other: Value) -> Value:
    if (
        input.dtype not in (F32, F64)
        or not isinstance(other, Tensor)
        or other.dtype not in INTEGERS
    ):
        return input * ops.pow(2.0, ops.to(other, (input * 1.0 + other).dtype))
    # The power of two may be out of range where the result is not, so it comes in three parts.
    exponent = ops.clamp(ops.to(other, I64), -3000, 3000)
    third = ops.div(exponent, 3, rounding_mode="trunc")
    result = ops.to(input, F64)
    for part in (third, third, exponent - 2 * third):
        result = result * bitcast((part + 1023) << 52, F64)
    return result


@lowers("frexp")
@in_f64
def frexp(x: Value) -> tuple[Value, Value]:
    is_tiny = ops.abs(x) < 2.0**-1000
    bits = bitcast(ops.where(is_tiny, x * 2.0**100, x), I64)
    exponent = ((bits >> 52) & 2047) - ops.where(is_tiny, 1122, 1022)
    fraction = bitcast((bits & ~(2047 << 52)) | (1022 << 52), F64)
    is_ordinary = ops.isfinite(x) & (x != 0)
    return ops.where(is_ordinary, fraction, x), ops.where(is_ordinary, exponent, 0)


@lowers("nextafter")
def nextafter(input: Value, other: Value) -> Value:
    x, target = promoted(input, other)
    bits = bitcast(x, {F64: I64, F32: I32}.get(x.dtype, I16))
    moved = bitcast(ops.where((target > x) == (x > 0), bits + 1, bits - 1), x.dtype)
    least = ops.copysign(bitcast(ops.ones_like(bits), x.dtype), target)
    result = ops.where(x == target, target, ops.where(x == 0, least, moved))
    return ops.where(ops.isnan(x) | ops.isnan(target), math.nan, result)
