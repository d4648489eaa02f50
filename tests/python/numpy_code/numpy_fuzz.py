"""Runs random NumPy programs compiled, and as they are.

FRIT_FUZZ_SEEDS=first:end[:step] chooses the seeds. A lone number is one seed, whose program is
printed before it runs. The rest of what is printed is for tests/fuzz/campaign.py.
"""

import collections
import os
import re
import sys
import traceback

import numpy as np
from numpy_checks import assert_same, public_class
from numpy_programs import World, generate, strict_casts

import frit

# The limits that a kernel meets, or that concern Python's integers, are errors of other classes.
REFUSAL = re.compile("frit cannot trace|does not fit in 64 bits")
# A view by an index that may be traced, or as another dtype.
RETURNED_AS_COPY = re.compile(r"\[.*\b([vx]\d|held|cell|box|self|table|items)\b|\.view\(")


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
    if not isinstance(error, public_class(expected)) and not is_either:
        raise AssertionError(f"NumPy raises {expected!r}") from error


def check_sharing(program, got, expected, ours, theirs):
    """A result is a view of an argument if NumPy's is, but for those that the manual names."""
    is_copied = any(map(RETURNED_AS_COPY.search, program.statements))
    for result, reference in zip(got, expected, strict=True):
        for argument, original in zip(ours, theirs, strict=True):
            if isinstance(result, np.ndarray) and isinstance(argument, np.ndarray):
                shares, should = (
                    np.shares_memory(result, argument),
                    np.shares_memory(reference, original),
                )
                assert shares == should or (should and is_copied), "the sharing of memory differs"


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
    check_sharing(program, got, expected, ours, theirs)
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
    return counts


def main():
    fields = [int(field) for field in os.environ["FRIT_FUZZ_SEEDS"].split(":")]
    failures = 0
    for seed in range(*fields) if len(fields) > 1 else fields:
        print("seed", seed, flush=True)
        program = generate(seed)
        if len(fields) == 1:
            print(program, flush=True)
        counts = check_program(program)
        failures += counts["failures"]
        print("counts", *(f"{name}={count}" for name, count in counts.items()), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
