"""Ordinary uses of numbers and sizes that change, which must cost no compile."""

import collections
import fractions
import heapq
import io
import json
import math
import pickle
import random
import statistics
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from twins import check, ones

import frit

RATES = (0.5, 1.25, 2.75, 3.5)


@check(compiles=1)
def test_conversions_keep_a_float_symbolic(wrap):
    def convert(x, rate):
        return x * float(rate), x * np.float32(rate), x * np.float64(rate), np.float64(x)

    yield from map(wrap(convert), [ones()] * 4, RATES)


@check(compiles=1)
def test_a_type_that_is_only_named_stays_itself(wrap):
    def named(x, rate):
        tests = x.dtype.type is np.float32, type(rate) is float, {float: 1}[float]
        return x.astype(float), np.zeros_like(x, np.float64), tests, float("2"), np.float32.__name__

    yield from map(wrap(named), [ones()] * 4, RATES)


@check(compiles=1)
def test_more_of_math_keeps_a_float_symbolic(wrap):
    def compute(rate):
        return rate // 1, -rate // 0.5, -rate % 1.0, math.log(rate, 2), math.radians(rate)

    yield from map(wrap(compute), RATES)


@check()
def test_a_float_meets_other_kinds_of_number(wrap):
    def mix(x, rate):
        third = fractions.Fraction(1, 3)
        return np.exp(-1j * rate * x), rate * third, statistics.mean([rate, 1.0]), rate % 0.3

    yield from map(wrap(mix), [ones()] * 4, RATES)


@check()
def test_the_standard_library_takes_a_float_that_is_state(wrap):
    settings = {"rate": 0.0, "steps": [0]}
    describe = wrap(lambda: (json.dumps(settings), pickle.loads(pickle.dumps(settings["rate"]))))
    for settings["steps"][0], settings["rate"] in enumerate(RATES):
        yield describe()


@check(compiles=2)
def test_a_branch_on_a_numpy_float_guards_its_outcome(wrap):
    state = SimpleNamespace(heat=np.float64(1))

    @wrap
    def cool(x):
        state.heat = state.heat * 0.5
        return x * math.exp(-state.heat) if state.heat > 0.1 else x / state.heat

    for _ in range(7):
        yield cool(ones()), state.heat


@check(compiles=2)
def test_len_and_arange_keep_a_size_symbolic(wrap):
    @wrap
    def loss(scores, labels):
        count = len(scores)
        return scores[np.arange(count), labels].sum() / count, np.arange(20, count), ~count

    for count in range(4, 9):
        yield loss(np.arange(count * 2.0).reshape(count, 2), np.arange(count) % 2)


@check()
def test_a_loop_over_a_symbolic_arange_selects_views(wrap):
    rows = []
    split = wrap(lambda x: rows.extend(x[row] for row in np.arange(1, len(x))))
    for count in (2, 3, 4):
        split(x := np.ones((count, 2)))
        x += count
        yield rows


def test_an_error_holds_plain_numbers():
    def fail(count, rate):
        raise ValueError(count, rate)

    with pytest.raises(ValueError, match=r"\(3, 0.5\)"):
        frit.compile(fail, dynamic=True)(3, 0.5)


@check()
def test_a_heap_may_grow(wrap):
    heap = []
    push = wrap(lambda priority: heapq.heappush(heap, -priority))
    for rate in RATES:
        yield push(rate), heap


@pytest.mark.parametrize("make", [frit.ones, torch.ones])
def test_len_of_a_tensor_is_symbolic(make):
    mean = frit.compile(lambda x: x.sum() / len(x), dynamic=True)
    assert [float(mean(make(size))) for size in (2, 3, 4)] == [1, 1, 1]
    assert mean.stats().compiles == 1


@check(compiles=3)
def test_the_length_and_the_tail_of_a_growing_list(wrap):
    losses = [np.float64(1), np.float64(2)]

    @wrap
    def record(x):
        losses.append(x.sum())
        return np.mean(losses[-3:]) / len(losses)

    for step in range(12):
        yield record(np.full(2, step / 2)), losses


@check(compiles=1)
def test_numpy_takes_a_deque_of_traced_values(wrap):
    window = collections.deque([ones(), ones()], maxlen=2)

    @wrap
    def smooth(x):
        window.append(x)
        return np.mean(window, axis=0), np.array(window), np.stack(window)

    for step in range(4):
        yield smooth(ones() * step)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_the_parameters_of_a_draw_are_inputs(make):
    def sample(x, sigma):
        spread = (
            rng.normal(1, sigma, x.shape),
            rng.normal(x, sigma),
            rng.normal(scale=x, size=(2, 3)),
        )
        return *spread, rng.uniform(-sigma, sigma, 2), rng.exponential(sigma), rng.normal(sigma)

    def run(function):
        return [function(ones() * sigma, sigma) for sigma in RATES]

    rng = make(0)
    wanted = run(sample)
    rng = make(0)
    compiled = frit.compile(sample)
    for got, expected in zip(run(compiled), wanted, strict=True):
        for pair in zip(got, expected, strict=True):
            assert type(pair[0]) is type(pair[1])
            np.testing.assert_allclose(*pair, rtol=1e-14, strict=True)
    assert compiled.stats().compiles == 1
    with pytest.raises(ValueError, match="scale < 0"):
        compiled(-ones(), 1.0)
    with pytest.raises(ValueError, match="scale < 0"):
        compiled(ones(), -1.0)


@check(compiles=1)
def test_the_parameters_of_pythons_draws_are_inputs(wrap):
    rng = random.Random(0)
    yield from map(wrap(lambda width: (rng.uniform(0, width), rng.gauss(1, width))), RATES)


@check()
def test_text_holds_the_numbers_themselves(wrap):
    describe = wrap(lambda x, rate: (str(x.shape), f"{[rate]}", repr(rate)))
    for size, rate in enumerate(RATES):
        yield describe(ones(size + 2), rate)


@check(compiles=2)
def test_printing_a_shape_costs_no_compile(wrap):
    show = wrap(lambda x: print(x.shape, file=io.StringIO()) or x + 1)
    yield from map(show, map(ones, range(2, 7)))


@pytest.mark.parametrize("make", [ones, torch.ones, frit.ones])
def test_text_cannot_keep_a_traced_value(make):
    log = []
    with pytest.raises(frit.TraceError, match="cannot assign to an item of log the text"):
        frit.compile(lambda x: log.append(f"loss {x.sum()}"))(make(3))
    with pytest.raises(frit.TraceError, match="cannot return the text"):
        frit.compile(lambda x: str(x))(make(3))
