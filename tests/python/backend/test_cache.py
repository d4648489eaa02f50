"""AOTAutograd's results are kept on disk, and are used again only where they are right."""

import os
import pickle
import subprocess
import sys
import zlib

import pytest
import torch
from checks import assert_like_eager, check, check_gradients, compiled
from torch._dynamo.utils import counters

from frit import _core


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def traces_in(run):
    """How many graphs AOTAutograd traces, once Dynamo has forgotten all."""
    torch.compiler.reset()
    before = counters["aot_autograd"]["total"]
    run()
    return counters["aot_autograd"]["total"] - before


def layer(x, weight):
    secret_name = x @ weight + torch.tensor([1.0, 2.0, 3.0])
    return secret_name.softmax(-1), x[1:]


def test_results_writes_and_gradients_come_back():
    def update(x, y):
        x[0] += y.sum()
        return layer(x, y)

    def run():
        check(update, torch.randn(4, 5), torch.randn(5, 3))
        check_gradients(lambda x, y: layer(x, y)[0], torch.randn(4, 5), torch.randn(5, 3))

    assert [traces_in(run), traces_in(run)] == [2, 0]


def test_a_loaded_backward_pass_repeats_its_draws_and_runs_twice():
    def dropped(x):
        return torch.utils.checkpoint.checkpoint(
            torch.dropout, x.exp(), 0.5, True, use_reentrant=False
        )

    def run():
        x = torch.rand(50, requires_grad=True)
        result = compiled(dropped)(x)
        for _ in range(2):
            result.sum().backward(retain_graph=True)
        torch.testing.assert_close(x.grad, 2 * result)

    assert [traces_in(run), traces_in(run)] == [1, 0]


def test_an_entry_serves_the_sizes_that_its_guards_allow():
    def pieces(x):
        return torch.cat([x, x]).view(2, -1) * x.size(0), x[:6].sin()

    def run(*lengths):
        ours = compiled(pieces, dynamic=True)
        for length in lengths:
            assert_like_eager(ours, pieces, torch.randn(length))

    assert [traces_in(lambda: run(9)), traces_in(lambda: run(12, 20))] == [1, 0]
    traces_in(lambda: run(12, 4))


def test_whatever_changes_the_result_is_a_miss():
    x = torch.arange(6).view(2, 3)

    def run(x=x, factor=2, **options):
        def function(x):
            return (x * factor / 4) @ (x / 3).T

        assert_like_eager(compiled(function, **options), function, x)

    def under(context):
        with context:
            run()

    def in_f64():
        torch.set_default_dtype(torch.float64)
        try:
            run()
        finally:
            torch.set_default_dtype(torch.float32)

    changes = [
        run,
        in_f64,
        lambda: run(factor=2.0),
        lambda: run(freeze=True),
        lambda: run(x.int()),
        lambda: run(x.T.contiguous().T),
        lambda: under(torch.autocast("cpu")),
        lambda: under(torch._functorch.config.patch(activation_memory_budget=0.5)),
    ]
    assert list(map(traces_in, changes)) == [1] * len(changes)
    assert traces_in(run) == 0


def test_code_that_the_key_cannot_see_is_never_cached():
    factors = [2]

    @torch.compiler.allow_in_graph
    def scaled(x):
        return x * factors[0]

    for factors[0] in (2, 3):
        assert traces_in(lambda: check(lambda x: scaled(x), torch.ones(3))) == 1


def test_inputs_that_overlap_do_not_take_the_entry_of_those_that_are_apart():
    def shift(a, b):
        a.add_(1)
        return b * 2

    compiled(shift)(torch.zeros(3), torch.zeros(4)[1:])
    torch.compiler.reset()
    base = torch.zeros(4)
    assert compiled(shift)(base[:3], base[1:]).tolist() == [2, 2, 0]


def test_a_damaged_entry_is_a_miss_and_the_cache_can_be_off(folder, monkeypatch):
    def run():
        check(torch.sin, torch.randn(3))

    run()
    for path in filter(os.path.isfile, folder.rglob("*")):
        path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    assert [traces_in(run), traces_in(run)] == [1, 0]
    monkeypatch.setenv("FRIT_CACHE_MB", "0")
    assert traces_in(run) == 1


def test_an_entry_holds_no_weights_or_source_text(monkeypatch, dumps):
    stored, store = [], _core.store_cached
    monkeypatch.setattr(_core, "store_cached", lambda *entry: (stored.append(entry), store(*entry)))
    weight = torch.full((5, 3), 1234.5678, requires_grad=True)
    for expected in (1, 0):
        assert traces_in(lambda: compiled(layer)(torch.randn(4, 5), weight)) == expected
    ((key, entries),) = stored
    text = key.encode() + zlib.decompress(pickle.loads(entries)[0][1])
    for secret in (b"secret_name", b"weight", b"test_cache", weight.detach().numpy().tobytes()[:8]):
        assert secret not in text
    # The lines come from the graph that is being compiled.
    assert "secret_name = " in (dumps()[1] / "graph.txt").read_text()


def test_the_key_is_the_same_in_another_process():
    script = """
import torch
from torch._dynamo.utils import counters
torch.compile(torch.nn.Linear(3, 4), backend="frit", dynamic=True)(torch.ones(5, 3))
print(counters["aot_autograd"]["total"])
"""
    command = [sys.executable, "-c", script]
    assert [subprocess.check_output(command).strip() for _ in range(2)] == [b"1", b"0"]
