"""State that is found by an object's identity, or that the process holds."""

import datetime
import enum
import os
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from twins import check, ones

import frit


@check()
def test_a_dict_may_be_keyed_by_id(wrap):
    weights = [ones(2), ones(3)]
    rates, velocities = {id(weights[0]): 0.5}, {}

    @wrap
    def step():
        for weight in weights:
            velocity = velocities.setdefault(id(weight), np.zeros_like(weight))
            velocity += 1
            weight -= rates.get(id(weight), 1) * velocity

    for _ in range(3):
        step()
        yield weights, len(velocities)
    weights.reverse()
    step()
    yield weights


@check(compiles=2)
def test_an_optimizer_keys_its_state_by_parameters(wrap):
    weights = [torch.nn.Parameter(torch.ones(2)) for _ in range(2)]
    optimizer = torch.optim.SGD(weights, 0.5, momentum=0.5)

    @wrap
    def step():
        optimizer.step()
        for weight in weights:
            weight.grad = None

    for count in range(4):
        for weight in weights:
            weight.grad = torch.full((2,), count + 1.0)
        with torch.no_grad():
            step()
        yield [(weight.detach(), weight.grad) for weight in weights]


def test_attributes_of_a_tensor_are_assigned_and_compared():
    weight = torch.ones(2)

    @frit.compile
    def tag(x):
        weight.grad, weight.total = x * 2, x.sum()
        return weight.grad + weight.total

    assert frit.compare(tag, torch.ones(2)).ok
    assert weight.grad is None and not hasattr(weight, "total")
    for value in (1.0, 2.0):
        assert tag(torch.full((2,), value)).tolist() == [4 * value] * 2
        assert weight.grad.tolist() == [2 * value] * 2 and weight.total == 2 * value
    with pytest.raises(frit.TraceError, match="pass it only once"):
        tag(weight)


@check(compiles=1)
def test_the_result_of_max_is_state_like_any_tuple(wrap):
    best = torch.ones(2, 2).max(0)
    shifted = wrap(lambda x: x + best.values)
    for _ in range(2):
        best.values.add_(1)
        yield shifted(torch.ones(2))


def test_compare_takes_the_result_of_max():
    assert frit.compare(frit.compile(lambda x: x.max(0)), torch.rand(3, 2)).ok


def test_compare_tells_variables_of_one_name_apart():
    def accumulator():
        total = ones()

        def add(x):
            nonlocal total
            total = total + x

        return add

    first, second = accumulator(), accumulator()
    keys, table = [torch.ones(1), torch.ones(1)], {}

    def step(x):
        first(x)
        second(x * 2)
        table[keys[0]], table[keys[1]] = x + 1, x + 2

    report = frit.compare(step, ones())
    assert report.ok and len({row.name for row in report.rows}) == 4


def test_compare_takes_a_returned_draw_and_a_kernels_value_error():
    assert frit.compare(lambda x: (x + 1, np.random.rand(3)), ones()).ok
    report = frit.compare(lambda x: x**x, np.array([-1]))
    assert report.ok and "negative" in report.shared_error


SCALE = 1.0


@check()
def test_classes_that_are_not_copied_see_live_state(wrap):
    class Mode(enum.Enum):
        FAST = 1

    class Rate(float):
        def scaled(self):
            return self * SCALE

    class Scaling(typing.Protocol):
        def scaled(self):
            return SCALE

    class Layer(Scaling):
        pass

    class Weight(np.ndarray):
        pass

    global SCALE
    rate, layer, weight = Rate(2), Layer(), ones().view(Weight)
    reads = [
        rate.scaled,
        lambda: rate.scaled(),
        lambda: layer.scaled(),
        lambda: Mode.FAST.weight + 1,
    ]
    functions = [wrap(lambda read=read: read()) for read in (*reads, lambda: weight.grad * 2)]
    for value in (1.0, 2.0):
        SCALE = value
        weight.grad = Mode.FAST.weight = ones() * value
        yield [function() for function in functions]


def test_profile_leaves_the_generators_as_they_were():
    rng = np.random.default_rng(0)
    noisy = frit.compile(lambda x: x + rng.random(3))
    for _ in range(2):
        frit.profile(noisy, np.zeros(3))
    assert (noisy(np.zeros(3)) == np.random.default_rng(0).random(3)).all()


@pytest.mark.parametrize(
    "read",
    [
        lambda: datetime.datetime.now(),
        lambda: datetime.date.today(),
        lambda: time.strftime("%S"),
        lambda: time.localtime().tm_sec,
    ],
)
def test_the_present_date_is_refused(read):
    with pytest.raises(frit.TraceError, match=r"now|today|strftime|localtime"):
        frit.compile(read)()


@check(compiles=1)
def test_other_dates_are_constants(wrap):
    start = datetime.date(2020, 1, 1)

    def days():
        end = datetime.date.fromisoformat("2020-01-03")
        return (end - start).days, isinstance(start, datetime.date), time.gmtime(0).tm_year

    yield wrap(days)()


def test_questions_to_the_system_are_asked_on_every_call(tmp_path):
    flag = str(tmp_path / "stop")
    ask = frit.compile(lambda: (os.path.exists(flag), threading.get_ident()))
    assert ask() == (False, threading.get_ident())
    open(flag, "w").close()
    with ThreadPoolExecutor(1) as other:
        assert other.submit(ask).result() == (True, other.submit(threading.get_ident).result())


@check(compiles=2)
def test_a_tensor_that_is_passed_twice_is_one_object(wrap):
    def scale(x, y):
        return 2 if x is y else 3

    function = wrap(lambda x, y: x * scale(x, y) + y)
    x, y = ones(), ones() * 2
    for arguments in ((x, x), (x, y), (y, y), (y, x)):
        yield function(*arguments)


@check()
def test_an_argument_may_become_the_tensor_that_the_state_holds(wrap):
    held = [torch.ones(3)]
    function = wrap(lambda x: x + 1 if x is held[0] else x - 1)
    for x in (torch.ones(3), held[0], torch.ones(3)):
        yield function(x)
