"""Special functions, histograms and rare ops on images, through the backend."""

import pytest
import torch
import torch.nn.functional as F
from checks import assert_like_eager, check, check_gradients, compiled
from support import IS_RECENT
from torch import rand, randn, special


def test_special_functions():
    def function(x, n):
        polynomials = special.hermite_polynomial_h(x, n), special.chebyshev_polynomial_t(x, 3)
        iterated = special.zeta(2, x), torch.igamma(x, x + 1), torch.lcm(n, n + 4)
        return special.bessel_j1(x), special.airy_ai(x), x.logcumsumexp(0), polynomials, iterated

    check(function, rand(5) + 0.1, torch.arange(5), dynamic=True)


def test_histograms():
    def function(x):
        return torch.histogram(x, 4, range=(-1, 1)), torch.histogramdd(x, [2, 3]).hist

    check(function, randn(50, 2))


def test_gradients_of_uneven_windows():
    samples = rand(1, 2, 2)

    def function(x):
        small = F.interpolate(x, (7, 9), mode="bicubic", antialias=True)
        return F.fractional_max_pool2d(small, 2, (4, 5), _random_samples=samples)

    check_gradients(function, randn(1, 2, 15, 11))


@pytest.mark.parametrize(
    ("mode", "padding"),
    [("bilinear", "border"), ("bicubic", "reflection"), ("nearest", "zeros")],
)
def test_the_gradient_of_grid_sample(mode, padding):
    grid = randn(2, 3, 4, 2)
    grid[0, 0, 0] = torch.tensor([-1.0, 1.0])
    check_gradients(
        lambda x, at: F.grid_sample(x, at, mode, padding, True), randn(2, 2, 5, 6), grid
    )


@pytest.mark.parametrize(
    ("loss", "classes"),
    [(F.multi_margin_loss, [2, 0]), (F.multilabel_margin_loss, [[2, 0, -1], [1, -1, 0]])],
)
@pytest.mark.filterwarnings("ignore:frit.*falls back")
def test_margin_losses_check_their_classes(loss, classes):
    ours, classes = compiled(loss, fallback=not IS_RECENT), torch.tensor(classes)
    assert_like_eager(ours, loss, randn(2, 3), classes)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        ours(randn(2, 3), classes - 2)
