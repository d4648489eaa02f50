"""Stores quantised weights in as few bytes as hold their values exactly.

torchao keeps each 4-bit weight in a byte, and a zero point for each group even if all are 0.
"""

import dataclasses
from collections.abc import Callable

import torch

import frit
from frit.backend.bridge import Value, ops

# Smaller tensors are not worth the ops that expand them.
FEWEST_ELEMENTS = 128


@dataclasses.dataclass(frozen=True)
class Compact:
    stored: frit.Tensor
    expand: Callable[[Value], Value] | None = None

    def expanded(self) -> Value:
        return self.stored if self.expand is None else self.expand(self.stored)


def compacted(weight: torch.Tensor) -> Compact:
    if weight.dtype not in (torch.int8, torch.uint8) or weight.numel() < FEWEST_ELEMENTS:
        return Compact(frit.as_tensor(weight))
    low, high = (int(each) for each in weight.aminmax())
    shape, dtype = list(weight.shape), frit.as_tensor(weight).dtype
    if low == high:
        return Compact(frit.as_tensor(weight), lambda _: ops.full(shape, low, dtype=dtype))
    if high - low > 15 or shape[-1] % 2 != 0 or not weight.is_contiguous():
        return Compact(frit.as_tensor(weight))
    pairs = (weight - low).view(torch.uint8).unflatten(-1, (-1, 2))

    def unpack(packed: Value) -> Value:
        nibbles = (packed.unsqueeze(-1) >> ops.arange(0, 8, 4, dtype=frit.uint8)) & 15
        return ops.reshape(nibbles.to(dtype) + low, shape)

    return Compact(frit.as_tensor(pairs[..., 0] | (pairs[..., 1] << 4)), unpack)
