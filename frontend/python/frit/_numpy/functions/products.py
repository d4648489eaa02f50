"""Products, each of which is a contraction of labelled axes."""

import collections
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from frit import _ops
from frit._calls.spellings import equation_of
from frit._numpy.dispatch import implements
from frit._numpy.functions.reductions import reduce
from frit._numpy.functions.shapes import diagonal, flatten
from frit._numpy.stand_ins.dtypes import BOOL, FLOAT32, Untraceable, cast
from frit._numpy.stand_ins.values import (
    array_of,
    new_array,
    new_result,
    stored,
    tensor_of,
    view,
)
from frit._tensor import Tensor

Labels = Sequence[Hashable]


def _rearranged(tensor: Tensor, labels: Labels, result: Labels) -> Tensor:
    """A view, with a diagonal for each label that repeats."""
    for first, label in enumerate(labels):
        if label in labels[first + 1 :]:
            second = labels.index(label, first + 1)
            rest = [each for axis, each in enumerate(labels) if axis not in (first, second)]
            return _rearranged(tensor.diagonal(0, first, second), [*rest, label], result)
    return tensor.permute([labels.index(label) for label in result])


def _contract(arrays: Sequence[Any], labels: Sequence[Labels], result: Labels) -> Tensor:
    """A lone array that is not summed gives a view."""
    dtype = np.result_type(*(array.dtype for array in arrays))
    tensors = [tensor_of(array, dtype) for array in arrays]
    if len(tensors) == 1 and set(labels[0]) == set(result):
        return _rearranged(tensors[0], labels[0], result)
    numbers = {label: n for n, label in enumerate(dict.fromkeys(itertools.chain(*labels, result)))}
    *sublists, wanted = ([numbers[label] for label in each] for each in (*labels, result))
    # A sum of bools is true where a sum of ones is not 0.
    operands = [cast(each, FLOAT32) if dtype == BOOL else each for each in tensors]
    return cast(_ops.einsum(equation_of(sublists, wanted), operands), dtype)


def _paired(a: Any, b: Any, axes_of_a: Any, axes_of_b: Any) -> Tensor:
    left = list(range(a.ndim))
    right = list(range(a.ndim, a.ndim + b.ndim))
    pairs = normalize_axis_tuple(axes_of_a, a.ndim), normalize_axis_tuple(axes_of_b, b.ndim)
    for first, second in zip(*pairs, strict=True):
        if a.shape[first] != b.shape[second]:
            raise Untraceable("axes that are paired must have one size")
        right[second] = first
    free = [label for label in left + right if (left + right).count(label) == 1]
    return _contract([a, b], [left, right], free)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = array_of(a), array_of(b)
    if a.ndim == 0 or b.ndim == 0:
        return stored(out, np.multiply(a, b))
    if b.ndim <= 2:
        return stored(out, np.matmul(a, b))
    return stored(out, new_result(_paired(a, b, -1, -2)))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = array_of(a), array_of(b)
    return np.multiply(a, b) if a.ndim == 0 or b.ndim == 0 else new_result(_paired(a, b, -1, -1))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = (tensor_of(each).reshape(-1) for each in (a, b))
    return dot(new_array(left.conj_physical()), new_array(right))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = flatten(a), flatten(b)
    return np.multiply.outer(a, b, out=out)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    pairs = axes if isinstance(axes, list | tuple) else (range(-axes, 0), range(axes))
    return new_array(_paired(array_of(a), array_of(b), *pairs))


@implements(np.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return reduce(np.add, diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    arrays = [array_of(each) for each in arrays]
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1], out)
    dtype = np.result_type(*(array.dtype for array in arrays))
    return stored(out, new_result(_ops.linalg_multi_dot([tensor_of(a, dtype) for a in arrays])))


def _labels(subscripts: str, spare: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from the end, as broadcasting pairs them."""
    before, ellipsis, after = subscripts.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise Untraceable("a subscript must be a letter")
    return [*before, *range(-spare if ellipsis else 0, 0), *after]


@implements(np.einsum, views=True)
def einsum(subscripts: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    """The operands are multiplied in the cheapest order, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        items = (subscripts, *operands)
        subscripts = equation_of(items[1::2], items[-1] if len(items) % 2 else None)
        operands = items[:-1:2]
    arrays = [array_of(each) for each in operands]
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    pairs = list(zip(given.split(","), arrays, strict=True))
    spares = [array.ndim - len(part.replace("...", "")) for part, array in pairs]
    labels = [_labels(part, spare) for (part, _), spare in zip(pairs, spares, strict=True)]
    if not arrow:
        counts = collections.Counter(filter(str.isalpha, given))
        wanted = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    if min(spares) < 0 or (max(spares) > 0 and "..." not in wanted):
        raise Untraceable("the subscripts do not fit the operands")
    result = _labels(wanted, max(spares))
    tensor = _contract(arrays, labels, result)
    if tensor.ndim == 0:
        return stored(out, new_result(tensor.clone()))
    if len(arrays) == 1 and set(labels[0]) == set(result):
        return stored(out, view(arrays[0], tensor, keeps_order=False))
    return stored(out, new_array(tensor, row_major=None))
