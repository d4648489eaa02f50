"""Python's numbers and their functions, where the values depend on an array argument."""

import numpy as np
import pytest
from numpy_checks import cases, check, function_of

import frit

X = np.array([0.5, -1.5, 2.25, 0.0], np.float32)
WHOLE = np.array([3, 1, 2**40, 0])


@cases(
    ("float(x.sum()), x[0].item(), x[:1].item(), x.item(2), {'n': int(x[2])}", X),
    ("x * float(x[0]), x.clip(0, x[2].item()), x[int(x[2])], x + int(x[1])", X),
    ("round(x[2]), math.floor(x[1]), math.ceil(float(x[0])), abs(float(x[1])) / 2 + 1", X),
    ("isinstance(float(x[0]), float), type(int(x[0])) is int, type(np.ones(2)) is np.ndarray", X),
    ("math.sqrt(x[2]), x * math.hypot(x[3], 2), math.copysign(3, x[1])", X),
    ("max(x[0], x[1]), min(x), max(x[1] / x[3] * 0, x[0]), max(x[0], x[1] / x[3] * 0)", X),
    ("max(x[0], 1), min(float(x[0]), 2.0), max([1, 2]), max('ab'), min([], default=3)", WHOLE),
    ("int(x[0]) * 2**40 // 7, int(x[0]) ** 3 % 5, 1 << int(x[0]), int('11', 2)", WHOLE),
    ("1j * x.sum(), 2j / x[0] * x[1] * x.astype('f4'), x[0] * 1j", X.astype("f8")),
    ("x[x[0] - 4 :], x[: x[0] - 4], x[x[0] - 4 :: -1]", WHOLE.astype("u8")),
)
def test_results(text, x):
    check(function_of(text), x)


@cases(
    ("math.sqrt(x[1])", X),
    ("math.log(x[3])", X),
    ("math.exp(x[2] * 1000)", X),
    ("1 / float(x[3])", X),
    ("float(x[0]) % 0", X),
    ("int(x[0] / x[3])", X),
    ("x.item()", X),
    ("max(x[:0])", X),
)
def test_errors(text, x):
    with pytest.raises(Exception), np.errstate(all="ignore"):  # noqa: B017
        function_of(text)(x)
    check(function_of(text), x)


@cases(
    ("int(x[2]) * int(x[2])", WHOLE),
    ("int(x[0])", np.array([2**63], np.uint64)),
    ("math.floor(x[0] * 1e30)", X),
)
def test_an_integer_never_wraps(text, x):
    with pytest.raises(frit.Error, match="does not fit in 64 bits"):
        frit.compile(function_of(text))(x)


def test_a_comparison_whose_class_depends_on_the_order_is_refused():
    x = X.astype("f8")
    with pytest.raises(frit.TraceError, match=r"write np\.equal"):
        frit.compile(function_of("~(1j == x[0])"))(x)
    check(function_of("~np.equal(1j, x[0]), ~(1j == x), ~(1j != x.astype('f4')[0])"), x)


def test_a_number_is_assigned_anew_on_each_call():
    losses = []
    record = frit.compile(lambda x: losses.append(float(x.sum())))
    record(X)
    record(X * 2)
    assert losses == [1.25, 2.5] and type(losses[0]) is float
