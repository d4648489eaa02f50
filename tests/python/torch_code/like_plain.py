"""Compares a function under `frit.compile` with the plain one."""

import copy

import torch
from support import assert_same_outcome

import frit


def assert_like_plain(compiled, plain, *arguments, tolerance=None):
    """Checks the results and the writes to arguments: values, dtypes, strides and aliasing."""
    outcomes = []
    for function in (compiled, plain):
        own = copy.deepcopy(arguments)
        with torch.random.fork_rng(devices=[]):
            outcomes.append((function(*own), own))
    assert_same_outcome(*outcomes, tolerance)


def check(function, *arguments, tolerance=None):
    for dynamic in (False, True):
        compiled = frit.compile(function, dynamic=dynamic)
        assert_like_plain(compiled, function, *arguments, tolerance=tolerance)


def compiles_for(function, calls, tolerance=None):
    """Checks each call, and counts the compiles that they took."""
    compiled = frit.compile(function)
    for arguments in calls:
        assert_like_plain(compiled, function, *arguments, tolerance=tolerance)
    assert compiled.stats().eager_calls == 0
    return compiled.stats().compiles
