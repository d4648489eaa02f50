"""Race frit against PyTorch's eager mode and Inductor on a GPU.

The suites models (bf16 networks and a training step), symbolic (code that was compiled from a tiny
first call), bf16, kernels and applied have sizes far past the L2 cache. The suite small has layers
and networks at the CPU's sizes, where the host's work for each launch counts most. Every result is
checked against eager. A call's traffic is what it must read and write once; "of copy" sets frit's
traffic a second against that of a plain copy of as many bytes.
"""

import argparse
import contextlib
import itertools
import math
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock

# Importing Inductor asks whether there is a GPU, and a process that has asked CUDA cannot fork.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

# It sets the environment in which PyTorch is to be imported.
import race  # isort: skip  # noqa: F401
import torch
import torch._inductor.compile_fx  # Imported once, before the processes fork.
from gpu_contests import CONTESTS, Run

CONTENDERS = ("eager", "inductor", "frit")
ROUNDS, CALLS_A_TURN = 5, 10
# A call that takes longer than this is timed only once.
SLOW_SECONDS = 0.05
Seconds = dict[str, float]
# A suite, and one of its workloads.
Entry = tuple[str, str]


def one_turn(run: Run, device: torch.device, calls: int) -> float:
    """Seconds a call. The first is not timed: it lets the host get ahead of the GPU."""
    run()
    if device.type == "cpu":
        started = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - started) / calls
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(calls):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def compile_all(entry: Entry, options: argparse.Namespace) -> tuple[dict[str, Run], int]:
    """A call for each contender that is right, and the traffic in bytes."""
    suite, name = entry
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    with options.device:
        contest = CONTESTS[suite][name](options.megabytes * 1e6)
    runs: dict[str, Run] = {}
    for contender in options.contenders:
        torch.cuda.empty_cache()  # The other processes need the memory.
        try:
            runs[contender] = contest.enter(contender)
        except Exception as error:
            print(f"{name}: {contender} FAILED: {str(error)[:600]}", flush=True)
    return runs, contest.traffic


def kernels_of(title: str, run: Run, gpu: Lock) -> str:
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile, gpu:
        for _ in range(CALLS_A_TURN):
            run()
        torch.cuda.synchronize()
    kernels = [
        (each.device_time_total / CALLS_A_TURN, each.count / CALLS_A_TURN, each.key)
        for each in profile.key_averages()
        if each.device_time_total > 0
    ]
    lines = [f"  {title}: {sum(kernel[0] for kernel in kernels):.1f} us in kernels"]
    for microseconds, count, name in sorted(kernels, reverse=True):
        lines.append(f"  {microseconds:10.1f} us {count:5.0f} x {name[:100]}")
    return "\n".join(lines)


def time_all(runs: dict[str, Run], traffic: int, device: torch.device) -> Seconds:
    if traffic:
        source, target = (torch.ones(traffic // 8, device=device) for _ in range(2))
        runs = {**runs, "copy": lambda: target.copy_(source)}
    once = {key: one_turn(run, device, 1) for key, run in runs.items()}
    quick = [key for key in runs if once[key] < SLOW_SECONDS]
    turns = [
        {key: one_turn(runs[key], device, CALLS_A_TURN) for key in quick} for _ in range(ROUNDS)
    ]
    return once | {key: statistics.median(turn[key] for turn in turns) for key in quick}


def compete(entry: Entry, options: argparse.Namespace, referee: Connection, gpu: Lock) -> None:
    """Compiles, and then waits to have the machine to itself."""
    if options.device.type != "cpu":
        torch.cuda.set_device(options.device.index or 0)
    runs, traffic = compile_all(entry, options)
    torch.cuda.empty_cache()
    referee.send("compiled")
    referee.recv()
    referee.send((time_all(runs, traffic, options.device), traffic))
    torch.cuda.empty_cache()
    referee.recv()
    for contender in runs.keys() & options.profile:
        print(kernels_of(f"{entry[1]}, {contender}", runs[contender], gpu), flush=True)


def heat(entries: list[Entry], options: argparse.Namespace) -> list[tuple[Seconds, int]]:
    """Compiling takes nearly all the time, so each workload does it in a process of its own."""
    forks = multiprocessing.get_context("fork")
    gpu = forks.Lock()
    processes, pipes = [], []
    for entry in entries:
        ours, theirs = forks.Pipe()
        processes.append(forks.Process(target=compete, args=(entry, options, theirs, gpu)))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)
    for pipe in pipes:
        pipe.poll(None)
    outcomes = {}
    for pipe in pipes:
        with contextlib.suppress(EOFError):  # The process has died, and has said why.
            pipe.recv()
            pipe.send("time")
            outcomes[pipe] = pipe.recv()
    for pipe in outcomes:
        pipe.send("profile")
    for process in processes:
        process.join()
    return [outcomes.get(pipe, ({}, 0)) for pipe in pipes]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CONTESTS, *itertools.chain(*CONTESTS.values())]
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--megabytes", type=float, default=500, help="of arguments, at least")
    parser.add_argument("--only", nargs="+", choices=names, metavar="SUITE_OR_WORKLOAD")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    parser.add_argument("--jobs", type=int, default=8, help="workloads that compile at once")
    parser.add_argument(
        "--profile", nargs="+", choices=CONTENDERS, default=[], help="list their kernels' times"
    )
    options = parser.parse_args()
    if options.device.type != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if not 0 < options.megabytes < math.inf:
        parser.error("--megabytes must be positive")
    if options.jobs < 1:
        parser.error("--jobs must be positive")
    return options


def chosen(only: list[str] | None) -> list[Entry]:
    return [
        (suite, name)
        for suite, names in CONTESTS.items()
        for name in names
        if only is None or suite in only or name in only
    ]


def row_of(seconds: Seconds, traffic: int, contenders: list[str]) -> str:
    cells = "".join(f"{seconds.get(each, math.nan) * 1e3:10.3f}" for each in contenders)
    if "copy" not in seconds:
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
    headings = "".join(f"{name:>10}" for name in options.contenders)
    print(f"{'ms a call':34}{headings}{'MB':>7}{'copy GB/s':>11}{'of copy':>9}", flush=True)
    measured: dict[str, list[Seconds]] = {suite: [] for suite in CONTESTS}
    waiting = chosen(options.only)
    while waiting and time.monotonic() < deadline:
        entries, waiting = waiting[: options.jobs], waiting[options.jobs :]
        for (suite, name), (seconds, traffic) in zip(entries, heat(entries, options), strict=True):
            measured[suite].append(seconds)
            print(f"{suite:9}{name:25}{row_of(seconds, traffic, options.contenders)}", flush=True)
    for suite, name in waiting:
        print(f"{suite:9}{name:25}out of time")
        measured[suite].append({})
    if options.device.type != "cpu":
        print(f"{torch.cuda.get_device_name(options.device)}, PyTorch {torch.__version__}")
    for suite, rows in measured.items():
        summarise(suite, rows)
    has_failed = any("frit" not in seconds for seconds in itertools.chain(*measured.values()))
    return int(has_failed and "frit" in options.contenders)


if __name__ == "__main__":
    sys.exit(main())
