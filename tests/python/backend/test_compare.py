import torch
from checks import compiled
from torch import nn, randn

import frit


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
    assert frit.compare(function, randn(3), atol=0.6).ok
    assert "random" in frit.compare(lambda x: torch.rand_like(x), randn(3)).problems[0]


def test_an_error_on_both_sides_is_agreement():
    report = frit.compare(lambda x, index: x[index], randn(3), torch.tensor([3]))
    assert report.ok
    assert "out of bounds" in report.shared_error
