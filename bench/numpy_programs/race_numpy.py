"""Race plain NumPy programs under frit.compile against NumPy and Numba, checking their results.

    race_numpy.py                                # every program
    race_numpy.py 'l*' viterbi                   # names, or patterns of names
    race_numpy.py --contenders numpy,frit        # without Numba
    race_numpy.py --nests                        # the loops of loop_nests.py instead

Every contender runs the same function. Numba gets it under numba.njit, and has a blank where it
refuses it. Each call gets fresh copies of the arguments, which are not timed. A time is the
quickest call, and "first call" is with empty caches.
"""

import argparse
import copy
import ctypes
import fnmatch
import inspect
import os
import statistics
import sys
import time
from typing import Any

os.environ["FRIT_CACHE_MB"] = "0"

import data_analysis  # noqa: F401
import engineering  # noqa: F401
import life_sciences  # noqa: F401
import loop_nests  # noqa: F401
import numpy as np
import physical_sciences  # noqa: F401
from catalog import LOOP_NESTS, PROGRAMS, Function, Program

import frit

ROUNDS = 3
TOLERANCES = {"float32": 1e-4, "float64": 1e-7, "complex128": 1e-7}
Seconds = dict[str, float]


def keep_freed_memory() -> None:
    """Spares the peers the page faults of their temporaries."""
    trim_threshold, mmap_max = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(mmap_max, 0)


def under_numba(function: Function) -> Function:
    import numba

    for name in function.__code__.co_names:
        helper = function.__globals__.get(name)
        if inspect.isfunction(helper) and helper.__module__ == function.__module__:
            numba.extending.register_jitable(helper)
    compiled: Function = numba.njit(function)
    return compiled


CONTENDERS: dict[str, Function] = {
    "numpy": lambda function: function,
    "numba": under_numba,
    "frit": frit.compile,
}


def timed_call(function: Function, arguments: tuple[Any, ...]) -> tuple[float, list[Any]]:
    """The seconds that a call takes, and its results followed by the arguments that it leaves."""
    own = copy.deepcopy(arguments)
    start = time.perf_counter()
    results = function(*own)
    seconds = time.perf_counter() - start
    return seconds, [*(results if isinstance(results, tuple) else [results]), *own]


def check(actual: list[Any], expected: list[Any]) -> None:
    for got, want in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        if tolerance := TOLERANCES.get(want.dtype.name):
            scale = np.abs(np.nan_to_num(want, posinf=0, neginf=0)).mean()
            np.testing.assert_allclose(got, want, tolerance, tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def one_turn(function: Function, arguments: tuple[Any, ...], seconds: float) -> float:
    time.sleep(0.1)  # The last contender's threads stop spinning, which takes OpenBLAS this long.
    times = [timed_call(function, arguments)[0]]
    while sum(times) < seconds:
        times.append(timed_call(function, arguments)[0])
    return min(times)


def race(work: Program, contenders: list[str], seconds: float) -> tuple[Seconds, Seconds]:
    """The quickest and the first call of each contender that takes the program."""
    arguments, fresh = (work.arguments(np.random.default_rng(seed)) for seed in range(2))
    expected, expected_fresh = (timed_call(work.function, a)[1] for a in (arguments, fresh))
    functions, first = {}, {}
    for name in contenders:
        function = CONTENDERS[name](work.function)
        try:
            took, actual = timed_call(function, arguments)
            if name == "frit":
                check(actual, expected)
                check(timed_call(function, fresh)[1], expected_fresh)
        except Exception as error:
            if name == "frit":
                print(f"{work.function.__name__}: {error!r:.300}", file=sys.stderr)
            continue
        functions[name], first[name] = function, took
    rounds = [
        {name: one_turn(function, arguments, seconds) for name, function in functions.items()}
        for _ in range(ROUNDS)
    ]
    return {name: min(turns[name] for turns in rounds) for name in functions}, first


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="the programs to run")
    parser.add_argument("--contenders", default="numpy,numba,frit", help="with numpy and frit")
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of a turn")
    parser.add_argument("--nests", action="store_true", help="race the loops over elements")
    options = parser.parse_args()
    options.programs = LOOP_NESTS if options.nests else PROGRAMS
    options.contenders = options.contenders.split(",")
    if not {"numpy", "frit"} <= set(options.contenders) <= set(CONTENDERS):
        parser.error("the contenders are numpy, frit and, optionally, numba")
    if unknown := [p for p in options.patterns if not fnmatch.filter(options.programs, p)]:
        parser.error(f"no program matches {', '.join(unknown)}")
    return options


def main() -> int:
    options = parse_options()
    keep_freed_memory()
    warm_up = Program(lambda x: np.cos(x) + 1, lambda rng: (rng.random(99),))
    race(warm_up, options.contenders, 0)  # The first program must not pay for loading a compiler.
    names = [n for n in options.programs if any(fnmatch.fnmatch(n, p) for p in options.patterns)]
    headings = "".join(f"{name:>19}" for name in options.contenders)
    print(f"{'ms a call (first call, s)':26}{headings}  vs NumPy  vs best")
    over_numpy, over_best = {}, {}
    for name in names:
        steady, first = race(options.programs[name], options.contenders, options.seconds)
        row = "".join(
            f"{steady[c] * 1e3:11.3f} ({first[c]:5.2f})" if c in steady else " " * 19
            for c in options.contenders
        )
        if ours := steady.pop("frit", None):
            over_numpy[name], over_best[name] = steady["numpy"] / ours, min(steady.values()) / ours
            row += f"{over_numpy[name]:9.2f}x{over_best[name]:8.2f}x"
        print(f"{name:26}{row}", flush=True)
    print(f"frit runs {len(over_best)} of {len(names)} programs with NumPy's results")
    for peer, ratios in [("NumPy", over_numpy), ("the best peer", over_best)] if over_best else []:
        mean, worst = (
            statistics.geometric_mean(ratios.values()),
            min(ratios, key=ratios.__getitem__),
        )
        print(f"{mean:.2f}x {peer} (geomean); worst {ratios[worst]:.2f}x on {worst}")
    return int(not over_best)


if __name__ == "__main__":
    sys.exit(main())
