"""`quantize` gives eager's bytes, also where the compiler leaves out some of its work."""

import numpy as np
import pytest

import frit

EVERY_BYTE = np.arange(256, dtype=np.uint8).reshape(16, 16)


def loops_if_equal(function, x):
    compiled, x = frit.compile(function), frit.as_tensor(x)
    actual, expected = (each(x).numpy() for each in (compiled, function))
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))
    return compiled.dump("loops")


@pytest.mark.parametrize("real", [frit.float32, frit.float64, frit.bfloat16], ids=str)
@pytest.mark.parametrize("dtype", [frit.uint8, frit.int8], ids=str)
def test_ties_and_numbers_out_of_range_with_constant_zero_points(dtype, real):
    x = np.concatenate([np.arange(-600, 600) / 2, [np.nan, np.inf, -np.inf, 1e30, -0.0, 2.0**23]])

    def quantized(x):
        zeros = [None, 0, 3, -8, -128, 300, frit.full((), 0, dtype=dtype)]
        return frit.cat(
            [
                frit.quantize(x.to(real), 1.0, zero, dtype=dtype, bits=bits)
                for zero in zeros
                for bits in (4, 8)
            ]
        )

    loops_if_equal(quantized, x)


# Scales are text here, because a captured float would become an input and not a constant.
@pytest.mark.parametrize("scale", ["0.0137", "3", "8e-31", "1.2e30"])
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, None), (np.uint8, 255), (np.int8, -128)])
def test_quantize_undoes_dequantize_across_views(dtype, zero, scale):
    def moved(x):
        real = frit.dequantize(x, float(scale), zero).t()[1:].reshape(-1)
        return frit.quantize(real, float(scale), zero, dtype=x.dtype)

    assert "round" not in loops_if_equal(moved, EVERY_BYTE.view(dtype))


@pytest.mark.parametrize(
    ("before", "after", "dtype"),
    [
        (("0.5", 3), ("0.25", 3), frit.uint8),
        (("0.5", 3), ("0.5", 4), frit.uint8),
        (("0.5", 3), ("0.5", None), frit.uint8),
        (("0.5", None), ("0.5", 3), frit.uint8),
        (("0.5", 3), ("0.5", 3), frit.int8),
        (("0.0", 3), ("0.0", 3), frit.uint8),
        (("1e38", 3), ("1e38", 3), frit.uint8),
    ],
)
def test_other_parameters_are_applied(before, after, dtype):
    def requantized(x):
        real = frit.dequantize(x, float(before[0]), before[1])
        return frit.quantize(real, float(after[0]), after[1], dtype=dtype)

    assert "round" in loops_if_equal(requantized, EVERY_BYTE)


@pytest.mark.parametrize(
    ("dtype", "zero"), [(frit.uint8, None), (frit.uint8, 131), (frit.int8, -128), (frit.int8, 5)]
)
def test_bytes_that_stay_in_a_register_give_the_bits_of_eager(dtype, zero):
    x = np.concatenate([np.arange(-600, 600) / 4, [np.nan, np.inf, -np.inf, -0.0]])

    def rounded(x):
        codes = frit.quantize(x.float(), 0.5, zero, dtype=dtype)
        reals = [codes.float(), (codes.int() - 131).float(), frit.dequantize(codes, 0.5, zero)]
        return reals[0] * reals[1] * reals[2]

    assert ": u8 =" not in loops_if_equal(rounded, x)


def test_the_earlier_of_two_matmuls_that_meet_stores_bytes():
    weight = frit.as_tensor(np.arange(64 * 48, dtype=np.float32).reshape(64, 48) % 5 - 2)

    def joined(x):
        first, second = (frit.quantize(each @ weight, 0.5) for each in (x, -2 * x))
        return frit.dequantize(first, 0.5) + frit.dequantize(second, 0.25)

    x = np.arange(40 * 64, dtype=np.float32).reshape(40, 64) % 7
    assert loops_if_equal(joined, x).count("each tile of") == 2


def test_bytes_that_wrap_are_not_taken_for_differences():
    loops_if_equal(
        lambda x: frit.quantize((x - 3).float() * 0.5, 0.5, 3, dtype=frit.uint8), EVERY_BYTE
    )


def test_the_same_bytes_come_back_in_memory_of_their_own():
    same = frit.compile(lambda x: frit.quantize(frit.dequantize(x, 0.5), 0.5, dtype=frit.uint8))
    x = frit.as_tensor(EVERY_BYTE.copy())
    same(x).zero_()
    np.testing.assert_array_equal(x.numpy(), EVERY_BYTE)
