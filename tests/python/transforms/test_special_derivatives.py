"""The derivatives that PyTorch lacks, or defines in another way."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples.iterations import BESSELS

import frit

FUNCTIONS = [
    *(getattr(frit, name) for name in BESSELS),
    lambda x: frit.legendre_polynomial_p(x, 5),
    lambda x: frit.zeta(2.5, x),
    lambda x: frit.igamma(frit.full_like(x, 3.5), x),
    lambda x: frit.igammac(frit.full_like(x, 3.5), x),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_derivative_is_the_slope(function):
    x, step = frit.tensor([0.3, 1.0, 2.0, 5.5, 8.0, 21.0], dtype=frit.float64), 1e-6
    slopes = (function(x + step) - function(x - step)) / (2 * step)
    gradient = frit.grad(lambda x: function(x).sum())(x)
    torch.testing.assert_close(gradient.torch(), slopes.torch(), rtol=1e-6, atol=1e-7)


def test_a_missing_derivative_is_an_error():
    with pytest.raises(frit.UnsupportedError, match="igamma has no derivative"):
        frit.grad(lambda a: frit.igamma(a, frit.ones(())))(frit.ones(()))


def test_ctc_loss_after_a_log_softmax():
    logits = torch.randn(9, 2, 4, generator=torch.Generator().manual_seed(0))
    targets, lengths = torch.tensor([[1, 1, 3], [2, 3, 0]]), ([9, 6], [3, 2])

    def loss(logits):
        return F.ctc_loss(logits.log_softmax(-1), targets, *lengths)

    gradient = frit.compile(frit.grad(loss))(logits)
    loss(logits.requires_grad_()).backward()
    torch.testing.assert_close(gradient, logits.grad)


def test_ctc_loss_with_listed_lengths_keeps_its_library():
    scores, targets = torch.randn(9, 2, 4).log_softmax(-1), torch.tensor([[1, 1, 3], [2, 3, 0]])
    expected = F.ctc_loss(scores, targets, [9, 6], [3, 2])
    torch.testing.assert_close(frit.ctc_loss(scores, targets, [9, 6], [3, 2]), expected)
    loss = frit.ctc_loss(scores.numpy(), targets.numpy(), [9, 6], [3, 2])
    assert isinstance(loss, np.ndarray | np.generic)
    assert loss == pytest.approx(expected.item(), rel=1e-5)


def test_logcumsumexp_of_exponents_that_lie_far_apart():
    """PyTorch's forward mode underflows here."""
    x, tangent = torch.tensor([[-80.0, -79.0, 0.0, 85.0], [1.0, 2.0, 3.0, 4.0]]).double()
    slopes = frit.jvp(lambda x: frit.logcumsumexp(x, 0), (x,), (tangent,))[1]
    expected = torch.stack([x[:end].softmax(0) @ tangent[:end] for end in range(1, 5)])
    torch.testing.assert_close(slopes, expected)


def test_logcumsumexp_has_its_limiting_slopes_at_infinities():
    """PyTorch's are NaN there."""

    def total(x):
        return x.logcumsumexp(0).sum()

    x = torch.tensor([-torch.inf, 0.0, 1.0, torch.inf, 2.0])
    torch.testing.assert_close(frit.grad(total)(x), torch.func.grad(total)(x.clamp(-50, 50)))
