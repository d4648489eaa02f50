"""Look for programs that compiling makes slower, larger or slow to start than PyTorch's eager mode.

    survey.py                                   # every program, on one thread and on all
    survey.py scatters 'sorts/top_*' '*+grad'   # families, or patterns of names
    survey.py --json small.json
    survey.py --scale 10 --against small.json   # whether costs grow faster than the job

A name ends in +grad if the program includes its backward pass, and in +sym if its sizes are
symbolic. frit runs through torch.compile with its fallback off, and its results are checked.
The times are each side's quickest call, and the ratios are frit's time over eager's. The verdict
allows frit what torch.compile adds to a call with any backend, as measured at the start. A compile
is the first call with empty caches, so it includes PyTorch's own graph capture. Memory is how far
one call raises the resident set.
"""

import argparse
import dataclasses
import fnmatch
import json
import os
import statistics
import sys
from pathlib import Path

os.environ["FRIT_CACHE_MB"] = "0"

import elementwise_programs  # noqa: F401
import index_programs  # noqa: F401
import layer_programs  # noqa: F401
import reduction_programs  # noqa: F401
import scientific_programs  # noqa: F401
import torch
from measure import Measurement, capture_seconds, keep_freed_memory, measure
from program import FAMILIES, Program, case, real

SLOW_RATIO, SLOW_SHARE, CLIFF_RATIO = 1.25, 0.03, 3
LONGEST_COMPILE_SECONDS = 2
MEMORY_RATIO = 2
# Memory comes in huge pages, and a small program may touch one more or less of them.
MEMORY_SLACK_MB = 4
# Data that outgrows a cache costs more for each element, by up to this factor.
GROWTH_SLACK = 3


def all_programs(scale: int) -> list[Program]:
    return [
        dataclasses.replace(program, name=f"{name}/{program.name}")
        for name, family in FAMILIES.items()
        for variants in family(scale)
        for program in variants
    ]


def is_chosen(program: Program, patterns: list[str]) -> bool:
    names = program.name, program.name.partition("/")[0]
    return any(fnmatch.filter(names, pattern) for pattern in patterns)


def faults_of(found: Measurement, smaller: Measurement | None, scale: int) -> list[str]:
    faults = {
        "cliff": found.ratio >= CLIFF_RATIO,
        "compile": found.compile_seconds > LONGEST_COMPILE_SECONDS,
        "memory": found.frit_mb > MEMORY_RATIO * found.eager_mb + MEMORY_SLACK_MB,
    }
    if smaller is not None:
        job = max(scale, found.eager_seconds[0] / smaller.eager_seconds[0])
        faults["time-growth"] = found.frit_seconds[0] > GROWTH_SLACK * job * smaller.frit_seconds[0]
        faults["memory-growth"] = found.frit_mb > scale * (smaller.frit_mb + MEMORY_SLACK_MB)
    return [name for name, is_found in faults.items() if is_found]


def heading(thread_counts: list[int]) -> str:
    times = "".join(f"{f'eager/{count}, ms':>14}{'frit':>8}{'ratio':>7}" for count in thread_counts)
    return f"{'':44}{times}{'compile, s':>12}{'eager, MB':>11}{'frit':>6}"


def row(name: str, found: Measurement) -> str:
    times = "".join(
        f"{eager * 1e3:14.3f}{ours * 1e3:8.3f}{ours / eager:7.2f}"
        for eager, ours in zip(found.eager_seconds, found.frit_seconds, strict=True)
    )
    return (
        f"{name:44}{times}{found.compile_seconds:12.2f}{found.eager_mb:11.1f}{found.frit_mb:6.1f}"
    )


def summarise(found: dict[str, Measurement], faults: dict[str, list[str]]) -> bool:
    """Prints the worst programs, and says whether the survey as a whole passes."""
    slow = [name for name in found if found[name].ratio > SLOW_RATIO]
    print("\nSlow or faulty:")
    for name in sorted({*slow, *faults} & found.keys(), key=lambda name: -found[name].ratio):
        print(row(name, found[name]), *faults.get(name, []))
    for name in faults.keys() - found.keys():
        print(f"{name:44}", *faults[name])
    count = len(found.keys() | faults.keys())
    mean = statistics.geometric_mean([each.ratio for each in found.values()] or [1])
    print(f"\n{count} programs take {mean:.2f} of eager's time, by geometric mean.")
    print(f"{len(slow)} ({len(slow) / count:.1%}) take over {SLOW_RATIO} times as long.")
    print(f"{len(faults)} have a fault.")
    return not faults and len(slow) <= SLOW_SHARE * count


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help=", ".join(FAMILIES))
    parser.add_argument("--list", action="store_true", help="only print the programs' names")
    parser.add_argument("--scale", type=int, default=1, help="multiply the sizes")
    parser.add_argument(
        "--threads",
        type=lambda text: [int(count) for count in text.split(",")],
        default=sorted({1, torch.get_num_threads()}),
        help="counts, separated by commas",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the measurements")
    parser.add_argument("--against", type=Path, metavar="FILE", help="those of a run at scale 1")
    options = parser.parse_args()
    options.programs = [p for p in all_programs(options.scale) if is_chosen(p, options.patterns)]
    if not options.programs:
        parser.error(f"no program matches {' '.join(options.patterns)}")
    return options


def main() -> int:
    options = parse_options()
    if options.list:
        print(*(program.name for program in options.programs), sep="\n")
        return 0
    saved = json.loads(options.against.read_text()) if options.against else {}
    smaller = {name: Measurement(**fields) for name, fields in saved.items()}
    keep_freed_memory()
    # The first program would otherwise pay for the imports of every compile.
    measure(case("start", torch.cos, real(99), also="grad+sym")[1], options.threads[:1])
    allowances = {has_backward: capture_seconds(has_backward) for has_backward in (False, True)}
    print(
        "torch.compile adds {:.0f} us to a call, and {:.0f} us with a backward pass.".format(
            *(seconds * 1e6 for seconds in allowances.values())
        )
    )

    print(heading(options.threads))
    found: dict[str, Measurement] = {}
    faults: dict[str, list[str]] = {}
    for program in options.programs:
        name = program.name
        try:
            found[name] = measure(program, options.threads)
        except Exception as error:
            faults[name] = [f"{type(error).__name__}:", *str(error).splitlines()[:4]]
            print(f"{name:44}", *faults[name], flush=True)
            continue
        found[name].capture_seconds = allowances[program.has_backward]
        if own := faults_of(found[name], smaller.get(name), options.scale):
            faults[name] = own
        print(row(name, found[name]), *own, flush=True)
    if options.json:
        fields = {name: dataclasses.asdict(each) for name, each in found.items()}
        options.json.write_text(json.dumps(fields, indent=1))
    return 0 if summarise(found, faults) else 1


if __name__ == "__main__":
    sys.exit(main())
