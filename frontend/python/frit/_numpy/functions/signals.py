"""Convolution, interpolation, differentiation and fitting of sampled functions."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from frit._numpy.dispatch import implements
from frit._numpy.functions.shapes import ndim
from frit._numpy.stand_ins.dtypes import Untraceable, require
from frit._numpy.stand_ins.values import ndarray, tensor_of


def _dot_with_windows(signal: Any, taps: Any, is_inside: Any = None) -> Any:
    terms = sliding_window_view(signal, taps.size) * taps
    if is_inside is not None:
        # A tap that is not finite must not meet the padding.
        terms = np.where(sliding_window_view(is_inside, taps.size), terms, terms.dtype.type(0))
    return terms.sum(-1, terms.dtype)


def _slide(signal: Any, taps: Any, mode: Any) -> Any:
    """Correlates a signal with taps that are no longer than it."""
    if mode not in ("valid", "same", "full") or signal.ndim != 1 or taps.ndim != 1 or not taps.size:
        raise Untraceable("it needs two vectors, and a mode of 'valid', 'same' or 'full'")
    middle, overhang = _dot_with_windows(signal, taps), taps.size - 1
    if mode == "valid" or overhang == 0:
        return middle
    head, tail = (
        _dot_with_windows(np.pad(end, width), taps, np.pad(np.ones_like(end, bool), width))
        for end, width in ((signal[:overhang], (overhang, 0)), (signal[-overhang:], (0, overhang)))
    )
    if mode == "same":
        head, tail = head[overhang // 2 :], tail[: overhang // 2]
    return np.concatenate([head, middle, tail])


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = ndarray(a), ndarray(v).conj()
    return _slide(a, v, mode) if a.size >= v.size else _slide(v, a, mode)[::-1].copy()


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(ndarray(a), ndarray(v))
    return _slide(a, v[::-1], mode) if a.size >= v.size else _slide(v, a[::-1], mode)


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    lower = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    upper = np.minimum(lower + 1, xp.size - 1)
    x0, x1, y0, y1 = xp[lower], xp[upper], fp[lower], fp[upper]
    slope = (y1 - y0) / (x1 - x0)
    # Where one end is infinite, the other may still give a number.
    inside = slope * (x - x0) + y0
    inside = np.where(np.isnan(inside), slope * (x - x1) + y1, inside)
    inside = np.where((x == x0) | (np.isnan(inside) & (y0 == y1)), y0, inside)
    result = np.where(x < xp[0], left, np.where(x > xp[-1], right, inside))
    return np.where(np.isnan(x), x, result) if xp.size > 1 else result


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp = (ndarray(each).astype(float, casting="safe") for each in (x, xp))
    fp = ndarray(fp)
    fp = fp.astype(complex if fp.dtype.kind == "c" else float)
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise Untraceable("xp and fp must be vectors of one length")
    if period is not None:
        period, left, right = abs(ndarray(period)), None, None
        require(tensor_of(period != 0), "period must be a non-zero value")
        order = np.argsort(xp % period)
        x, xp, fp = x % period, (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    left, right = (
        default if given is None else ndarray(given).astype(fp.dtype, casting="safe").reshape(())
        for given, default in ((left, fp[0]), (right, fp[-1]))
    )
    result = np.empty_like(fp, shape=x.shape)
    for part in ("real", "imag") if fp.dtype.kind == "c" else ("real",):
        parts = (getattr(each, part) for each in (fp, left, right))
        getattr(result, part)[...] = _interpolated(x, xp, *parts)
    return result[()] if result.ndim == 0 else result


def _even_slopes(f: Any, step: Any, edge_order: int) -> tuple[Any, Any, Any]:
    """Along the last axis: at its first point, inside, and at its last point."""
    inside = (f[..., 2:] - f[..., :-2]) / (2.0 * step)
    if edge_order == 1:
        return (f[..., 1] - f[..., 0]) / step, inside, (f[..., -1] - f[..., -2]) / step
    first = -1.5 / step * f[..., 0] + 2.0 / step * f[..., 1] + -0.5 / step * f[..., 2]
    last = 0.5 / step * f[..., -3] + -2.0 / step * f[..., -2] + 1.5 / step * f[..., -1]
    return first, inside, last


def _uneven_slopes(f: Any, points: Any, edge_order: int) -> tuple[Any, Any, Any]:
    """The slopes of the parabola through each three neighbours."""
    steps = np.diff(points.astype(float) if points.dtype.kind in "iu" else points)
    chords = np.diff(f) / steps
    bends = np.diff(chords) / (steps[:-1] + steps[1:])
    first, inside, last = chords[..., 0], chords[..., :-1] + bends * steps[:-1], chords[..., -1]
    if edge_order == 2:
        first, last = first - bends[..., 0] * steps[0], last + bends[..., -1] * steps[-1]
    # NumPy tests for even steps, whose formula does not read the middle point.
    is_even = np.all(steps == steps[0])
    pairs = zip(_even_slopes(f, steps[0], edge_order), (first, inside, last), strict=True)
    first, inside, last = itertools.starmap(lambda *both: np.where(is_even, *both), pairs)
    return first, inside, last


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = ndarray(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(spacings) == 1 and ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if (
        f.dtype.kind == "b"
        or edge_order not in (1, 2)
        or any(f.shape[n] <= edge_order for n in axes)
    ):
        raise Untraceable("it needs numbers, and more of them along each axis than the edge order")
    f = f.astype(float) if f.dtype.kind in "iu" else f
    slopes = []
    for each, spacing in zip(axes, spacings or (1.0,) * len(axes), strict=True):
        slopes.append(np.empty_like(f))
        source, target = np.moveaxis(f, each, -1), np.moveaxis(slopes[-1], each, -1)
        if ndim(spacing) == 0:
            parts = _even_slopes(source, spacing, edge_order)
        elif ndarray(spacing).shape == source.shape[-1:]:
            parts = _uneven_slopes(source, ndarray(spacing), edge_order)
        else:
            raise Untraceable("the coordinates must be a vector as long as the axis")
        target[..., 0], target[..., 1:-1], target[..., -1] = parts
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    x, y = ndarray(x) + 0.0, ndarray(y) + 0.0
    if deg < 0 or x.size == 0 or y.ndim not in (1, 2) or x.shape != y.shape[:1]:
        raise Untraceable("it needs a vector x, and as many values or rows in y")
    powers = np.vander(x, int(deg) + 1)
    if w is not None:
        if ndarray(w).shape != x.shape:
            raise Untraceable("it needs a weight for each point")
        powers *= ndarray(w)[:, None]
        y = (y.T * w).T.astype(y.dtype)
    # Columns of equal norms condition the problem better.
    norms = np.sqrt((powers * powers).sum(0))
    rcond = x.size * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    return (np.linalg.lstsq(powers / norms, y, rcond)[0].T / norms).T
