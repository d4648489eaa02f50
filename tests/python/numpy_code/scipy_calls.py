"""Compiles calls of SciPy unchanged, and prints those that differ from their plain results.

SciPy reads SCIPY_ARRAY_API when it is imported, so this runs in a process of its own.
"""

import os
import sys
import traceback

os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np
import pytest
import scipy
from scipy import fft, integrate, signal, special, stats

import frit

CALLS = """
    special.logsumexp(x, axis=1)
    special.logsumexp(x, b=y, return_sign=True)
    special.softmax(x, axis=0)
    special.log_softmax(x, axis=1)
    special.erf(x)
    special.erfc(x)
    special.erfinv(p)
    special.expit(x)
    special.logit(p)
    special.gammaln(y)
    special.psi(y)
    special.ndtr(x)
    special.ndtri(p)
    special.log_ndtr(x)
    special.i0e(x)
    special.entr(p)
    special.rel_entr(p, y)
    special.xlogy(2, y)
    special.gammainc(y, p)
    special.j0(x)
    stats.zscore(x, axis=1)
    stats.zmap(x, y)
    stats.gzscore(y)
    stats.gmean(y)
    stats.moment(x, 3)
    stats.skew(x, axis=1)
    stats.kurtosis(x, axis=1, bias=False)
    stats.sem(x)
    stats.variation(y)
    stats.describe(x, axis=1)[1:]
    stats.entropy(p, y)
    stats.differential_entropy(x, axis=1)
    stats.tmin(x, -1, axis=1)
    stats.tmax(x, 1, axis=1)
    stats.circmean(x, axis=1)
    stats.circvar(x, axis=1)
    stats.circstd(x, axis=0)
    stats.kstat(x, 2, axis=1)
    stats.gstd(y)
    stats.boxcox_llf(0.5, y)
    stats.trim_mean(x, 0.2, axis=1)
    stats.skewtest(x, axis=1)
    stats.kurtosistest(x, axis=1)
    stats.tmean(x, (-1, 1), axis=1)
    stats.tvar(x, (-1, 1), axis=1)
    stats.tstd(x)
    stats.tsem(x)
    stats.yeojohnson_llf(0.5, x)
    stats.normaltest(x, axis=1)
    stats.jarque_bera(x, axis=1)
    stats.bartlett(x, y, axis=1)
    stats.combine_pvalues(p, axis=1)
    stats.chisquare(y, axis=1)
    signal.fftconvolve(x, y[:2, :5])
    signal.oaconvolve(x[0], y[0, :5])
    signal.hilbert(x)
    signal.hilbert2(x)
    signal.resample(x, 10, axis=1)
    signal.envelope(x)
    signal.vectorstrength(y[0], 2.0)
    signal.freqz(x[0], worN=16)
    fft.rfft(x)
    integrate.trapezoid(x)
    integrate.cumulative_trapezoid(x)
"""

# From SciPy 1.18 on, these test their one row for NaN with an `if`, unless the array is JAX's.
CALLS_ON_ONE_ROW = """
    stats.circvar(x)
    stats.circstd(x)
    stats.kstat(x, 2)
    stats.tmean(x, (-1, 1))
    stats.bartlett(x[0], x[1])
"""
BRANCHES_ON_ONE_ROW = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


def check(call):
    modules = {"fft": fft, "integrate": integrate, "signal": signal, "special": special}
    function = eval(f"lambda x, y, p: {call}", {**modules, "stats": stats, "np": np})
    compiled = frit.compile(function)
    for generator in map(np.random.default_rng, range(2)):
        x, y, p = generator.normal(size=(3, 24)), *generator.random((2, 3, 24))
        got, expected = compiled(x, y + 0.5, p), function(x, y + 0.5, p)
        assert type(got) is type(expected), (type(got), type(expected))
        pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-13, strict=True)
    assert compiled.stats().compiles == 1


def check_refusal(call):
    with pytest.raises(frit.TraceError, match="a branch on a value"):
        check(call)


def lines_of(text):
    return [line.strip() for line in text.strip().splitlines()]


def main():
    failures = 0
    refused = lines_of(CALLS_ON_ONE_ROW) if BRANCHES_ON_ONE_ROW else []
    for call in sys.argv[1:] or lines_of(CALLS) + lines_of(CALLS_ON_ONE_ROW):
        try:
            (check_refusal if call in refused else check)(call)
        except Exception as error:
            failures += 1
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if "scipy/" in f.filename
            ]
            print(
                call, f"{error!r:.200}", *(f"{f.name}: {f.line}" for f in frames[-2:]), sep="\n  "
            )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
