"""Race frit against PyTorch's eager mode and Inductor on a GPU, at sizes far past its L2 cache.

The suites are models (a bf16 transformer and its training step), symbolic (code that was compiled
from a tiny first call), bf16 and kernels. Every result is checked against eager. A call's traffic
is what it must read and write once; "of copy" sets frit's traffic a second against that of a plain
copy of as many bytes.
"""

import argparse
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable

# It sets the environment in which PyTorch is to be imported.
import race  # isort: skip  # noqa: F401
import torch
from gpu_contests import CONTESTS, Contest, Run

CONTENDERS = ("eager", "inductor", "frit")
ROUNDS, CALLS_A_TURN = 5, 10
Seconds = dict[str, float]


def one_turn(run: Run, device: torch.device) -> float:
    """Seconds a call. The first is not timed: it lets the host get ahead of the GPU."""
    run()
    if device.type == "cpu":
        started = time.perf_counter()
        for _ in range(CALLS_A_TURN):
            run()
        return (time.perf_counter() - started) / CALLS_A_TURN
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(CALLS_A_TURN):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS_A_TURN


def measure(
    name: str, build: Callable[[float], Contest], options: argparse.Namespace
) -> tuple[Seconds, int]:
    """Seconds for a copy and for each contender that is right, and the traffic in bytes."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with options.device:
        contest = build(options.megabytes * 1e6)
    runs: dict[str, Run] = {}
    if contest.traffic:
        source, target = (torch.ones(contest.traffic // 8, device=options.device) for _ in range(2))
        runs["copy"] = lambda: target.copy_(source)
    for contender in options.contenders:
        try:
            runs[contender] = contest.enter(contender)
        except Exception as error:
            print(f"{name}: {contender} FAILED: {str(error)[:600]}", flush=True)
    turns = [
        {key: one_turn(run, options.device) for key, run in runs.items()} for _ in range(ROUNDS)
    ]
    return {key: statistics.median(turn[key] for turn in turns) for key in runs}, contest.traffic


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CONTESTS, *itertools.chain(*CONTESTS.values())]
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--megabytes", type=float, default=500, help="of arguments, at least")
    parser.add_argument("--only", nargs="+", choices=names, metavar="SUITE_OR_WORKLOAD")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    options = parser.parse_args()
    if options.device.type != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if not 0 < options.megabytes < math.inf:
        parser.error("--megabytes must be positive")
    return options


def chosen(only: list[str] | None) -> list[tuple[str, str]]:
    """Suites and their workloads. They take turns, so that all have results if time runs out."""
    each_suite = (
        [(suite, name) for name in names if only is None or suite in only or name in only]
        for suite, names in CONTESTS.items()
    )
    return [pair for turn in itertools.zip_longest(*each_suite) for pair in turn if pair]


def row_of(seconds: Seconds, traffic: int, contenders: list[str]) -> str:
    cells = "".join(f"{seconds.get(each, math.nan) * 1e3:10.3f}" for each in contenders)
    if not traffic:
        return cells
    rate, share = traffic / seconds["copy"] / 1e9, seconds["copy"] / seconds.get("frit", math.nan)
    return f"{cells}{traffic / 1e6:7.0f}{rate:11.0f}{share:9.0%}"


def summarise(suite: str, measured: list[Seconds]) -> None:
    ours = [seconds for seconds in measured if "frit" in seconds]
    for peer in CONTENDERS[:-1]:
        if ratios := [each[peer] / each["frit"] for each in ours if peer in each]:
            mean, worst = statistics.geometric_mean(ratios), min(ratios)
            print(f"{suite}: {mean:.2f}x {peer} (geomean of {len(ratios)}); worst {worst:.2f}x")
    if shares := [each["copy"] / each["frit"] for each in ours if "copy" in each]:
        reaching = f"{sum(share >= 0.85 for share in shares)} of {len(shares)} reach 85%"
        print(f"{suite}: {statistics.median(shares):.0%} of copy bandwidth (median); {reaching}")


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    torch.set_grad_enabled(False)
    if options.device.type != "cpu":
        torch.cuda.set_device(options.device.index or 0)
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    headings = "".join(f"{name:>10}" for name in options.contenders)
    print(f"{'ms a call':30}{headings}{'MB':>7}{'copy GB/s':>11}{'of copy':>9}")
    measured: dict[str, list[Seconds]] = {suite: [] for suite in CONTESTS}
    for suite, name in chosen(options.only):
        if time.monotonic() > deadline:
            print(f"{suite:9}{name:21}out of time")
            measured[suite].append({})
            continue
        seconds, traffic = measure(name, CONTESTS[suite][name], options)
        measured[suite].append(seconds)
        print(f"{suite:9}{name:21}{row_of(seconds, traffic, options.contenders)}", flush=True)
    for suite, rows in measured.items():
        summarise(suite, rows)
    has_failed = any("frit" not in seconds for seconds in itertools.chain(*measured.values()))
    return int(has_failed and "frit" in options.contenders)


if __name__ == "__main__":
    sys.exit(main())
