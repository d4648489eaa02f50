"""Runs clang-tidy on C++ sources, with the flags of a finished build.

Half of clang-tidy's time would go to parsing the same headers again. So the sources that have the
same flags share a precompiled header, of what most of them include. Its code is still checked.
"""

import argparse
import collections
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FEWEST_TO_SHARE = 4

Flags = tuple[str, ...]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def flags_by_source(build: Path) -> dict[Path, Flags]:
    """The build is GCC's, so clang is told where that keeps omp.h, and not of its options."""
    includes = output_of("g++", "-print-file-name=include").strip()
    found: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [word for word in words[1 : words.index("-o")] if word != "-fpch-preprocess"]
        found.setdefault(Path(entry["file"]), (*flags, f"-idirafter{includes}", "-Wno-ignored-gch"))
    return found


def headers_by_source(build: Path) -> dict[Path, list[Path]]:
    """Of the project's own headers, those that each source includes at any depth."""
    found = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        names = [line.strip() for line in record.splitlines()[1:]]
        paths = [(build / name).resolve() for name in names if not name.startswith("/usr/")]
        own = [path for path in paths if path.is_relative_to(ROOT)]
        own = [path for path in own if not path.is_relative_to(build)]
        for source in (path for path in own if path.suffix == ".cpp"):
            found[source] = [path for path in own if path.suffix == ".h"]
    return found


def precompiled(flags: Flags, includes: list[list[Path]], header: Path) -> Flags:
    """The flags, with a precompiled header of what at least half of the lists have."""
    if len(includes) < FEWEST_TO_SHARE:
        return flags
    counts = collections.Counter(path for paths in includes for path in dict.fromkeys(paths))
    common = [path for path, count in counts.items() if 2 * count >= len(includes)]
    if "-include" in flags:
        at = flags.index("-include")
        common.insert(0, Path(flags[at + 1]))
        flags = flags[:at] + flags[at + 2 :]
    header.write_text("".join(f'#include "{path}"\n' for path in common))
    result = header.with_suffix(".pch")
    options = ["-x", "c++-header", "-fpch-instantiate-templates"]
    output_of("clang++-22", *flags, *options, header, "-o", result)
    return (*flags, "-include-pch", str(result))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("sources", type=lambda text: Path(text).resolve(), nargs="+")
    options = parser.parse_args()

    flags, headers = flags_by_source(options.build), headers_by_source(options.build)
    groups = collections.defaultdict(list)
    for source in options.sources:
        groups[flags.get(source)].append(source)
    # For a source that this build leaves out, clang-tidy borrows the flags of a neighbour.
    borrowed = [f"--extra-arg={flag}" for flag in next(iter(flags.values()))[-2:]]
    commands = [[each, "-p", options.build, *borrowed] for each in groups.pop(None, [])]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        paths = [Path(folder, f"group{index}.h") for index in range(len(groups))]
        includes = [[headers.get(each, []) for each in group] for group in groups.values()]
        shared = pool.map(precompiled, groups, includes, paths)
        for group, given in zip(groups.values(), shared, strict=True):
            commands += [[source, "--", *given] for source in group]
        runs = pool.map(lambda each: subprocess.run(["clang-tidy-22", "--quiet", *each]), commands)
        failures = sum(run.returncode != 0 for run in runs)
    print(f"clang-tidy passed {len(commands) - failures} of {len(commands)} files")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
