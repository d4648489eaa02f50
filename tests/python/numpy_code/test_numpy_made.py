"""The arrays that a compiled function makes of constants, and then uses with traced ones."""

import numpy as np
import pytest
from numpy_checks import assert_same, cases, check, function_of

import frit

X = np.array([[0.5, -1.5, 2.0], [4.0, -0.0, 2.5]])
INDICES = np.array([2, 0, 2, 1])


@cases(
    ("y = np.zeros(3); y[0] = x[0, 0]; y[1:] += x[1, :2]; y", X),
    ("y = np.ones((2, 3), 'f4'); z = y; y *= x; y is z, z", X),
    ("y = np.eye(3) * 2 + 1; y[0] = x[0]; y[2, 2] = 7; y", X),
    ("y = np.arange(6.0); v = y[::-2]; w = y.reshape(2, 3).T; v[:] = x[0]; w[0] += 1; y, v + 0", X),
    ("y = np.zeros((2, 3)); a, b = np.split(y, 2); b += x[0]; a[:] = 1; y", X),
    ("y = np.zeros((2, 3), order='F'); y += x; y.T.reshape(-1)[1] = 9; y", X),
    ("y = np.array([1.0, 2, 3]); before = y * x; y[0] = 5; before, y * x", X),
    ("y = np.empty(3); np.add(x[0], 1, out=y); x.sum(0, out=y[::-1]); y", X),
    ("y = np.zeros(3); np.add.at(y, x, 1); y, np.eye(3)[x], np.linspace(0, 1, 3)[x[0]]", INDICES),
    ("y = np.zeros((3, 2)); row = y[x[0]]; row += 1; y[x[1], 1] = 4; y", INDICES),
    ("y = np.full(4, -np.inf); y[x > 0] = 1; y, np.ones(4)[x[0]]", INDICES),
    ("y = np.zeros(3); y[1] = 4; (x if y.sum() > 3 else -x), y.tolist(), repr(y), len(y)", X),
    ("i, j = np.indices(x.shape); i += x > 0; i, j, np.triu_indices(2)", X),
    ("i, j = np.mgrid[:2, :3]; j[0] = x[0]; i, j, np.r_[0, x[0], 1:3], np.c_[x, [7, 8]]", X),
    ("y = np.random.default_rng(0).normal(size=3); y -= x[0]; y", X),
    ("y = np.random.RandomState(1).rand(3); y -= x[0]; y", X),
    ("y = np.arange(8).reshape(4, 2); np.random.default_rng(0).shuffle(y); y[x]", INDICES),
    ("y = np.zeros(6); y.shape = (2, 3); y += x; y.flat[::2] = 1; y.flat[1] += 2; y", X),
    ("y = np.zeros(3); frit.add_(y, x[0]); y[0] += 1; y", X),
    ("y = np.hanning(3); y **= 2; y **= x[1, 1]; np.zeros(()) + x, y", X),
    ("y = np.zeros(3); y.flags.writeable = False; y[0] = x[0, 0]; y", X),
    ("y = np.broadcast_to(np.zeros(3), (2, 3)); y += x; y", X),
    ("y = np.array(['a', 'b']); y[0] = 'c'; x * len(y[0]), np.zeros(2, object).tolist()", X),
    ("np.fromfunction(lambda i, j: i * x + j, (2, 3))", X),
)
def test_like_numpy(text, x):
    check(function_of(text), x)


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize(
    "write",
    [
        "np.put(y, np.zeros(0, int), 1)",
        "np.putmask(y, y > 5, [])",
        "np.fill_diagonal(y[:0], [])",
        "np.copyto(y, 1, where=False)",
        "y.flat[:0] = []",
        "y.flat = []",
        "y[y > 5] = 1",
        "y[:, :0].sort()",
    ],
)
def test_even_an_empty_write_needs_a_writeable_array(write, rows):
    function = function_of(f"y = np.broadcast_to(x[0], ({rows}, 3)); {write}; y")
    with pytest.raises((ValueError, frit.TraceError)):
        frit.compile(function)(X)
    check(function_of(f"y = x[:{rows}] * 1; {write}; y"), X)


def test_each_call_starts_from_the_constants():
    def count(x):
        totals = np.array([1, 2, 3])
        totals[x[0]] += 10
        return totals

    compiled = frit.compile(count)
    for x in (INDICES, INDICES[::-1].copy(), INDICES):
        assert_same(compiled(x), count(x))
    assert compiled.stats().compiles == 1


def test_sizes_and_floats_stay_symbolic():
    def function(x, rate):
        y = np.zeros((len(x), 2), dtype=x.dtype)
        y[:, 0], y[0] = x, rate
        step = np.array([[1, rate], [0, 1]])
        return y @ step, np.eye(len(x), k=1), np.linspace(0, rate, len(x)), np.ones(x.shape)

    compiled = frit.compile(function, dynamic=True)
    for size in (3, 4, 7):
        arguments = np.arange(size, dtype=float), size / 4
        assert_same(compiled(*arguments), function(*arguments))
    assert compiled.stats().compiles == 1


def test_other_code_reads_and_writes_the_real_memory():
    def function(x):
        y = np.zeros(3)
        y.__array__()[1] = 5
        y += x
        return y

    check(function, X[0])


def test_memory_that_other_code_holds_is_not_left_stale():
    def function(x):
        y = np.zeros(3)
        held = y.__array__()[1:]
        y += x
        return held + 0

    with pytest.raises(frit.TraceError, match=r"still holds.*np\.array"):
        frit.compile(function)(X[0])


def test_a_loop_writes_the_arrays_around_it_and_makes_its_own_anew():
    def function(x):
        totals = np.zeros(3)

        def step(i, carry):
            scratch = np.ones(3)
            scratch[i % 3] += totals[0] + x[i]
            totals[...] += scratch
            return carry + totals[:2].sum()

        return frit.fori_loop(0, len(x), step, np.float64(0)), totals

    check(function, INDICES)
