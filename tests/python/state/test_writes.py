"""Whatever a compiled function assigns is assigned, on every call."""

import collections
import copy
import dataclasses
import functools
import types

import numpy as np
import pytest
import torch
from twins import check, ones

import frit

TOTAL = 0.0


@check(compiles=2)
def test_attributes(wrap):
    class Optimizer:
        steps_of_all = 0

        def __init__(self):
            self.weight, self.moment, self.rate, self.step = ones(), ones(), 0.5, 0

        @wrap
        def update(self, gradient):
            self.step += 1
            Optimizer.steps_of_all += 1
            self.rate *= 0.9
            self.moment *= 0.5
            self.moment += gradient
            self.weight = self.weight - self.rate * self.moment / (1 - 0.9**self.step)
            self.is_ready = True
            return self

    optimizer = Optimizer()
    moment, weights = optimizer.moment, []
    for _ in range(25):
        optimizer.is_ready = False
        assert optimizer.update(ones()) is optimizer
        weights.append(optimizer.weight)
        yield vars(optimizer), Optimizer.steps_of_all, optimizer.moment is moment
    yield weights


@check(compiles=1)
def test_globals_and_cells(wrap):
    global TOTAL
    TOTAL, hidden = 0.0, ones()

    @wrap
    def step(x, amount):
        global TOTAL
        nonlocal hidden
        TOTAL += amount
        hidden = np.tanh(hidden + x)

    for amount in (0.5, 0.25, 2.0):
        step(ones(), amount)
        yield TOTAL, hidden


@check(compiles=1)
def test_containers_among_the_arguments(wrap):
    @dataclasses.dataclass(slots=True)
    class State:
        u: np.ndarray
        t: float

        def advance(self):
            self.u = self.u * 2
            self.t += 0.5

    @wrap
    def step(state, weights, *, extra):
        state.advance()
        weights[0], weights[1] = weights[1], weights[0] + 1
        extra["h"] += 1
        extra["inner"][0] = extra["h"] * 2
        return state, weights

    state, weights, extra = (
        State(ones(), 0.0),
        [ones(), ones() * 5],
        {"h": ones(), "inner": [ones()]},
    )
    for _ in range(4):
        second = weights[1]
        result = step(state, weights, extra=extra)
        yield state.u, state.t, weights, extra, weights[0] is second
        yield result[0] is state, result[1] is weights


@check(compiles=2)
def test_appending_does_not_compile_for_each_length(wrap):
    log = types.SimpleNamespace(losses=[], recent=collections.deque(maxlen=3))

    @wrap
    def step(x):
        log.losses.append((x * x).sum())
        log.recent.append({"mean": x.mean()})
        return log.losses[-1]

    for index in range(40):
        yield step(ones() * index)
    yield log.losses, log.recent


@check()
def test_dicts_and_sets_keep_their_order_and_lose_what_is_deleted(wrap):
    cache, groups, seen = (
        collections.OrderedDict(a=ones(), b=ones()),
        collections.defaultdict(list),
        set(),
    )
    holder = types.SimpleNamespace(old=1)

    @wrap
    def touch(x, key):
        cache[key] = cache.get(key, x) + 1
        cache.move_to_end(key)
        if len(cache) > 2:
            cache.popitem(last=False)
        groups[key].append(x)
        seen.add(key)
        if hasattr(holder, "old"):
            del holder.old

    for key in "acab":
        touch(ones(), key)
        yield cache, groups, seen, vars(holder)


@check(compiles=2)
def test_state_that_is_made_on_the_first_call(wrap):
    class Layer:
        cache = None

        @functools.cached_property
        def doubled(self):
            return self.weight * 2

        @wrap
        def run(self, x):
            if self.cache is None:
                self.cache = np.zeros(3, np.float32)
            self.cache = self.cache + x
            return self.cache * self.doubled

    layers = [Layer(), Layer()]
    for layer in layers * 3:
        layer.weight = ones() * 2
        yield layer.run(ones()), vars(layer)


@check(compiles=1)
def test_new_objects_are_new_on_each_call_and_keep_their_sharing(wrap):
    class Node:
        def __init__(self, value):
            self.value, self.me = value, self

    template = Node([ones()])
    holder = types.SimpleNamespace()

    @wrap
    def make(x):
        holder.node = Node([x + 1])
        return holder.node, holder.node.value, copy.copy(template)

    (node, values, twin), (other, _, _) = make(ones()), make(ones() * 2)
    yield type(node) is Node, node.me is node, node.value is values, values, other.value
    yield holder.node is other, type(twin) is Node, twin is template, twin.value is template.value


@check(compiles=2)
def test_two_names_for_one_object(wrap):
    @wrap
    def step(first, second):
        first.total = first.total + 1
        return second.total * 1

    one, two = (types.SimpleNamespace(total=ones()) for _ in range(2))
    for pair in [(one, two), (one, one), (two, one), (two, two)]:
        yield step(*pair), one.total, two.total


@check(compiles=1)
def test_an_inlined_function_assigns_too(wrap):
    holder = types.SimpleNamespace(total=torch.zeros(3))

    @wrap
    def add(x):
        holder.total = holder.total + x

    outer = wrap(lambda x: [add(x * scale) for scale in (1, 2)])
    for _ in range(3):
        yield outer(torch.ones(3)), holder.total


@check(compiles=4)
def test_objects_as_keys(wrap):
    class Node:
        pass

    nodes, totals, visited = [Node(), Node()], {}, set()

    @wrap
    def visit(node, x):
        totals[node] = totals.get(node, 0) + x
        visited.add(node)

    for node in nodes * 3:
        visit(node, ones())
        yield [totals.get(each) for each in nodes], [each in visited for each in nodes]


@check()
def test_what_is_written_before_the_function_raises_is_kept(wrap):
    state = types.SimpleNamespace(calls=0)

    @wrap
    def count(x):
        state.calls += 1
        if state.calls > 2:
            raise StopIteration(state.calls)
        return x * state.calls

    @wrap
    def add_and_fail(x):
        x += 1
        return x.reshape(2)

    x = ones()
    yield count(x), count(x)
    with pytest.raises(StopIteration, match="3"):
        count(x)
    with pytest.raises(ValueError, match="reshape"):
        add_and_fail(x)
    yield state.calls, x


def test_a_frit_tensor_that_is_assigned_stays_one():
    holder = types.SimpleNamespace()

    @frit.compile
    def step(x):
        holder.last = frit.as_tensor(x) + 1
        return holder.last

    assert (type(step(ones())), type(holder.last)) == (np.ndarray, frit.Tensor)


def test_preparing_and_profiling_assign_nothing():
    log = []
    step = frit.compile(lambda x: log.append(x + 1))
    step.prepare(ones())
    frit.profile(step, ones())
    assert log == []


def test_assignments_are_kept_past_max_variants():
    log = []
    step = frit.compile(lambda x, tag: log.append((tag, x.std())), max_variants=1)
    step(np.arange(3.0), "compiled")
    with pytest.warns(RuntimeWarning, match="tag|argument"):
        step(np.arange(3.0), "plain")
    assert log == [(tag, pytest.approx(np.arange(3.0).std())) for tag in ("compiled", "plain")]


def test_what_cannot_be_assigned_is_named(tmp_path):
    holder = types.SimpleNamespace(count=ones(1))
    with pytest.raises(frit.ArgumentError, match=r"assign to holder\.later a function"):
        frit.compile(lambda x: setattr(holder, "later", lambda: x))(ones())
    with pytest.raises(frit.TraceError, match="pass it only once"):
        frit.compile(lambda a, b: a.append(b[0]))(*[[ones()]] * 2)

    def count_and_look(x):
        holder.count += 1
        return x if holder.count[0] > 3 else -x

    with pytest.raises(frit.TraceError):
        frit.compile(count_and_look)(ones())
    assert vars(holder) == {"count": 1}

    assigning = frit.compile(lambda x: setattr(holder, "last", x + 1))
    assigning(ones())
    with pytest.raises(frit.ArgumentError, match="cannot assign"):
        assigning.save(tmp_path / "assigning.frit")
