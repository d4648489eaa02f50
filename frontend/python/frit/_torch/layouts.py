"""The order of a traced tensor's axes in memory: PyTorch's questions about it, and its choices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from frit import ShapeError, Tensor, TraceError
from frit._torch.symbols import pinned, to_torch

aten = torch.ops.aten

# The axes from outermost to innermost.
CHANNELS_LAST = {torch.channels_last: [0, 2, 3, 1], torch.channels_last_3d: [0, 2, 3, 4, 1]}


def is_contiguous(tensor: Tensor, memory_format: Any = torch.contiguous_format) -> bool:
    if (order := CHANNELS_LAST.get(memory_format)) is None:
        return tensor.is_contiguous()
    return tensor.ndim == len(order) and tensor.permute(order).is_contiguous()


def order_of(strides: Sequence[Any]) -> list[int]:
    return sorted(range(len(strides)), key=strides.__getitem__, reverse=True)


def is_dense(tensor: Tensor) -> bool:
    return tensor.is_contiguous() or tensor.permute(order_of(tensor.stride())).is_contiguous()


def has_strides_like(tensor: Tensor, memory_format: Any) -> bool:
    """Whether PyTorch would give a result that format. A contiguous tensor suggests no other."""
    order = CHANNELS_LAST.get(memory_format)
    if order is None or tensor.ndim != len(order) or tensor.is_contiguous():
        return False
    strides = [tensor.stride(axis) for axis in order if tensor.shape[axis] != 1]
    return tensor.stride(1) != 0 and order_of(strides) == list(range(len(strides)))


# PyTorch asks these of a stand-in whose layout is symbolic. The plain forms need plain integers.
QUERIES: dict[Any, Callable[..., Any]] = {
    aten.dim.default: lambda tensor: tensor.ndim,
    aten.sym_size.default: lambda tensor: [to_torch(size) for size in tensor.shape],
    aten.sym_stride.default: lambda tensor: [to_torch(stride) for stride in tensor.stride()],
    aten.sym_numel.default: lambda tensor: to_torch(tensor.numel()),
    aten.size.default: lambda tensor: [pinned(size) for size in tensor.shape],
    aten.stride.default: lambda tensor: [pinned(stride) for stride in tensor.stride()],
    aten.numel.default: lambda tensor: pinned(tensor.numel()),
    aten.sym_storage_offset.default: lambda _: 0,
    aten.storage_offset.default: lambda _: 0,
    aten.is_contiguous.default: is_contiguous,
    aten.is_contiguous.memory_format: is_contiguous,
    aten.sym_is_contiguous.default: is_contiguous,
    aten.is_strides_like_format.default: has_strides_like,
    aten.is_non_overlapping_and_dense.default: is_dense,
}


def in_order(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """Dense, with these axes from outermost to innermost. Compiling removes a needless copy."""
    packed = tensor.permute(order).contiguous()
    return packed.permute([order.index(axis) for axis in range(len(order))])


def in_format(tensor: Tensor, memory_format: Any) -> Tensor:
    if memory_format in (None, torch.preserve_format):
        return tensor
    if (order := CHANNELS_LAST.get(memory_format)) is None:
        return tensor.contiguous()
    if tensor.ndim != len(order):
        raise ShapeError(f"{memory_format} needs {len(order)} axes, got {tensor.ndim}")
    return in_order(tensor, order)


def in_suggested_format(tensor: Tensor, like: Tensor) -> Tensor:
    suggested = (each for each in CHANNELS_LAST if has_strides_like(like, each))
    return in_format(tensor, next(suggested, torch.contiguous_format))


def miniature(tensor: Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Real zeros with the tensor's order of axes, and at most two along each."""
    order = range(tensor.ndim) if tensor.is_contiguous() else order_of(tensor.stride())
    sizes = [min(size, 2) if type(size) is int else 2 for size in tensor.shape]
    return torch.empty_permuted(sizes, [*order], dtype=dtype, device="cpu").zero_()


def with_strides(tensor: Tensor, strides: Sequence[Any]) -> Tensor:
    order = order_of(strides)
    for place, axis in enumerate(order):
        step = math.prod(tensor.shape[inner] for inner in order[place + 1 :])
        if strides[axis] != step and tensor.shape[axis] != 1 and tensor.numel() != 0:
            raise TraceError("strides that leave gaps or overlap cannot be traced in a factory")
    return in_order(tensor, order)
