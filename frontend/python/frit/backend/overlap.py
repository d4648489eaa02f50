"""PyTorch compiles for arguments that are apart, and misses it if a later call's overlap."""

import types
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch

Boxed = Callable[[list[Any]], Any]

# Whether two strided tensors meet is NP-hard. Past this many steps, assume that they do.
MOST_STEPS: Any = 1 << 16


def addresses(tensor: torch.Tensor) -> Any:
    """An array that lies where the tensor does. It is never read."""
    width = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), True),
        "typestr": f"|V{width}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * width for stride in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def share_elements(left: torch.Tensor, right: torch.Tensor) -> bool:
    if left.numel() == 0 or right.numel() == 0 or left.device != right.device:
        return False
    return bool(np.may_share_memory(addresses(left), addresses(right), max_work=MOST_STEPS))


def refuse_overlap(run: Boxed, tensors: Collection[int], written: Collection[int]) -> Boxed:
    """Wraps a graph that has tensors at some positions among its inputs, and writes some."""

    def check_pair(inputs: list[Any], left: int, right: int) -> None:
        if (left in written or right in written) and share_elements(inputs[left], inputs[right]):
            shapes = " and ".join(str(list(inputs[position].shape)) for position in (left, right))
            raise RuntimeError(
                f"frit: two inputs, of shapes {shapes}, overlap and the function writes one of "
                "them, but it was compiled for inputs that are apart. Clone one, or compile the "
                "function afresh for such calls."
            )

    def checked(inputs: list[Any]) -> Any:
        spans = []
        for position in tensors:
            storage = inputs[position].untyped_storage()
            spans.append((storage.data_ptr(), storage.nbytes(), position))
        spans.sort()
        reach = 0
        touching: list[int] = []
        for start, length, position in spans:
            if start >= reach:
                touching = []
            for earlier in touching:
                check_pair(inputs, earlier, position)
            touching.append(position)
            reach = max(reach, start + length)
        return run(inputs)

    return checked
