"""Sizes that depend on data inside branches, loops and transformed functions."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import frit

# They choose some of the elements, none and all of them.
SHIFTS = (0.3, -9.0, 9.0, -0.5)


def values(shift):
    return torch.from_numpy(np.random.default_rng(0).standard_normal((6, 4))) + shift


def check(function, plain=None):
    compiled = frit.compile(function)
    for shift in SHIFTS:
        got, wanted = compiled(values(shift)), (plain or function)(values(shift))
        torch.testing.assert_close(tree_leaves(got), tree_leaves(wanted), equal_nan=True)
    assert compiled.stats().eager_calls == 0
    return compiled


def ranked_sum(x):
    """The running sum needs the selection itself, and so its size."""
    return (x[x > 0].cumsum(0) ** 2).sum()


LOSSES = [
    lambda x: x[x > 0].log().sum(),
    lambda x: (x[x > 0].sqrt() * x[x > 0]).mean(),
    lambda x: (x[x[:, 0] > 0] @ x.T).sin().sum(),
    lambda x: x[: (x[:, 0] > 0).sum()].exp().sum(),
    ranked_sum,
]


def gradient_by_autograd(loss, x):
    return torch.autograd.grad(loss(x.requires_grad_()), x)[0]


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_of_selections_are_pytorchs(loss):
    check(frit.grad(loss), lambda x: gradient_by_autograd(loss, x))
    x = values(0.3)
    torch.testing.assert_close(frit.grad(loss)(x), gradient_by_autograd(loss, x.clone()))


@pytest.mark.parametrize("loss", [LOSSES[0], ranked_sum])
def test_second_derivatives_of_selections_are_pytorchs(loss):
    check(frit.hessian(loss), lambda x: torch.autograd.functional.hessian(loss, x))


def test_vmap_takes_a_reduction_of_a_selection():
    loss = LOSSES[0]
    check(frit.vmap(loss), lambda x: torch.stack([loss(row) for row in x]))


def test_vmap_refuses_sizes_that_differ_across_the_batch():
    with pytest.raises(frit.Error, match="vmap"):
        frit.compile(frit.vmap(lambda x: x[x > 0]))(values(0.3))


BODIES = [
    lambda x: frit.fori_loop(0, 3, lambda _, y: y - ranked_sum(y) / 1e4 - 0.2, x),
    lambda x: frit.scan(lambda total, row: (total + ranked_sum(row), total), x[0, 0], x),
    lambda x: frit.while_loop(lambda y: ranked_sum(y) > 1, lambda y: y - 0.7, x),
    lambda x: frit.cond((x > 0).any(), lambda: x[x > 0].sort().values[0], x.min),
    lambda x: frit.fori_loop(0, 2, lambda _, y: y - x[x > 0].sum() - y[y > 0].sum(), x),
    lambda x: frit.fori_loop(0, 3, lambda _, y: y - 1e-4 * frit.grad(ranked_sum)(y), x),
]


@pytest.mark.parametrize("function", BODIES)
def test_a_body_binds_its_sizes_in_each_iteration(function, tmp_path):
    check(function).save(tmp_path / "body.frit")
    loaded = frit.load(tmp_path / "body.frit")
    got = [torch.from_dlpack(each) for each in tree_leaves(loaded(values(0.1)))]
    torch.testing.assert_close(got, tree_leaves(function(values(0.1))))


def test_a_size_from_data_cannot_leave_its_body():
    with pytest.raises(frit.TraceError, match="gives a tensor whose size depends on data"):
        frit.compile(lambda x: frit.cond(x[0, 0] > 0, lambda: x[x > 0], lambda: x[x < 0]))(
            values(0.3)
        )
