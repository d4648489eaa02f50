"""`tensor[key]` and `tensor[key] = value`, by PyTorch's rules."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _core, _dtypes, _ops
from frit._calls.table import is_integer, is_tensor
from frit._errors import DTypeError, OutOfRangeError
from frit._tracing import mirrors

if TYPE_CHECKING:
    from frit._tensor import Tensor


@dataclass
class _Selection:
    """What is left once integers, slices and None have been applied, all of which give views."""

    view: Tensor
    # Integer tensors and masks, by the first axis of the view that each covers.
    indices: dict[int, Tensor] = field(default_factory=dict)

    def positions(self) -> dict[int, Tensor]:
        """The indices of rank 0, which PyTorch treats as integers."""
        return {axis: index for axis, index in self.indices.items() if index.ndim == 0}

    def at_positions(self) -> _Selection:
        if not (positions := self.positions()):
            return self
        rest = {
            axis - sum(taken < axis for taken in positions): index
            for axis, index in self.indices.items()
            if axis not in positions
        }
        return _Selection(mirrors.select(self.view, positions), rest)

    def only_mask(self) -> Tensor | None:
        """The mask, shaped to broadcast against the view, if nothing else is among the indices."""
        (axis, index), *others = self.indices.items()
        if others or not _is_mask(index):
            return None
        return index[(..., *[None] * (self.view.ndim - axis - index.ndim))]

    def axes(self) -> list[int]:
        pairs = self.indices.items()
        return [axis + step for axis, index in pairs for step in range(_axes_taken(index))]

    def selected_rank(self) -> int:
        ranks = (1 if _is_mask(index) else index.ndim for index in self.indices.values())
        return self.view.ndim - len(self.axes()) + max(ranks, default=0)


def _is_mask(index: Tensor) -> bool:
    return index.dtype is _dtypes.bool


def _normalized(item: Any) -> Any:
    if hasattr(type(item), "_frit_is_scalar") and item._frit_number is None:
        item = _core.as_tensor(item)
    if item is None or item is ... or isinstance(item, slice | bool) or is_integer(item):
        return item
    if isinstance(item, np.bool_):
        return bool(item)
    if isinstance(item, list | tuple | range):
        array = np.asarray(item)
        item = array.astype(np.int64) if array.size == 0 else array
    if not is_tensor(item):
        raise OutOfRangeError(
            "an index must be an integer, a slice, None, ..., or a list or tensor of integers or "
            f"bools, got {type(item).__name__}"
        )
    index = _core.as_tensor(item)
    if index.dtype not in (_dtypes.int64, _dtypes.int32, _dtypes.bool):
        raise OutOfRangeError(f"an index tensor must be int64, int32 or bool, got {index.dtype}")
    return index


def _axes_taken(item: Any) -> int:
    if isinstance(item, _core.TensorBase):
        return item.ndim if item._dtype == _dtypes.bool.value else 1
    return 0 if item is None or item is ... or isinstance(item, bool) else 1


def _sliced(view: Tensor, axis: int, item: slice) -> Tensor:
    if item.start is None and item.stop is None and item.step is None:
        return view
    return view.slice(axis, item.start, item.stop, 1 if item.step is None else item.step)


def _check_mask(view: Tensor, axis: int, mask: Tensor) -> None:
    covered = view.shape[axis : axis + mask.ndim]
    if mask.shape != covered:
        raise OutOfRangeError(f"a mask of shape {mask.shape} cannot index axes of sizes {covered}")


def _select(tensor: Tensor, key: Any) -> _Selection:
    items = [_normalized(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = tensor.ndim - sum(map(_axes_taken, items))
    if spare < 0:
        raise OutOfRangeError(f"too many indices for a tensor of shape {tensor.shape}")
    if sum(item is ... for item in items) > 1:
        raise OutOfRangeError("an index may hold only one ...")
    selection = _Selection(tensor)
    axis = 0
    for item in items:
        view = selection.view
        if item is ...:
            axis += spare
        elif isinstance(item, slice):
            selection.view = _sliced(view, axis, item)
            axis += 1
        elif is_integer(item):
            selection.view = view.select(axis, item)
        elif item is None or isinstance(item, bool) or (_is_mask(item) and item.ndim == 0):
            selection.view = view.unsqueeze(axis)
            if isinstance(item, bool):
                selection.indices[axis] = _ops.zeros(int(item), dtype=_dtypes.int64)
            elif item is not None:
                selection.indices[axis] = item.unsqueeze(0)
            axis += 1
        else:
            if _is_mask(item):
                _check_mask(view, axis, item)
            selection.indices[axis] = item
            axis += _axes_taken(item)
    return selection


def get_item(tensor: Tensor, key: Any) -> Tensor:
    selection = _select(tensor, key).at_positions()
    if selection.indices:
        return _ops.index(selection.view, list(selection.indices.values()), selection.axes())
    return tensor.alias() if selection.view is tensor else selection.view


def without_leading_units(value: Tensor, rank: int) -> Tensor:
    while value.ndim > rank and value.shape[0] == 1:
        value = value.select(0, 0)
    return value


def set_item(tensor: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, list | tuple):
        raise DTypeError(f"cannot assign a {type(value).__name__} to a tensor; use frit.tensor")
    selection = _select(tensor, key)
    if len(selection.positions()) < len(selection.indices):
        selection = selection.at_positions()
    view = selection.view
    value = _core.as_tensor(value) if is_tensor(value) else value
    is_single = not is_tensor(value) or value.ndim == 0
    if not is_single:
        value = without_leading_units(value, selection.selected_rank())
    if not selection.indices:
        (view.fill_ if is_single else view.copy_)(value)
    elif is_single and (mask := selection.only_mask()) is not None:
        view.masked_fill_(mask, value)
    else:
        view.index_put_(list(selection.indices.values()), value, dims=selection.axes())
