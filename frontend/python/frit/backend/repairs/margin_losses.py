"""PyTorch 2.11 captures `multilabel_margin_loss` as ops that also count a row's padding."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import torch

from frit.backend import releases

LOSS = torch.ops.aten.multilabel_margin_loss_forward.default


@contextlib.contextmanager
def keeping_margin_loss_whole() -> Iterator[None]:
    """An older PyTorch then runs the op itself."""
    with contextlib.ExitStack() as stack:
        if not releases.IS_RECENT:
            stack.callback(LOSS._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(LOSS.py_kernels))
            LOSS.py_kernels.pop(torch._C.DispatchKey.Autograd, None)
            LOSS._dispatch_cache.clear()
        yield
