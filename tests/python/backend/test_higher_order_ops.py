"""PyTorch's branches and loops, with the fallback off."""

import pytest
import torch
from checks import compiled
from torch._higher_order_ops.scan import scan
from torch.testing import assert_close

import frit


@pytest.mark.parametrize("dynamic", [False, True])
def test_cond_in_a_while_loop(dynamic):
    def run(x, w):
        def body(i, y):
            y = torch.cond(y.sum() > 0, lambda y: (y @ w).sin() - 1, lambda y: y / len(y) + 1, (y,))
            return i + 1, y

        return torch.while_loop(lambda i, _: i < 5, body, (torch.tensor(0), x))

    ours, w = compiled(run, dynamic), torch.randn(4, 4)
    y = x = torch.randn(3, 4)
    for _ in range(5):
        y = (y @ w).sin() - 1 if y.sum() > 0 else y / 3 + 1
    assert_close(ours(x, w), (torch.tensor(5), y))


def test_gradients_through_cond_and_scan():
    def step(h, x, w):
        h = torch.tanh(h @ w + x)
        return h, h * 2

    def run(xs, w):
        h, ys = scan(lambda h, x: step(h, x, w), torch.zeros(3), xs)
        return torch.cond(h.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (ys,)).sum()

    def plain(xs, w):
        h, ys = torch.zeros(3), []
        for x in xs:
            h, y = step(h, x, w)
            ys.append(y)
        return (torch.sin if h.sum() > 0 else torch.cos)(torch.stack(ys)).sum()

    args = torch.randn(5, 3, requires_grad=True), torch.randn(3, 3, requires_grad=True)
    assert_close(*(torch.autograd.grad(each(*args), args) for each in (compiled(run), plain)))


def test_a_scan_in_a_branch_whose_weight_alone_requires_a_gradient():
    def run(first, xs, w):
        def steps():
            return scan(lambda h, x: (torch.tanh(h @ w + x), h * 2), first, xs)[0].sum()

        return torch.cond(first.sum() > 0, steps, lambda: w.sum())

    first, xs, w = torch.ones(3), torch.randn(5, 3), torch.randn(3, 3, requires_grad=True)
    last = first
    for x in xs:
        last = torch.tanh(last @ w + x)
    totals = compiled(run)(first, xs, w), last.sum()
    assert_close(*(torch.autograd.grad(total, w) for total in totals))
    assert not first.requires_grad


def test_an_exported_branch(tmp_path):
    def run(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    frit.export(run, torch.ones(3), tmp_path / "branch.frit")
    model = frit.load(tmp_path / "branch.frit")
    assert_close(
        (model(torch.ones(3)), model(-torch.ones(3))), (torch.ones(3).sin(), torch.ones(3).cos())
    )


def test_a_graph_with_an_op_that_frit_cannot_run_falls_back_whole():
    def run(x):
        return torch.cond(x.sum() > 0, lambda x: x + torch.rand_like(x), lambda x: -x, (x,))

    with pytest.warns(UserWarning, match="cond falls back to PyTorch: .*random"):
        assert_close(compiled(run, fallback=True)(-torch.ones(2)), torch.ones(2))
