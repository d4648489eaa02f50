"""Every ufunc that has a loop, on every pair of the special values of each dtype."""

import itertools
import math

import numpy as np
import pytest
from numpy_checks import assert_same, check
from numpy_values import DTYPES

import frit
from frit._numpy.loops.numpy_loops import LOOPS

ROUNDED = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh deg2rad degrees exp
    exp2 expm1 float_power hypot log log10 log1p log2 power rad2deg radians sin sinh tan tanh"""
ROUNDED_IF_COMPLEX = "absolute divide multiply reciprocal sign sqrt square"
# Either zero may win a tie.
EXTREMES = "fmax fmin maximum minimum"
REFUSED = {
    "c": f"{EXTREMES} greater greater_equal less less_equal",
    "b": "reciprocal",
    "i": "reciprocal",
    "u": "reciprocal",
}


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, bits - 1, bits, high // 2 + 1, high]
        return np.array([value for value in values if value >= low], dtype)
    if dtype.kind == "f":
        values = [0.0, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7, math.inf]
        return np.array([*values, *(-value for value in values), math.nan], dtype)
    parts = [0.0, -0.5, 1, 2, math.inf, math.nan]
    return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)


def operands_for(ufunc, values):
    if ufunc.nin == 1:
        return (values,)
    if ufunc is np.ldexp:
        return values[:, None], np.array([-(2**40), -1075, -150, -25, -1, 0, 3, 15, 1023, 2**40])
    if ufunc is np.power and values.dtype.kind == "i":
        return values[:, None], values & np.iinfo(values.dtype).max
    if ufunc in (np.power, np.float_power) and values.dtype.kind == "c":
        values = np.where(np.isinf(values), 3, values)
    return values[:, None], values


def scale_for(name, dtype):
    if name.startswith("logaddexp"):
        return 1
    rounded = f"{ROUNDED} {EXTREMES} {ROUNDED_IF_COMPLEX if dtype.kind == 'c' else ''}"
    return 0 if name in rounded.split() else None


@pytest.mark.parametrize("dtype", [*map(np.dtype, DTYPES)], ids=str)
@np.errstate(all="ignore")
def test_special_values(dtype):
    values, expected = special_values(dtype), {}
    for ufunc in [each for each in LOOPS if each.signature is None]:
        if ufunc.__name__ in REFUSED.get(dtype.kind, "").split():
            with pytest.raises(frit.TraceError, match=ufunc.__name__):
                frit.compile(lambda x, ufunc=ufunc: ufunc(*operands_for(ufunc, x)))(values)
            continue
        try:
            expected[ufunc] = ufunc(*operands_for(ufunc, values))
        except TypeError:
            check(lambda x, ufunc=ufunc: ufunc(*operands_for(ufunc, x)), values)
    ufuncs = tuple(sorted(expected, key=str))
    results = frit.compile(lambda x: [each(*operands_for(each, x)) for each in ufuncs])(values)
    for ufunc, got in zip(ufuncs, results, strict=True):
        assert_same(got, expected[ufunc], ufunc.__name__, scale_for(ufunc.__name__, dtype))
