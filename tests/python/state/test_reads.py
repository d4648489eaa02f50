"""Whatever a compiled function reads has its present value on every call."""

import abc
import collections
import contextlib
import contextvars
import dataclasses
import enum
import functools
import gc
import importlib
import itertools
import json
import logging
import math
import os
import pathlib
import sys
import threading
import types
import typing
import weakref

import numpy as np
import pytest
import torch
from twins import check, ones

import frit

RATE = 2.0
TABLE = {"scale": 1.0}


@contextlib.contextmanager
def setting(name, value):
    before = globals()[name]
    globals()[name] = value
    try:
        yield
    finally:
        globals()[name] = before


@check(compiles=1)
def test_attributes_of_any_instance(wrap):
    class Layer:
        def __init__(self, weight, rate):
            self.weight, self.rate = weight, rate

        @wrap
        def run(self, x):
            return x * (self.weight * 2) * self.rate

    layers = [Layer(ones() * index, index / 4) for index in range(20)]
    yield [layer.run(ones()) for layer in layers]
    layers[0].weight, layers[0].rate = ones() * 7, 3.0
    layers[1].weight *= 5
    layers[2].unread = object()
    yield [layer.run(ones()) for layer in layers]


@check(compiles=1)
def test_items_of_nested_containers(wrap):
    params = {"layers": [{"w": ones(), "betas": (0.5, 0.25)} for _ in range(2)], "name": "a"}

    @wrap
    def run(x):
        for layer in params["layers"]:
            x = x * layer["w"] + layer["betas"][1]
        return x

    yield run(ones())
    params["layers"][1] = {"betas": (0.0, 3.0), "w": ones() * 3}
    params["name"], params["new"] = "b", 1
    yield run(ones())


@check(compiles=4)
def test_which_keys_a_dict_has_and_their_order(wrap):
    terms = {"a": 1.0, "b": 2.0}
    run = wrap(lambda x: functools.reduce(lambda y, term: y * 2 + term, terms.values(), x))
    optional = wrap(lambda x: x * terms.get("c", 1.0))
    yield run(ones()), optional(ones())
    terms["c"] = terms.pop("a") + 4
    yield run(ones()), optional(ones())


@check(compiles=2)
def test_libraries_that_are_written_in_c_see_all_of_a_container(wrap):
    config, rates = {"a": {"b": "c"}}, [0.5] * 100
    run = wrap(lambda x: (json.dumps(config), x + np.array(rates).sum(), np.linspace(0, RATE, 3)))
    yield run(ones())
    config["a"]["d"], rates[50] = "e", 7.0
    yield run(ones())


@check(compiles=1)
def test_one_item_of_a_large_container(wrap):
    words, rows = dict.fromkeys(range(5000), 1.0), [ones()] * 5000
    run = wrap(lambda x: x * words[7] + rows[-1])
    for step in range(3):
        words[7], words[-step - 1] = step / 2, 0.0
        rows.append(ones() * step)
        yield run(ones())


@check(compiles=1)
def test_globals_however_the_code_is_reached(wrap):
    class Base(abc.ABC):
        @abc.abstractmethod
        def shift(self): ...

        def __call__(self, x):
            return x * RATE + self.shift()

    class Made(Base):
        def __init__(self):
            self.first = RATE

        def shift(self):
            return self.first + self.doubled + self.halved() + Made.negated()

        def __call__(self, x):
            return super().__call__(x) + super(Made, self).__call__(x)  # noqa: UP008

        def __neg__(self):
            return RATE

        @property
        def doubled(self):
            return RATE * 2

        @classmethod
        def halved(cls):
            return RATE / 2

        @staticmethod
        def negated():
            return -RATE

    @functools.singledispatch
    def dispatched(_value):
        return RATE

    @contextlib.contextmanager
    def scope():
        yield RATE

    decorated = torch.no_grad()(lambda x: x * RATE)
    partial = functools.partial(lambda scale, x: x * scale * RATE, 3.0)

    @wrap
    def run(x):
        import test_reads

        class Local:
            rate = RATE

        made = Made()
        assert isinstance(made, Base) and type(made) is Made
        with scope() as scoped:
            rates = [-made, scoped, dispatched(1), Local.rate, test_reads.RATE, eval("RATE")]
        rates += [sys.modules[__name__].RATE, importlib.import_module(__name__).RATE]
        return made(x), decorated(x), partial(x), x * sum(rates) * globals()["RATE"]

    for rate in (2.0, 5.0):
        with setting("RATE", rate):
            yield run(ones())


@check(compiles=1)
def test_every_kind_of_holder(wrap):
    class Slotted:
        __slots__ = ("__hidden", "rate")

    class Config:
        rate = 1.0

    class AttributeDict(dict):
        def __init__(self):
            self.__dict__ = self

    class Forwarding:
        def __getattr__(self, name):
            return TABLE[name]

    class Point(typing.NamedTuple):
        x: float

        def scaled(self):
            return self.x * RATE

    def defaulted(rate=1.0, *, other=1.0):
        return rate * other * defaulted.rate

    module = types.ModuleType("settings")
    holders = [Slotted(), Config, AttributeDict(), types.SimpleNamespace(), threading.local()]
    holders += [module, defaulted, Config()]
    variable, queue = contextvars.ContextVar("rate"), collections.deque([1.0], 1)
    reference, forwarding = weakref.ref(holders[-1]), Forwarding()

    @wrap
    def run(x):
        rates = [holder.rate for holder in holders]
        rates += [variable.get(), queue[0], reference().rate, forwarding.scale, point.scaled()]
        return [x * rate for rate in (*rates, defaulted())]

    for rate in (2.0, 3.0):
        for holder in holders:
            holder.rate = rate
        variable.set(rate)
        queue.append(rate)
        point = Point(rate)
        defaulted.__defaults__, defaulted.__kwdefaults__ = (rate,), {"other": rate}
        with setting("TABLE", {"scale": rate}):
            yield run(ones())


@check(compiles=4)
def test_a_method_or_a_class_that_is_replaced(wrap):
    class Base:
        def act(self, x):
            return x + 1

    class Child(Base):
        pass

    child = Child()
    run = wrap(lambda x: child.act(x))
    yield run(ones())
    Base.act = lambda _self, x: x + 2
    yield run(ones())
    Child.act = lambda _self, x: x + 3
    yield run(ones())
    child.act = lambda x: x + 4
    yield run(ones())


@check(compiles=2)
def test_closures_that_differ_only_in_their_cells_share_code(wrap):
    apply = wrap(lambda function, x: function(x))
    for step in range(20):
        yield apply(lambda x, step=step: x * step, ones())


@check(compiles=2)
def test_an_integer_stays_an_integer(wrap):
    config = types.SimpleNamespace(count=1, rate=0.5)

    @wrap
    def run(x, count):
        kinds = [isinstance(count, int), type(count) is int, type(config.count) is int]
        return x * count + config.count, kinds, isinstance(config.rate, float), type(config.rate)

    for count in range(2, 7):
        config.count = count
        yield run(ones(), count)


@check(compiles=2)
def test_identity_is_guarded(wrap):
    class Node:
        pass

    run = wrap(lambda x, left, right: x * (2 if left is right else 3))
    first, second = Node(), Node()
    for pair in [(first, second), (first, first), (second, first), (second, second)]:
        yield run(ones(), *pair)


@check(compiles=4)
def test_state_that_python_looks_into_ties_the_code_to_its_values(wrap):
    matrix, flags = np.array([[2.0, 1], [1, 3]]), np.array([True, False])
    solve = wrap(lambda x: np.roots(matrix[0] * 2) * x)
    choose = wrap(lambda x: x[flags] if flags[0] else -x)
    for _ in range(2):
        yield solve(np.ones(2)), choose(np.ones(2))
    matrix[0, 0], flags[0] = 5, False
    yield solve(np.ones(2)), choose(np.ones(2))


@check(compiles=1)
def test_an_array_that_changes_between_its_uses(wrap):
    @wrap
    def decay(x):
        weight = np.ones(3, np.float32)
        for _ in range(3):
            x = x + weight
            weight *= 0.5
        return x, weight

    first = decay(ones())
    first[1][:] = 9
    yield first, decay(ones())


@check(compiles=2)
def test_the_globals_of_an_enums_methods(wrap):
    class Mode(enum.Enum):
        fast = 1

        def scale(self):
            return TABLE["scale"]

    run = wrap(lambda x, mode: x * mode.scale())
    for scale in (2.0, 3.0, 2.0):
        with setting("TABLE", {"scale": scale}):
            yield run(ones(), Mode.fast)


@check(compiles=2)
def test_a_cached_function_gives_live_and_real_values(wrap):
    @functools.cache
    def table(size):
        return torch.arange(size)

    run = wrap(lambda x: x + table(len(x)))
    yield run(torch.ones(3)), run(torch.ones(4))
    table(3).mul_(2)
    yield run(torch.ones(3)), table(3)


@check(compiles=1)
def test_math_on_a_float_keeps_it_an_input(wrap):
    config = types.SimpleNamespace()

    @wrap
    def run(x):
        rate = config.rate
        return x * math.sqrt(rate) * math.cos(rate) / max(rate, 0.1) * abs(-rate), rate * 2

    for step in range(1, 30):
        config.rate = step / 3
        yield run(np.ones(3))


@pytest.mark.parametrize(
    ("formula", "value", "error"),
    [
        (lambda rate: 1 / rate, 0.0, ZeroDivisionError),
        (lambda rate: math.inf / rate, -0.0, ZeroDivisionError),
        (math.sin, math.inf, ValueError),
        (math.sqrt, -1.0, ValueError),
        (math.log, 0.0, ValueError),
        (math.exp, 1000.0, OverflowError),
        (lambda rate: rate**-1.0, 0.0, ZeroDivisionError),
    ],
)
def test_a_float_raises_as_pythons_does(formula, value, error):
    run = frit.compile(lambda x, rate: x * formula(rate))
    run(ones(), 2.0)
    with pytest.raises(error):
        run(ones(), value)


def test_the_environment_and_files(monkeypatch, tmp_path):
    path = tmp_path / "weight.npy"
    run = frit.compile(lambda x: x * float(os.getenv("FRIT_TEST_RATE", "1")) * np.load(path).sum())
    for size in (1, 2):
        monkeypatch.setenv("FRIT_TEST_RATE", str(size))
        np.save(path, ones(size))
        assert run(ones(1)) == size * size


def test_files_that_are_read_through_a_path(tmp_path):
    @frit.compile
    def run(x):
        path, other = tmp_path / "rate.txt", pathlib.Path(tmp_path, "other")
        return x * float(path.read_text()) * (2 if other.exists() else 1), path

    for text, wanted in (("3", 3), ("2.5", 5)):
        (tmp_path / "rate.txt").write_text(text)
        scaled, path = run(ones(1))
        assert (scaled, type(path)) == (wanted, type(tmp_path))
        (tmp_path / "other").touch()


def test_printing_and_logging_are_not_state(capsys):
    log, stream = logging.Logger("layer"), sys.stdout
    log.addHandler(logging.StreamHandler(stream))

    @frit.compile
    def run(x):
        log.warning("shape %s", x.shape)
        print("traced", file=stream)
        return x + 1

    assert [run(ones(1)), run(ones(1))] == [2, 2]
    assert capsys.readouterr().out == "shape (1,)\ntraced\n"


@pytest.mark.parametrize(
    ("value", "use"),
    [
        (itertools.count(), next),
        ((each for each in "ab"), list),
        (itertools.count().__next__, lambda take: take()),
        (weakref.WeakKeyDictionary(), len),
        (bytearray(2), lambda data: data[0]),
        (threading.Lock(), lambda lock: lock.acquire()),
        (np.array([None]), len),
    ],
)
def test_state_that_cannot_be_followed_is_named(value, use):
    holder = types.SimpleNamespace(source=value, rate=2.0)
    assert frit.compile(lambda x: x * holder.rate)(ones(1)) == 2
    with pytest.raises(frit.Error, match=r"holder\.source"):
        frit.compile(lambda x: (x, use(holder.source)))(ones())


def test_a_refusal_that_the_function_catches_is_still_raised():
    def careful(x):
        try:
            return x * x.tolist()[0]
        except Exception:
            return x

    with pytest.raises(frit.TraceError):
        frit.compile(careful)(ones())


def test_the_reason_for_a_compile_names_the_state():
    holder = types.SimpleNamespace(mode="a", weight=ones())
    run = frit.compile(lambda x: x[:1] * holder.weight if holder.mode else x)
    run(ones())
    holder.mode = "b"
    run(ones())
    assert run.stats().recompile_reason == "holder.mode changed"
    holder.weight = ones(4)
    run(ones())
    assert run.stats().recompile_reason == "size 0 of holder.weight changed from 3 to 4"
    holder.weight = ones(5)
    assert (len(run(ones())), run.stats().compiles) == (5, 3)


def test_no_instance_or_weight_is_kept_alive():
    @dataclasses.dataclass(eq=False)
    class Weights:
        scale: np.ndarray

    class Layer:
        def __init__(self):
            self.weights = Weights(ones())

        @frit.compile
        def run(self, x):
            self.last = x * self.weights.scale

    gc.disable()
    try:
        for _ in range(2):
            layer = Layer()
            layer.run(ones())
            watched = [weakref.ref(each) for each in (layer, layer.weights.scale, layer.last)]
            del layer
            assert [each() for each in watched] == [None] * 3
    finally:
        gc.enable()


def test_an_array_is_found_anew_when_it_moves_and_its_views_own_it():
    holder = types.SimpleNamespace(weight=np.arange(4.0), viewed=np.arange(4.0))
    run = frit.compile(lambda: (holder.weight * 1, holder.viewed[1:]))
    run()
    holder.weight = holder.weight[::-1]
    assert run()[0].tolist() == [3, 2, 1, 0]
    holder.weight = holder.weight[::-1].view(np.int64)
    assert run()[0].tolist() == holder.weight.tolist()
    view, watched = run()[1], weakref.ref(holder.viewed)
    del holder.viewed
    assert watched() is view.base


def test_a_saved_function_takes_any_float_that_it_divides_by(tmp_path):
    cool = frit.compile(lambda x, temperature: x * (1 / math.sqrt(temperature)))
    cool(ones(1), 1.0)
    cool.save(tmp_path / "cool.frit")
    assert frit.load(tmp_path / "cool.frit")(ones(1), 4.0) == 0.5


def test_a_saved_function_holds_no_name_of_its_state(tmp_path):
    payroll = ones()
    scale = frit.compile(lambda x: x * payroll)
    scale(ones())
    scale.save(tmp_path / "scale.frit")
    assert b"payroll" not in (tmp_path / "scale.frit").read_bytes()


def test_another_thread_sees_real_state_during_a_trace():
    holder, is_tracing, has_looked = (
        types.SimpleNamespace(w=ones()),
        *[threading.Event() for _ in "ab"],
    )

    @frit.compile
    def run(x):
        holder.w = holder.w + x
        is_tracing.set()
        assert has_looked.wait(60)

    before = holder.w
    thread = threading.Thread(target=run, args=[ones()])
    thread.start()
    assert is_tracing.wait(60)
    assert holder.w is before
    has_looked.set()
    thread.join()
    assert holder.w.tolist() == [2] * 3


def test_frozen_state_is_each_instances_own():
    class Layer:
        def __init__(self, scale):
            self.weight = np.full((3, 3), scale, np.float32)

        @frit.compile(freeze=True)
        def run(self, x):
            return x @ (self.weight * 2)

    layers = [Layer(1), Layer(2)]
    assert [layer.run(ones())[0] for layer in layers] == [6, 12]
    layers[0].weight *= 5
    layers[1].weight = layers[1].weight * 2
    assert [layer.run(ones())[0] for layer in layers] == [30, 24]
    assert Layer.run.stats().compiles == 1


def test_a_saved_method_holds_its_own_instances_present_state(tmp_path):
    class Layer:
        def __init__(self, scale):
            self.weight, self.rate, self.count = ones() * scale, scale / 2, scale

        @frit.compile
        def run(self, x):
            return x * self.weight * self.rate + self.count

    layers = [Layer(scale) for scale in (2, 3, 4)]
    for layer in layers:
        layer.run(ones())
    layers[1].weight = ones() * 10
    layers[1].run.save(tmp_path / "layer.frit")
    assert frit.load(tmp_path / "layer.frit")(ones()).tolist() == [18] * 3
    Layer.run.save(tmp_path / "layer.frit")
    assert frit.load(tmp_path / "layer.frit")(ones()).tolist() == [12] * 3
