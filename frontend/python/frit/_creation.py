"""Tensors from Python's data, from other libraries and from files."""

import os
from typing import Any

import numpy as np

from frit import _core, _ops, _tracing
from frit._calls.producers import is_frit_tensor_or_stand_in
from frit._calls.table import is_integer, is_tensor
from frit._devices import DeviceLike
from frit._dtypes import DTypeLike, as_dtype, complex64, float32, int64, uint64
from frit._errors import DTypeError
from frit._tensor import Tensor
from frit._tracing import mirrors
from frit._tracing.symbolic import Scalar, Size

__all__ = [
    "Generator",
    "as_size",
    "as_tensor",
    "manual_seed",
    "tensor",
]

Path = str | os.PathLike[str]


def _holds_traced_values(data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_traced_values, data))
    return isinstance(data, _core.Number) or is_frit_tensor_or_stand_in(data)


def _array_of(data: Any, dtype: DTypeLike) -> Any:
    """As `np.asarray`, but integers of 2^63 or more are neither rounded nor left to wrap."""
    array = np.asarray(data)
    is_wide = array.dtype in (np.uint64, np.float64) and not isinstance(data, np.generic)
    if not is_wide or not (array >= 2**63).any():
        return array
    wanted = uint64 if dtype is None else as_dtype(dtype)
    items = np.asarray(data, dtype=object)
    if wanted.is_floating_point or wanted.is_complex or not all(map(is_integer, items.flat)):
        return array
    if wanted is not uint64 or items.min() < 0:
        raise DTypeError(f"tensor: the integers do not all fit {wanted}")
    return items.astype(np.uint64)


def tensor(data: Any, dtype: DTypeLike = None, device: DeviceLike = None) -> Tensor:
    """A copy of a tensor, a number or nested lists. Python's floats give float32."""
    if is_tensor(data):
        return _core.as_tensor(data).to(dtype=dtype, device=device, copy=True)
    if isinstance(data, Size | Scalar):
        number: Tensor = _ops.full((), data, dtype=dtype, device=device)
        return number
    if _holds_traced_values(data):
        return _ops.stack([tensor(item, dtype, device) for item in data])
    array = _array_of(data, dtype)
    if array.dtype.kind not in "biufc":
        raise DTypeError(f"tensor: expected numbers that fit in 64 bits, got {array.dtype} data")
    if dtype is None and not isinstance(data, np.generic):
        dtype = {"f": float32, "c": complex64}.get(array.dtype.kind)
    return tensor(array, dtype, _core.default_device() if device is None else device)


class Generator:
    """A source of random numbers that is apart from the process's own, for any op's `generator=`.

    It gives the numbers that the process would give after `manual_seed(seed)`.
    """

    def __init__(self, seed: int = 0, *, device: DeviceLike = None) -> None:
        # Draws advance this tensor in place.
        self.state = _ops.zeros([], dtype=int64, device=device)
        self.manual_seed(seed)

    def manual_seed(self, seed: int) -> "Generator":
        self.state.fill_(_core.state_after_seeding(seed % 2**64))
        return self


def as_size(count: Any) -> Any:
    """The only element of an integer tensor, as a size that a compiled function may use."""
    tensor = _core.as_tensor(count)
    mirrors.load(tensor)
    return _core.as_size(tensor)


def as_tensor(data: Any, dtype: DTypeLike = None, device: DeviceLike = None) -> Tensor:
    """Shares the memory of a NumPy, torch or DLPack tensor where it can, and else copies."""
    if not is_tensor(data):
        return tensor(data, dtype, device)
    shared = data if isinstance(data, Tensor) else _core.as_tensor(data)
    _tracing.note_shared(data)
    return shared if dtype is None and device is None else shared.to(dtype=dtype, device=device)


def manual_seed(seed: int) -> None:
    """Restarts the random numbers of the whole process, eager and compiled alike."""
    _core.manual_seed(seed % 2**64)
