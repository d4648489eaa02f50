"""`array[key]` and `array[key] = value`, by NumPy's rules."""

import contextlib
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frit import _core, _ops
from frit._calls.subscripts import without_leading_units
from frit._errors import TraceError
from frit._numpy.dispatch import implements
from frit._numpy.functions.grids import view_at_grid
from frit._numpy.stand_ins.dtypes import BOOL, INT64, Untraceable, require
from frit._numpy.stand_ins.memory import CERTAIN
from frit._numpy.stand_ins.values import (
    Traced,
    TracedArray,
    TracedScalar,
    array_of,
    element_of,
    integer,
    is_row_major,
    known_if_any,
    may_overlap,
    new_array,
    new_result,
    new_scalar,
    operand,
    row_major_copy,
    stored,
    tensor_of,
    view,
    write,
)
from frit._tensor import Tensor
from frit._tracing import mirrors
from frit._tracing.symbolic import Size, sym_max


def reversed_view(tensor: Tensor, axis: int) -> Tensor:
    result: Tensor = _core.call("reverse", [tensor, axis])[0]
    return result


def _bound(value: Any) -> Any:
    """None, an integer, or a tensor if its value depends on data."""
    if isinstance(value, Traced) and _is_integer(value) and value.dtype.kind in "iu":
        is_number = isinstance(value, TracedScalar) and value._frit_number is not None
        if not is_number and known_if_any(value) is None:
            bound = tensor_of(value, INT64)
            # A slice clips a uint64 that is too large, where the cast would make it negative.
            return _ops.where(bound < 0, 2**63 - 1, bound) if value.dtype.kind == "u" else bound
    return None if value is None else integer(value)


def _reversed_bound(bound: Any) -> Any:
    """Element i is element -1 - i of the reversed axis, whichever end i counts from."""
    # The least integer cannot be negated, and lies as far outside any array as this does.
    return ~bound if isinstance(bound, Tensor) else -1 - sym_max(bound, -(2**62))


def _sliced(tensor: Tensor, axis: int, item: slice) -> Tensor:
    start, stop = _bound(item.start), _bound(item.stop)
    step = None if item.step is None else integer(item.step)
    if step is not None and step < 0:
        start, stop = (None if each is None else _reversed_bound(each) for each in (start, stop))
        tensor, step = reversed_view(tensor, axis), -step
    if start is None and stop is None and step is None:
        return tensor
    return tensor.slice(axis, start, stop, 1 if step is None else step)


def _normalized(item: Any) -> Any:
    """None, ..., a slice, an integer, or a traced or real array of integers or bools."""
    if item is None or item is ... or type(item) in (slice, int, Size):
        return item
    if isinstance(item, TracedScalar):
        if item.dtype.kind in "iu" and item._frit_number is not None:
            return item._frit_number
    elif not isinstance(item, Traced | bool | np.bool_ | np.ndarray) and hasattr(item, "__index__"):
        return integer(item)
    index = operand(item)
    if isinstance(item, list | tuple | range) and 0 in index.shape:
        index = np.empty(index.shape, np.intp)
    if getattr(index, "dtype", np.dtype(float)).kind not in "biu":
        raise Untraceable("an index must be of integers or bools")
    return index


def _is_array(item: object) -> bool:
    return isinstance(item, Traced | np.ndarray)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == BOOL


def _is_integer(item: Any) -> bool:
    return type(item) in (int, Size) or (_is_array(item) and item.ndim == 0 and item.dtype != BOOL)


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return int(item.ndim)
    return 0 if item is None or item is ... else 1


class _Key:
    def __init__(self, key: Any, rank: int) -> None:
        self.items = [_normalized(item) for item in (key if isinstance(key, tuple) else (key,))]
        self.spare_axes = rank - sum(map(_axes_taken, self.items))
        if self.spare_axes < 0 or sum(item is ... for item in self.items) > 1:
            raise Untraceable("the key does not fit the array")
        self.arrays = [item for item in self.items if _is_array(item)]
        self.is_one_element = self.spare_axes == 0 and all(map(_is_integer, self.items))
        # A traced scalar is an integer, and gives a view, where an array of rank 0 gives a copy.
        self.gives_view = all(
            isinstance(item, TracedScalar) and _is_integer(item) for item in self.arrays
        )
        self.view_rank = self.spare_axes + sum(
            item is None or type(item) is slice for item in self.items
        )
        # Where there are arrays, integers count among them.
        places = [n for n, item in enumerate(self.items) if _is_array(item) or _is_integer(item)]
        self.is_adjacent = not places or places[-1] - places[0] + 1 == len(places)


@dataclass
class _Selection:
    """A view by the integers, slices and Nones of a key, and the arrays that index it further."""

    view: Tensor
    is_adjacent: bool
    # By the first axis of the view that each covers.
    arrays: dict[int, Any] = field(default_factory=dict)

    def only_mask(self) -> tuple[int, Tensor] | None:
        (axis, index), *others = self.arrays.items()
        return None if others or not _is_mask(index) else (axis, tensor_of(index))

    def indexed(self) -> tuple[Tensor, list[Tensor], list[int]]:
        """The operands of frit's `index`, such that the result has its axes in NumPy's order."""
        indices: dict[int, Tensor] = {}
        for axis, index in self.arrays.items():
            if _is_mask(index):
                indices.update(enumerate(_positions_in(index), axis))
                continue
            if not isinstance(index, Traced) and index.size > 0:
                size = self.view.shape[axis]
                if int(index.max()) >= size or int(index.min()) < -size:
                    raise Untraceable("an index is out of bounds")
            is_usable = index.dtype in (np.int32, np.int64)
            indices[axis] = tensor_of(index, None if is_usable else INT64)
        shapes = [index.shape for index in indices.values()]
        if len(shapes) > 1 and any(
            type(size) is Size or size == 0 for each in shapes for size in each
        ):
            # NumPy checks arrays of indices only once they are broadcast, which may leave none.
            whole = functools.reduce(_ops.add, indices.values()).shape
            indices = {
                at: each.expand(whole) if each.ndim else each for at, each in indices.items()
            }
        axes = list(indices)
        if self.is_adjacent:
            return self.view, list(indices.values()), axes
        front = list(range(len(axes)))
        return self.view.movedim(axes, front), list(indices.values()), front


def _positions_in(mask: Any) -> tuple[Tensor, ...]:
    if isinstance(mask, Traced):
        tensor = mask._frit_tensor
        try:
            return (tensor.unsqueeze(0) if tensor.ndim == 0 else tensor).nonzero().unbind(1)
        except TraceError:
            # Inside a loop or a branch, the mask must be known.
            if (mask := known_if_any(mask)) is None:
                raise
    return tuple(map(tensor_of, np.nonzero(np.atleast_1d(mask))))


def _select(tensor: Tensor, key: _Key) -> _Selection:
    selection = _Selection(tensor, key.is_adjacent)
    axis = 0
    for item in key.items:
        current = selection.view
        if item is ...:
            axis += key.spare_axes
        elif type(item) is slice:
            selection.view = _sliced(current, axis, item)
            axis += 1
        elif type(item) in (int, Size):
            selection.view = current.select(axis, item)
        elif item is None or (_is_mask(item) and item.ndim == 0):
            selection.view = current.unsqueeze(axis)
            if item is not None:
                selection.arrays[axis] = item
            axis += 1
        else:
            if _is_mask(item) and item.shape != current.shape[axis : axis + item.ndim]:
                raise Untraceable("a mask must have the shape of the axes that it indexes")
            selection.arrays[axis] = item
            axis += _axes_taken(item)
    return selection


def _gathered(tensor: Tensor, key: _Key) -> Tensor:
    selection = _select(tensor, key)
    is_traced_mask = len(key.arrays) == 1 and isinstance(key.arrays[0], Traced)
    if is_traced_mask and key.is_adjacent and (found := selection.only_mask()) and found[1].ndim:
        axis, mask = found
        with contextlib.suppress(TraceError):
            return _ops.index(selection.view, [mask], list(range(axis, axis + mask.ndim)))
    if len(selection.arrays) == 1 and key.is_adjacent:
        ((axis, index),) = selection.arrays.items()
        if (grid := view_at_grid(selection.view, axis, index)) is not None:
            return row_major_copy(grid)
    return _ops.index(*selection.indexed())


def _scatter(tensor: Tensor, key: _Key, values: Tensor, accumulate: bool = False) -> None:
    target, indices, axes = _select(tensor, key).indexed()
    rank = target.ndim - len(axes) + max(index.ndim for index in indices)
    target.index_put_(indices, without_leading_units(values, rank), accumulate, axes)


def get_item(array: Any, given: Any) -> Any:
    array = array_of(array)
    key = _Key(given, array.ndim)
    if not key.arrays:
        tensor = _select(array._frit_tensor, key).view
        return new_scalar(tensor.clone()) if key.is_one_element else view(array, tensor)
    if key.is_one_element:
        return new_scalar(_gathered(array._frit_tensor, key))
    if key.gives_view:
        selection = _select(array._frit_tensor, key)
        positions = {axis: tensor_of(index) for axis, index in selection.arrays.items()}
        return view(array, mirrors.select(selection.view, positions))
    # NumPy lays the result out with the indexed axes outermost.
    is_leading = _is_array(key.items[0]) or not key.is_adjacent
    tensor = _gathered(array._frit_tensor, key)
    return new_array(tensor, array, *key.arrays, row_major=CERTAIN if is_leading else None)


def _assign_through_mask(target: Tensor, axis: int, mask: Tensor, values: Tensor) -> None:
    """This needs no values of the mask, and so compiles whatever the mask depends on."""
    mask = mask.unsqueeze(0) if mask.ndim == 0 else mask
    if values.ndim == 0:
        target.masked_fill_(mask[(..., *[None] * (target.ndim - axis - mask.ndim))], values)
    else:
        values = without_leading_units(values, target.ndim - mask.ndim + 1)
        counted = values.ndim - 1 - (target.ndim - axis - mask.ndim)
        if counted >= 0:
            # frit's own check would raise an IndexError, where NumPy raises a ValueError.
            message = "the mask must choose as many elements as there are values to assign"
            count = _ops.full([], values.shape[counted], device=mask.device)
            require((mask.sum() == count) | (count == 1), message)
        target.index_put_([mask], values, dims=list(range(axis, axis + mask.ndim)))


def _assign(tensor: Tensor, key: _Key, values: Tensor) -> None:
    selection = _select(tensor, key)
    if not selection.arrays:
        selection.view.copy_(without_leading_units(values, selection.view.ndim))
        return
    is_traced = isinstance(key.arrays[0], Traced)
    can_keep_order = key.is_adjacent or values.ndim == 0
    if is_traced and can_keep_order and (found := selection.only_mask()) is not None:
        _assign_through_mask(selection.view, *found, values)
    else:
        _scatter(tensor, key, values)


def set_item(array: TracedArray, given: Any, value: Any) -> None:
    key = _Key(given, array.ndim)
    is_checked = key.gives_view or key.is_one_element or isinstance(value, list | tuple)
    values = (element_of if is_checked else tensor_of)(value, array.dtype)
    is_whole_mask = len(key.items) == 1 and _is_mask(key.items[0]) and key.spare_axes == 0
    if (key.is_one_element and values.ndim > 0) or (is_whole_mask and values.ndim > 1):
        raise Untraceable("the value has too many axes")
    is_list_for_view = key.gives_view and isinstance(value, list | tuple)
    if is_list_for_view and values.ndim > key.view_rank:
        raise Untraceable("the list is nested more deeply than its target")
    if is_whole_mask and values.ndim > 0 and may_overlap(array, value):
        raise TraceError("NumPy would overwrite the values as it reads them; call copy() on them")
    if values.ndim > 0 and not all(_is_mask(each) or is_row_major(each) for each in key.arrays):
        raise TraceError(
            "where an index is repeated, the value that NumPy keeps depends on the strides of the "
            "indices; call copy() on them"
        )
    write(array, lambda tensor: _assign(tensor, key, values))


def accumulate(array: TracedArray, given: Any, terms: TracedArray) -> None:
    """`np.add.at`."""
    key = _Key(given, array.ndim)
    values = terms._frit_tensor
    if key.arrays:
        write(array, lambda tensor: _scatter(tensor, key, values, accumulate=True))
    else:
        write(array, lambda tensor: _select(tensor, key).view.add_(values))


def flat_positions(shape: Any) -> TracedArray:
    """An array of this shape whose elements count up in row-major order."""
    return new_array(_ops.arange(math.prod(shape)).reshape(shape))


def integer_indices(indices: Any) -> Tensor:
    index = _normalized(indices)
    if _is_mask(index):
        raise Untraceable("the indices are bools")
    return tensor_of(index, INT64)


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    tensor, index = tensor_of(a), integer_indices(indices)
    if axis is None:
        tensor, axis = tensor.reshape(-1), 0
    axis = np.lib.array_utils.normalize_axis_index(axis, tensor.ndim)
    size = tensor.shape[axis]
    if mode != "raise":
        if mode not in ("clip", "wrap") or size == 0:
            raise Untraceable("the mode has nothing to choose from")
        index = index.clamp(0, size - 1) if mode == "clip" else index % size
    if 0 in tensor.shape[:axis]:
        # NumPy checks the indices once for each position on the earlier axes, and there is none.
        shape = [*tensor.shape[:axis], *index.shape, *tensor.shape[axis + 1 :]]
        return stored(out, new_array(tensor.new_empty(shape)))
    return stored(out, new_result(_ops.index(tensor, [index], [axis])))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    tensor, index = tensor_of(arr), integer_indices(indices)
    if axis is None:
        tensor, axis = tensor.reshape(-1), 0
    axis = np.lib.array_utils.normalize_axis_index(axis, tensor.ndim)
    return new_array(tensor.take_along_dim(index, axis), arr, indices)
