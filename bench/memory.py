"""Measures the process's resident memory."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import frit

LIBC = ctypes.CDLL(None)


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) / 1024


def settled_megabytes() -> float:
    """The resident set, once every allocator has given back what it caches."""
    gc.collect()
    frit.empty_cache("cpu")
    LIBC.malloc_trim(0)
    return megabytes("VmRSS")


def peak_of(call: Callable[[], Any]) -> float:
    before = settled_megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    call()
    return megabytes("VmHWM") - before
