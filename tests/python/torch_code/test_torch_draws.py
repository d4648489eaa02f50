"""PyTorch's random ops draw on every call, and give the plain function's very numbers."""

import pytest
import torch
import torch.nn.functional as F

import frit


def assert_same_draws(function, seed=torch.manual_seed):
    x = torch.rand(20, 6)
    runs = []
    for candidate in (frit.compile(function), function):
        seed(1)
        runs.append([candidate(x.clone()) for _ in range(3)])
    torch.testing.assert_close(*runs)
    assert not torch.equal(runs[0][0], runs[0][1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.randn(6) * torch.rand(20, 1),
        lambda x: torch.randn_like(x.T),
        lambda x: x[torch.randperm(20)] + torch.randint(5, (6,)),
        lambda x: x[::2].uniform_(-1, 1),
        lambda x: torch.randn(20, 6, out=x),
        lambda x: F.dropout(x, 0.3) + F.dropout1d(x) + F.alpha_dropout(x, training=True),
        lambda x: F.scaled_dot_product_attention(x, x, x, x @ x.T > 0.1, dropout_p=0.5),
        lambda x: F.gumbel_softmax(x),
        lambda x: torch.bernoulli(x) + torch.bernoulli(x.T).T + x.clone().bernoulli_(x[0]),
        lambda x: torch.normal(x, 2.0) + torch.normal(1.0, x) + torch.normal(x, x[0]),
        lambda x: torch.cat([x.multinomial(1), x.multinomial(3), x.multinomial(9, True)], 1),
    ],
)
def test_draws(function):
    assert_same_draws(function)


def test_a_generator_of_the_users():
    generator = torch.Generator()
    assert_same_draws(lambda x: x + torch.randn(6, generator=generator), generator.manual_seed)


def test_a_seed_is_set_on_every_call():
    def function(x):
        torch.manual_seed(0)
        return x + torch.randn(2)

    compiled = frit.compile(function)
    results = [compiled(torch.ones(2)) for _ in range(3)]
    torch.testing.assert_close(results, [function(torch.ones(2))] * 3)


def draw_and_restore(x):
    with torch.random.fork_rng(devices=[]):
        return x + torch.randn(2)


@pytest.mark.parametrize(
    "function",
    [
        draw_and_restore,
        lambda x: torch.randn(2, generator=torch.Generator().manual_seed(3)),
        torch.poisson,
    ],
)
def test_draws_that_cannot_be_repeated_are_refused(function):
    with pytest.raises(frit.Error, match="cannot be traced"):
        frit.compile(function)(torch.ones(2))
