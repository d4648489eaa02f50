"""The unsigned dtypes on a GPU, against the CPU's eager mode."""

import numpy as np
from gpus import GPU, has_gpu  # noqa: F401
from test_unsigned import arithmetic, each_unsigned, pairs

import frit


@each_unsigned
def test_unsigned_kernels(dtype):
    def function(x, y, reals, index):
        scatters = [y[:5].scatter_reduce(0, index, x, how) for how in ("sum", "amin", "amax")]
        conversions = [x.float(), x.double(), reals.to(dtype), reals.float().to(dtype)]
        rows = x.view(-1, 19).T
        reductions = [rows.amax(1), rows.argmin(1), rows.cumsum(1, dtype=dtype), rows.sort().values]
        top_bit = frit.full((), 2 ** (8 * x.dtype.itemsize - 1), dtype=dtype)
        return arithmetic(frit, x, y), scatters, conversions, reductions, x < top_bit

    x, y = pairs(dtype)
    reals = np.append(x.astype(np.float64), [np.nan, -1.5, 1e30])
    arguments = [frit.tensor(each, device=GPU) for each in (x, y, reals, np.arange(len(x)) % 5)]
    report = frit.compare(frit.compile(function), *arguments, atol=0, rtol=0)
    assert report.ok, report
