"""Keeps the gradient of a result whose elements overlap, as the windows of `unfold` may.

PyTorch would copy the gradient that it is given into a tensor with the strides of that result.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._functorch import config
from torch._functorch._aot_autograd.schemas import MemoryFormatMeta

from frit.backend.aten.nodes import dense_order


@contextlib.contextmanager
def keeping_tangents_dense() -> Iterator[None]:
    usual = MemoryFormatMeta.from_tensor

    def from_tensor(result: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if result.layout != torch.strided or dense_order(result) is not None:
            return usual(result, *args, **kwargs)
        with config.patch(guess_tangent_strides_as_outputs=False):
            return usual(result, *args, **kwargs)

    with mock.patch.object(MemoryFormatMeta, "from_tensor", staticmethod(from_tensor)):
        yield
