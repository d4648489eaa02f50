"""NumPy code whose meaning differs from PyTorch's, or is easy to get wrong."""

import ml_dtypes
import numpy as np
import pytest
from numpy_checks import assert_same, cases, check, function_of

import frit

FLOATS = np.array([[0.5, -1.5, 2.0], [4.0, -0.0, 2.5]], np.float32)
INTEGERS = np.array([[7, -3, 0], [2, 9, -8]], np.int32)
BYTES = np.array([100, 200, 3], np.uint8)
CUBE = np.arange(24.0).reshape(2, 3, 4)


@cases(
    ("x / 2, x * 0.5, x + np.float32(1), x + np.ones((), 'f2')", INTEGERS),
    ("x + np.array(1.0), x + np.float64(1), x + 1.0, x * np.arange(3)", FLOATS),
    ("x + np.int64(200), x + 200, x - x.astype('i1'), x.astype(np.uint16) * 300", BYTES),
    ("x > -1, x == 356, 2**70 > x, x.astype('u8') < np.int64(-1)", BYTES),
    ("x / np.sqrt(x.shape[-1]), x / x.size", FLOATS),
    ("x.sum(), x.prod(), x.cumsum(), x.mean(), (x > 3).sum(), x.sum(dtype='u1')", BYTES),
    ("(x > 0) + (x < 3), (x > 0) * 2, (x > 0) ** 2, (x > 0) @ (x < 0).T", INTEGERS),
    ("x // 0, x % 0, 5 // x, np.fmod(5, x), divmod(x, -2)", INTEGERS),
    ("x.clip(-5, 300), np.clip(x, 150, 50), x.clip(max=0.5)", BYTES),
    ("x.round(), np.round(x, 1), round(x[0, 0], 1), (x * 10).astype(int).round(-1)", FLOATS),
    ("x**0.5, x[0] ** 0.5, np.power(x, -0.5), np.sign(x * 0)", np.array([-np.inf, -0.0])),
    ("x.astype('f2'), x.astype('f2') + x[0].astype('f4')", np.array([1 + 2**-11 + 2**-40])),
    ("x.max(1), x.argmax(), x.min(axis=()), x.any(0), x.max(initial=9), np.ptp(x)", FLOATS),
    ("x[:0].sum(), x[:0].max(0, initial=1), x[:0].all(), x[:0].mean(0)", FLOATS),
    ("x.transpose(0, 1), x.repeat(2), x.view('u4'), x.size, x.nbytes, np.split(x, 2)", FLOATS),
    ("x[0, :, [1, 2]], x[:, 0, [1, 2]], x[[0], ..., [1], :], x[True], x[:, []]", CUBE),
    ("x[::-1], x[:, -1:0:-2], x[..., 9:-9:-3], x[1, 2, 3], x[1, 2, 3, ...]", CUBE),
    ("x[np.int64(1) :], x[:, : np.uint8(2)], x[..., x[0, 0].argmax() :]", CUBE),
    ("x[x[0, 0].argmin()], x[:, np.array([True, False, True])], x.max()[..., None]", CUBE),
    ("[row.sum() for row in x], len(x), x == None, x.dtype.type(2) * x", INTEGERS),
    ("np.einsum('ijk,ik', x, x[:, 0]), np.dot(x, x.mT), np.median(x, (0, 2))", CUBE),
    ("isinstance(x, np.ndarray), np.isscalar(x.sum()), isinstance(x[0, 0], float)", FLOATS),
)
def test_results(text, x):
    check(function_of(text), x)


@cases(
    ("x.std(), x.var(0), np.std(x, 1, ddof=1), x.var(ddof=9), np.linalg.norm(x)", INTEGERS),
    ("x.mean(), np.average(x, 1, x[0] + 2), np.exp(x), np.angle(x)", FLOATS.astype("f2")),
)
def test_rounded_results(text, x):
    check(function_of(text), x, scale=0)


@cases(
    ("x[::-1, ::-2] += x[0, :2]; x", FLOATS),
    ("y = x[::-1]; y[0] = 1; x[0] = 2; y", FLOATS),
    ("x[1:] = x[:-1]; x[:, ::-1] = x; x += x[0]; None", CUBE),
    ("first = x[0, 0]; x[0, 0] = 9; first += 1; first", FLOATS),
    ("x[0, 0], x[1, 1] = x[1, 1], x[0, 0]; x[[0, 1]] = x[[1, 0]]; None", FLOATS),
    ("x[[0, 0, 2]] = [1, 2, 3]; x[[1, 1]] += 1; np.add.at(x, [2, 2], 1); None", BYTES),
    ("x[x > 0] = 2.7; x[x < 0] = [5, 6]; x[0] = np.ones((1, 3)); None", INTEGERS),
    ("x.flatten()[0] = 9; x.ravel()[1] = 8; x[:, ::2].ravel()[1] = 7; x.T.ravel()[0] = 6; 0", CUBE),
    ("y = x * 2; y.reshape(-1)[0] = 7; z = copy.copy(y); z += 1; y", FLOATS),
    ("y = (x.T * 2).reshape(-1); y[0] = 7; y", FLOATS),
    ("row = x[x[:, 0].argmax()]; row[1:] += 1; x[:, 0] = 5; row + 0", FLOATS),
    ("x[x[:, 0].argmax()] += 1; frit.mul_(x[x[:, 0].argmin()], 2); None", FLOATS),
    ("bits = x.view('i4'); bits &= 2**31 - 1; x += 1; bits + 0", FLOATS),
    ("np.add(x, 1, out=x, where=x > 0) is x, np.sqrt(x[0] * 0, x[1]) + 0", FLOATS),
    ("np.multiply(x, 0.5, out=x, casting='unsafe'); x.sort(); x.max(0, out=x[0]); 0", INTEGERS),
    ("x.imag = 2; x.real[0] += 1; x *= 2; None", FLOATS.astype("c8")),
    ("y = np.zeros_like(x, shape=3); y[0] = x.sum(); y[1:] = x[:, 0]; y", FLOATS),
    ("x[0][(x.T > 0).copy() * 1] = x.T * 2; x", FLOATS),
)
def test_writes(text, x):
    check(function_of(text), x)


@cases(
    ("x += 0.5; x", INTEGERS),
    ("x + 300", BYTES),
    ("x[0] = -1; x", BYTES),
    ("x[0, 0] = x.max() / 0; x", INTEGERS),
    ("x[0, 0] = x.astype('i8').max() << 40; x", INTEGERS),
    ("x[x > 0] = [1, 2]; x", INTEGERS),
    ("x**x", INTEGERS),
    ("x**-1", INTEGERS),
    ("-(x > 0)", INTEGERS),
    ("x << 1", FLOATS),
    ("x + x.T", FLOATS),
    ("x[0] += x; x", FLOATS),
    ("x[:0].max()", FLOATS),
    ("x.sum(2)", FLOATS),
    ("x.sum(dim=0)", FLOATS),
    ("x.size(0)", FLOATS),
    ("x.squeeze(0)", FLOATS),
    ("x[2]", FLOATS),
    ("x[[0, 2]]", FLOATS),
    ("x[x]", INTEGERS),
    ("x[0.0]", FLOATS),
    ("x[::0]", FLOATS),
    ("x.diagonal()[0] = 1; x", FLOATS),
    ("np.broadcast_to(x, (2, 3))[0] = 1; x", FLOATS),
    ("bool(x)", FLOATS),
    ("len(x.sum())", FLOATS),
    ("hash(x)", FLOATS),
    ("x.no_such_thing", FLOATS),
    ("np.logical_and(x, 2**63)", INTEGERS),
    ("x[0, :1] = [[2]]; x", INTEGERS),
    ("np.roll(x.sum(), 0, ())", CUBE),
)
def test_errors(text, x):
    with pytest.raises(Exception), np.errstate(all="ignore"):  # noqa: B017
        function_of(text)(x.copy())
    check(function_of(text), x)


@cases(
    ("np.median(x[:0], ())", CUBE),
    ("np.median(x[:0], (1, 2))", CUBE),
    ("np.quantile(x[:0], 0.3, (1, 2), keepdims=True)", CUBE),
    ("np.percentile(x[:0], [10, 50], (1, 2))", CUBE),
    ("np.nanmedian(x[:0], (1, 2))", CUBE),
    ("np.nanquantile(x[:0], 0.3, (1, 2))", CUBE),
)
def test_empty_results_that_only_some_releases_of_numpy_refuse(text, x):
    check(function_of(text), x)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x if x.sum() > 0 else -x", "where"),
        ("np.linalg.qr(x, 'raw')", "numpy.linalg.qr"),
        ("np.array_equal([x[0, 0]], [0.5])", "Python bool"),
        ("x.astype(str)", "no dtype"),
        ("x.strides", "no memory"),
        ("np.shares_memory(x, x)", "no addresses"),
        ("x.shape = -1; x", "reshape"),
        ("x * np.matrix([1, 2, 3])", "rules"),
        ("y = x[:, [0, 1]]; y.reshape(-1)[0] = 1; y", "copy"),
        ("x[0][(x.T > 0) * 1] = x.T; x", "copy"),
        ("np.tril(x[:, :1], np.uint16(2))", "signed"),
        ("y = x[0, ::-1]; y[y == y] = x[0]; x", "copy"),
        ("np.errstate(divide='raise')(lambda: 1 / x)()", "errstate"),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_refusals_give_the_way_out(text, message):
    with pytest.raises(frit.TraceError, match=f"cannot trace.*{message}"):
        frit.compile(function_of(text))(FLOATS.copy())


@cases(
    ("np.asarray(x) is x, np.array(x) is x, np.ascontiguousarray(x.T).ravel()", FLOATS),
    ("np.array([x.min(), x.max(), 1]), np.mean([x[0], x[1]]), np.full(2, x[0, 0])", INTEGERS),
    ("np.take(np.arange(10) * 2, x), np.arange(x.shape[1]) * x, np.prod(x.shape)", INTEGERS),
)
def test_functions_that_numpy_does_not_dispatch(text, x):
    check(function_of(text), x, dynamic=True)


def test_any_function_takes_arrays_that_no_argument_affects():
    weight = np.array([[2.0, 0], [0, -4]])

    def solve(x):
        return np.linalg.qr(weight, "raw")[0] @ x, weight[weight > 0], x if weight.sum() > 0 else -x

    compiled = frit.compile(solve)
    for _ in range(2):
        assert_same(compiled(np.ones(2)), solve(np.ones(2)))
        weight *= -2


def test_a_view_that_real_numpy_made_is_not_left_stale():
    weight = np.ones((2, 2))

    def function(x):
        view = np.real_if_close(weight)
        weight[0] = x
        return view + 0

    with pytest.raises(frit.TraceError, match="share its memory"):
        frit.compile(function)(np.zeros(2))


@pytest.mark.parametrize(
    "use",
    [
        lambda weight: np.fmax.at(weight, ([0], [0]), 2),
        lambda weight: np.fill_diagonal(weight, 2, wrap=True),
        lambda weight: weight.T.ravel("K"),
        lambda weight: np.shares_memory(weight, weight[0]),
    ],
)
def test_known_values_do_not_stand_for_memory(use):
    weight = np.ones((2, 2))
    with pytest.raises(frit.TraceError, match="cannot trace"):
        frit.compile(lambda: use(weight))()


def test_reversed_views_of_large_arrays():
    def function(x):
        x[::-1, ::-3] += x[:, ::3]
        x[:, ::-1] = x
        return x[::-2, ::-1] @ x[::-1].T, x.cumsum(1)[:, ::-1]

    for dynamic in (False, True):
        check(function, np.arange(300 * 301.0).reshape(300, 301) % 7, dynamic=dynamic)


def test_sizes_and_numbers_stay_symbolic():
    def function(x, rate, count):
        head = x.reshape(np.prod(x.shape))[count + 1 :: -1]
        mixed = np.concatenate([head, x.mean(0).repeat(2), x.T.copy().ravel()])
        return np.clip(mixed * rate, -rate, count) / np.sqrt(x.size), np.pad(x, 1, "edge")

    compiled = frit.compile(function, dynamic=True)
    for rows in (3, 4, 7):
        arguments = (
            np.arange(rows * rows + rows, dtype="f4").reshape(rows, -1),
            rows / 4,
            np.int64(rows - 2),
        )
        assert_same(compiled(*arguments), function(*arguments), scale=0)
    assert compiled.stats().compiles == 1


def test_scalars_among_the_arguments_keep_their_types():
    def function(x, count, rate):
        return [x * rate for _ in range(count)], x + count, count * 100, [0] * count, rate / 0

    check(function, BYTES, np.int8(2), np.float16(0.1))


def test_integer_scalars_wrap_after_they_have_served_as_sizes():
    def function(count):
        return count + 1, count < 3, count * 2

    compiled = frit.compile(function, dynamic=True)
    for count in map(np.int64, (2, 2**63 - 1, -1, -(2**63), 2**31)):
        with np.errstate(over="ignore"):
            assert_same(compiled(count), function(count))


def test_symbolic_slice_bounds_reach_the_ends_of_int64():
    def function(x, n):
        return x[:n], x[n::2], x[n::-1], x[:n:-2]

    compiled = frit.compile(function, dynamic=True)
    for n in (2, -2, 2**63 - 1, -(2**63)):
        assert_same(compiled(BYTES, n), function(BYTES, n))


def test_an_integer_argument_must_fit_on_every_call():
    shift = frit.compile(lambda x, amount: x + amount, dynamic=True)
    assert shift(BYTES, 1)[0] == 101
    with pytest.raises(OverflowError):
        shift(BYTES, 256)


def test_bfloat16_follows_its_package():
    check(lambda x: (x * 2.0, x + x, x.max(0), x + FLOATS), FLOATS.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize(("half", "bits"), [(np.float16, 11), (ml_dtypes.bfloat16, 8)])
def test_values_beside_a_tie_of_halves(half, bits):
    def function(zeros, wide, number):
        assigned, copied = zeros.copy(), zeros.copy()
        assigned[0], assigned[1:] = number, wide[1:]
        np.copyto(copied, number)
        casts = wide.astype(half), wide.astype(complex).astype(half), assigned, copied
        sums = zeros + number, zeros + float(wide[0]), zeros + (1 + 2**-bits + 2**-40)
        return casts, sums, np.full_like(zeros, number), np.where(wide < 0, zeros, number)

    number = 1 + 2**-bits + 2**-40
    check(function, np.zeros(3, half), np.full(3, number), number)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_beside_a_tie_of_bfloat16(dtype):
    limits = np.iinfo(dtype)
    ties = [odd << shift for odd in (257, 259) for shift in range(limits.bits - 8)]
    near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
    values = [each for each in near if limits.min <= each <= limits.max]
    x = np.array([*values, limits.min, limits.max], dtype)
    check(lambda x: x.astype(ml_dtypes.bfloat16), x)


def test_frit_takes_traced_scalars():
    def function(x):
        return frit.as_tensor(x)[x[0].argmin()], frit.tensor([x.min(), x.max()])

    assert_same(frit.compile(function)(FLOATS), (FLOATS[1], np.array([-1.5, 4], np.float32)))


def test_frit_keeps_its_own_rules():
    @frit.compile
    def function(x):
        halves = frit.div(x, 2)
        assert isinstance(halves, np.ndarray)
        assert type(x.float()) is type(x + frit.ones(3)) is frit.Tensor
        return halves, frit.as_tensor(x).max(1).indices, x.float().softmax(-1).sum(dim=-1)

    halves, indices, totals = function(INTEGERS)
    assert_same(halves, INTEGERS.astype(np.float32) / 2)
    assert_same(indices, INTEGERS.argmax(1))
    assert_same(totals, np.ones(2, np.float32), scale=0)


@pytest.mark.parametrize("shape", [(0, 1), (0, 0), (0, 1, 2), (2, 1, 0)])
def test_take_checks_its_indices_only_if_the_earlier_axes_are_not_empty(shape):
    check(lambda x, indices: np.take(x, indices, 1), np.zeros(shape), np.array([0, 1, 1]))


def test_a_warm_call_does_not_ignore_the_callers_errstate():
    inverse, zeros = frit.compile(lambda x: 1 / x), np.zeros(2)
    inverse(zeros)
    with np.errstate(divide="ignore"):
        assert np.isinf(inverse(zeros)).all()
    with np.errstate(divide="raise"), pytest.raises(frit.TraceError, match="errstate"):
        inverse(zeros)
    assert inverse.stats().compiles == 1
