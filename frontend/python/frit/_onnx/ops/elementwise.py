"""Arithmetic, comparisons, activations, casts and random numbers."""

import functools
import math
from collections.abc import Callable

import frit
from frit._onnx.dtypes import CODES, dtype_for
from frit._onnx.ops.table import Numbers, Tensor, lowers, ops, widened
from frit._onnx.values import Item, Value
from frit._rounding import nearest_bfloat16
from frit._tracing import mirrors

SAME_NAMES = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf"),
    *("Exp", "Expm1", "Floor", "IsNaN", "Log", "Log1p", "Neg", "Reciprocal", "Relu", "Round"),
    *("Sigmoid", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", "Add", "Sub", "Mul"),
)

WIDE_INTEGERS = (frit.int32, frit.int64, frit.uint32, frit.uint64)

RENAMED = {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Less": "lt",
    "LessOrEqual": "le",
    "Not": "logical_not",
    "Or": "logical_or",
    "Where": "where",
    "Xor": "logical_xor",
}


def _calling(name: str) -> Callable[..., Tensor]:
    return lambda *operands: getattr(ops, name)(*operands)


def _folding(name: str) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(getattr(ops, name), operands)


for _op, _name in ({op: op.lower() for op in SAME_NAMES} | RENAMED).items():
    lowers(_op)(_calling(_name))
for _op, _name in {"Max": "maximum", "Min": "minimum", "Sum": "add"}.items():
    lowers(_op)(_folding(_name))


@lowers("Mean")
def mean(*operands: Tensor) -> Tensor:
    return functools.reduce(ops.add, operands) / len(operands)


@lowers("Sign")
def sign(x: Tensor) -> Tensor:
    return ops.where(ops.isnan(x), x, ops.sign(x))


@lowers("Div")
def div(left: Tensor, right: Tensor) -> Tensor:
    return ops.div(left, right, rounding_mode=None if left.dtype.is_floating_point else "trunc")


@lowers("Mod")
def mod(left: Tensor, right: Tensor, *, fmod: int = 0) -> Tensor:
    return ops.fmod(left, right) if fmod else ops.remainder(left, right)


@lowers("Pow")
def power(base: Tensor, exponent: Value) -> Tensor:
    is_number = (
        exponent.is_constant and exponent.array.size == 1 and len(exponent.shape) <= base.ndim
    )
    if base.dtype.is_floating_point:
        return base ** (exponent.array.item() if is_number else exponent.tensor().to(base.dtype))
    if exponent.dtype.is_floating_point:
        return (base.to(frit.float64) ** exponent.tensor().to(frit.float64)).to(base.dtype)
    return base ** exponent.tensor().to(base.dtype)


@lowers("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    return x << count if direction == "LEFT" else x >> count


@lowers("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x == -math.inf) & bool(detect_negative) | (x == math.inf) & bool(detect_positive)


@lowers("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    return x if min is None and max is None else ops.clamp(x, min, max)


# Activations.


@lowers("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return ops.leaky_relu(x, alpha)


@lowers("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return ops.where(x < 0, x * slope, x)


@lowers("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.elu(x, alpha)


@lowers("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return ops.elu(x, alpha, scale=gamma)


@lowers("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.where(x > alpha, x, 0)


@lowers("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ops.clamp(widened(x) * alpha + beta, 0, 1).to(x.dtype)


@lowers("Softplus")
def softplus(x: Tensor) -> Tensor:
    return ops.softplus(x, threshold=40)


@lowers("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@lowers("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return ops.where(x < -lambd, x + bias, ops.where(x > lambd, x - bias, 0)).to(x.dtype)


@lowers("Gelu", "com.microsoft.Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return ops.gelu(x, approximate=approximate)


# Casts. `saturate` and `round_mode` concern only float8.


@lowers("Identity")
def identity(x: Item) -> Item:
    return x


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if dtype_for(to) is frit.bfloat16 and x.dtype in WIDE_INTEGERS:
        return nearest_bfloat16(x.tensor())
    return x if x.dtype is dtype_for(to) else x.tensor().to(dtype_for(to))


@lowers("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, to=CODES[like.dtype])


@lowers("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return mirrors.bitcast(x, dtype_for(to))


# A node's seed arrives as its generator. Without one, it draws from the process's.
Seed = frit.Generator | None


@lowers("RandomUniform")
def random_uniform(
    *, shape: Numbers, dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: Seed = None
) -> Tensor:
    return ops.uniform(ops.empty(shape, dtype=dtype_for(dtype)), low, high, generator=seed)


@lowers("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: Seed = None
) -> Tensor:
    return ops.uniform(
        ops.empty(x.shape, dtype=dtype_for(dtype) if dtype else x.dtype), low, high, generator=seed
    )


@lowers("RandomNormal")
def random_normal(
    *, shape: Numbers, dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: Seed = None
) -> Tensor:
    return ops.randn(shape, dtype=dtype_for(dtype), generator=seed) * scale + mean


@lowers("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: Seed = None
) -> Tensor:
    return (
        ops.randn(x.shape, dtype=dtype_for(dtype) if dtype else x.dtype, generator=seed) * scale
        + mean
    )


@lowers("Multinomial")
def multinomial(
    logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: Seed = None
) -> Tensor:
    return ops.multinomial(ops.softmax(logits, -1), sample_size, True, generator=seed).to(
        dtype_for(dtype)
    )


@lowers("Dropout")
def dropout(
    x: Tensor, ratio: Tensor = None, training_mode: Numbers | None = None, *, seed: Seed = None
) -> Tensor:
    if not training_mode or not training_mode[0]:
        return x, ops.ones(x.shape, dtype=frit.bool)
    ratio = 0.5 if ratio is None else ratio
    is_kept = ops.rand(x.shape, generator=seed) >= ratio
    return (x * is_kept / (1 - ratio)).to(x.dtype), is_kept
