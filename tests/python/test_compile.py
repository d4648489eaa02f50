"""What a compiled function sees, and when it compiles again."""

import collections
import dataclasses
import enum
import functools
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import frit

Pair = collections.namedtuple("Pair", "left right")
Mode = enum.IntEnum("Mode", "first second")


@dataclasses.dataclass(frozen=True)
class State:
    values: object
    rate: float


def ones(size=3):
    return np.ones(size, np.float32)


def compiles(function):
    return function.stats().compiles


def test_wrapping_dumping_and_comparing():
    @frit.compile(threads=1)
    def gate(x):
        """Halves the last axis."""
        a, b = frit.unsafe_chunk(x, 2, -1)
        return frit.silu(a) * b

    np.testing.assert_allclose(gate(ones(8)), ones(4) / (1 + np.exp(-1)), rtol=1e-6)
    assert (gate.__name__, gate.__doc__) == ("gate", "Halves the last axis.")
    assert (compiles(gate), gate.stats().kernels) == (1, 1)
    assert gate.stats().compile_seconds == pytest.approx(sum(gate.stats().phases.values()))
    line = gate.__wrapped__.__code__.co_firstlineno + 4
    assert f"test_compile.py:{line}: return frit.silu(a) * b" in gate.dump("graph")
    assert "ret" in gate.dump("asm")
    assert frit.compare(gate, ones(8)).ok
    assert frit.compare(gate.__wrapped__, x=ones(8)).ok
    gate.reset()
    assert compiles(gate) == 0
    gate.prepare(ones(2))
    assert compiles(gate) == 1


def test_nested_arguments_and_results():
    @frit.compile
    def step(state, table, *, pair, part, mode):
        moved = State(state.values * state.rate + table[1]["a"][0], state.values.shape[0])
        return {"state": moved, 2: [Pair(pair.right[part], None), "text", mode, moved.values.dtype]}

    for rate in (2.0, 3.0):
        table = collections.OrderedDict({1: {"a": (ones(),)}})
        pair = Pair(True, np.arange(4))
        result = step(State(ones(), rate), table, pair=pair, part=slice(1, 3), mode=Mode.second)
        assert (result["state"].values.tolist(), result["state"].rate) == ([rate + 1] * 3, 3)
        assert result[2][0].left.tolist() == [1, 2]
        assert result[2][1:] == ["text", Mode.second, frit.float32]
        assert result[2][2] is Mode.second
    assert compiles(step) == 1


def test_values_that_cannot_be_guarded_or_rebuilt_are_refused():
    with pytest.raises(frit.TraceError, match="data, a bytearray"):
        frit.compile(lambda data: data[0])(bytearray(1))
    with pytest.raises(TypeError, match="cannot return a generator"):
        frit.compile(lambda x: (row for row in x))(ones())
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        frit.compile(lambda x: None)(endless)


def test_floats_are_inputs():
    scale = frit.compile(lambda x, rate, step: x * (rate / (1 - 0.9**step)))
    for step in range(1, 6):
        np.testing.assert_allclose(scale(ones(), step / 8, step), step / 8 / (1 - 0.9**step), 1e-6)
    assert compiles(scale) == 2


@pytest.mark.parametrize("make", [ones, torch.ones])
def test_symbolic_numbers_combine_with_captured_tensors(make):
    weight = make(3)

    @frit.compile(dynamic=True)
    def mix(x, rate):
        return (rate * weight + (weight - rate)) * x.shape[0] / np.sqrt(x.shape[0])

    assert [mix(ones(4), rate)[0] for rate in (0.5, 2.0)] == [2, 2]
    weight[0] = 3
    assert (mix(ones(4), 2.0)[0], compiles(mix)) == (14, 1)


def test_a_float_that_is_read_is_guarded():
    choose = frit.compile(lambda x, level: x + 1 if level > 0 else x * round(level))
    assert [choose(ones(1), level).item() for level in (0.5, -2.2, 0.5)] == [2, -2, 2]
    assert compiles(choose) == 2


def test_integers_and_sizes_turn_symbolic_when_they_change():
    head = frit.compile(lambda x, count: (x[:count] + count, -count // 2, -count % 3))
    for size, count in [(5, 2), (6, 3), (7, 4), (9, 1)]:
        values, quotient, remainder = head(ones(size), count)
        assert (values.tolist(), quotient, remainder) == (
            [count + 1] * count,
            -count // 2,
            -count % 3,
        )
    assert compiles(head) == 2


@pytest.mark.parametrize("options", [{"dynamic": True}, {"dynamic_axes": {0: [-1]}}])
def test_dynamic_from_the_first_call(options):
    total = frit.compile(lambda x: x.sum() * frit.sym_min(x.shape[0], 4), **options)
    assert [total(ones(size)).item() for size in (3, 0, 1, 9)] == [9, 0, 1, 36]
    assert compiles(total) == 1


def test_plain_values_are_guarded():
    describe = frit.compile(lambda value: repr(value))
    values = [True, False, None, "a", "b", b"a", Mode.first, np.float32, 0j, -0j, (), []]
    assert [describe(value) for value in values * 2] == [repr(value) for value in values * 2]
    assert compiles(describe) == len(values)


SCALE = 2


def scaled(x):
    return x * SCALE


def test_globals_are_guarded_through_the_functions_that_are_called(monkeypatch):
    inner = frit.compile(functools.partial(scaled))
    outer = frit.compile(lambda x: next(inner(row) for row in x))
    for scale in (2, 3, 2, 3):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert outer(ones()).item() == scale
    assert (compiles(outer), compiles(inner)) == (2, 0)


def test_closure_cells_are_guarded():
    offset = 0.0
    shift = frit.compile(lambda x: x * offset)
    assert not np.signbit(shift(ones(1)))
    offset = float("0")
    shift(ones(1))
    assert compiles(shift) == 1
    offset = -0.0
    assert np.signbit(shift(ones(1)))


@pytest.mark.parametrize("make", [ones, torch.ones, frit.ones])
def test_captured_tensors_are_live(make):
    weight, total = make(3), make(3)

    @frit.compile
    def accumulate(x):
        frit.add_(total, frit.mul(x, weight))

    accumulate(ones())
    weight[...] = 10
    accumulate(ones())
    assert total.tolist() == [12] * 3
    assert (compiles(accumulate), accumulate.stats().eager_calls) == (1, 0)
    assert frit.compare(accumulate, ones()).ok
    assert total.tolist() == [12] * 3


def test_a_captured_tensor_that_moves_is_noticed():
    weight = torch.ones(3)
    weigh = frit.compile(lambda x: weight[:] * x)
    weigh(ones())
    weight.data = torch.full((3,), 2.0)
    assert weigh(ones()).tolist() == [2] * 3
    weight.requires_grad_()
    with pytest.raises(frit.UnsupportedError, match="gradient"):
        weigh(ones())


@pytest.mark.parametrize("view", [lambda w: w.data, lambda w: w[:], lambda w: w.numpy()])
def test_a_captured_tensor_is_written_through_its_views(view):
    weight = torch.zeros(3)
    update = frit.compile(lambda x: frit.add_(view(weight), x))
    update(ones())
    update(ones())
    assert weight.tolist() == [2] * 3


@pytest.mark.parametrize(
    "zeros", [np.zeros, torch.zeros, lambda n: np.zeros(n)[:], lambda n: torch.zeros(n)[:]]
)
def test_an_array_made_while_tracing_cannot_carry_values_between_calls(zeros):
    def total(x):
        result = zeros(3)
        result += x
        return result * x

    assert frit.compile(lambda x: zeros(3) + x)(ones()).tolist() == [1] * 3
    fresh = frit.compile(lambda x: zeros(3))
    fresh(ones())[0] = 1
    assert fresh(ones()).tolist() == [0] * 3
    given = ones() if isinstance(zeros(3), np.ndarray) else torch.ones(3)
    for function in (total, lambda x: frit.add_(zeros(3), x)):
        summed = frit.compile(function)
        assert [summed(given).tolist() for _ in range(2)] == [[1] * 3] * 2


def test_a_tensor_made_by_frit_is_new_on_each_call():
    total = frit.compile(lambda x, size: frit.tensor([1.0, size]).add_(x), dynamic=True)
    assert [total(ones(2), size).tolist() for size in (1, 2)] == [[2, 2], [2, 3]]


def test_methods_share_code_between_objects():
    class Layer:
        def __init__(self, weight):
            self.weight = weight

        @frit.compile
        def forward(self, x):
            return x * self.weight

    layers = [Layer(ones() * 2), Layer(ones() * 3)]
    assert [layer.forward(ones())[0] for layer in layers * 2] == [2, 3, 2, 3]
    assert frit.compare(layers[0].forward, ones()).ok
    assert compiles(Layer.forward) == 1


def test_compare_accepts_an_error_on_both_sides():
    report = frit.compare(lambda x: x.view(2), frit.ones(3))
    assert report.ok
    assert report.shared_error.startswith("view:")


def test_past_max_variants():
    def tagged(x, tag):
        return Pair(x + 1, tag)

    limited = frit.compile(tagged, max_variants=1)
    limited(ones(), Mode.first)
    with pytest.warns(RuntimeWarning, match="max_variants"):
        result = limited(ones(1), Mode.second)
    assert (type(result.left), result.left.item(), result.right) == (np.ndarray, 2, Mode.second)
    assert limited.stats().eager_calls == 1

    strict = frit.compile(tagged, max_variants=1, raise_at_max_variants=True)
    strict(ones(), "a")
    with pytest.raises(frit.ResourceError):
        strict(ones(), "b")


def test_a_function_that_runs_eagerly_may_call_a_compiled_one():
    inner = frit.compile(lambda x, mode: Pair(x * int(mode), mode))
    outer = frit.compile(lambda x, mode, tag: inner(x, mode).left.sum(axis=0), max_variants=1)
    outer(ones(), Mode.first, "compiled")
    with pytest.warns(RuntimeWarning):
        totals = [outer(ones(), mode, "eager").item() for mode in [*Mode, *Mode]]
    assert (totals, compiles(inner)) == ([3, 6, 3, 6], 2)


@pytest.mark.parametrize("options", [{"fast": True}, {"threads": -1}, {"max_variants": 0}])
def test_bad_options(options):
    with pytest.raises(frit.ArgumentError, match=next(iter(options))):
        frit.compile(scaled, **options)


def test_an_error_points_at_the_users_line():
    def broken(x):
        return frit.unsafe_chunk(x, 0)

    with pytest.raises(ValueError, match=r"chunks must be at least 1, got 0") as raised:
        frit.compile(broken)(ones())
    assert any(entry.name == "broken" for entry in raised.traceback)


def test_an_error_in_a_kernel_names_the_op():
    pick = frit.compile(lambda x, index: x.index_select(0, index))
    with pytest.raises(IndexError, match=r"index_select.*7"):
        pick(ones(), np.array([7]))


def test_the_users_own_exception_passes_through():
    with pytest.raises(KeyError):
        frit.compile(lambda x: {}["missing"])(ones())


def test_a_traced_value_cannot_outlive_its_trace(monkeypatch):
    # What a library's module holds is not followed.
    kept = []
    monkeypatch.setattr(frit, "kept", kept, raising=False)
    keep = frit.compile(lambda x, rate: frit.kept.extend([x, x.shape[0], rate]), dynamic=True)
    keep(frit.ones(3), 0.5)
    assert len(kept) == 3
    for value in kept:
        with pytest.raises(frit.TraceError, match="after its trace"):
            value + 1


def test_a_function_in_a_cycle_is_collected():
    def make():
        weight = ones()
        function = frit.compile(lambda x: x * weight if function else None)
        function(ones())
        return weakref.ref(weight)

    watched = make()
    gc.collect()
    assert watched() is None


def test_a_warm_call_does_not_wait_for_a_compile():
    is_tracing, may_finish = threading.Event(), threading.Event()

    @frit.compile
    def double(x, waits):
        if waits:
            is_tracing.set()
            assert may_finish.wait(60)
        return x * 2

    double(ones(), False)
    with ThreadPoolExecutor(2) as pool:
        compiling = [pool.submit(double, ones(), True) for _ in range(2)]
        assert is_tracing.wait(60)
        assert double(ones(), False).tolist() == [2] * 3
        may_finish.set()
        assert [each.result().tolist() for each in compiling] == [[2] * 3] * 2
    assert compiles(double) == 2


def test_many_threads_share_a_function():
    total = frit.compile(lambda x, offset: (x + offset).sum())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda size: total(ones(size), size).item(), range(200)))
    assert results == [size * (size + 1) for size in range(200)]


def test_an_uninitialised_function_raises():
    with pytest.raises(TypeError, match="never initialised"):
        frit.Compiled.__new__(frit.Compiled)()


def test_zero_padding_hides_a_value_of_the_same_kernel():
    def function(x):
        y = x.exp()
        total = y.sum(1, keepdim=True)
        hidden = frit.cat([frit.zeros(4, 3), y[:, 3:]], 1)
        return y, hidden, frit.cat([frit.zeros(4, 3), total.expand(4, 40)[:, 3:]], 1)

    assert frit.compare(frit.compile(function), frit.rand(4, 40)).ok
