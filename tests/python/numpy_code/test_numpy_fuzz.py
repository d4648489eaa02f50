import collections

import numpy as np
import pytest
from numpy_fuzz import check_program
from numpy_programs import generate

SEEDS_EACH = 100


@pytest.mark.parametrize("first", range(0, 4 * SEEDS_EACH, SEEDS_EACH))
def test_random_programs_give_what_numpy_gives(first):
    totals = collections.Counter()
    for seed in range(first, first + SEEDS_EACH):
        program = generate(seed)
        totals.update(check_program(program))
        assert totals["failures"] == 0, f"seed {seed}:\n{program}"
    assert totals["refusals"] < SEEDS_EACH / 8
    assert totals["calls"] > SEEDS_EACH


def as_it_is(function, dynamic):
    return function


def losing_writes(function, dynamic):
    return lambda self, *arguments: function(self, *map(np.copy, arguments[:1]), *arguments[1:])


def with_the_first_results(function, dynamic):
    results = []

    def stale(*arguments):
        results.append(function(*arguments))
        return results[0]

    return stale


@pytest.mark.parametrize("wrap", [as_it_is, losing_writes, with_the_first_results])
def test_the_comparison_notices_faults(wrap):
    failures = sum(check_program(generate(seed), wrap)["failures"] for seed in range(40))
    assert (failures == 0) == (wrap is as_it_is)
