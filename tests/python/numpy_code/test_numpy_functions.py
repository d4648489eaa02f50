"""An example or two of each function. The fuzzer varies the dtypes, shapes and values."""

import numpy as np
import pytest
from numpy_checks import cases, check, function_of

import frit

X = np.array([[0.5, -1.5, 2.0, 7.0], [4.0, 0.25, 2.5, -3.0], [1.0, 1.0, 6.0, -8.0]])
GAPS = np.where([[0, 1, 0, 0], [1, 1, 0, 0], [0, 1, 0, 1]], np.nan, X)
WHOLE = np.array([[5, 0, 3, 3], [1, 4, 0, 2]])
METHODS = """closest_observation higher inverted_cdf lower nearest averaged_inverted_cdf hazen
    interpolated_inverted_cdf linear median_unbiased midpoint normal_unbiased weibull"""


@cases(
    ("np.atleast_3d(x), np.atleast_2d(x[0], x), np.rollaxis(x, 1), np.dsplit(x[None], 2)", X),
    ("np.block([[x, x[:, :1]], [np.ones((1, 5))]]), np.resize(x, (5, 3)), np.diagflat(x[0])", X),
    ("np.broadcast_arrays(x, x[0], 2), np.unstack(x), x[np.ix_(x[1, ::2], x[0, 1:3])]", WHOLE),
    ("np.delete(x, 1), np.delete(x, [0, 2], 1), np.delete(x.T, np.s_[::2], 0)", X),
    ("np.insert(x, 1, 9), np.insert(x, 1, x[:, 0], 1), np.insert(x[0], [0, 3, 3], x[1, 1:])", X),
    ("np.diff(x, 2, prepend=0, append=x[:, :1]), np.ediff1d(x, to_begin=x[0, 0]), np.fix(x)", X),
    ("np.pad(x, 2, 'maximum'), np.pad(x, 1, 'median'), np.pad(x, 2, 'linear_ramp')", X),
    ("np.pad(x, 3, 'reflect', reflect_type='odd'), np.pad(x, 1, 'mean', stat_length=2)", WHOLE),
    ("np.isposinf(x / 0), np.isneginf(x / 0), np.isreal(x), np.iscomplex(x * 1j)", X),
    ("np.apply_along_axis(lambda v: v[::-1] + v[0], 0, x), np.apply_over_axes(np.sum, x, 0)", X),
    ("np.nanprod(x, 0), np.nancumsum(x, 1), np.nancumprod(x), np.nanargmax(x, 1)", GAPS),
    ("np.nanmedian(x, 0), np.nanmedian(x), np.median(x, 0), np.quantile(x, 0.5, 0)", GAPS),
    ("np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(x[0])", WHOLE),
    ("np.vander(x[0], 3), np.polyval(x[0], x), np.polyder(x[0]), np.polyadd(x[0], x[1, 1:])", X),
    ("np.searchsorted(np.sort(x, None), x), np.sort(x[0]).searchsorted(x, 'right')", GAPS),
    ("np.searchsorted(x[0], 3, sorter=x[0].argsort()), np.lexsort(x), np.lexsort(x.T)", WHOLE),
    ("np.digitize(x, [0, 1, 4]), np.digitize(x, np.sort(x[0])[::-1], right=True)", X),
    ("np.partition(x, 2)[:, 2], np.sort(np.argpartition(x[1], 2)[:2])", X),
    ("np.array([[x[0, 0].astype(t) for t in 'bB'], [x[0, 1].astype('f2')] * 2])", np.ones((2, 2))),
    ("np.array([x[0].astype(t) for t in 'bBe']), np.array([(x[0], -x[1])] * 9)", np.ones((2, 2))),
    ("np.isin(x, x[0]), np.isin(x, np.arange(2, 99)), np.isin(x, [], invert=True)", GAPS),
    ("np.union1d(x, [9]), np.setdiff1d(x[0], x[1]), np.setxor1d(x[0], x[1] * 0.5)", WHOLE),
    ("np.intersect1d(x[0], x[1] + 1, return_indices=True), np.intersect1d(x, x[:0])", WHOLE),
    ("np.unique_all(x), np.unique_counts(x), np.unique_inverse(x[0])", WHOLE),
    ("np.piecewise(x, [x < 0, x > 2], [np.negative, 9, lambda v: v * 2])", X),
    ("np.delete(x[0], x[1] > 1), x.compress(x[0] > 1, 1), np.gcd.reduce(x * 6, 1)", WHOLE),
    ("np.median(x[x > 0]), np.percentile(x[x > 0], 25), np.histogram(x[x > 0], 3)", X),
    ("np.kron(x, x[0]), np.kron(2, x), np.linalg.outer(*x[:2]), np.linalg.trace(x)", X),
    ("np.linalg.cross(x, x[::-1], axis=0), np.linalg.vecdot(x, x), np.linalg.diagonal(x)", X),
    ("np.linalg.matmul(x, np.linalg.matrix_transpose(x)), np.linalg.tensordot(x, x)", X),
    ("np.choose(x % 3, [x, 9, x[0] * 0.5]), x.choose([x, -x], mode='wrap')", WHOLE),
    ("np.put(x, x[0], [7, 8, 8]); x.put(99, 1, mode='clip'); x.flat[[1, 6]], x.flat[-1]", WHOLE),
    ("np.putmask(x, x > 2, [7, 8, 9]); np.place(x, x < 2, [-1, -2]); list(x.flat)", WHOLE),
    ("np.unravel_index(x, (2, 3)), np.unravel_index(x.argmax(), x.shape, order='F')", WHOLE),
    ("np.setxor1d(x, [3, 1]), np.intersect1d(x, [3])", np.array([2**64 - 1, 2**64 - 2, 3], "u8")),
    ("np.intersect1d(x, [-1, 3], return_indices=True)", np.array([2**64 - 1, 5, 3], "u8")),
    ("np.nanquantile(x[:0], [0.5, 1], -1, method='lower')", WHOLE),
    ("np.median(x, keepdims=True), np.percentile(x, 50, keepdims=True)", np.array(3.0)),
    ("np.roll(x, 2**63 - 1, 1), np.roll(x, -(2**62))", WHOLE),
    ("np.put(x, (x[0] % 2).astype('u8'), 7)", WHOLE),
    ("np.ravel_multi_index((x[0, :0], 3), (2, 3))", WHOLE),
    ("np.ravel_multi_index(x, (6, 5)), np.ravel_multi_index(x, (2, 3), ('wrap', 'clip'))", WHOLE),
    ("np.packbits(x, 0), np.unpackbits(x.astype('u1'), 1, count=-3, bitorder='little')", WHOLE),
    ("[np.convolve(x[0], x[1, :n], m) for n in (1, 2, 3) for m in ('full', 'same', 'valid')]", X),
    ("[np.correlate(x[0, :n], x[1] * 1j, m) for n in (2, 4) for m in ('full', 'same')]", X),
    ("np.convolve(np.arange(6), x[0]), np.convolve(x[:, 2] > 2, [True, False])", GAPS),
    ("np.interp(x, [0, 2, 4], x[:, 0], right=9), np.interp(x[0, 0], [1], [5])", GAPS),
    ("np.interp(x, [3, 1], x[0, :2] * 1j, period=4), np.linspace(x[0], x[1], 5, axis=1)", X),
    ("np.gradient(x, edge_order=2), np.gradient(x, np.arange(4) * 2, axis=1)", X),
    ("np.histogram(x), np.histogram(x, 4, (0, 4)), np.histogram(x, [0, 1, 1, 7], weights=x)", X),
    ("np.histogram(x, 3, (-8, 1), True), np.histogram(x[0, :1]), np.histogram_bin_edges(x)", WHOLE),
    ("np.histogram2d(x[0], x[1], (2, [0, 1, 4])), np.histogramdd(x.T, 2, weights=x[0])", X),
    ("np.subtract.reduce(x, 1), np.bitwise_or.reduce(x, None), np.logical_xor.reduce(x)", WHOLE),
    ("np.bitwise_xor.accumulate(x, 1), np.subtract.accumulate(x), np.fmax.accumulate(x)", WHOLE),
    ("np.add.reduceat(x, [1, 1, 3], 1), np.maximum.reduceat(x[0], np.sort(x[1]) // 2)", WHOLE),
    ("np.maximum.at(x, (x[1] % 2, x[0] % 4), 4); np.multiply.at(x[0], [1, 1, 2], 3); x", WHOLE),
    ("np.vecdot(x, x[0]), np.vecdot(x * 1j, x, axis=0), np.matvec(x, x[0])", X),
    ("np.vecmat(x[:, 0], x), np.cross(x, x[::-1], axis=0), np.nan_to_num(x / 0, False)", X),
    ("np.average(x, (1, 0), x.T + 1, returned=True), np.average(x, 1, returned=True)", WHOLE),
)
def test_exact_results(text, x):
    check(function_of(text), x)


@cases(
    ("np.cov(x), np.cov(x, rowvar=False, bias=True), np.corrcoef(x[0], x[1])", X),
    ("np.polyfit(x[0], x[1], 1), np.polyfit(x[0], x.T / 8, 0, w=x[2])", X),
    ("np.linalg.vector_norm(x, ord=3), np.linalg.vector_norm(x, axis=0, keepdims=True)", X),
    ("np.trapezoid(x), np.trapezoid(x, x[0]), np.sinc(x), np.unwrap(x), np.i0(x)", X),
    ("np.polynomial.chebyshev.chebval(x, x[0]), np.polynomial.legendre.legvander(x, 3)", X),
    ("np.gradient(x, x[0].cumsum(), axis=1), np.gradient(x[1], x[0], edge_order=2)", X),
    ("np.logspace(x[0, 0], 2, 4), np.logaddexp.reduce(x, 1), np.logaddexp.accumulate(x)", X),
    ("x.mean(1, where=x > 0), x.std(where=x > 0), np.nanstd(x * 1j, 0, ddof=1)", X),
    (f"[np.quantile(x, [0, 0.125, 0.3, 0.5, 1], 1, method=m) for m in {METHODS.split()}]", X),
    ("np.percentile(x, 30), np.percentile(x.astype('f4'), 5, 0, keepdims=True)", WHOLE),
    (f"[np.nanquantile(x, q, 1, method=m) for m in {METHODS.split()} for q in (0, 1, 1.0)]", GAPS),
    ("np.nanpercentile(x, [10, 50], 0), np.nanquantile(x, x[0, 0], method='lower')", GAPS),
)
def test_rounded_results(text, x):
    check(function_of(text), x, scale=1)


@cases(
    ("np.nanargmin(x, 0)", GAPS),
    ("np.histogram(x)", GAPS),
    ("np.quantile(x, x[0, 2])", X),
    ("np.quantile(x, 0.5, method='best')", X),
    ("np.digitize(x, x[0])", X),
    ("np.partition(x, 4)", X),
    ("np.choose(x, [1, 2])", WHOLE),
    ("np.unravel_index(x, (2, 2))", WHOLE),
    ("np.put(x, 8, 1)", WHOLE),
    ("np.cov(x[None])", X),
    ("np.delete(x, 3, 0)", X),
    ("np.convolve(x, x)", X),
    ("np.interp(x, x[0], x[:, 0])", X),
    ("np.subtract.reduce(x[:0])", X),
    ("np.broadcast_arrays(x, x.T)", X),
)
def test_errors(text, x):
    with pytest.raises(Exception):  # noqa: B017
        function_of(text)(x.copy())
    check(function_of(text), x)


def test_a_branch_on_a_value_names_its_line_and_the_way_out():
    def settle(x):
        while np.abs(x).max() > 1:
            x = x / 2
        return x

    with pytest.raises(frit.TraceError, match=r"frit\.while_loop.*\n.*py:\d+: while np\.abs"):
        frit.compile(settle)(X)
