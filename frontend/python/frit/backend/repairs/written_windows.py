"""Finds a write through `unfold` after which PyTorch's capture would zero other elements.

To write windows back to their base, it takes their gradient, which is 0 wherever no window lies.
"""

from typing import Any

import torch

from frit import UnsupportedError


def refuse_lost_elements(windows: Any, input_sizes: Any, dim: int, size: int, step: int) -> Any:
    """Takes the place of a decomposition of `unfold_backward`, and leaves the op as it is."""
    is_gradient = torch._C._current_autograd_node() is not None
    if is_gradient or not input_sizes:
        return NotImplemented
    count, length = windows.size(dim % len(input_sizes)), input_sizes[dim]
    if count * size != length or (count - 1) * step + size != length:
        raise UnsupportedError("a write through unfold needs windows that tile the whole axis")
    return NotImplemented
