"""Comparisons of what compiled code gave with what NumPy gave."""

import copy
import math
import warnings

import numpy as np
import pytest

import frit

# In units of the dtype's epsilon. Both sides may be a few ULP off, in opposite directions.
TOLERANCE = 16


def _parts(values):
    return np.stack([values.real, values.imag]) if values.dtype.kind == "c" else values


def _close(got, expected, scale):
    limits = np.finfo(expected.dtype)
    if scale > float(limits.max) / 16:
        # A sum may overflow on the way in one order and not in another.
        return True
    is_complex_sum = expected.dtype.kind == "c" and scale > 0
    got, expected = got.astype(complex), expected.astype(complex)
    bound = TOLERANCE * float(limits.eps) * (abs(expected) + scale) + float(limits.tiny)
    if is_complex_sum:
        # Which parts an infinity turns to NaN depends on the BLAS. For z = [inf + 0j], NumPy's own
        # vdot(z, z) may be nan + nanj where z.conj() @ z is inf + nanj.
        is_alike = ~np.isfinite(got)
    else:
        ours, theirs = _parts(got), _parts(expected)
        is_alike = np.where(np.isfinite(theirs), np.isfinite(ours), ours == theirs)
        is_alike = (is_alike | (np.isnan(ours) & np.isnan(theirs))).all(0)
    return np.where(np.isfinite(expected), abs(got - expected) <= bound, is_alike)


def _identical(got, expected):
    """But for the sign and payload of a NaN."""
    got, expected = _parts(got), _parts(expected)
    if expected.dtype.kind != "f":
        return got == expected
    same = (got == expected) & (np.signbit(got) == np.signbit(expected))
    return same | (np.isnan(got) & np.isnan(expected))


def _class_of(value):
    """NumPy has a second class for each 64-bit integer dtype, named after C's `long long`."""
    return {np.longlong: np.int64, np.ulonglong: np.uint64}.get(type(value), type(value))


def assert_same(got, expected, what="the result", scale=None):
    """With a scale, floats may differ by roundings of it and of their own magnitude."""
    if isinstance(expected, tuple | list):
        assert (type(got), len(got)) == (type(expected), len(expected)), what
        for position, pair in enumerate(zip(got, expected, strict=True)):
            assert_same(*pair, f"{what}[{position}]", scale)
        return
    problem = f"{what} is\n{got!r}\nand should be\n{expected!r}"
    assert _class_of(got) is _class_of(expected), problem
    if not isinstance(expected, np.ndarray | np.generic | float):
        assert got == expected, problem
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), problem
    with np.errstate(all="ignore"):
        is_bounded = scale is not None and expected.dtype.kind in "fc"
        agrees = _close(got, expected, scale) if is_bounded else _identical(got, expected)
    assert np.all(agrees), problem


def public_class(error):
    return next(each for each in type(error).__mro__ if "._" not in each.__module__)


def check(function, *arguments, scale=None, **options):
    """Compares the results, the arguments afterwards, or the class of the error."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    compiled = frit.compile(function, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = function(*theirs)
        except Exception as error:
            wanted = public_class(error)
        else:
            assert_same(compiled(*ours), expected, scale=scale)
            assert_same(ours, theirs, "the arguments")
            return
        try:
            compiled(*ours)
        except wanted:
            return
    raise AssertionError(f"NumPy raises {wanted.__name__}")


def cases(*rows):
    """Each row is the text of a function of `x`, and the value of `x`."""
    return pytest.mark.parametrize(("text", "x"), rows, ids=[text for text, _ in rows])


def function_of(text):
    *statements, result = text.split("; ")
    names = {"np": np, "frit": frit, "copy": copy, "math": math}
    exec("\n    ".join(["def function(x):", *statements, f"return {result}"]), names)
    return names["function"]
