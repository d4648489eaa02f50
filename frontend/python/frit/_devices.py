"""Devices, which are named by strings such as "cpu", "cuda" and "hip:1"."""

import sys
from collections.abc import Callable
from typing import Any

from frit import _core

__all__ = [
    "are_deterministic_algorithms_enabled",
    "device_count",
    "empty_cache",
    "synchronize",
    "use_deterministic_algorithms",
]

# A name, or a torch.device.
DeviceLike = Any

_DLPACK_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}


def as_device(device: DeviceLike) -> str:
    """The full name, as `Tensor.device` gives it."""
    name = str(device)
    torch = sys.modules.get("torch")
    # PyTorch calls AMD's GPUs "cuda" too.
    if torch is not None and isinstance(device, torch.device) and torch.version.hip:
        name = name.replace("cuda", "hip")
    return _core.device_named(name)


def dlpack_device(name: str) -> tuple[int, int]:
    kind, _, index = name.partition(":")
    return _DLPACK_TYPES[kind], int(index or 0)


def make_on(device: DeviceLike, make: Callable[[], Any]) -> Any:
    """Runs a factory. One that follows another tensor, as `zeros_like` does, may need a copy."""
    name = as_device(device)
    made = _core.with_default_device(name, make)
    tensor = _core.as_tensor(made)
    return made if _core.device_of(tensor) == name else _core.to_device(tensor, name)


def device_count(kind: str) -> int:
    """How many "cuda" or "hip" devices there are. It is 0 if the driver is missing."""
    return _core.device_count(kind)


def synchronize(device: DeviceLike) -> None:
    """Waits for all the device's work, and raises if a kernel met a bad index or a zero divisor."""
    _core.synchronize(as_device(device))


def empty_cache(device: DeviceLike) -> None:
    """Gives the device's cached memory that no tensor uses back to the driver."""
    _core.empty_cache(as_device(device))


def use_deterministic_algorithms(mode: bool) -> None:
    """Makes every later call on a GPU give the same bits in each run. Scatters become slower."""
    _core.use_deterministic_algorithms(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` last set. At first it is false."""
    return _core.are_deterministic_algorithms_enabled()
