"""Time what a user waits for, beside the peers: first calls, and warm calls that do no work.

    latency.py                  # every table
    latency.py first            # a kernel's first call, through frit.compile and jax.jit
    latency.py kernels models   # first calls through torch.compile, less aot_eager's
    latency.py warm             # the overhead of a call

First calls are cold: every disk cache is off or empty. Each compiler has first been through one
small function, so that no workload pays for imports.
"""

import argparse
import copy
import functools
import gc
import os
import statistics
import tempfile
import time
import timeit
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

CACHES = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = CACHES.name
os.environ["TORCHINDUCTOR_FREEZING"] = "1"
os.environ["FRIT_CACHE_MB"] = "0"

import torch  # noqa: E402
from workloads import SUITES, Work, Workload  # noqa: E402

import frit  # noqa: E402

Function = Callable[..., Any]
BACKENDS: dict[str, dict[str, Any]] = {
    "frit": {"backend": "frit", "options": {"fallback": False, "freeze": True}},
    "aot_eager": {"backend": "aot_eager"},
    "inductor": {"backend": "inductor"},
}
TRIES = 3


def seconds_of(run: Function) -> float:
    # Or a collection of what earlier runs left would be charged to this one.
    gc.collect()
    gc.freeze()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def print_ratios(rows: Iterable[tuple[str, float, float]], heading: str, peer: str) -> None:
    print(f"\n{heading:44}{peer:>10}{'frit':>10}{'ratio':>10}")
    ratios = {}
    for name, theirs, ours in rows:
        ratios[name] = ours / theirs
        print(f"{name:44}{theirs * 1e3:10.1f}{ours * 1e3:10.1f}{ratios[name]:10.3f}", flush=True)
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        print(
            f"median {statistics.median(ratios.values()):.3f}; worst {ratios[worst]:.3f}, {worst}"
        )


def start_up() -> Work:
    return lambda x: x.cos() + 1, (torch.rand(99),)


def with_frits_ops(function: Any) -> Function:
    """The same code, in which `torch` and `F` name frit."""

    def convert(value: Any) -> Any:
        return with_frits_ops(value) if isinstance(value, types.FunctionType) else value

    names = {**function.__globals__, "torch": frit, "F": frit}
    cells = tuple(
        types.CellType(convert(each.cell_contents)) for each in function.__closure__ or ()
    )
    return types.FunctionType(function.__code__, names, closure=cells)


def first_calls(workloads: Mapping[str, Workload]) -> None:
    import jax
    import xla_twins

    def time_both(name: str) -> tuple[str, float, float]:
        function, arguments = workloads[name]()
        function = with_frits_ops(function)
        theirs, ours = [], []
        for _ in range(TRIES):
            jax.clear_caches()
            theirs.append(seconds_of(xla_twins.bind(name, arguments)))
            ours.append(seconds_of(lambda: frit.compile(function)(*arguments)))
        return name, min(theirs), min(ours)

    names = [name for name in workloads if name in xla_twins.TWINS]
    print_ratios(map(time_both, names), "first call, ms", "jax.jit")


def first_torch_call(backend: str, work: Work) -> float:
    torch.compiler.reset()
    function, arguments = copy.deepcopy(work)
    compiled = torch.compile(function, fullgraph=True, dynamic=False, **BACKENDS[backend])
    return seconds_of(lambda: compiled(*arguments))


def first_torch_calls(workloads: Mapping[str, Workload]) -> None:
    def time_both(name: str) -> tuple[str, float, float]:
        work = workloads[name]()
        # The first capture fills PyTorch's own caches, for all three alike.
        capture = min(first_torch_call("aot_eager", work) for _ in range(TRIES))
        ours = first_torch_call("frit", work)
        return name, first_torch_call("inductor", work) - capture, ours - capture

    for backend in BACKENDS:
        first_torch_call(backend, start_up())
    heading = "first torch.compile call less aot_eager's, ms"
    print_ratios(map(time_both, workloads), heading, "Inductor")


def print_call_times(heading: str, calls: Mapping[str, Function], count: int) -> None:
    """The first call is the peer's."""
    for call in calls.values():
        call()
    turns = [[timeit.timeit(call, number=count) for call in calls.values()] for _ in range(9)]
    best = [min(times) / count for times in zip(*turns, strict=True)]
    print(f"\n{heading:44}{'us':>10}{'ratio':>10}")
    for name, seconds in zip(calls, best, strict=True):
        print(f"{name:44}{seconds * 1e6:10.2f}{seconds / best[0]:10.3f}", flush=True)


class Scales(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__()
        self.scales = torch.nn.ParameterList(torch.rand(8) for _ in range(count))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for scale in self.scales:
            x = x * scale
        return x


def reading_attributes(values: Sequence[Any]) -> Function:
    """A compiled method of an object with these attributes, which reads them all."""

    class Holder:
        @frit.compile
        def run(self, x: Any) -> Any:
            for name in names.split():
                getattr(self, name)
            return x + 1

    holder, names = Holder(), " ".join(f"a{index}" for index in range(len(values)))
    vars(holder).update(zip(names.split(), values, strict=True))
    return functools.partial(holder.run, frit.ones(8).numpy())


def state_calls() -> None:
    kinds: dict[str, Sequence[Any]] = {
        "none": [],
        "200 strings": [str(index) for index in range(200)],
        "200 integers": range(200),
        "200 floats": [index / 2 for index in range(200)],
        "200 NumPy arrays": [frit.ones(8).numpy() for _ in range(200)],
    }
    calls = {name: reading_attributes(values) for name, values in kinds.items()}
    print_call_times("warm call that reads attributes", calls, 3000)


def warm_calls() -> None:
    import jax

    def tiny(x: Any, y: Any) -> Any:
        return (x * y + 1) * x

    pair = torch.rand(8), torch.rand(8)
    arrays = [tensor.numpy() for tensor in pair]
    jitted, compiled = jax.jit(tiny), frit.compile(tiny)
    x, y = map(jax.numpy.asarray, arrays)
    calls: dict[str, Function] = {
        "jax.jit": lambda: jitted(x, y).block_until_ready(),
        "jax.jit, not waiting for the result": functools.partial(jitted, x, y),
        "NumPy": functools.partial(tiny, *arrays),
        "frit.compile, on frit tensors": functools.partial(compiled, *map(frit.as_tensor, pair)),
        "frit.compile, on NumPy arrays": functools.partial(compiled, *arrays),
        "frit.compile, on torch tensors": functools.partial(compiled, *pair),
    }
    print_call_times("warm call of (x*y+1)*x on 8 floats", calls, 3000)

    works: dict[str, Work] = {
        "the same": (tiny, pair),
        "100 parameters": (Scales(100), pair[:1]),
    }
    for name, (function, arguments) in works.items():
        torch.compiler.reset()
        calls = {
            backend: functools.partial(torch.compile(function, **BACKENDS[backend]), *arguments)
            for backend in ("inductor", "frit")
        }
        print_call_times(f"{name}, through torch.compile", calls, 300)


def main() -> None:
    tables = ["first", "kernels", "models", "warm"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(tables)}")
    parser.add_argument("--only", help="workloads, separated by commas")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)}")

    def chosen(suite: str) -> dict[str, Workload]:
        names = options.only.split(",") if options.only else SUITES[suite]
        return {name: build for name, build in SUITES[suite].items() if name in names}

    torch.set_grad_enabled(False)
    for table in options.tables or tables:
        if table == "warm":
            warm_calls()
            state_calls()
        elif table == "first":
            first_calls(chosen("kernels"))
        else:
            first_torch_calls(chosen(table))


if __name__ == "__main__":
    main()
