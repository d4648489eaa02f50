"""Runs random NumPy programs compiled, and as they are. See fuzz_driver.py."""

import collections
import re
import sys
import traceback
from pathlib import Path

import numpy as np
import numpy_nests
import numpy_programs
from numpy_checks import assert_same, public_class
from numpy_programs import World, strict_casts

import frit

# The limits that a kernel meets, or that concern Python's integers, are errors of other classes.
REFUSAL = re.compile("frit cannot trace|does not fit in 64 bits")
# One seed in so many gives a nest of loops. It is prime to the number of vector widths.
SEEDS_PER_NEST = 25


def generate(seed):
    return (numpy_programs if seed % SEEDS_PER_NEST else numpy_nests).generate(seed)


def outcome_of(function, world, arguments):
    try:
        with strict_casts():
            return function(world.self, *arguments), None
    except Exception as error:
        return None, error


def line_of(error):
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in frames if frame.filename == "<program>"), None)


def check_error(error, expected):
    assert error is not None, f"NumPy raises {expected!r}"
    # A trace meets the errors of shapes and dtypes before a kernel meets those of values.
    is_of_values = isinstance(expected, IndexError | ValueError | OverflowError | ZeroDivisionError)
    first_line = line_of(expected) + (not isinstance(expected, IndexError))
    is_either = is_of_values and (line_of(error) or 0) >= first_line
    # Fusion may run the check of an index before that of the number which is stored there.
    if isinstance(error, frit.OutOfRangeError) and "cannot convert float" in str(expected):
        is_either = True
    if not isinstance(error, public_class(expected)) and not is_either:
        raise AssertionError(f"NumPy raises {expected!r}") from error


def check_sharing(got, expected, ours, theirs):
    """A result is a view of an argument if NumPy's is."""
    for result, reference in zip(got, expected, strict=True):
        for argument, original in zip(ours, theirs, strict=True):
            if isinstance(result, np.ndarray) and isinstance(argument, np.ndarray):
                shares, should = (
                    np.shares_memory(result, argument),
                    np.shares_memory(reference, original),
                )
                assert shares == should, "the sharing of memory differs"


def check_call(program, call, candidate, world, reference):
    """Gives the name under which the call counts. Only "calls" lets the program go on."""
    ours, theirs = world.prepare(call), reference.prepare(call)
    expected, expected_error = outcome_of(reference.function, reference, theirs)
    if isinstance(expected_error, RuntimeWarning):
        return "undefined"
    got, error = outcome_of(candidate, world, ours)
    if isinstance(error, frit.TraceError) or REFUSAL.search(str(error)):
        print("refused:", error)
        return "refusals"
    if expected_error is not None:
        check_error(error, expected_error)
        return "shared_errors"
    if error is not None:
        raise error
    for name, result, wanted in zip(program.results, got, expected, strict=True):
        assert_same(result, wanted, name, reference.scales.get(name))
    assert_same(ours, theirs, "the arguments")
    for place in program.state:
        assert_same(world.read(place), reference.read(place), place)
    check_sharing(got, expected, ours, theirs)
    return "calls"


def check_program(program, wrap=frit.compile):
    """Gives counts, and prints any failure."""
    world, reference = World(program), World(program, is_reference=True)
    candidate = wrap(world.function, dynamic=program.dynamic)
    counts = collections.Counter(calls=0, shared_errors=0, refusals=0, undefined=0, failures=0)
    for number, call in enumerate(program.calls):
        try:
            outcome = check_call(program, call, candidate, world, reference)
        except Exception as error:
            outcome = "failures"
            print(f"call {number} fails:", *traceback.format_exception(error, limit=-4))
        counts[outcome] += 1
        if outcome != "calls":
            break
    if counts["calls"] and hasattr(candidate, "stats") and "roll_loops" in candidate.stats().phases:
        is_kept = "prim.for" in candidate.dump("decomposed")
        counts["with_rolled_loops" if is_kept else "with_loops_unrolled_again"] += 1
    return counts


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent))
    from fuzz_driver import run_seeds

    sys.exit(run_seeds(generate, check_program))
