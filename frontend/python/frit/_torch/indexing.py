"""The indices that PyTorch would read: masks, and integer tensors of rank 0."""

import contextlib
from typing import Any

import numpy as np
import torch

from frit import OutOfRangeError, TraceError
from frit._torch.calls import Call, lower
from frit._torch.stand_in import StandIn, stand_in_for
from frit._torch.symbols import from_torch
from frit._tracing import mirrors
from frit.backend.lowering.lowerings import LOWERINGS

MASKS = (torch.bool, torch.uint8)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8)


def check_dtypes(indices: list[Any]) -> None:
    for each in indices:
        if each is not None and each.dtype not in (*MASKS, torch.int64, torch.int32):
            raise OutOfRangeError(f"an index tensor must be int64, int32 or bool, got {each.dtype}")


def index(call: Call) -> Any:
    """Inside a loop or a branch no size may depend on data, so there a mask must be known."""
    input, indices = call.args
    check_dtypes(indices)
    if not any(each is not None and each.dtype in MASKS for each in indices):
        return NotImplemented
    with contextlib.suppress(TraceError):
        return lower(call, LOWERINGS["index.Tensor"])
    positions: list[Any] = []
    for each in indices:
        selects = each is not None and each.dtype in MASKS
        positions += each.nonzero().unbind(1) if selects else [each]
    return call.op(input, positions)


def index_put(call: Call) -> Any:
    check_dtypes(call.args[1])
    return NotImplemented


def is_mask(item: object) -> bool:
    return isinstance(item, torch.Tensor) and item.dtype == torch.bool and item.dim() > 0


def is_position(item: object) -> bool:
    return isinstance(item, StandIn) and item.dim() == 0 and item.dtype in INTEGERS


def has_traced_bound(item: object) -> bool:
    return isinstance(item, slice) and (is_position(item.start) or is_position(item.stop))


def has_position(key: object) -> bool:
    items = key if isinstance(key, tuple) else (key,)
    return any(is_position(item) or has_traced_bound(item) for item in items)


def frit_bound(bound: Any) -> Any:
    return bound._frit_tensor if isinstance(bound, StandIn) else from_torch(bound)


def axes_taken(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool):
        return 0
    if isinstance(item, list | tuple | np.ndarray):
        item = torch.as_tensor(item)
    return item.dim() if isinstance(item, torch.Tensor) and item.dtype in MASKS else 1


def select_positions(tensor: torch.Tensor, key: Any) -> tuple[StandIn, tuple[Any, ...]]:
    """Applies integers, slices and integer tensors of rank 0, and gives what is left of the key.

    PyTorch reads such a tensor, and takes a view as it does for an integer.
    """
    items = key if isinstance(key, tuple) else (key,)
    spare = tensor.dim() - sum(map(axes_taken, items))
    basic: list[Any] = []
    rest: list[Any] = []
    positions = {}
    slices: dict[int, Any] = {}
    axis = 0
    for item in items:
        if isinstance(item, int | torch.SymInt | np.integer) and not isinstance(item, bool):
            basic.append(item)
            continue
        count = spare if item is ... else 1 if item is None else axes_taken(item)
        if item is None or item is ... or isinstance(item, slice):
            if has_traced_bound(item):
                slices[axis], item = item, slice(None, None, None)
            basic.append(item)
            rest += [slice(None)] * count
        else:
            basic += [slice(None)] * count
            if is_position(item):
                positions[axis] = item._frit_tensor
            else:
                rest.append(item)
        axis += count
    base = stand_in_for(tensor[tuple(basic)])._frit_tensor
    for axis, bounds in slices.items():
        step = 1 if bounds.step is None else from_torch(bounds.step)
        base = base.slice(axis, frit_bound(bounds.start), frit_bound(bounds.stop), step)
    return StandIn(mirrors.select(base, positions) if positions else base, is_local=True), tuple(
        rest
    )
