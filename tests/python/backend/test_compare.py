import types

import pytest
import torch
from checks import compiled
from missing_op import missing_op
from torch import nn, randn

import frit
from frit.backend.aten import mapping


def test_a_module_is_compared_and_left_as_it_was():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    report = frit.compare(model, randn(5, 4))
    assert report.ok
    assert [row.name for row in report.rows] == [
        "result",
        "state['1.num_batches_tracked']",
        "state['1.running_mean']",
        "state['1.running_var']",
        *(f"grad of state['{name}']" for name, _ in model.named_parameters()),
    ]
    assert model[0].weight.grad is None
    assert model[1].num_batches_tracked == 0


def test_writes_to_arguments_are_compared():
    x = torch.ones(3)
    report = frit.compare(compiled(lambda x, y: {"sum": x.mul_(2) + y}), x, y=randn(3))
    assert report.ok
    assert [row.name for row in report.rows] == ["result['sum']", "args[0]"]
    assert x.tolist() == [1, 1, 1]


def test_differences_are_reported():
    def function(x):
        return x + 0.5 * torch.compiler.is_compiling()

    report = frit.compare(function, randn(3))
    assert not report.ok
    assert report.rows[0].mismatches == 3
    assert report.cause.kind == "whole_program"
    assert "Dynamo captured" in report.cause.explanation
    assert frit.compare(function, randn(3), atol=0.6).ok
    assert "random" in frit.compare(lambda x: torch.rand_like(x), randn(3)).problems[0]


def test_an_error_on_both_sides_is_agreement():
    report = frit.compare(lambda x, index: x[index], randn(3), torch.tensor([3]))
    assert report.ok
    assert "out of bounds" in report.shared_error


@pytest.mark.filterwarnings("ignore:frit.*falls back")
def test_a_miscompiled_region_is_found_and_saved(planted_faults, tmp_path):
    def function(x):
        y = missing_op(x) + 1  # PyTorch runs this, between two regions.
        y = torch.sin(y * 2)
        return torch.tanh(y).sum(0)

    report = frit.compare(lambda x: function(x + 3 * torch.eye(4)), randn(4, 4))
    assert (report.cause.kind, report.cause.op) == ("fusion", "tanh")
    assert report.cause.source.endswith(": return torch.tanh(y).sum(0)")
    assert "y = torch.sin(y * 2)" in report.cause.explanation
    assert report.cause.from_f64.eager < report.cause.from_f64.compiled
    report.save(tmp_path / "case.json")
    assert '"op": "tanh"' in (tmp_path / "case.json").read_text()


def test_an_op_that_differs_from_pytorchs_is_found(monkeypatch):
    def function(x):
        unseen = torch.cos(x) < 2
        return torch.cos(x * unseen) + x.max(0).values

    wrong = {torch.ops.aten.cos.default: lambda input: frit.sin(input)}
    sound = mapping.implementation
    monkeypatch.setattr(mapping, "implementation", lambda op: wrong.get(op) or sound(op))
    cause = frit.compare(function, randn(4, 3)).cause
    assert (cause.kind, cause.op) == ("op", "cos")
    assert cause.source.endswith(": return torch.cos(x * unseen) + x.max(0).values")
    assert cause.from_f64.eager < 1e-6 < cause.from_f64.compiled


def bad_rows(report):
    return [row.name for row in report.rows if row.mismatches]


def test_a_wrong_gradient_is_found(monkeypatch):
    def function(x):
        return torch.sin(x).softmax(0)

    wrong = {torch.ops.aten.cos.default: lambda input: frit.sin(input)}
    sound = mapping.implementation
    monkeypatch.setattr(mapping, "implementation", lambda op: wrong.get(op) or sound(op))
    x = randn(5, requires_grad=True)
    report = frit.compare(function, x)
    assert bad_rows(report) == ["grad of args[0]"]
    assert report.cause.op == "cos"
    assert x.grad is None
    with torch.no_grad():
        assert frit.compare(function, x).ok


class Counter(nn.Module):
    def __init__(self, drift=0):
        super().__init__()
        self.calls, self.seen, self.last, self.drift = 0, [], None, drift
        self.register_buffer("total", torch.zeros(3), persistent=False)

    def forward(self, x):
        self.calls += 1
        self.seen.append(x.sum())
        self.last = x + self.drift * torch.compiler.is_compiling()
        self.total = self.total + x
        return x * self.calls


def test_assigned_state_is_compared_and_put_back():
    model = Counter()
    report = frit.compare(model, randn(3))
    assert report.ok
    assert [row.name for row in report.rows[1:]] == [
        f"state['{name}']" for name in ("calls", "last", "seen.0", "total")
    ]
    assert (model.calls, model.seen, model.last, model.total.any()) == (0, [], None, False)
    assert bad_rows(frit.compare(Counter(drift=1), randn(3))) == ["state['last']"]


STEPS = 0


def test_globals_cells_and_objects_in_arguments_are_state():
    model, scale = Counter(), torch.ones(3)

    def function(x, cache, notes):
        global STEPS
        nonlocal scale
        STEPS += 1
        scale = scale * 2
        cache.keys.add_(1)
        notes["out"] = model(x) * scale + cache.keys + STEPS

    cache, notes = types.SimpleNamespace(keys=torch.zeros(3)), {}
    report = frit.compare(function, randn(3), cache, notes)
    assert report.ok
    names = {row.name for row in report.rows}
    assert {"args[1].keys", "args[2]['out']", "state['STEPS']", "state['scale']"} < names
    assert "state['model.calls']" in names
    assert (STEPS, model.calls, scale.sum(), cache.keys.sum(), notes) == (0, 0, 3, 0, {})


def test_a_whole_training_step():
    model = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def train(x):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    weight = model.weight.clone()
    report = frit.compare(train, randn(4, 3))
    assert report.ok, report
    assert {"state['model.weight']", "state['model.weight.grad']"} < {r.name for r in report.rows}
    assert torch.equal(model.weight, weight) and model.weight.grad is None and not optimizer.state


@torch.no_grad()
def test_a_stale_frozen_weight_is_named():
    model, x = nn.Sequential(nn.ReLU(), nn.Linear(64, 96)), torch.ones(16, 64)
    frozen = compiled(model, freeze=True)
    assert frit.compare(frozen, x).ok
    model[1].weight.data[5, 7] += 1
    cause = frit.compare(frozen, x).cause
    assert "frozen weight '1.weight', f32[96, 64], is stale" in cause.explanation


TIED = torch.tensor([1.0, 0] * 20)


@pytest.mark.filterwarnings("ignore:frit.*falls back")
def test_a_tie_is_blamed_only_if_it_reaches_the_result(monkeypatch):
    def function(x):
        chosen = x.topk(5).indices
        torch._dynamo.graph_break()
        return x[chosen].cos()

    assert frit.compare(function, TIED).ok
    cause = frit.compare(lambda x: x.topk(5).indices, TIED).cause
    assert (cause.kind, cause.op) == ("tie", "topk")

    torch.compiler.reset()
    wrong = {torch.ops.aten.cos.default: lambda input: frit.sin(input)}
    sound = mapping.implementation
    monkeypatch.setattr(mapping, "implementation", lambda op: wrong.get(op) or sound(op))
    assert frit.compare(function, TIED).cause.op == "cos"


def test_past_dynamos_limit_the_function_is_still_compiled():
    def function(x):
        return x + torch.compiler.is_compiling()

    with torch._dynamo.config.patch(recompile_limit=1):
        for rank in range(3):
            assert not frit.compare(function, torch.ones([2] * rank)).ok


def test_a_gradient_may_jump_as_it_does_in_eager_and_no_more():
    def at_kinks(x):
        return (x - 1 + 2e-7 * torch.compiler.is_compiling()).relu() * 0.02 + x * 2

    def steeper(x):
        return x + (x - x.detach()) * (0.01 * torch.compiler.is_compiling())

    x = torch.ones(400, requires_grad=True)
    assert frit.compare(at_kinks, x).ok
    assert bad_rows(frit.compare(at_kinks, x, atol=2e-5)) == ["grad of args[0]"]
    assert bad_rows(frit.compare(steeper, x)) == ["grad of args[0]"]


def test_a_lazy_module_must_have_been_called():
    with pytest.raises(frit.ArgumentError, match=r"weight.*not initialised"):
        frit.compare(nn.LazyLinear(3), randn(2, 4))
