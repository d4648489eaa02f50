"""Every expression that PyTorch gives for a size works at a second size, and none wraps."""

import math

import pytest
import torch
import torch.nn.functional as F
from checks import assert_like_eager, compiled
from torch import randn

LENGTHS = {
    "ceil": lambda n: math.ceil(n / 3),
    "floor": lambda n: math.floor(n * 0.7),
    "trunc": lambda n: int(n * 0.1 * 3.0) + 2,
    "round": lambda n: round(n / 4) + 1,
    "sqrt": lambda n: int(math.sqrt(n)),
    "float_power": lambda n: int(n**0.75),
    "power": lambda n: 2 ** (n % 3 + 1),
    "extremes": lambda n: max(min(n, 14), 11),
    "remainder": lambda n: -n % 5 + 2,
    "bitwise": lambda n: ((n & 6) | 2) + (n >> 2) + (n << 1),
    "choice": lambda n: torch.sym_ite(n > 12, n - 3, n + 1),
    "cancelling": lambda n: (n**19 + 5) // n**18,
}


def test_a_size_from_any_expression():
    def function(x):
        results = {}
        for name, length_for in LENGTHS.items():
            y = torch.arange(length_for(x.size(0)))[:, None] * x[0]
            results[name] = y.flatten() / y.numel()
        return results

    ours = compiled(function, dynamic=True)
    for rows in (10, 17, 23):
        assert_like_eager(ours, function, randn(rows, 4))


def test_the_gradient_through_padding_to_a_ceiling():
    def function(x):
        extra = math.ceil(x.size(0) / 4) * 4 - x.size(0)
        return F.pad(x, (0, extra)).view(-1, 4).softmax(1)[:, 0].sum()

    ours = compiled(function, dynamic=True)
    for length in (10, 17):
        x = randn(length, requires_grad=True)
        torch.testing.assert_close(*(torch.autograd.grad(side(x), x) for side in (ours, function)))


def test_scaling_twice(dumps):
    def function(x):
        x = F.interpolate(x, scale_factor=0.5).sin()
        return F.interpolate(x, scale_factor=1.5, mode="bilinear").flatten(2)

    ours = compiled(function, dynamic=True)
    for size in ((12, 10), (17, 23)):
        assert_like_eager(ours, function, randn(1, 1, *size))
    assert len(dumps()) == 2  # Roundings do not nest within a region.


def test_arithmetic_on_sizes_does_not_wrap():
    def function(x, k):
        n = x.size(0)
        return x[:1] * ((n**3 - n) // 12), x[:1] + (n * n * 8 + 1) % 1000, x[:1] * ((k + n) // 8)

    ours = compiled(function, dynamic=True)
    for n, k in ((10, 3), (3_000_000, 2**63 - 5)):
        x = torch.ones(1, dtype=torch.float64).expand(n)
        assert ours(x, k) == function(x, k)


def test_a_number_past_64_bits_does_what_it_does_in_eager():
    def function(x):
        return x[:1] * x.size(0) ** 3

    ours = compiled(function, dynamic=True, fallback=True)
    one = torch.ones(1, dtype=torch.float64)
    assert ours(one.expand(5)) == 125
    with pytest.warns(UserWarning, match="64 bits"):
        assert ours(one.expand(2_200_000)) == 2_200_000.0**3
    with pytest.raises(OverflowError):
        ours(one.expand(3_000_000))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_distinct_slices_have_eagers_shape_and_strides(dim):
    def distinct(x):
        return (
            torch.unique(x, dim=dim),
            *x.unique(True, True, True, dim),
            x.unique_consecutive(dim=dim),
            *torch.unique_consecutive(x, return_inverse=True, return_counts=True, dim=dim),
        )

    x = randn(3, 4, 5).repeat_interleave(2, dim)
    results = torch.compile(distinct, backend="frit", fullgraph=True, options={"fallback": False})(
        x
    )
    torch.testing.assert_close(results, distinct(x), check_stride=True)
