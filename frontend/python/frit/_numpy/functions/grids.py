"""Constant indices that step evenly along each axis, as those that cut a signal into frames do."""

from typing import Any

import numpy as np

from frit._tensor import Tensor


def view_at_grid(tensor: Tensor, axis: int, index: Any) -> Tensor | None:
    """The elements at such an index as a view, so that no kernel has to read the index."""
    if type(index) is not np.ndarray or index.dtype != np.int64 or min(index.shape, default=0) < 2:
        return None
    first = int(index.flat[0])
    steps = [int(index[tuple(unit)]) - first for unit in np.eye(index.ndim, dtype=int)]
    spans = [step * (size - 1) for step, size in zip(steps, index.shape, strict=True)]
    if first < 0 or min(steps) < 1 or first + sum(spans) >= tensor.shape[axis]:
        return None
    if any((np.diff(index, axis=along) != step).any() for along, step in enumerate(steps)):
        return None
    view = tensor.narrow(axis, first, sum(spans) + 1)
    for along, step in enumerate(steps[:-1]):
        windows = view.unfold(axis + along, sum(spans[along + 1 :]) + 1, step)
        view = windows.movedim(-1, axis + along + 1)
    return view.slice(axis + index.ndim - 1, None, None, steps[-1])
