"""The functions that take arrays for sets."""

import functools
from typing import Any

import numpy as np

from frit._numpy.dispatch import Function, implements
from frit._numpy.stand_ins.dtypes import Untraceable
from frit._numpy.stand_ins.values import ndarray

# Comparing with each of this many values is quicker than a search.
_FEW = 32


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    values, members = ndarray(element), ndarray(test_elements).flatten()
    if kind not in (None, "sort"):
        raise Untraceable("leave out the kind")
    common = np.result_type(values.dtype, members.dtype)
    # A search in the common dtype cannot order complex numbers, and may round large integers.
    is_searchable = common.kind in "iu" or "f" in (values.dtype.kind, members.dtype.kind)
    if (
        (type(members.size) is int and members.size <= _FEW)
        or not is_searchable
        or common.kind == "c"
    ):
        found = (values[..., None] == members).any(-1)
    else:
        ordered = np.sort(members.astype(common))
        first, end = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
        found = (first < end) & (values == values)
    return ndarray(~found if invert else found)


def _distinct(values: Any, assume_unique: Any) -> Any:
    return ndarray(values).flatten() if assume_unique else np.unique(ndarray(values))


def _counted(ar1: Any, ar2: Any, assume_unique: Any) -> Any:
    """The values of two sets, with counts. Large integers may become equal in a common dtype."""
    both = np.concatenate([_distinct(each, assume_unique) for each in (ar1, ar2)])
    return np.unique(both, return_counts=True, equal_nan=False)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ndarray(ar1), ndarray(ar2)), axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    left, right = ndarray(ar1).flatten(), ndarray(ar2).flatten()
    dtype = np.intersect1d(np.empty(0, left.dtype), np.empty(0, right.dtype)).dtype
    if dtype != np.result_type(left.dtype, right.dtype):
        # NumPy 2.6 compares uint64 with signed integers in int64, where no negative one is shared.
        found = intersect1d(left.astype(dtype), right.astype(dtype), assume_unique, return_indices)
        return tuple(each[found[0] >= 0] for each in found) if return_indices else found[found >= 0]
    if not return_indices:
        values, counts = _counted(ar1, ar2, assume_unique)
        return np.repeat(values, counts - 1)
    values, in_left = np.unique(left.astype(dtype), return_index=True)
    is_shared = isin(values, right.astype(dtype))
    shared = values[is_shared]
    order = np.argsort(right, stable=True)
    return shared, in_left[is_shared], order[np.searchsorted(right, shared, sorter=order)]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values, counts = _counted(ar1, ar2, assume_unique)
    return values[counts == 1]


def _unique_with(real: Function, x: Any, /, **wanted: Any) -> Any:
    return type(real([0]))(*np.unique(ndarray(x), equal_nan=False, **wanted))


for _real, _wanted in (
    (np.unique_all, ("return_index", "return_inverse", "return_counts")),
    (np.unique_counts, ("return_counts",)),
    (np.unique_inverse, ("return_inverse",)),
):
    implements(_real)(functools.partial(_unique_with, _real, **dict.fromkeys(_wanted, True)))
implements(np.unique_values)(lambda x, /: np.unique(ndarray(x), equal_nan=False))
