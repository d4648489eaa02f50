"""Where PyTorch's capture or decompositions depart from eager, the backend follows eager."""

import math

import pytest
import torch
import torch.nn.functional as F
from checks import assert_like_eager, check, check_gradients, compiled
from support import IS_RECENT
from torch import randn

import frit

PIECEWISE = {
    "threshold": lambda x: F.threshold(x, 0.3, -5.0),
    "hardtanh": lambda x: F.hardtanh(x, 0.3, 0.7),
    "hardshrink": lambda x: F.hardshrink(x, 0.3),
    "softshrink": lambda x: F.softshrink(x, 0.7),
    "hardswish": F.hardswish,
    "elu": lambda x: F.elu(x, 0.3),
    "logit": lambda x: torch.logit(x, 0.3),
    "clamp": lambda x: x.clamp(0.3, 0.7),
    "rrelu": lambda x: F.rrelu(x, 0.1, 0.3),
    "smooth_l1": lambda x: F.smooth_l1_loss(x, torch.zeros_like(x), reduction="none", beta=0.3),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_gradients_choose_eagers_piece_at_a_bound(dtype):
    def function(inputs):
        return [apply(x) for apply, x in zip(PIECEWISE.values(), inputs, strict=True)]

    bounds = torch.tensor([0.3, 0.7, -0.3, -0.7, 3, -3, math.nan], dtype=dtype)
    points = torch.cat([bounds, bounds.nextafter(bounds + 1), bounds.nextafter(bounds - 1)])
    if not IS_RECENT:
        # In PyTorch 2.11, the elements after the last whole vector treat a NaN differently.
        points = points.repeat(64)
    sides = []
    for side in (compiled(function), function):
        inputs = [points.clone().requires_grad_() for _ in PIECEWISE]
        gradients = torch.autograd.grad([each.sum() for each in side(inputs)], inputs)
        sides.append(dict(zip(PIECEWISE, gradients, strict=True)))
    torch.testing.assert_close(*sides, equal_nan=True)


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_default_dtype_is_followed(default, dynamic):
    def function(n, k, bound):
        compared = n > 1.7e9, n == 1700000001.0, n <= bound, torch.isin(n, 1.7e9)
        return *compared, n / 3, n / k, n * 0.1, k.sqrt(), k.lgamma(), (k > 3) + 0.1, n.float()

    torch.set_default_dtype(default)
    try:
        n = torch.tensor([1_700_000_001, 1_699_999_999, 257])
        check(function, n, torch.tensor([7, 3, 11]), 1.7e9, dynamic=dynamic)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_float_that_changes_is_rounded_as_a_constant_is():
    def function(n, one, half, bound):
        compared = n <= bound, bound < n, one.gt(bound), torch.eq(one, bound), half > bound
        return *compared, half + bound, half * bound, half / bound, half.clamp_min(bound), n * bound

    ours = compiled(function, dynamic=True)
    for bound in (0.1, 0.3, 1.7e9):
        tensors = torch.tensor([1_700_000_001, 0]), torch.tensor(bound), randn(99).bfloat16()
        tensors[2][0] = bound
        assert_like_eager(ours, function, *tensors, bound, atol=0, rtol=0)


FOREACH = {
    "twice": lambda a, b: torch._foreach_add_([a, b, a], 1),
    "crossed": lambda a, b: torch._foreach_add_([a, b], [b, a], alpha=2),
    "views": lambda a, b: torch._foreach_mul_([a[:3], a[1:]], [2, 3]),
    "one_factor": lambda a, b: torch._foreach_mul_([b[:1], b[1:], a], a[0].clone()),
    "chained": lambda a, b: torch._foreach_addcmul_([a, b], [b, a], [b, a], [0.5, 2]),
    "swap": lambda a, b: torch._foreach_copy_([a, b], [b, a]),
    "lerp": lambda a, b: torch._foreach_lerp_([a, b], [b, a], 0.25),
    "unary": lambda a, b: torch._foreach_sin_([a, a]),
}


@pytest.mark.filterwarnings("ignore:frit.*falls back")
@pytest.mark.parametrize("name", FOREACH)
def test_foreach_lists_may_share_tensors(name):
    a, b = randn(4), randn(4)
    sides = [(a.clone(), b.clone()), (a, b)]
    compiled(FOREACH[name], fallback=True)(*sides[0])
    FOREACH[name](*sides[1])
    torch.testing.assert_close(*sides)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 2, 5, 4), {"scale_factor": 2, "mode": "bilinear"}),
        ((1, 2, 5, 4), {"size": (8, 7), "mode": "bilinear", "align_corners": True}),
        ((1, 2, 5, 8), {"scale_factor": (1.1, 0.5), "mode": "bilinear"}),
        ((1, 2, 5, 4), {"size": (5, 4), "mode": "bilinear"}),
        ((2, 1, 7), {"scale_factor": 1.5, "mode": "linear", "recompute_scale_factor": True}),
        ((1, 1, 3, 4, 3), {"scale_factor": 2.0, "mode": "trilinear"}),
    ],
)
def test_linear_resizing_keeps_an_infinity(shape, settings):
    def function(x):
        return F.interpolate(x, **settings)

    x = randn(shape)
    check_gradients(function, x)
    x.view(-1)[[5, -1]] = torch.tensor([math.inf, -math.inf])
    check(function, x)


def test_resizing_keeps_the_layout_and_serves_the_plain_op():
    image = randn(2, 4, 5, 6).contiguous(memory_format=torch.channels_last)
    image[0, 0, 2, 2] = math.inf
    check(lambda x: torch.ops.aten.upsample_bilinear2d(x, [10, 12], False), image)


def test_an_exported_resize_keeps_an_infinity(tmp_path):
    model = torch.nn.Upsample(scale_factor=2, mode="bilinear")
    frit.export(model, (randn(1, 2, 4, 5),), tmp_path / "m.frit", dynamic_axes={0: [2, 3]})
    image = randn(1, 2, 6, 3)
    image[0, 0, 2, 2] = math.inf
    torch.testing.assert_close(frit.load(tmp_path / "m.frit")(image), model(image), equal_nan=True)
