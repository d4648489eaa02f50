"""Checks one program against eager, and measures both."""

import ctypes
import dataclasses
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from program import Program
from torch import Tensor
from torch.utils._pytree import tree_leaves

import frit

Call = Callable[[], Any]
LIBC = ctypes.CDLL(None)
TURNS, SECONDS_A_TURN = 2, 0.004
# A program that seems slower than eager gets more turns, in case the machine was busy.
MOST_TURNS = 5
HALF_TOLERANCE = {torch.bfloat16: 2e-2, torch.float16: 2e-3}


@dataclasses.dataclass
class Measurement:
    """The lists have an entry for each thread count."""

    eager_seconds: list[float]
    frit_seconds: list[float]
    compile_seconds: float = 0
    eager_mb: float = 0
    frit_mb: float = 0
    capture_seconds: float = 0

    @property
    def ratio(self) -> float:
        pairs = zip(self.frit_seconds, self.eager_seconds, strict=True)
        return max(ours / (eager + self.capture_seconds) for ours, eager in pairs)


def keep_freed_memory() -> None:
    """Stops malloc from returning memory to the system, so that nobody is timed on page faults."""
    trim_threshold, mmap_max = -1, -4
    LIBC.mallopt(trim_threshold, 2**31 - 1)
    LIBC.mallopt(mmap_max, 0)


def bind(program: Program, function: Callable[..., Any], inputs: list[Tensor]) -> Call:
    """A call on copies of the inputs. It gives the results, the gradients and those copies."""
    inputs = [given.clone() for given in inputs]
    if not program.has_backward:
        return lambda: (function(*inputs), inputs)
    leaves = [given.requires_grad_() for given in inputs if given.is_floating_point()]
    cotangents: list[Tensor] = []

    def forward_and_backward() -> Any:
        results = [each for each in tree_leaves(function(*inputs)) if each.requires_grad]
        if not cotangents:
            generator = torch.Generator().manual_seed(1)
            for each in results:
                values = torch.randn(each.shape, generator=generator)
                cotangents.append(torch.empty_like(each).copy_(values))
        return results, torch.autograd.grad(results, leaves, cotangents)

    return forward_and_backward


def check(program: Program, actual: Any, expected: Any) -> None:
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if want is None or got is None:
            assert want is got
        elif program.is_random:
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            moments = [torch.stack(torch.std_mean(each.double())) for each in (got, want)]
            torch.testing.assert_close(*moments, rtol=0, atol=0.2 * moments[1][0].item())
        elif not torch.equal(got, want) or got.dtype != want.dtype:
            is_exact = not (want.is_floating_point() or want.is_complex())
            tolerance = 0 if is_exact else HALF_TOLERANCE.get(want.dtype, 2e-4)
            scale = 0 if is_exact else want.abs().float().nan_to_num(0, 0).mean().item()
            torch.testing.assert_close(
                got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True
            )


def quickest(call: Call) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_A_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(eager: Call, ours: Call) -> tuple[float, float]:
    theirs = own = math.inf
    for turn in range(1, MOST_TURNS + 1):
        theirs, own = min(theirs, quickest(eager)), min(own, quickest(ours))
        if turn >= TURNS and own < theirs:
            break
    return theirs, own


def capture_seconds(has_backward: bool) -> float:
    """What PyTorch's guards and wrappers add to a call, with a backend that compiles nothing."""
    program = Program("tiny", lambda x: x.cos(), (), has_backward)
    torch.compiler.reset()
    wrapped = torch.compile(program.function, backend="aot_eager")
    eager, ours = (bind(program, each, [torch.ones(8)]) for each in (program.function, wrapped))
    ours()
    theirs, own = race(eager, ours)
    return own - theirs


def megabytes(key: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(key + r":\s+(\d+)", status)[0]) / 1024


def peak_megabytes(call: Call) -> float:
    frit.empty_cache("cpu")
    LIBC.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak of the resident set.
    before = megabytes("VmRSS")
    call()
    return megabytes("VmHWM") - before


def first_call(call: Call) -> tuple[Any, float]:
    """On a busy machine, the processor's time is nearer to what a quiet one would take."""
    clocks = time.perf_counter, time.process_time
    starts = [clock() for clock in clocks]
    result = call()
    return result, min(clock() - start for clock, start in zip(clocks, starts, strict=True))


def measure(program: Program, thread_counts: list[int]) -> Measurement:
    torch.manual_seed(0)
    inputs = [make() for make in program.inputs]
    found = Measurement([], [])
    for threads in thread_counts:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        compiled = torch.compile(
            lambda *given: program.function(*given),
            backend="frit",
            fullgraph=True,
            dynamic=program.is_symbolic,
            options={"fallback": False},
        )
        eager, ours = bind(program, program.function, inputs), bind(program, compiled, inputs)
        actual, seconds = first_call(ours)
        found.compile_seconds = max(found.compile_seconds, seconds)
        check(program, actual, eager())
        del actual
        theirs, own = race(eager, ours)
        found.eager_seconds.append(theirs)
        found.frit_seconds.append(own)
    found.eager_mb, found.frit_mb = peak_megabytes(eager), peak_megabytes(ours)
    return found
