"""`compare` sets a compiled function beside the unwrapped one, and leaves all state as it was."""

import random
import types

import numpy as np
import pytest
import torch
from twins import ones

import frit


def tells(x):
    """The one way in which a function can tell that it is traced."""
    return 2 if type(x) in (np.ndarray, torch.Tensor) else 3


@pytest.mark.parametrize("make", [ones, torch.ones])
def test_the_oracle_runs_on_the_callers_own_arrays(make):
    telling = frit.compile(lambda x: x * tells(x))
    report = frit.compare(telling, make(3))
    assert (report.ok, report.cause.kind) == (False, "trace")
    assert (report.rows[0].absolute_error, report.rows[0].mismatches) == (1, 3)
    assert frit.compare(telling, make(3), atol=1).ok


@pytest.mark.parametrize("make", [ones, torch.ones, frit.ones])
def test_state_is_compared_and_left_as_it_was(make):
    weight = make(3)
    state = types.SimpleNamespace(weight=weight, total=make(3), rate=0.5, steps=0, log=[])

    @frit.compile
    def step(x, extra):
        state.total += x
        state.weight = state.weight - state.rate * x
        state.rate *= 0.5
        state.steps += 1
        state.log.append({"sum": x.sum()})
        extra["last"] = x
        x *= 2
        return x[:2], state

    x, extra = make(3), {}
    report = frit.compare(step, x, extra)
    assert report.ok, report
    assert "assigned state.weight" in [row.name for row in report.rows]
    assert state.weight is weight
    assert (state.rate, state.steps, state.log, extra) == (0.5, 0, [], {})
    assert [each.tolist() for each in (x, state.total, weight)] == [[1] * 3] * 3


@pytest.mark.parametrize(
    ("assign", "text"),
    [
        (lambda state, x: setattr(state, "last", x * tells(x)), "assigned state.last"),
        (lambda state, x: setattr(state, "count", tells(x)), "state.count is 2 in eager, but 3"),
        (lambda state, x: tells(x) == 2 and state.log.append(1), "state.log[0] is 1 in eager"),
        (
            lambda state, x: state.total.fill(0) if tells(x) == 2 else state.total,
            "eager wrote state",
        ),
        (lambda state, x: np.add(state.total, tells(x), out=state.total), "written state.total"),
        (lambda state, x: tells(x) == 2 and vars(state)["inner"]["a"].fill(0), "eager wrote state"),
    ],
)
def test_a_difference_in_state_is_named(assign, text):
    state = types.SimpleNamespace(log=[], total=ones(), inner={"a": ones()})

    def step(state, x):
        assign(state, x)

    report = frit.compare(step, state, ones())
    assert not report.ok
    assert text in str(report)
    assert (list(vars(state)), state.log) == (["log", "total", "inner"], [])
    assert state.total.tolist() == state.inner["a"].tolist() == [1] * 3


def test_both_sides_draw_the_same_numbers_and_no_generator_moves():
    generator = np.random.default_rng(0)

    def states():
        return generator.bit_generator.state, random.getstate(), np.random.get_state()[2]

    def noisy(x):
        return x + generator.random(3) + np.random.rand(3) * random.random(), frit.rand(2)

    before = states()
    assert frit.compare(noisy, ones()).ok
    assert states() == before


def test_errors():
    assert "out of bounds" in frit.compare(lambda x, at: x[at], ones(), np.array([7])).shared_error
    assert frit.compare(lambda x: {}["missing"], ones()).ok
    refused = frit.compare(lambda x: x if x[0] > 0 else -x, ones())
    assert "eager did not raise" in refused.problems[0]


def test_frits_methods_on_an_array():
    assert frit.compare(lambda x: (x + x.std()).softmax(-1), np.arange(3.0)).ok


@pytest.mark.parametrize("raises", [False, True])
def test_past_max_variants(raises):
    tagged = frit.compile(lambda x, _tag: x + 1, max_variants=1, raise_at_max_variants=raises)
    tagged(ones(), "a")
    assert frit.compare(tagged, ones(), "b").ok != raises
