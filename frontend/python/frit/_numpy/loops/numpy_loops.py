"""The inner loops of the ufuncs. Their operands have been cast as NumPy's loops take them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.loops import complex_loops
from frit._numpy.stand_ins.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    Untraceable,
    bitcast,
    cast,
    constant,
    dtype_of,
    kind_of,
    require,
)
from frit._tensor import Tensor

Loop = Callable[..., Any]

# For these exponents frit's shortcuts have the special values that NumPy's `power` has.
_SHORTCUTS = (-1, 0, 1, 2, 3)


def _as_tensor(value: Any, like: Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else constant(value, dtype_of(like))


def _unchanged_for(kinds: str, op: Loop) -> Loop:
    return lambda x: x.clone() if kind_of(x) in kinds else op(x)


def _widened(loop: Loop) -> Loop:
    """Halves are computed in float32, and rounded once."""

    def widened(*operands: Tensor) -> Any:
        dtype = dtype_of(operands[0])
        if dtype.itemsize > 2:
            return loop(*operands)
        return cast(loop(*(cast(each, FLOAT32) for each in operands)), dtype)

    return widened


def by_parts(op: Loop, z: Tensor) -> Any:
    return _ops.complex(op(z.real), op(z.imag)) if z.is_complex() else op(z)


def _dividing(op: Loop) -> Loop:
    """NumPy's integers give 0 where they are divided by 0."""

    def divide(x: Tensor, y: Any) -> Any:
        if x.is_floating_point() or (not isinstance(y, Tensor) and y != 0):
            return op(x, y)
        divisor = _as_tensor(y, x)
        is_zero = divisor == 0
        return _ops.where(is_zero, 0, op(x, _ops.where(is_zero, 1, divisor)))

    return divide


def _remainder(x: Tensor, y: Any) -> Tensor:
    rest: Tensor = _ops.remainder(x, y)
    # A zero has the divisor's sign, as every other remainder does.
    return _ops.copysign(rest, y) if x.is_floating_point() else rest


def _sign(x: Tensor) -> Any:
    if x.is_complex():
        return complex_loops.sign(x)
    return _ops.where(x.isnan(), x, x.sign()) if x.is_floating_point() else x.sign()


def _reciprocal(x: Tensor) -> Tensor:
    if kind_of(x) in "iu":
        raise Untraceable("NumPy leaves the reciprocal of an integer 0 undefined; use 1 / x")
    return complex_loops.reciprocal(x) if x.is_complex() else x.reciprocal()


def _divide(x: Tensor, y: Any) -> Any:
    return complex_loops.divide(x, _as_tensor(y, x)) if x.is_complex() else x / y


def _integer_power(x: Tensor, exponent: Any) -> Any:
    if not isinstance(exponent, Tensor) and 0 <= exponent < 128:
        return _ops.pow(x, exponent)
    exponent = _as_tensor(exponent, x)
    result = _ops.pow(x, exponent)
    if kind_of(x) == "i":
        message = "Integers to negative integer powers are not allowed."
        require((exponent >= 0).expand(result.shape), message)
    return result


def plain_power(x: Tensor, exponent: Any) -> Any:
    if kind_of(x) in "iu":
        return _integer_power(x, exponent)
    if x.is_complex():
        return complex_loops.power(x, exponent)
    if not isinstance(exponent, Tensor) and exponent in _SHORTCUTS:
        return _ops.pow(x, exponent)
    exponent = _as_tensor(exponent, x)
    result = _ops.pow(x, exponent)
    if exponent.ndim == 0:
        # NumPy's result is exact for these, even where they are not constants.
        result = _ops.where(exponent == 1, x, _ops.where(exponent == 2, x * x, result))
    return result


def power_or_root(x: Tensor, exponent: Any) -> Any:
    """A lone exponent of a half is a square root, which differs at -0 and at minus infinity."""
    if kind_of(x) in "iu" or getattr(exponent, "ndim", 0) > 0:
        return plain_power(x, exponent)
    if isinstance(exponent, Tensor):
        return _ops.where(exponent == 0.5, x.sqrt(), plain_power(x, exponent))
    return x.sqrt() if exponent == 0.5 else plain_power(x, exponent)


def _power(x: Tensor, exponent: Any) -> Any:
    has_root = dtype_of(x) in (np.float32, np.float64)
    return (power_or_root if has_root else plain_power)(x, exponent)


def _comparison(op: Loop) -> Loop:
    def compare(x: Tensor, y: Any) -> Any:
        if not isinstance(y, Tensor) or x.dtype is y.dtype:
            return op(x, y)
        # One is int64 and the other uint64. Where either has its top bit set, that one decides.
        left, right = cast(x, INT64), cast(y, INT64)
        outcome = op(0, 1) if kind_of(x) == "i" else op(1, 0)
        return _ops.where((left | right) < 0, outcome, op(left, right))

    return compare


def _ignoring_nan(op: Loop) -> Loop:
    return lambda x, y: _ops.where(x.isnan(), y, _ops.where(y.isnan(), x, op(x, y)))


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    return _ops.complex(x, y).abs()


def _log_add_exp(exp: Loop, log_of_base: float) -> Loop:
    def log_add_exp(x: Tensor, y: Tensor) -> Any:
        # Equal infinities have no difference.
        distance = _ops.where(x == y, 0, (x - y).abs())
        return _ops.maximum(x, y) + exp(-distance).log1p() / log_of_base

    return _widened(log_add_exp)


def _cube_root(x: Tensor) -> Tensor:
    wide = x.double()
    rough = _ops.copysign(wide.abs() ** (1 / 3), wide)
    # A step of Newton's method undoes the rounding of the exponent.
    refined = rough - (rough - wide / (rough * rough)) / 3
    return cast(_ops.where(refined.isnan(), rough, refined), dtype_of(x))


def _heaviside(x: Tensor, at_zero: Tensor) -> Any:
    return _ops.where(x == 0, at_zero, _ops.where(x.isnan(), x, cast(x > 0, dtype_of(x))))


def _signbit(x: Tensor) -> Tensor:
    return bitcast(x, np.dtype(f"i{dtype_of(x).itemsize}")) < 0


def _modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = x.trunc()
    return _ops.copysign(_ops.where(x.isinf(), 0, x - whole), x), whole


def matmul(x: Tensor, y: Tensor) -> Tensor:
    return x.float() @ y.float() != 0 if kind_of(x) == "b" else x @ y


def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """The fraction is scaled exactly and then once more, so that the result rounds once."""
    fraction, own = x.double().frexp()
    total = (own + exponent.clamp(-2200, 2200)).clamp(-1200, 1200).long()
    first, second = (
        bitcast((each + 1023) << 52, FLOAT64) for each in (total >> 1, total - (total >> 1))
    )
    return cast(fraction * first * second, dtype_of(x))


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    fraction, exponent = x.frexp()
    return fraction, exponent


def _next_after(x: Tensor, y: Tensor) -> Any:
    # Between zeros of two signs, the halves of older NumPy keep the first.
    zero = np.zeros((), dtype_of(x))
    return _ops.where(x == y, y if np.signbit(np.nextafter(zero, -zero)) else x, x.nextafter(y))


def _spacing(x: Tensor) -> Tensor:
    if dtype_of(x).itemsize == 2:
        away = x.new_full((), math.inf)
    else:
        away = _ops.where(x < 0, -math.inf, x.new_full((), math.inf))
    return _ops.where(x.isinf(), math.nan, x.nextafter(away) - x)


def _bit_count(x: Tensor) -> Tensor:
    """That of the magnitude. Neighbouring counts are added in fields of 2, 4 and 8 bits."""
    bits = cast(x, INT64).abs() if kind_of(x) == "i" else cast(x, INT64)
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + ((bits >> width) & mask)
    return ((bits * 0x0101010101010101) >> 56).byte()


def _gcd(x: Tensor, y: Tensor) -> Any:
    # frit's own result may be negative if an operand is the least integer.
    return _magnitude(_ops.gcd(x, y))


def _matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    if matrices.ndim < 2:
        raise Untraceable("a matrix needs two axes")
    return matmul(matrices, vectors.unsqueeze(-1)).squeeze(-1)


def _vecdot(x: Tensor, y: Tensor) -> Tensor:
    if x.shape[-1] != y.shape[-1]:
        raise Untraceable("the vectors must have one length")
    terms = x.conj_physical() * y
    return terms.any(-1) if kind_of(x) == "b" else terms.sum(-1, dtype=x.dtype)


_magnitude = _unchanged_for("bu", _ops.abs)
_floor_divide = _dividing(_ops.floor_divide)
_modulo = _dividing(_remainder)
_to_radians = _widened(lambda x: x * (math.pi / 180))
_to_degrees = _widened(lambda x: x * (180 / math.pi))

# The second operand of these is a Python number, if it is a constant.
TAKING_NUMBERS: dict[np.ufunc, Loop] = {
    np.add: _ops.add,
    np.subtract: _ops.sub,
    np.multiply: _ops.mul,
    np.divide: _divide,
    np.floor_divide: _floor_divide,
    np.remainder: _modulo,
    np.fmod: _dividing(_ops.fmod),
    np.divmod: lambda x, y: (_floor_divide(x, y), _modulo(x, y)),
    np.power: _power,
    np.float_power: plain_power,
    np.maximum: _ops.maximum,
    np.minimum: _ops.minimum,
    np.equal: _comparison(lambda x, y: x == y),
    np.not_equal: _comparison(lambda x, y: x != y),
    np.less: _comparison(lambda x, y: x < y),
    np.less_equal: _comparison(lambda x, y: x <= y),
    np.greater: _comparison(lambda x, y: x > y),
    np.greater_equal: _comparison(lambda x, y: x >= y),
}

_OF_THE_SAME_NAME = """bitwise_and bitwise_or bitwise_xor copysign cos cosh exp exp2 isfinite
    isinf isnan log log10 log1p log2 sin sinh sqrt square tan tanh"""

LOOPS: dict[np.ufunc, Loop] = {
    **TAKING_NUMBERS,
    **{getattr(np, name): _ops.FUNCTIONS[name] for name in _OF_THE_SAME_NAME.split()},
    np.absolute: _magnitude,
    np.arccos: _ops.acos,
    np.arccosh: _ops.acosh,
    np.arcsin: _ops.asin,
    np.arcsinh: _ops.asinh,
    np.arctan: _ops.atan,
    np.arctan2: _ops.atan2,
    np.arctanh: _ops.atanh,
    np.bitwise_count: _bit_count,
    np.cbrt: _cube_root,
    np.ceil: _unchanged_for("biu", _ops.ceil),
    np.conjugate: _ops.conj_physical,
    np.deg2rad: _to_radians,
    np.degrees: _to_degrees,
    np.expm1: lambda x: complex_loops.expm1(x) if x.is_complex() else x.expm1(),
    np.fabs: _ops.abs,
    np.floor: _unchanged_for("biu", _ops.floor),
    np.fmax: _ignoring_nan(_ops.maximum),
    np.fmin: _ignoring_nan(_ops.minimum),
    np.frexp: _frexp,
    np.gcd: _gcd,
    np.heaviside: _heaviside,
    np.hypot: _widened(_hypot),
    np.invert: _ops.bitwise_not,
    np.lcm: lambda x, y: _floor_divide(_magnitude(x), _gcd(x, y)) * _magnitude(y),
    np.ldexp: _ldexp,
    np.left_shift: _ops.bitwise_left_shift,
    np.logaddexp: _log_add_exp(_ops.exp, 1),
    np.logaddexp2: _log_add_exp(_ops.exp2, math.log(2)),
    np.logical_and: _ops.logical_and,
    np.logical_not: _ops.logical_not,
    np.logical_or: _ops.logical_or,
    np.logical_xor: _ops.logical_xor,
    np.matmul: matmul,
    np.modf: _modf,
    np.negative: _ops.neg,
    np.nextafter: _next_after,
    np.positive: _ops.clone,
    np.rad2deg: _to_degrees,
    np.radians: _to_radians,
    np.reciprocal: _reciprocal,
    np.right_shift: _ops.bitwise_right_shift,
    np.rint: lambda x: by_parts(_ops.round, x),
    np.sign: _sign,
    np.signbit: _signbit,
    np.spacing: _spacing,
    np.trunc: _unchanged_for("biu", _ops.trunc),
    np.vecdot: _vecdot,
}
# NumPy has had these since 2.2.
if hasattr(np, "matvec"):
    LOOPS[np.matvec] = _matvec
    LOOPS[np.vecmat] = lambda x, y: _matvec(y.transpose(-1, -2), x.conj_physical())
