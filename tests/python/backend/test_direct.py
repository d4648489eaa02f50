"""Plain inference graphs run without AOTAutograd's wrappers, and still do what those do."""

import sys

import pytest
import torch
from checks import assert_like_eager, compiled


def is_wrapped(function, *arguments):
    function(*arguments)
    names = set()
    sys.setprofile(lambda frame, *_: names.add(frame.f_code.co_name))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return "runtime_wrapper" in names


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x + y, x.shape[0] * 2),
        lambda x, y: (x.mul_(y), y[1:], x.diagonal()),
        lambda x, y: ((z := x + y)[0], z[1]),
    ],
)
def test_plain_graphs_have_no_wrappers(function, dynamic):
    x, y = torch.randn(2, 5, 5).unbind()
    ours = compiled(function, dynamic)
    assert_like_eager(ours, function, x.clone(), y.clone())
    assert not is_wrapped(ours, x.clone(), y.clone())


def test_autocast_and_overlapping_writes_keep_them():
    x = torch.ones(4, 4)
    assert is_wrapped(compiled(lambda a, b: a.add_(1) + b), x[:2], x[1:3])
    with torch.autocast("cpu"):
        assert is_wrapped(compiled(lambda a: a @ a), x)


def test_a_write_spoils_what_autograd_has_saved():
    weight, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * x).sum()
    assert compiled(lambda x: x.add_(1))(x) is x
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_next_graph_learns_which_sizes_are_symbolic():
    def double(x):
        return x * 2

    ours = compiled(double, dynamic=True)(torch.ones(5, 7))
    theirs = torch.compile(double, backend="aot_eager", dynamic=True)(torch.ones(5, 7))
    assert vars(ours) == vars(theirs) != {}


def test_a_result_that_needs_no_gradient_records_none():
    def function(x):
        with torch.no_grad():
            return torch.linalg.matrix_exp(x) * 2

    assert not compiled(function)(torch.ones(3, 3, requires_grad=True)).requires_grad
