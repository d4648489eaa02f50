"""Histograms. A bin holds its left edge, and the last one its right edge too."""

import math
from typing import Any

import numpy as np

from frit._numpy.dispatch import implements
from frit._numpy.functions.creation import full, linspace
from frit._numpy.functions.shapes import ndim
from frit._numpy.stand_ins.dtypes import Untraceable, require
from frit._numpy.stand_ins.values import integer, miniature, ndarray, tensor_of


def _even_edges(values: Any, count: Any, limits: Any, dtype: Any = None) -> Any:
    if integer(count) < 1:
        raise Untraceable("there must be a bin")
    if limits is None:
        limits = (values.min(), values.max()) if values.size > 0 else (0, 1)
    low, high = limits
    is_range = np.isfinite(low) & np.isfinite(high) & np.less_equal(low, high)
    require(tensor_of(is_range), "histogram: the range must be finite, and must not descend")
    own = np.result_type(miniature(low), miniature(high), 0.5)
    margin = np.where(np.equal(low, high), 0.5, 0).astype(own)
    low, high = ndarray(low).astype(own) - margin, ndarray(high).astype(own) + margin
    return linspace(low, high, count + 1, dtype=dtype)


def _given_edges(bins: Any) -> Any:
    edges = ndarray(bins)
    if edges.ndim != 1 or edges.size < 2:
        raise Untraceable("the edges must be a vector that bounds a bin")
    require(tensor_of(~(edges[:-1] > edges[1:])), "histogram: the edges must not descend")
    return edges


def _sample(a: Any) -> Any:
    values = ndarray(a)
    if values.dtype.kind == "c":
        raise Untraceable("the values are complex")
    return values.astype(np.uint8) if values.dtype.kind == "b" else values


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    values = _sample(a)
    if isinstance(bins, str) or (weights is not None and ndarray(weights).shape != values.shape):
        raise Untraceable("give it a count of bins or their edges, and a weight for each value")
    if ndim(bins) > 0:
        return _given_edges(bins)
    dtype = np.result_type(values.dtype, *map(miniature, () if range is None else range))
    edges = _even_edges(values, bins, range, dtype if dtype.kind == "f" else float)
    require(tensor_of(edges[:-1] < edges[1:]), "histogram: too many bins for the range")
    return edges


def _bin_by_search(values: Any, edges: Any) -> Any:
    return np.searchsorted(edges[1:-1], values, "right")


def _bin_by_scaling(values: Any, edges: Any) -> Any:
    """For even edges. Rounding may leave the guess one bin off."""
    last, values = edges.size - 2, values.astype(edges.dtype)
    low, high = edges[0].astype(float), edges[-1].astype(float)
    guess = np.clip(((values - low) * ((last + 1) / (high - low))).astype(np.intp), 0, last)
    return np.clip(guess - (values < edges[guess]) + (values >= edges[guess + 1]), 0, last)


def _totals(columns: Any, edges: list[Any], bins: list[Any], weights: Any) -> Any:
    """What lies outside the edges goes to a spare bin."""
    shape = [each.size - 1 for each in edges]
    place, is_inside = 0, True
    for column, own, number in zip(columns, edges, bins, strict=True):
        place = place * (own.size - 1) + number
        is_inside = is_inside & (column >= own[0]) & (column <= own[-1])
    terms = ndarray(1 if weights is None else weights)
    wide = terms.dtype if weights is None else np.result_type(terms.dtype, float)
    totals: Any = full(math.prod(shape) + 1, 0, wide)
    np.add.at(totals, np.where(is_inside, place, math.prod(shape)), terms.astype(wide))
    return totals[:-1].reshape(shape).copy()


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    values, edges = _sample(a), histogram_bin_edges(a, bins, range, weights)
    is_even = ndim(bins) == 0 and edges.dtype.itemsize > 2
    numbers = (_bin_by_scaling if is_even else _bin_by_search)(values, edges)
    counts = _totals([values], [edges], [numbers], weights)
    counts = counts if weights is None else counts.astype(ndarray(weights).dtype)
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    is_table = isinstance(sample, np.ndarray) and sample.ndim == 2
    table = _sample(sample).T if is_table else np.atleast_2d(_sample(sample))
    if table.ndim != 2 or (weights is not None and ndarray(weights).shape != table.shape[1:]):
        raise Untraceable("it needs a table of points, and a weight for each")
    columns = list(table)
    is_count = not isinstance(bins, list | tuple) and ndim(bins) == 0
    each_bins = [bins] * len(columns) if is_count else bins
    each_range = [None] * len(columns) if range is None else range
    edges = [
        _even_edges(column, own, limits) if ndim(own) == 0 else _given_edges(own)
        for column, own, limits in zip(columns, each_bins, each_range, strict=True)
    ]
    numbers = list(map(_bin_by_search, columns, edges))
    counts = _totals(columns, edges, numbers, weights).astype(float, casting="safe")
    if not density:
        return counts, edges
    widths = np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True)
    return counts / math.prod(each.astype(float) for each in widths) / counts.sum(), edges


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, *args: Any, **options: Any) -> tuple[Any, ...]:
    is_sequence = isinstance(bins, list | tuple) or ndim(bins) > 0
    bins = [bins, bins] if is_sequence and len(bins) > 2 else bins
    counts, edges = histogramdd([ndarray(x), ndarray(y)], bins, *args, **options)
    return counts, *edges
