"""A comparison of a float argument ties compiled code to its outcome, and not to the value."""

import math

import frit


def test_one_variant_serves_each_outcome():
    def scale(x, beta):
        return x * beta if 1 - beta**2 > 0.5 else x - beta

    compiled = frit.compile(scale)
    x = frit.ones(2)
    for beta in [0.1 * step for step in range(30)] + [math.nan, math.inf]:
        assert repr(compiled(x, beta)) == repr(scale(x, beta))
    assert compiled.stats().compiles == 2
    assert "comparison of floats" in compiled.stats().recompile_reason


def test_a_float_that_is_state_is_compared_on_each_call():
    settings = {"rate": 0.5}
    compiled = frit.compile(lambda x: x * settings["rate"] if settings["rate"] else x)
    for rate in (0.5, 0.25, 0.125, 0.0, 2.0, 3.0):
        settings["rate"] = rate
        assert compiled(frit.ones(1)).item() == (rate or 1)
    assert compiled.stats().compiles <= 3
