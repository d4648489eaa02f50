"""Race the `kernels` workloads on a GPU, scaled far past its L2 cache.

Every result is checked against eager. A call's traffic is what it must read and write once; "of
copy" sets frit's traffic a second against that of a plain copy of as many bytes.
"""

import argparse
import copy
import math
import statistics
import sys
import time
from collections.abc import Callable

# It sets the environment in which PyTorch is to be imported.
import race  # isort: skip
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from workloads import SUITES, Work

CONTENDERS = ("eager", "inductor", "frit")
ROUNDS, CALLS_A_TURN = 5, 10
# It does hundreds of operations for each byte, and eager stores all their results.
BOUND_BY_ARITHMETIC = "nearest_centre"
Run = Callable[[], object]


def bytes_in(tree: object) -> int:
    return sum(tensor.nbytes for tensor in tree_leaves(tree))


def enlarged(name: str, least_bytes: float) -> Work:
    """Joins draws of the workload's arguments along the batch. Those with no batch are kept."""
    build = SUITES["kernels"][name]
    function, first = build()
    if name == BOUND_BY_ARITHMETIC:
        least_bytes /= 32
    count = math.ceil(least_bytes / bytes_in(first))
    if name == "transposed_add":
        side = round(len(first[0]) * math.sqrt(count))
        return function, (torch.randn(side, side), torch.randn(side, side))
    if name == "embed_and_pool":
        table, ids, _ = first
        batch = math.ceil(least_bytes / (ids.shape[1] * table[0].nbytes))
        table = torch.randn(len(table) * count, table.shape[1])
        ids = torch.randint(len(table), (batch, ids.shape[1]))
        return function, (table, ids, torch.rand(ids.shape).round())
    draws = zip(*(build()[1] for _ in range(count)), strict=True)
    arguments = [torch.cat(each) if len(each[0]) == len(first[0]) else each[0] for each in draws]
    if name == BOUND_BY_ARITHMETIC:  # Exact sums, or rounding would decide near ties.
        arguments = [(each * 64).round() / 64 for each in arguments]
    return function, tuple(arguments)


def traffic_of(
    name: str, before: tuple[Tensor, ...], after: tuple[Tensor, ...], results: object
) -> int:
    read = bytes_in(before)
    if name == "embed_and_pool":
        table, ids, _ = before
        read += ids.numel() * table[0].nbytes - table.nbytes
    written = [new for old, new in zip(before, after, strict=True) if not torch.equal(old, new)]
    fresh = [each for each in tree_leaves(results) if all(each is not one for one in written)]
    return read + bytes_in(written) + bytes_in(fresh)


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


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, float], int]:
    """Seconds for a copy and for each contender that is right, and the traffic in bytes."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with options.device:
        function, arguments = enlarged(name, options.megabytes * 1e6)
    written = copy.deepcopy(arguments)
    expected = function(*written)
    traffic = traffic_of(name, arguments, written, expected)
    source, target = (torch.ones(traffic // 8, device=options.device) for _ in range(2))
    runs: dict[str, Run] = {"copy": lambda: target.copy_(source)}
    for contender in options.contenders:
        own = copy.deepcopy(arguments)
        run = race.bind(contender, function, own, dynamic=False)
        try:
            race.check(contender, (run(), own), (expected, written))
        except Exception as error:
            print(f"{name}: {contender} FAILED: {str(error)[:600]}", flush=True)
        else:
            runs[contender] = run
    turns = [
        {key: one_turn(run, options.device) for key, run in runs.items()} for _ in range(ROUNDS)
    ]
    return {key: statistics.median(turn[key] for turn in turns) for key in runs}, traffic


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--megabytes", type=float, default=500, help="of arguments, at least")
    parser.add_argument("--only", nargs="+", choices=SUITES["kernels"], metavar="WORKLOAD")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    options = parser.parse_args()
    if options.device.type != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if not 0 < options.megabytes < math.inf:
        parser.error("--megabytes must be positive")
    return options


def summarise(measured: dict[str, dict[str, float]]) -> None:
    ours = {name: seconds for name, seconds in measured.items() if "frit" in seconds}
    for peer in CONTENDERS[:-1]:
        if ratios := [each[peer] / each["frit"] for each in ours.values() if peer in each]:
            mean = statistics.geometric_mean(ratios)
            print(f"frit: {mean:.2f}x {peer} (geomean of {len(ratios)}); worst {min(ratios):.2f}x")
    ours.pop(BOUND_BY_ARITHMETIC, None)
    if shares := [each["copy"] / each["frit"] for each in ours.values()]:
        reaching = sum(share >= 0.85 for share in shares)
        median = statistics.median(shares)
        print(
            f"frit: {median:.0%} of copy bandwidth (median); {reaching} of {len(shares)} reach 85%"
        )


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    torch.set_grad_enabled(False)
    if options.device.type != "cpu":
        torch.cuda.set_device(options.device.index or 0)
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    headings = "".join(f"{name:>10}" for name in options.contenders)
    print(f"{'ms a call':18}{'MB':>7}{headings}{'copy GB/s':>11}{'of copy':>9}")
    names = options.only or list(SUITES["kernels"])
    measured = {}
    for name in names:
        if time.monotonic() > deadline:
            print(f"{name}: out of time")
            continue
        seconds, traffic = measure(name, options)
        measured[name] = seconds
        cells = "".join(f"{seconds.get(c, math.nan) * 1e3:10.3f}" for c in options.contenders)
        rate, share = (
            traffic / seconds["copy"] / 1e9,
            seconds["copy"] / seconds.get("frit", math.nan),
        )
        print(f"{name:18}{traffic / 1e6:7.0f}{cells}{rate:11.0f}{share:9.0%}", flush=True)
    summarise(measured)
    has_failed = any("frit" not in measured.get(name, {}) for name in names)
    return int(has_failed and "frit" in options.contenders)


if __name__ == "__main__":
    sys.exit(main())
