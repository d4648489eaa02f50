"""Runs a scenario twice, with its functions wrapped and plain, and compares all that it saw."""

import collections
import copy

import numpy as np
import torch

import frit


def ones(size=3):
    return np.ones(size, np.float32)


def assert_same(got, wanted, path="it"):
    assert type(got).__name__ == type(wanted).__name__, path
    if isinstance(wanted, np.ndarray | np.generic | torch.Tensor | frit.Tensor):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, strict=True, err_msg=path)
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()), path)
    elif isinstance(wanted, list | tuple | collections.deque):
        assert len(got) == len(wanted), path
        for index, pair in enumerate(zip(got, wanted, strict=True)):
            assert_same(*pair, f"{path}[{index}]")
    elif isinstance(wanted, float):
        np.testing.assert_allclose(got, wanted, rtol=1e-14, err_msg=path)
    else:
        assert got == wanted, path


def check(compiles=None):
    """Makes a test of a generator, which takes what to wrap its functions with."""

    def make_test(scenario):
        def test():
            functions = []

            def wrap(function):
                functions.append(frit.compile(function))
                return functions[-1]

            wanted = [copy.deepcopy(seen) for seen in scenario(lambda function: function)]
            got = [copy.deepcopy(seen) for seen in scenario(wrap)]
            assert wanted
            assert_same(got, wanted)
            stats = [function.stats() for function in functions]
            assert sum(each.eager_calls for each in stats) == 0
            if compiles is not None:
                assert sum(each.compiles for each in stats) == compiles, stats[0].recompile_reason

        return test

    return make_test
