"""Runs the programs of fuzz.py through `frit.compile` or `frit.export`. See fuzz_driver.py."""

import argparse
import collections
import dataclasses
import functools
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from fuzz import check_values
from random_programs import function_of, generate

import frit


def aliasing(tensors):
    """A returned view may have a storage object of its own, over a part of the same memory."""
    storages = [each.untyped_storage() for each in tensors if each.numel() > 0]
    spans = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]
    return [
        next(at for at, (start, end) in enumerate(spans) if start < own_end and own_start < end)
        for own_start, own_end in spans
    ]


def through_compile(program, counts):
    compiled = frit.compile(function_of(program.source()), dynamic=bool(program.dynamic))
    for call in program.calls:
        try:
            got, expected = check_values(program, call, compiled)
        except frit.Error:
            counts["refusals"] += 1
            return
        assert aliasing(got.tensors()) == aliasing(expected.tensors()), "the aliasing differs"
        counts["calls"] += 1


def exported(program):
    """The model for the first call. None if frit or PyTorch refuses to export the program."""
    first = program.calls[0]
    inputs = (*first.arguments()[0], first.n, first.s)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.frit"
        try:
            frit.export(function_of(program.source()), inputs, path, dynamic=bool(program.dynamic))
        except (frit.Error, RuntimeError, IndexError):
            return None
        return frit.load(path)


def through_export(program, counts):
    """A model must serve each call that passes its guards, as the first does unless it overlaps."""
    if (model := exported(program)) is None:
        counts["refusals"] += 1
        return
    first = program.calls[0]
    for call in program.calls:
        try:
            check_values(program, dataclasses.replace(call, s=first.s), model)
            counts["calls"] += 1
        except (frit.ArgumentError, frit.ShapeError) as error:
            if call is first and "needs it to be apart" not in str(error):
                raise
            counts["refusals"] += 1


ROUTES = {"compile": through_compile, "export": through_export}


def check_program(route, program):
    """Gives counts, and prints any failure."""
    for call in program.calls:
        call.needs_gradients = False
    counts = collections.Counter(calls=0, refusals=0, failures=0)
    try:
        with warnings.catch_warnings(action="ignore"):
            ROUTES[route](program, counts)
    except Exception as error:
        counts["failures"] += 1
        print(f"after {counts['calls']} calls:", *traceback.format_exception(error, limit=-2))
    return counts


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent))
    from fuzz_driver import run_seeds

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=ROUTES)
    sys.exit(run_seeds(generate, functools.partial(check_program, parser.parse_args().route)))
