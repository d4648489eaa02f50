import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import frit
from frit._numpy.loops.special_loops import LOOPS_BY_NAME, ufunc_named

MAGNITUDES = [0.0, 1e-9, 0.1, 0.45, 0.5, 0.9, 1, 1.5, 2, 3, 7.25, 30, math.inf]
VALUES = np.array([*MAGNITUDES, *(-each for each in MAGNITUDES), math.nan])
# These subtract from 1 where the shape is tiny, so the manual gives them an absolute bound.
INCOMPLETE_GAMMAS = ("chdtr", "chdtrc", "gammainc", "gammaincc")


def test_functions_for_the_array_api_compile_unchanged():
    script = Path(__file__).with_name("scipy_calls.py")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("name", sorted(LOOPS_BY_NAME))
def test_special_functions_on_special_values(name):
    ufunc = ufunc_named(name)

    def function(*arrays):
        return [ufunc(x) if ufunc.nin == 1 else ufunc(x[:, None], x) for x in arrays]

    arrays = VALUES, VALUES.astype(np.float32)
    for got, expected in zip(frit.compile(function)(*arrays), function(*arrays), strict=True):
        limits = np.finfo(expected.dtype)
        rtol, atol = 256 * limits.eps, limits.tiny
        if name in INCOMPLETE_GAMMAS:
            rtol, atol = max(rtol, 1e-13), 1e-14
        np.testing.assert_allclose(got, expected, rtol, atol, strict=True)


def test_a_special_function_that_frit_lacks_is_named():
    with pytest.raises(frit.TraceError, match=r"scipy\.special\.ellipk: it is not covered"):
        frit.compile(lambda x: special.ellipk(x))(VALUES)


def test_the_namespace_follows_the_standard_where_numpy_does_not():
    def function(x):
        xp = x.__array_namespace__(api_version="2023.12")
        assert xp.zeros(2, device=x.device).__array_namespace__() is xp
        return xp.argsort(x, descending=True), xp.sort(x, descending=True), xp.clip(x, max=2.5)

    results = frit.compile(function)(np.array([1, 3, 1, 3]))
    assert [each.tolist() for each in results] == [[1, 3, 0, 2], [3, 3, 1, 1], [1, 2, 1, 2]]
