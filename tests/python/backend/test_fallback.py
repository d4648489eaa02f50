"""Whatever fails in the translation runs in PyTorch, and profiles show it."""

import json
import re
import time

import pytest
import torch
from checks import assert_like_eager, compiled
from torch import randn

import frit
from frit.backend.aten import mapping
from frit.backend.regions import launcher, program


def step(x, total):
    total.add_(x.cos())
    return x.exp()[1:] * x.size(0)


def break_cos(monkeypatch, when):
    def cos(input):
        if when(input):
            raise KeyError("planted")
        return frit.cos(input)

    sound = mapping.implementation
    broken = {torch.ops.aten.cos.default: cos}
    monkeypatch.setattr(mapping, "implementation", lambda op: broken.get(op) or sound(op))


def test_an_op_whose_lowering_fails(monkeypatch):
    break_cos(monkeypatch, lambda _: True)
    with pytest.warns(UserWarning, match="cos.*KeyError"):
        assert_like_eager(compiled(step, fallback=True), step, randn(5), randn(5))


def test_a_region_that_fails_at_some_sizes(monkeypatch):
    break_cos(monkeypatch, lambda input: input.shape[0] > 6)
    ours = compiled(step, dynamic=True, fallback=True)
    assert_like_eager(ours, step, randn(5), randn(5))
    with pytest.warns(UserWarning, match="a region.*planted") as caught:
        for _ in range(2):
            assert_like_eager(ours, step, randn(9), randn(9))
    assert len(caught) == 1
    assert "aten.cos.default (falls back" in str(frit.profile(ours, randn(9), randn(9)))
    assert "falls back" not in str(frit.profile(ours, randn(5), randn(5)))

    strict = compiled(step, dynamic=True)
    strict(randn(5), randn(5))
    with pytest.raises(KeyError, match="planted"):
        strict(randn(9), randn(9))


def test_a_graph_that_cannot_be_translated(monkeypatch):
    def function(x):
        return (x * torch.tensor([1.0, 2, 3])).sin()

    monkeypatch.setattr(program, "group_nodes", lambda *_: 1 / 0)
    x = randn(3, requires_grad=True)
    with pytest.warns(UserWarning, match="whole graph.*ZeroDivision"):
        ours = torch.autograd.grad(compiled(function, fallback=True)(x).sum(), x)
    torch.testing.assert_close(ours, torch.autograd.grad(function(x).sum(), x))


def test_past_the_limit_on_variants(monkeypatch):
    monkeypatch.setattr(launcher, "MOST_VARIANTS", 1)
    break_cos(monkeypatch, lambda input: int(input.shape[0]) < 0)  # Each size needs a variant.
    ours = compiled(step, dynamic=True, fallback=True)
    ours(randn(5), randn(5))
    with pytest.warns(UserWarning, match="max_variants"):
        assert_like_eager(ours, step, randn(6), randn(6))
    assert frit.compare(ours, randn(7), randn(7)).ok


def test_an_error_from_the_data_is_not_run_again():
    def function(count, x, index):
        count.add_(1)
        return x[index]

    count = torch.zeros(())
    with pytest.raises(frit.OutOfRangeError):
        compiled(function, fallback=True)(count, randn(3), torch.tensor([5]))
    assert count <= 1


@torch.library.custom_op("frit_tests::slow", mutates_args=())
def slow(x: torch.Tensor) -> torch.Tensor:
    time.sleep(0.002)
    return x.clone()


slow.register_fake(torch.empty_like)


@pytest.mark.filterwarnings("ignore:frit.*falls back")
def test_profiles_time_and_name_what_falls_back():
    def function(x):
        return slow(x.sin()) + 1

    profile = frit.profile(function, randn(8))
    assert [each.name for each in profile.steps] == [
        "sin",
        "frit_tests.slow.default (falls back: frit has no such op)",
        "add",
    ]
    assert profile.seconds > profile.steps[1].seconds >= 0.002
    assert (profile.steps[1].type, profile.steps[1].bytes) == ("f32[8]", 64)

    page = frit.explain(lambda x: slow(x), randn(8))
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    (fallback,) = data["fallbacks"]
    assert fallback["name"] == "frit_tests.slow.default"
    assert "slow(x)" in fallback["source"]


def test_a_graph_that_pytorch_cannot_trace():
    x = randn(5, requires_grad=True)
    with pytest.warns(UserWarning, match="whole graph.*derivative for aten::floor_divide"):
        assert compiled(lambda x: x // 2, fallback=True)(x).equal(x // 2)
