"""The calls that Dynamo would split give eager's bits, and other backends still get the parts."""

import subprocess
import sys

import pytest
import torch
from checks import assert_like_eager, check, check_gradients, compiled
from torch import randn
from torch._dynamo.testing import CompileCounterWithBackend, EagerAndRecordGraphs

import frit
from frit.backend import compile_graph

EXACTLY = {"rtol": 0, "atol": 0}


def operands(dtype=torch.bfloat16):
    """Their length is a whole number of vectors, since eager rounds the rest differently."""
    return [randn(512).to(dtype) for _ in range(3)]


def updates(x, a, b, scale):
    torch._foreach_lerp_([a, b], [b, a], scale)
    x.add_(a, alpha=scale).addcmul_(a, b, value=scale).addcdiv_(tensor1=a, tensor2=b, value=scale)
    return torch.addcdiv(x, a, b, value=scale)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("scale", [0.3, torch.tensor(0.7, dtype=torch.float64)])
def test_updates_round_as_in_eager_and_see_earlier_steps(dtype, scale):
    check(updates, *operands(dtype), scale, **EXACTLY)


def test_a_scale_that_changes_compiles_once(dumps):
    ours = compiled(updates, dynamic=True)
    for scale in (0.3, 0.7, -1.1):
        assert_like_eager(ours, updates, *operands(), scale, **EXACTLY)
    assert len(dumps()) == 1


def test_gradients_pass_a_tensor_scale():
    def function(x, a, b):
        x, scale = x.clone(), torch.tensor(0.3)
        torch._foreach_lerp_([x], [a], scale)
        return x.add_(b, alpha=scale).addcmul_(a, b, value=scale).addcdiv_(a, b, value=scale)

    check_gradients(function, *randn(3, 8))


def test_a_tensor_scale_promotes_as_a_number_does():
    def function(x, n, real, whole):
        powers = torch._foreach_pow(real, [x, x[0], n])
        return powers, torch.full((2,), real), torch.full((2,), whole), n.add_(2, alpha=whole)

    check(function, randn(4), torch.arange(4), torch.tensor(0.9).double(), torch.tensor(3).int())


def test_an_update_that_eager_refuses_raises():
    ours = compiled(lambda n, x, scale: n.addcmul_(x, x, value=scale), fullgraph=False)
    with pytest.raises(RuntimeError, match="cast"):
        ours(torch.arange(4), randn(4), torch.tensor(0.5))


def test_the_users_own_parts_round_twice_and_have_their_own_cache_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path))
    x, y, _ = operands()
    forms = lambda x, y: x.add_(y, alpha=0.3), lambda x, y: x.add_(torch.mul(y, 0.3))
    assert not torch.equal(*(form(x.clone(), y) for form in forms))
    for form in forms:
        check(form, x, y, **EXACTLY)


def test_other_backends_still_get_the_parts():
    def update(x, a, b):
        return x.addcdiv_(a, b, value=0.3)

    check(update, *operands(), **EXACTLY)
    other = EagerAndRecordGraphs()
    torch.compile(update, backend=other)(*operands())
    assert torch.div in [node.target for node in other.graphs[0].graph.nodes]


def test_another_backend_may_wrap_frits():
    def broken(x, a, b):
        first = updates(x, a, b, torch.tensor(0.3))
        torch._dynamo.graph_break()
        return updates(first, a, b, 0.7)

    wrapper = CompileCounterWithBackend(compile_graph)
    assert_like_eager(torch.compile(broken, backend=wrapper), broken, *operands(), **EXACTLY)
    assert wrapper.frame_count >= 2


def test_a_wrapper_may_be_the_first_to_import_frit():
    program = """if True:
        import torch
        def wrapper(graph, inputs):
            return torch._dynamo.lookup_backend("frit")(graph, inputs)
        def update(x, a, b):
            return torch.addcdiv(x, a, b, value=0.3)
        given = torch.randn(3, 512).bfloat16().unbind()
        assert torch.equal(torch.compile(update, backend=wrapper)(*given), update(*given))
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_keeps_calls_whole_and_in_order(tmp_path, strict):
    def function(*tensors):
        return updates(*(each.clone() for each in tensors), 0.3)

    given = operands()
    frit.export(function, tuple(given), tmp_path / "updates.frit", strict=strict)
    model = frit.load(tmp_path / "updates.frit")
    torch.testing.assert_close(model(*given), function(*given), **EXACTLY)


def test_a_program_that_was_split_before_frit_saw_it_exports(tmp_path):
    class Update(torch.nn.Module):
        def forward(self, x, a, b):
            return x.clone().addcmul_(a, b, value=0.3).add_(a, alpha=b[0])

    given = tuple(operands(torch.float32))
    frit.export(torch.export.export(Update(), given, strict=True), given, tmp_path / "split.frit")
    torch.testing.assert_close(frit.load(tmp_path / "split.frit")(*given), Update()(*given))
