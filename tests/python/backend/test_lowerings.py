"""The ATen ops that the backend writes in terms of frit's."""

import math

import pytest
import torch
import torch.nn.functional as F
from checks import check, check_gradients, compiled
from torch import randn, special

aten = torch.ops.aten

EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 1e-30, -1e-30, 1e30, math.inf, math.nan]
SPECIAL_FUNCTIONS = {
    "lgamma": torch.lgamma,
    "digamma": torch.digamma,
    "polygamma_2": lambda x: torch.polygamma(2, x.clamp(max=1e30)),
    "polygamma_7": lambda x: torch.polygamma(7, x.abs().clamp(1e-3, 1e3)),
    "erfcx": special.erfcx,
    "erfinv": torch.erfinv,
    "ndtri": special.ndtri,
    "i0": torch.i0,
    "i1": special.i1,
    "i0e": special.i0e,
    "i1e": special.i1e,
}


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_special_functions_against_f64(name):
    function = SPECIAL_FUNCTIONS[name]
    small = torch.logspace(-30, 0, 300)
    x = torch.cat([torch.linspace(-30.01, 80, 2000), small, 1 - small, torch.tensor(EDGES)])
    single, double = compiled(lambda x: (function(x), function(x.double())))(x)
    exact = function(x.double())
    # These have zeros, near which only the absolute error is small.
    floor = 1e-13 if "gamma" in name else 0
    torch.testing.assert_close(double, exact, rtol=1e-11, atol=floor, equal_nan=True)
    torch.testing.assert_close(single, exact.float(), rtol=1e-6, atol=floor, equal_nan=True)


def test_trigamma_at_its_poles():
    check(lambda x: torch.polygamma(1, x), torch.arange(-9, 3), rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_parts_of_floats(dtype):
    def function(x, exponents):
        return torch.frexp(x), torch.nextafter(x, x[:, None]), torch.ldexp(x, exponents[:, None])

    least = torch.finfo(dtype).smallest_normal
    x = torch.tensor([*EDGES, least, -least / 4, 0.3], dtype=dtype)
    check(function, x, torch.tensor([-3, 0, 5, 100], dtype=torch.int32), rtol=0, atol=0)


def test_views_that_read_storage_or_bits():
    def function(x):
        y = x * 2
        return y.view(torch.int32) >> 23, y.view(torch.uint8) + 1, y.as_strided([2, 3], [1, 2], 1)

    check(function, randn(3, 4))


@pytest.mark.parametrize("dynamic", [False, True])
def test_order_statistics_and_searches(dynamic):
    def function(x, whole):
        return (
            *(x.median(1), x.nanmedian(0, True), x.nanmedian(), x.kthvalue(2), whole.mode().values),
            *(
                torch.searchsorted(whole.sort().values, whole, right=True),
                torch.isin(whole, whole[0]),
            ),
        )

    x = randn(5, 8)
    x[1, 2] = math.nan
    check(function, x, torch.randint(4, (5, 9)), dynamic=dynamic)


def test_sizes_that_depend_on_data():
    def function(counts, none):
        return torch.repeat_interleave(counts), torch.bincount(counts), none.nonzero()

    check(function, torch.tensor([2, 0, 3, 0]), randn(0, 2))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    def function(weight, factors, indices, offsets):
        factors = factors if mode == "sum" else None
        plain = F.embedding_bag(indices, weight, offsets, mode=mode, per_sample_weights=factors)
        options = {"mode": mode, "include_last_offset": True, "padding_idx": 1}
        return torch.cat([plain, F.embedding_bag(indices, weight, offsets, **options)])

    indices, offsets = torch.tensor([3, 1, 1, 0, 4, 3, 2]), torch.tensor([0, 1, 3, 3, 7])
    check_gradients(function, randn(5, 3), randn(7), indices, offsets)


def test_gradients_of_resampling_and_padding():
    def function(line, image, volume):
        results = [
            F.interpolate(line, scale_factor=1.7, mode="linear"),
            F.interpolate(line, 3, mode="nearest-exact"),
            F.interpolate(image, (7, 3), mode="bicubic"),
            F.interpolate(volume, 4, mode="trilinear", align_corners=True),
            F.pad(image, (2, -1, 0, 3), "replicate"),
            F.pad(line, (2, 1), "reflect"),
        ]
        return torch.cat([each.flatten() for each in results])

    check_gradients(function, randn(2, 3, 5), randn(1, 2, 4, 5), randn(1, 2, 2, 3, 5))


def test_the_backward_ops_of_upsampling():
    def function(gradient):
        sizes = [7, 3], [1, 2, 4, 5]
        return (
            aten.upsample_nearest2d_backward(gradient, *sizes),
            aten._upsample_nearest_exact2d_backward(gradient, *sizes, 1.8, 0.7),
            aten.upsample_bilinear2d_backward(gradient, *sizes, False),
            aten.upsample_bicubic2d_backward(gradient, *sizes, True),
        )

    check(function, randn(1, 2, 7, 3))


def test_distributions_have_their_means():
    def function(x):
        weights = torch.arange(4.0).expand(len(x), 4)
        return {
            0.25: torch.bernoulli(x),
            0.5: torch.empty_like(x).exponential_(2),
            5.0: torch.empty_like(x).geometric_(0.2),
            math.exp(0.125): torch.empty_like(x).log_normal_(0, 0.5),
            0.75: torch.empty_like(x).cauchy_(1, 2) < 3,
            0.0625: torch.normal(0.0, x) ** 2,
            14 / 6: torch.multinomial(weights, 1),
            28 / 6: torch.multinomial(weights, 2, replacement=True).sum(1),
            2.0: torch.empty_like(x, dtype=torch.complex64).uniform_(1, 3).imag,
            -0.125: F.rrelu(-x, 0.4, 0.6, training=True),
        }

    for mean, draws in compiled(function)(torch.full((20000,), 0.25)).items():
        standard_error = draws.double().std() / math.sqrt(len(draws))
        assert abs(draws.double().mean() - mean) < 5 * standard_error, mean


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("bernoulli", torch.bernoulli),
        ("multinomial", lambda x: torch.multinomial(x, 1)),
        ("binary_cross_entropy", lambda x: F.binary_cross_entropy(x, x)),
    ],
)
def test_bad_probabilities_raise(name, function):
    with pytest.raises(RuntimeError, match=name):
        compiled(function)(torch.tensor([0.5, -0.1]))
