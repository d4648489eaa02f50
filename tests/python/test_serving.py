"""Threads, forks and memory, as a server written in Python meets them."""

import enum
import gc
import multiprocessing
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import frit

STEP = 0


def ones(*sizes, dtype=np.float32):
    return np.ones(sizes, dtype)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
def test_sixteen_threads_compile_each_variant_once():
    weight = ones()
    total = frit.compile(lambda x, scale: (x * scale + weight).sum(), dynamic=True)
    start = threading.Barrier(16)

    def serve(thread):
        start.wait()
        for turn in range(30):
            sizes = [2 + thread + turn] * (1 + turn % 2)
            x = ones(*sizes, dtype=[np.float32, np.float64][thread % 2])
            assert total(x, float(turn)).item() == x.size * (turn + 1)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(serve, range(16)))
    assert (total.stats().compiles, total.stats().eager_calls) == (4, 0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_compiles_what_another_thread_was_tracing():
    is_tracing, may_finish = threading.Event(), threading.Event()
    parent = os.getpid()

    @frit.compile(threads=2)
    def total(x):
        if x.ndim == 2 and os.getpid() == parent:
            is_tracing.set()
            assert may_finish.wait(120)
        return (x * 2).sum()

    def serve():
        assert total(ones(1 << 18)).item() == 1 << 19
        assert total(ones(2, 3)).item() == 12

    total(ones(1 << 18))
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(total, ones(2, 3))
        assert is_tracing.wait(60)
        child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
        child.start()
        child.join(60)
        may_finish.set()
        assert (child.exitcode, compiling.result().item()) == (0, 12)


def test_a_compiled_function_is_inlined_in_another():
    inner = frit.compile(lambda x: x * 2)
    outer = frit.compile(lambda x: inner(inner(x)) + 1)
    assert outer(ones(2)).tolist() == [5, 5]
    assert (inner.stats().compiles, outer.stats().kernels) == (0, 1)


def test_a_failed_trace_keeps_nothing():
    class Request:
        pass

    @frit.compile
    def refuse(x, request):
        return x * weight if request is None else bool((x * weight).sum())

    weight, request = ones(2), Request()
    watched = [weakref.ref(weight), weakref.ref(request)]
    with pytest.raises(frit.TraceError):
        refuse(ones(2), request)
    weight, request = ones(2) * 3, None
    gc.collect()
    assert [each() for each in watched] == [None, None]
    assert refuse(ones(2), request).tolist() == [3, 3]


def test_a_million_calls_leave_memory_flat():
    function = frit.compile(lambda x, scale, mode: {mode: x * scale}, dynamic=True)
    inputs = [ones(size) for size in range(2, 12)]

    def serve(rounds):
        for turn in range(rounds):
            for x in inputs:
                function(x, turn + 0.5, mode="result")

    serve(1000)
    before = resident_bytes()
    serve(100_000)
    assert resident_bytes() - before < 1 << 20


def test_dropped_functions_leave_memory_flat():
    def serve(count):
        for _ in range(count):
            weight = ones(1000)
            frit.compile(lambda x, weight=weight: x * weight)(ones(1000))

    serve(200)
    before = resident_bytes()
    serve(2000)
    assert resident_bytes() - before < 1 << 20


class Mode(enum.Enum):
    fast = 1
    slow = 2


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ((ones(2),), (ones(3),), "size 0 of tensor 0 changed from 2 to 3"),
        ((ones(2), "sum"), (ones(2), "mean"), r"from \(tensor, 'sum'\) to \(tensor, 'mean'\)"),
        ((ones(2), {"a": [1]}), (ones(2), {"a": []}), r"\{'a': \[number\]\}.* to .*\{'a': \[\]\}"),
        ((ones(2), Mode.fast), (ones(2), Mode.slow), "an argument changed from <Mode.fast"),
    ],
)
def test_the_warning_names_the_argument_that_changes(first, second, reason):
    function = frit.compile(lambda x, *_: x + 1, max_variants=1)
    function(*first)
    with pytest.warns(RuntimeWarning, match=reason):
        assert function(*second).tolist() == (second[0] + 1).tolist()


def test_the_warning_names_the_capture_that_changes(monkeypatch):
    rate = 1
    by_global = frit.compile(lambda x: x + STEP, max_variants=1)
    by_cell = frit.compile(lambda x: x * rate, max_variants=1)
    assert (by_global(ones()).item(), by_cell(ones()).item()) == (1, 1)
    monkeypatch.setitem(globals(), "STEP", 1)
    rate = 3
    with pytest.warns(RuntimeWarning, match="the global 'STEP' changed"):
        assert by_global(ones()).item() == 2
    with pytest.warns(RuntimeWarning, match="the closure variable 'rate' changed"):
        assert by_cell(ones()).item() == 3


@pytest.mark.parametrize("size", [1 << 27, 1 << 40])
def test_a_result_that_is_too_large_is_an_error(size):
    outer = frit.compile(lambda x: x[:, None] * x, dynamic=True)
    assert outer(np.broadcast_to(ones(), 3)).sum() == 9
    with pytest.raises(frit.ResourceError, match=r"out of memory|overflows"):
        outer(np.broadcast_to(ones(), size))
