"""The complex functions for which NumPy treats zeros and infinities otherwise than frit's ops."""

import math
from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.stand_ins.dtypes import constant, dtype_of, require
from frit._tensor import Tensor

_NAN = complex(math.nan, math.nan)
# NumPy multiplies whole powers out, up to this one.
_HIGHEST_PRODUCT = 99


def _smith(x: Tensor, y: Tensor) -> Tensor:
    """Smith's division, which first divides by the larger part of the divisor."""
    is_flat = y.real.abs() >= y.imag.abs()
    larger, smaller = _ops.where(is_flat, y.real, y.imag), _ops.where(is_flat, y.imag, y.real)
    ratio = smaller / larger
    scale = (larger + smaller * ratio).reciprocal()
    real = _ops.where(is_flat, x.real + x.imag * ratio, x.real * ratio + x.imag)
    imag = _ops.where(is_flat, x.imag - x.real * ratio, x.imag * ratio - x.real)
    return _ops.complex(real * scale, imag * scale)


def divide(x: Tensor, y: Tensor) -> Any:
    return _ops.where(y == 0, _ops.complex(x.real / 0.0, x.imag / 0.0), _smith(x, y))


def reciprocal(z: Tensor) -> Tensor:
    one = constant(1, dtype_of(z))
    # Older NumPy gives two NaNs for 0, and newer NumPy what a division gives.
    with np.errstate(all="ignore"):
        divides = np.isinf(np.reciprocal(0j).real)
    result: Tensor = divide(one, z) if divides else _smith(one, z)
    return result


def sign(z: Tensor) -> Any:
    size = z.abs()
    parts = [
        _ops.where(size.isinf(), _ops.where(part.isinf(), part.sign(), 0), part / size)
        for part in (z.real, z.imag)
    ]
    unit = _ops.where(z == 0, 0, _ops.complex(*parts))
    return _ops.where(z.real.isinf() & z.imag.isinf(), constant(_NAN, dtype_of(z)), unit)


def expm1(z: Tensor) -> Tensor:
    half_sine = (z.imag / 2).sin()
    real = z.real.expm1() * z.imag.cos() - 2 * half_sine * half_sine
    return _ops.complex(real, z.real.exp() * z.imag.sin())


def _whole_power(z: Tensor, exponent: int) -> Tensor:
    if 1 <= exponent <= 3:
        return z if exponent == 1 else z * _whole_power(z, exponent - 1)
    one = result = constant(1, dtype_of(z))
    for bit in reversed(f"{abs(exponent):b}"):
        result = result * z if bit == "1" else result
        z = z * z
    return divide(one, result) if exponent < 0 else result


def power(z: Tensor, exponent: Any) -> Any:
    if not isinstance(exponent, Tensor) and exponent == 0:
        return _ops.ones_like(z)
    is_whole = not isinstance(exponent, Tensor) and exponent.imag == 0 and exponent.real % 1 == 0
    given = exponent if isinstance(exponent, Tensor) else constant(exponent, dtype_of(z))
    if is_whole and abs(exponent) <= _HIGHEST_PRODUCT:
        result = _whole_power(z, int(exponent.real))
    else:
        message = "frit cannot trace numpy.power of complex infinities"
        require(~(z.isinf() | given.isinf()), message)
        result = _ops.where(given == 1, z, _ops.pow(z, given))
    of_zero = _ops.where(given.real > 0, 0, constant(_NAN, dtype_of(z)))
    return _ops.where(given == 0, 1, _ops.where(z == 0, of_zero, result))
