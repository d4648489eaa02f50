"""Writes the windows of `unfold` back to their base.

For that, PyTorch's capture takes their gradient, which is contiguous, and 0 where no window lies.
"""

from typing import Any

import torch

from frit import UnsupportedError


def write_windows_back(windows: Any, input_sizes: Any, dim: int, size: int, step: int) -> Any:
    """A decomposition of `unfold_backward`, which leaves a true gradient as it is."""
    is_gradient = torch._C._current_autograd_node() is not None
    if is_gradient or not input_sizes:
        return NotImplemented
    dim %= len(input_sizes)
    count, length = windows.size(dim), input_sizes[dim]
    if count * size != length or (count - 1) * step + size != length:
        raise UnsupportedError("a write through unfold needs windows that tile the whole axis")
    return windows.movedim(-1, dim + 1).flatten(dim, dim + 1)
