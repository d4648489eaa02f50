"""In PyTorch 2.11, the gradient of a scan is right only if its operands all require gradients.

None would pass from step to step through a state that requires none, and such a sequence fails.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._higher_order_ops import partitioner
from torch._higher_order_ops.scan import scan_op

from frit.backend import releases

AUTOGRAD = torch._C.DispatchKey.Autograd


def differentiable(operand: torch.Tensor) -> torch.Tensor:
    if operand.requires_grad or not (operand.is_floating_point() or operand.is_complex()):
        return operand
    return operand.detach().requires_grad_()


def with_differentiable_operands(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def scan(step: Any, states: Sequence[Any], xs: Sequence[Any], captured: Sequence[Any]) -> Any:
        operands = filter(torch.is_tensor, (*states, *xs, *captured))
        if torch.is_grad_enabled() and any(each.requires_grad for each in operands):
            states, xs = [*map(differentiable, states)], [*map(differentiable, xs)]
        return kernel(step, states, xs, captured)

    return scan


@contextlib.contextmanager
def differentiating_scans() -> Iterator[None]:
    """It changes the kernel, so that it also reaches a scan inside a branch or another scan."""
    with contextlib.ExitStack() as stack:
        if not releases.IS_RECENT:
            kernel = with_differentiable_operands(scan_op.py_kernels[AUTOGRAD])
            stack.callback(scan_op._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(scan_op.py_kernels, {AUTOGRAD: kernel}))
            scan_op._dispatch_cache.clear()
            # PyTorch 2.11 also logs every graph that it makes for a scan's gradient.
            stack.enter_context(mock.patch.object(partitioner.logger, "disabled", True))
        yield
