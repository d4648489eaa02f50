"""An f64 becomes the nearest f16 or bf16. Going through f32 would miss that beside a tie."""

import functools

import ml_dtypes
import numpy as np
import pytest

import frit

each_half = pytest.mark.parametrize("half", [frit.float16, frit.bfloat16])

# A value just above the tie that follows 1, and the half that follows 1.
ABOVE_TIE = {
    frit.float16: (1 + 2**-11 + 2**-40, 1 + 2**-10),
    frit.bfloat16: (1 + 2**-8 + 2**-40, 1 + 2**-7),
}


@functools.cache
def around_ties(half):
    """Every tie, the f64 on either side of it, and special values, with their nearest halves."""
    dtype = np.float16 if half is frit.float16 else ml_dtypes.bfloat16
    infinity = np.array(np.inf, dtype).view(np.uint16)
    halves = np.arange(infinity + 1, dtype=np.uint16).view(dtype).astype(np.float64)
    lower, upper = halves[:-1], halves[1:]
    steps = np.diff(lower)
    ties = lower + np.append(steps, steps[-1]) / 2
    even = np.where(np.arange(len(ties)) % 2, upper, lower)
    low_nan = np.array([0x7FF0_0000_0000_0001]).view(np.float64)
    pairs = [
        *((np.nextafter(ties, 0), lower), (ties, even), (np.nextafter(ties, np.inf), upper)),
        *((halves, halves), ([5e-324, 1e300, np.nan], [0, np.inf, np.nan]), (low_nan, [np.nan])),
    ]
    given, nearest = map(np.concatenate, zip(*pairs, strict=True))
    return np.append(given, -given), np.append(nearest, -nearest)


def assert_identical(result, expected):
    values = result.to(device="cpu").double().numpy()
    np.testing.assert_array_equal(values, expected)
    assert np.array_equal(np.signbit(values[values == 0]), np.signbit(expected[expected == 0]))


def check_casts(half, device, stride=1):
    """Also checks that a cast through f32, if it is written so, keeps both its roundings."""
    given, nearest = (each[::stride].copy() for each in around_ties(half))
    x = frit.tensor(given, device=device)
    casts = frit.compile(lambda x: (x.to(half), x.to(half).float(), x.float().to(half)))
    direct, widened, through = casts(x)
    assert_identical(direct, nearest)
    assert_identical(widened, nearest)
    with np.errstate(all="ignore"):
        twice = frit.tensor(given.astype(np.float32)).to(half).double().numpy()
    assert (twice != nearest)[np.isfinite(nearest)].any()
    assert_identical(through, twice)


@each_half
def test_eager_casts(half):
    given, nearest = around_ties(half)
    # Large tensors would run as compiled kernels.
    pieces = [frit.tensor(piece) for piece in np.array_split(given, 256)]
    assert_identical(frit.cat([each.to(half) for each in pieces]), nearest)
    assert_identical(frit.cat([each.to(frit.complex128).to(half) for each in pieces]), nearest)
    assert_identical(frit.tensor(given, dtype=half), nearest)


@each_half
def test_compiled_casts(half):
    check_casts(half, "cpu")


@each_half
def test_numbers_and_operands_round_once(half):
    value, nearest = ABOVE_TIE[half]

    def function(zeros, wide, number):
        return [
            *(frit.full([3], number, dtype=half), frit.full([3], value, dtype=half)),
            frit.full([3], value, dtype=frit.float64).to(half),
            *(frit.tensor([value], dtype=half), wide.to(frit.complex128).to(half)),
            *(zeros + wide[0], zeros + number, frit.where(zeros == 0, value, zeros)),
            *(zeros.clone().copy_(wide), frit.pad(zeros, [1, 0], value=value)[:1]),
            frit.hardtanh(zeros, value, 2),
        ]

    arguments = frit.zeros(3, dtype=half), frit.full([3], value, dtype=frit.float64), value
    for each in (function, frit.compile(function)):
        assert [set(result.tolist()) for result in each(*arguments)] == [{nearest}] * 11


def test_integers_and_the_results_of_ops_go_through_f32():
    """So they do in PyTorch."""
    start, _ = ABOVE_TIE[frit.float16]
    # Seven times this is so little above a tie that f32 rounds it to the tie.
    factor = float(np.float32((1 + 2**-11) / 7))

    def function(integers, x):
        steps = frit.arange(start, 2, dtype=frit.float16)
        return integers.bfloat16(), frit.leaky_relu(x, -factor), steps

    assert 7 * factor > 1 + 2**-11 == np.float32(7 * factor)
    arguments = frit.tensor([2**28 + 2**20 + 1]), frit.tensor([-7.0]).half()
    for each in (function, frit.compile(function)):
        assert [result.item() for result in each(*arguments)] == [2**28, 1, 1]


@each_half
def test_normal_numbers_are_those_of_f32_rounded(half):
    def draw(dtype):
        frit.manual_seed(0)
        return frit.compile(lambda: frit.randn(400_000, dtype=dtype))()

    assert bool((draw(half) == draw(frit.float32).to(half)).all())
