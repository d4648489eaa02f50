"""The indices that PyTorch would read: masks, and integer tensors of rank 0."""

from typing import Any

import numpy as np
import torch

from frit import OutOfRangeError, _mirror
from frit._torch.calls import Call
from frit._torch.stand_in import StandIn, stand_in_for

MASKS = (torch.bool, torch.uint8)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8)


def check_dtypes(indices: list[Any]) -> None:
    for each in indices:
        if each is not None and each.dtype not in (*MASKS, torch.int64, torch.int32):
            raise OutOfRangeError(f"an index tensor must be int64, int32 or bool, got {each.dtype}")


def index(call: Call) -> Any:
    """A mask gives a size that depends on its values, so they must be known."""
    input, indices = call.args
    check_dtypes(indices)
    if not any(each is not None and each.dtype in MASKS for each in indices):
        return NotImplemented
    positions: list[Any] = []
    for each in indices:
        if each is None or each.dtype not in MASKS:
            positions.append(each)
            continue
        covered = input._frit_tensor.shape[len(positions) :][: each.dim()]
        if each._frit_tensor.shape != covered:
            raise OutOfRangeError(f"a mask of shape {each.shape} cannot index sizes {covered}")
        positions += each.nonzero().unbind(1)
    return call.op(input, positions)


def index_put(call: Call) -> Any:
    check_dtypes(call.args[1])
    return NotImplemented


def is_position(item: object) -> bool:
    return isinstance(item, StandIn) and item.dim() == 0 and item.dtype in INTEGERS


def has_position(key: object) -> bool:
    return any(map(is_position, key if isinstance(key, tuple) else (key,)))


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
    axis = 0
    for item in items:
        if isinstance(item, int | torch.SymInt | np.integer) and not isinstance(item, bool):
            basic.append(item)
            continue
        count = spare if item is ... else 1 if item is None else axes_taken(item)
        if item is None or item is ... or isinstance(item, slice):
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
    return StandIn(_mirror.select(base, positions), is_local=True), tuple(rest)
