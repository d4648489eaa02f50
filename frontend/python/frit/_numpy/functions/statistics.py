"""Averages, quantiles, and the statistics that pass over NaN."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from frit._numpy.dispatch import Function, implements
from frit._numpy.stand_ins.dtypes import FLOAT32, Untraceable, require, weak_type
from frit._numpy.stand_ins.values import miniature, ndarray, operand, stored, tensor_of


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def _result(value: Any) -> Any:
    return value[()] if value.ndim == 0 else value


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = ndarray(a)
    axes = _axes(axis, a.ndim)
    if weights is None:
        result = a.mean(axes, keepdims=keepdims)
        scale = math.prod(a.shape[each] for each in axes)
    else:
        weights = ndarray(weights)
        dtype = np.result_type(a.dtype, weights.dtype, *([float] if a.dtype.kind in "biu" else []))
        if weights.shape != a.shape:
            if axis is None or weights.shape != tuple(a.shape[each] for each in axes):
                raise Untraceable("the weights must have the shape of the array or of the axes")
            padded = weights[(..., *[None] * (a.ndim - len(axes)))]
            weights = np.moveaxis(padded, range(len(axes)), axes)
        scale = weights.sum(axes, dtype, keepdims=keepdims)
        require(tensor_of(scale != 0), "Weights sum to zero, can't be normalized")
        result = np.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / scale
    return (result, _result(np.full_like(result, scale))) if returned else result


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = ndarray(a)
    if a.dtype.kind not in "fc":
        return a.var(axis, dtype, out, ddof, keepdims)
    if dtype is not None and (a.dtype.kind, np.dtype(dtype).kind) != ("f", "f"):
        raise Untraceable("dtype must be of floats, for floats")
    a = a if dtype is None else a.astype(dtype)
    is_number = ~np.isnan(a)
    deviations = np.where(is_number, a - np.nanmean(a, axis, keepdims=True), 0)
    freedom = is_number.sum(axis, keepdims=keepdims) - ddof
    squares = (deviations * deviations.conj()).real
    variance = np.where(freedom > 0, squares.sum(axis, keepdims=keepdims) / freedom, math.nan)
    return stored(out, _result(variance.astype(squares.dtype)))


@implements(np.nanstd)
def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
) -> Any:
    return stored(out, np.sqrt(nanvar(a, axis, dtype, None, *args, **options)))


def _position_of_number(find: Function, filler: float) -> Function:
    def adapter(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        a = ndarray(a)
        if a.dtype.kind == "f" and a.size > 0:
            require(tensor_of(~np.isnan(a).all(axis)), "All-NaN slice encountered")
            a = np.where(np.isnan(a), filler, a)
        return find(a, axis, out, keepdims=keepdims)

    return adapter


implements(np.nanargmax)(_position_of_number(np.argmax, -math.inf))
implements(np.nanargmin)(_position_of_number(np.argmin, math.inf))


# Quantiles.


def _merge_axes_of_empty_result() -> None:
    """Raises if the installed NumPy cannot do that. NumPy 2.4 cannot, and 2.6 can."""
    try:
        np.median(np.empty((0, 1, 1)), (1, 2))
    except ValueError:
        message = "NumPy cannot merge the axes of a quantile whose result is empty"
        raise ValueError(message) from None


class _Ranked:
    """The slices that are reduced, each sorted along a last axis. NaN sorts last."""

    def __init__(self, a: Any, axis: Any, keepdims: Any, skips_nan: bool) -> None:
        axes = _axes(axis, a.ndim)
        rest = [each for each in range(a.ndim) if each not in axes]
        kept = [1 if each in axes else size for each, size in enumerate(a.shape)]
        self.shape = tuple(kept if keepdims else [a.shape[each] for each in rest])
        self.length = math.prod(a.shape[each] for each in axes)
        if axis is not None and len(axes) != 1 and 0 in self.shape:
            _merge_axes_of_empty_result()
        self.rows: Any = np.sort(a.transpose([*rest, *axes]).reshape([*self.shape, self.length]))
        self.keepdims = keepdims
        self.skips_nan = skips_nan and a.dtype.kind == "f"
        self.count: Any = (~np.isnan(self.rows)).sum(-1) if self.skips_nan else self.length

    def at(self, position: Any) -> Any:
        """The position broadcasts, and stops at the ends. A row of nothing but NaN gives NaN."""
        if weak_type(position) is int:
            return self.rows[..., position]
        index = ndarray(np.minimum(ndarray(position).astype(np.intp), self.count - 1))[..., None]
        rank = max(index.ndim, self.rows.ndim)
        rows, index = (each[(None,) * (rank - each.ndim)] for each in (self.rows, index))
        return np.take_along_axis(rows, np.maximum(index, 0), -1)[..., 0]

    def finished(self, values: Any) -> Any:
        if self.rows.dtype.kind == "f" and not self.skips_nan:
            values = np.where(np.isnan(self.rows[..., -1]), math.nan, values)
        return ndarray(values).copy() if self.keepdims else _result(values.copy())


def _median(skips_nan: bool) -> Function:
    def adapter(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        keepdims: Any = False,
    ) -> Any:
        a = ndarray(a)
        a = a.astype(float) if a.dtype.kind in "biu" else a
        if skips_nan and a.size == 0:
            return np.nanmean(a, axis, out=out, keepdims=keepdims)  # NumPy does this.
        ranked = _Ranked(a, axis, keepdims, skips_nan)
        if ranked.length == 0:
            return stored(out, _result(np.full_like(a, math.nan, shape=ranked.shape)))
        low, high = ranked.at((ranked.count - 1) // 2), ranked.at(ranked.count // 2)
        middle = (np.add(low, high, dtype=np.promote_types(a.dtype, FLOAT32)) / 2).astype(a.dtype)
        return stored(out, ranked.finished(np.where(ndarray(ranked.count % 2), low, middle)))

    return adapter


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))


def _plotting_position(alpha: float, beta: float) -> Function:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _nearest_even_rank(n: Any, q: Any) -> Any:
    position = n * q - 1 - 0.5
    return np.floor(position) + (position % 2 != 1)


# By method: where quantile q lies among n sorted values. The names are Hyndman and Fan's.
_DISCRETE: dict[str, Function] = {
    "closest_observation": _nearest_even_rank,
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "lower": lambda n, q: np.floor((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
_INTERPOLATED: dict[str, Function] = {
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q)) / 2,
    "hazen": _plotting_position(0.5, 0.5),
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "weibull": _plotting_position(0, 0),
}


def _interpolated(ranked: _Ranked, position: Any, dtype: Any) -> Any:
    """It starts from the nearer neighbour, so that the result is monotonic."""
    below = np.floor(position)
    low, high = ranked.at(below), ranked.at(below + 1)
    step, weight = (high - low).astype(dtype), position - below
    upward, downward = low + step * weight.astype(dtype), high - step * (1 - weight).astype(dtype)
    return np.where(weight >= 0.5, downward, upward)


def _quantile(real: Function, whole: int, skips_nan: bool) -> Function:
    def adapter(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = False,
    ) -> Any:
        a, fraction = ndarray(a), ndarray(q)
        dtype = real(miniature(a), miniature(operand(q)), method=method).dtype
        message = f"{real.__name__}: q must be in the range [0, {whole}]"
        require(tensor_of((fraction >= 0) & (fraction <= whole)), message)
        if skips_nan and a.size == 0:
            # NumPy does this, whatever `q` and `method` are.
            return np.nanmean(a, axis, out=out, keepdims=keepdims)
        ranked = _Ranked(a, axis, keepdims, skips_nan)
        if ranked.length == 0 or fraction.ndim > 1:
            raise Untraceable("it needs some values, and one quantile or a vector of them")
        fraction = fraction if whole == 1 else fraction / whole
        fraction = np.clip(fraction, 0, 1)[(..., *[None] * len(ranked.shape))]
        count = ranked.count.astype(fraction.dtype) if ranked.skips_nan else ranked.count
        position = (_DISCRETE | _INTERPOLATED)[method](count, fraction)
        is_discrete = method in _DISCRETE or position.dtype.kind != "f"
        values = ranked.at(position) if is_discrete else _interpolated(ranked, position, dtype)
        return stored(out, ranked.finished(values.astype(dtype)))

    return adapter


implements(np.quantile)(_quantile(np.quantile, 1, skips_nan=False))
implements(np.percentile)(_quantile(np.percentile, 100, skips_nan=False))
implements(np.nanquantile)(_quantile(np.nanquantile, 1, skips_nan=True))
implements(np.nanpercentile)(_quantile(np.nanpercentile, 100, skips_nan=True))
