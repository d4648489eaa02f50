"""The GPU that the tests use: the one that FRIT_TEST_GPU names, or else an emulated one."""

import ctypes
import functools
import os
from pathlib import Path

import pytest

import frit

IS_REAL = "FRIT_TEST_GPU" in os.environ
GPU = frit._devices.as_device(os.environ.get("FRIT_TEST_GPU", "cuda"))


@functools.cache
def emulator():
    path = Path(frit.__file__).parent.parent / "libfrit_emulated_gpus.so"
    if not path.exists():
        pytest.skip("the emulated GPU is only in the build folder")
    library = ctypes.CDLL(str(path))
    library.frit_install_emulated_gpus()
    library.frit_allocate_emulated.argtypes = [ctypes.c_size_t]
    library.frit_allocate_emulated.restype = ctypes.c_void_p
    return library


@pytest.fixture(autouse=True)
def has_gpu():
    if not IS_REAL:
        emulator()
