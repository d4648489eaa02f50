import functools

import pytest
import torch
import torch._functorch.config
import torch.nn.functional as F
from checks import compiled
from torch.utils.checkpoint import checkpoint

import frit
from frit.backend.regions import launcher

NOISES = {
    "dropout": lambda x: F.dropout(x, 0.3),
    "uniform": lambda x: x * torch.rand_like(x),
    "normal": lambda x: x * torch.empty_like(x).normal_(),
    "falls_back": lambda x: x * torch.poisson(torch.full_like(x, 3)),
}
pytestmark = pytest.mark.filterwarnings("ignore:frit.*falls back")


def check_draws_agree(function):
    """The function is linear, so its result shows the draws that its gradient must have."""
    x = (torch.rand(16, 16) + 1).requires_grad_()
    results = [function(x) for _ in range(2)]
    assert not torch.equal(*results)
    for result in results:
        torch.testing.assert_close(torch.autograd.grad(result.sum(), x)[0], (result / x).detach())


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("budget", [0.0, 0.2])
def test_a_memory_budget_keeps_the_draws(name, budget):
    def function(x):
        for _ in range(3):
            x = NOISES[name](x * 2)
        return x

    with torch._functorch.config.patch(activation_memory_budget=budget):
        check_draws_agree(compiled(function, fallback=name == "falls_back"))


@pytest.mark.parametrize("name", NOISES)
def test_a_checkpoint_inside_keeps_the_draws(name):
    def function(x):
        x = checkpoint(lambda x: NOISES[name](NOISES[name](x) * 2), x, use_reentrant=False)
        return F.dropout(x, 0.1)

    check_draws_agree(compiled(function, dynamic=True, fallback=name == "falls_back"))


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_outside_keeps_the_draws(is_reentrant):
    block = compiled(lambda x: NOISES["uniform"](F.dropout(x, 0.3)))
    x = (torch.rand(16, 16) + 1).requires_grad_()
    result = checkpoint(block, x, use_reentrant=is_reentrant)
    result.sum().backward()
    torch.testing.assert_close(x.grad, (result / x).detach())


def test_the_draws_are_kept_when_only_the_backward_pass_falls_back(monkeypatch):
    function = functools.partial(checkpoint, NOISES["dropout"], use_reentrant=False)
    x = torch.ones(99, requires_grad=True)
    result = compiled(lambda x: function(x), fallback=True)(x)
    monkeypatch.setattr(launcher.Region, "interpret", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="a region"):
        result.sum().backward()
    assert torch.equal(x.grad, result)


def test_frits_own_generator_is_left_alone():
    frit.manual_seed(3)
    expected = frit.rand(4).tolist()
    frit.manual_seed(3)
    compiled(lambda x: torch.randperm(4) + torch.randn_like(x))(torch.ones(4))
    assert frit.rand(4).tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(torch.bfloat16, 0, 1), (torch.float16, -3, 0.7), (torch.float32, 2**20, 2**20 + 1)],
)
def test_uniform_stays_below_its_bound(dtype, low, high):
    drawn = compiled(lambda x: x.uniform_(low, high))(torch.empty(50_000, dtype=dtype))
    assert low <= drawn.min() and drawn.max() < high
    assert drawn.double().mean() == pytest.approx((low + high) / 2, abs=(high - low) / 10)


@pytest.mark.parametrize(("low", "high"), [(0, 3 << 61), (-(2**63), 2**63 - 1), (-7, 2**40)])
def test_randint_is_even_over_a_wide_range(low, high):
    drawn = compiled(lambda: torch.randint(low, high, (30_000,)))()
    assert low <= drawn.min() and drawn.max() < high
    thirds = torch.histc((drawn.double() - float(low)) / float(high - low), 3, 0, 1)
    assert thirds.tolist() == pytest.approx([10_000] * 3, abs=400)
    assert (drawn % 2).double().mean() == pytest.approx(0.5, abs=0.02)
