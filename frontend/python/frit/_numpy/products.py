"""Products, each of which is a contraction of labelled axes."""

import collections
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from frit._numpy.dispatch import implements
from frit._numpy.dtypes import Untraceable, kind_of
from frit._numpy.loops import matmul
from frit._numpy.reductions import reduce
from frit._numpy.shapes import diagonal, flatten
from frit._numpy.values import (
    array_of,
    new_array,
    new_result,
    stored,
    tensor_of,
    view,
)
from frit._tensor import Tensor

Labels = Sequence[Hashable]


@dataclass
class _Term:
    tensor: Tensor
    # One for each axis.
    labels: Labels

    def size_of(self, label: Hashable) -> Any:
        return self.tensor.shape[self.labels.index(label)]

    def without_repeats(self) -> "_Term":
        for first, label in enumerate(self.labels):
            if label in self.labels[first + 1 :]:
                second = self.labels.index(label, first + 1)
                rest = [each for n, each in enumerate(self.labels) if n not in (first, second)]
                diagonal = self.tensor.diagonal(0, first, second)
                return _Term(diagonal, [*rest, label]).without_repeats()
        return self

    def summed_but_for(self, kept: Labels) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        if not axes:
            return self
        is_bool = kind_of(self.tensor) == "b"
        total = self.tensor.any(axes) if is_bool else self.tensor.sum(axes, dtype=self.tensor.dtype)
        return _Term(total, [label for label in self.labels if label in kept])

    def ordered(self, labels: Labels) -> Tensor:
        return self.tensor.permute([self.labels.index(label) for label in labels])

    def as_matrices(self, batch: Labels, rows: Labels, columns: Labels) -> Tensor:
        sizes = [math.prod(map(self.size_of, group)) for group in (rows, columns)]
        return self.ordered([*batch, *rows, *columns]).reshape([*map(self.size_of, batch), *sizes])


def _product(left: _Term, right: _Term, kept: Labels) -> _Term:
    left = left.summed_but_for([*kept, *right.labels])
    right = right.summed_but_for([*kept, *left.labels])
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in kept]
    inner = [label for label in shared if label not in kept]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    first, second = left.as_matrices(batch, rows, inner), right.as_matrices(batch, inner, columns)
    product = matmul(first, second) if inner else first * second
    sizes = [*map(left.size_of, [*batch, *rows]), *map(right.size_of, columns)]
    return _Term(product.reshape(sizes), [*batch, *rows, *columns])


def _contract(arrays: Sequence[Any], labels: Sequence[Labels], result: Labels) -> Tensor:
    """Multiplies from left to right. A lone array that is not summed gives a view."""
    dtype = np.result_type(*(array.dtype for array in arrays))
    sizes: dict[Hashable, Any] = {}
    for array, own in zip(arrays, labels, strict=True):
        for label, size in zip(own, array.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise Untraceable("axes that are paired must have one size")
    terms = [
        _Term(tensor_of(array, dtype), own).without_repeats()
        for array, own in zip(arrays, labels, strict=True)
    ]
    total = terms[0]
    for position, term in enumerate(terms[1:], 2):
        later = [label for each in terms[position:] for label in each.labels]
        total = _product(total, term, [*result, *later])
    return total.summed_but_for(result).ordered(result)


def _paired(a: Any, b: Any, axes_of_a: Any, axes_of_b: Any) -> Tensor:
    left = list(range(a.ndim))
    right = list(range(a.ndim, a.ndim + b.ndim))
    pairs = normalize_axis_tuple(axes_of_a, a.ndim), normalize_axis_tuple(axes_of_b, b.ndim)
    for first, second in zip(*pairs, strict=True):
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


def _labels(subscripts: str, spare: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from the end, as broadcasting pairs them."""
    before, ellipsis, after = subscripts.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise Untraceable("a subscript must be a letter")
    return [*before, *range(-spare if ellipsis else 0, 0), *after]


@implements(np.einsum, views=True)
def einsum(subscripts: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise Untraceable("the subscripts must be a string")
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
