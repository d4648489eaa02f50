import pytest
import torch
from checks import compiled
from torch import nn, randn

import frit
from frit.backend import mapping


def test_a_module_is_compared_and_left_as_it_was():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    report = frit.compare(model, randn(5, 4))
    assert report.ok
    assert [row.name.split(".")[-1] for row in report.rows] == [
        "result",
        "num_batches_tracked']",
        "running_mean']",
        "running_var']",
    ]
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
        y = torch.linalg.inv(x) + 1  # PyTorch runs this, between two regions.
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
