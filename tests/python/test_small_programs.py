"""Tiny matmuls, and long programs on small tensors."""

import numpy as np
import pytest

import frit


def whole_numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype("f4")


def steps_of(compiled):
    return compiled.dump("loops").split("\nreturn")[0]


def kernel_count(compiled):
    return compiled.dump("loops").count("\n\nkernel")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((300, 3, 3), (300, 3, 3)),
        ((20, 7, 12), (20, 12, 9)),
        ((50, 1, 64), (50, 64, 1)),
        ((5000, 3), (3, 3)),
        ((3, 5000), (5000, 2)),
        ((200, 1), (1, 100)),
        ((4, 4), (4,)),
        ((9, 2, 0), (9, 0, 2)),
    ],
)
def test_tiny_and_skinny_matmuls_are_fused_loops(left, right):
    a, b = whole_numbers(*left), whole_numbers(*right)
    compiled = frit.compile(lambda a, b: a @ b)
    np.testing.assert_array_equal(compiled(a, b), a @ b)
    assert "matmul(" not in steps_of(compiled)


def test_symbolic_tiny_matmuls_get_a_branch_and_large_ones_keep_the_library():
    compiled = frit.compile(lambda a, b: a @ b, dynamic=True)
    for batch, m, k, n in [(300, 6, 5, 2), (7, 6, 5, 2), (2, 40, 50, 60), (0, 6, 5, 2)]:
        a, b = whole_numbers(batch, m, k), whole_numbers(batch, k, n)
        np.testing.assert_array_equal(compiled(a, b), a @ b)
    assert compiled.stats().compiles == 1
    if_tiny, otherwise = steps_of(compiled).split("\nelse:")
    assert "matmul(" not in if_tiny
    assert "matmul(" in otherwise


def test_unrolled_steps_on_a_small_tensor_share_their_kernels():
    def oscillators(x):
        for _ in range(100):
            x = x + 0.01 * (np.sin(np.roll(x, 1) - x) + np.sin(np.roll(x, -1) - x))
        return x

    x = whole_numbers(100)
    compiled = frit.compile(oscillators)
    np.testing.assert_allclose(compiled(x), oscillators(x), atol=1e-4)
    assert compiled.dump("loops").count("sin(") < 100


def test_the_pieces_of_a_wide_symbolic_concatenation_share_their_kernels():
    compiled = frit.compile(lambda xs: np.concatenate(xs, 1), dynamic=True)
    for shift in (3, 0):
        xs = [whole_numbers(5, (shift + piece) % 23) for piece in range(40)]
        np.testing.assert_array_equal(compiled(xs), np.concatenate(xs, 1))
    assert kernel_count(compiled) <= 4


@pytest.mark.parametrize(("low", "high"), [(0, 4), (-1, 4), (0, 5), (None, 4), (0, None), (9, 4)])
def test_an_index_is_checked_unless_a_clamp_keeps_it_in_range(low, high):
    function = frit.compile(lambda x, index: x.index_select(0, index.clamp(low, high)))
    x, index = frit.arange(5), frit.tensor([-7, 2, 7])
    if low in (0, 9) and high == 4:
        assert function(x, index).tolist() == index.clamp(low, high).tolist()
        assert "check" not in function.dump("loops")
    else:
        with pytest.raises(IndexError):
            function(x, index)
