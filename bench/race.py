"""Time compilers side by side on the same work, checking their results before and after.

    race.py kernels                                            # frit against eager and Inductor
    race.py kernels --contenders eager,inductor,xla,frit       # XLA too; needs jax
    race.py applied --chart applied.svg                        # other fields, and a chart
    race.py layers --contenders eager,inductor,autotune,frit   # Inductor's max-autotune too
    race.py models --only resnet18 --dynamic
    race.py kernels --contenders frit,frit_dynamic             # symbolic sizes against static ones

Contenders take turns within one process, so a ratio holds on a noisy machine. Peers get their
best ordinary set-up: Inductor freezes weights, and malloc keeps freed blocks, so nobody is timed
on page faults. frit runs with its fallback to PyTorch off. "first call" is cold (empty caches)
and includes PyTorch's own graph capture, which the contender aot_eager shows alone.
"""

import argparse
import copy
import ctypes
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CACHES = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{CACHES.name}/inductor"
os.environ["FRIT_CACHE_DIR"] = f"{CACHES.name}/frit"
os.environ["TORCHINDUCTOR_FREEZING"] = "1"
os.environ["KMP_BLOCKTIME"] = "10"

import applied_workloads  # noqa: E402, F401
import torch  # noqa: E402
from chart import write_chart  # noqa: E402
from torch._inductor.cpu_vec_isa import pick_vec_isa  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from workloads import SUITES, Work, Workload  # noqa: E402

ROUNDS, SECONDS_A_TURN = 7, 0.05
HALF_TOLERANCE = {torch.bfloat16: 2e-2, torch.float16: 2e-3}
FRIT = {"backend": "frit", "options": {"fallback": False, "freeze": True}}
SETTINGS: dict[str, dict[str, Any]] = {
    "frit": FRIT,
    "frit_dynamic": {**FRIT, "dynamic": True},
    "autotune": {"backend": "inductor", "mode": "max-autotune"},
}
Function = Callable[..., Any]
Seconds = dict[str, float]


def keep_freed_memory() -> None:
    trim_threshold, mmap_max = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(mmap_max, 0)


def make(build: Workload, seed: int) -> Work:
    torch.manual_seed(seed)
    function, arguments = build()
    if isinstance(function, torch.nn.Module):  # zero biases and unit norms would hide a dropped op
        for name, tensor in function.state_dict().items():
            if tensor.is_floating_point() and tensor.dim() == 1:
                tensor.add_(torch.rand_like(tensor) * 0.2 - (0 if name.endswith("var") else 0.1))
    return function, arguments


def bind(contender: str, function: Function, arguments: tuple[Any, ...], dynamic: bool) -> Function:
    if contender != "eager":
        settings = {"dynamic": dynamic, **SETTINGS.get(contender, {"backend": contender})}
        function = torch.compile(function, fullgraph=True, **settings)
    return lambda: function(*arguments)


def check(contender: str, actual: Any, expected: Any) -> None:
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not (want.is_floating_point() or want.is_complex()):
            torch.testing.assert_close(got, want)
            continue
        tolerance = HALF_TOLERANCE.get(want.dtype, 1e-4)
        scale = want.abs().float().nan_to_num(0, 0).mean().item()
        torch.testing.assert_close(
            got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True
        )
        if contender.startswith("frit") and want.dtype in HALF_TOLERANCE:
            identical = (got == want).float().mean()
            assert identical > 0.99, "halves must round after each op, as in eager"


def one_turn(run: Function) -> float:
    time.sleep(0.02)  # the last contender's threads stop spinning
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS_A_TURN:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(build: Workload, contenders: list[str], dynamic: bool) -> tuple[Seconds, Seconds]:
    """Seconds for each contender: the median call of its quietest turn, and its first call."""
    torch.compiler.reset()
    function, arguments = make(build, seed=0)
    expected = function(*copy.deepcopy(arguments))
    runs: dict[str, Function] = {}
    first: Seconds = {}
    inputs: dict[str, tuple[Any, ...]] = {}
    for name in contenders:
        own = copy.deepcopy(arguments)
        if name == "xla":
            import xla_twins

            if build.__name__ not in xla_twins.TWINS:
                continue
            runs[name] = xla_twins.bind(build.__name__, own)
        else:
            runs[name], inputs[name] = bind(name, copy.deepcopy(function), own, dynamic), own
        start = time.perf_counter()
        actual = runs[name]()
        first[name] = time.perf_counter() - start
        check(name, xla_twins.to_torch(actual) if name == "xla" else actual, expected)
    rounds = [{name: one_turn(run) for name, run in runs.items()} for _ in range(ROUNDS)]

    _, fresh = make(build, seed=1)  # new values in the same buffers: results and writes must follow
    written = copy.deepcopy(fresh)
    expected = function(*written)
    for name, own in inputs.items():
        for buffer, values in zip(own, fresh, strict=True):
            buffer.copy_(values)
        check(name, (runs[name](), own), (expected, written))
    return {name: min(r[name] for r in rounds) for name in runs}, first


def start_up() -> Work:
    return lambda x: x.cos() + 1, (torch.rand(99),)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES, nargs="?", default="kernels")
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument(
        "--contenders", default="eager,inductor,frit", help="the last is judged against the rest"
    )
    parser.add_argument(
        "--dynamic", action="store_true", help="compile with symbolic sizes (XLA stays static)"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    parser.add_argument("--geomean", type=float, default=0, help="exit 1 below this mean speed-up")
    parser.add_argument(
        "--worst", type=float, default=0, help="exit 1 if any workload is below this"
    )
    options = parser.parse_args()
    options.contenders = options.contenders.split(",")
    options.only = options.only.split(",") if options.only else list(SUITES[options.suite])
    if unknown := [name for name in options.only if name not in SUITES[options.suite]]:
        parser.error(f"{options.suite} has no workload {', '.join(unknown)}")
    if len(options.contenders) < 2:
        parser.error("a race needs at least two contenders")
    if "inductor" in options.contenders and not pick_vec_isa():
        parser.error("Inductor would run scalar code (with conda's PyTorch, preload libsleef.so.3)")
    return options


def main() -> int:
    options = parse_options()
    *peers, judged = contenders = options.contenders
    keep_freed_memory()
    torch.set_grad_enabled(False)
    race(start_up, contenders, dynamic=False)  # so that the first workload does not pay for it

    headings = "".join(f"{name:>19}" for name in contenders)
    print(f"{'ms a call (first call, s)':26}{headings}  vs best peer")
    ratios = {}
    for name in options.only:
        steady, first = race(SUITES[options.suite][name], contenders, options.dynamic)
        ratios[name] = min(steady[peer] for peer in peers if peer in steady) / steady[judged]
        cells = (
            f"{steady[c] * 1e3:11.3f} ({first[c]:5.2f})" if c in steady else " " * 19
            for c in contenders
        )
        print(f"{name:26}{''.join(cells)}{ratios[name]:13.2f}x", flush=True)
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    print(f"{judged}: {mean:.2f}x the best peer (geomean); worst {ratios[worst]:.2f}x on {worst}")
    if options.chart:
        title = f"{options.suite}: {judged} against the best of {', '.join(peers)}"
        write_chart(options.chart, f"{title} ({mean:.2f}x by geometric mean)", ratios)
    return int(mean < options.geomean or ratios[worst] < options.worst)


if __name__ == "__main__":
    sys.exit(main())
