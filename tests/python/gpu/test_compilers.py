"""The kernels of the ops' samples, through NVRTC and hiprtc. No GPU is needed.

FRIT_GPU_SWEEP=1 takes every sample. With FRIT_REQUIRE_GPU_COMPILERS=1, a missing compiler fails.
"""

import ctypes
import functools
import os
import random

import pytest
from test_ops import SAMPLES, identify

import frit

VALID = [each for each in SAMPLES if not each.must_raise]
IS_SWEEP = "FRIT_GPU_SWEEP" in os.environ
CHOSEN = VALID if IS_SWEEP else random.Random(1).sample(VALID, 6)


def missing(compiler, reason):
    if "FRIT_REQUIRE_GPU_COMPILERS" in os.environ:
        pytest.fail(f"{compiler} is missing: {reason}")
    pytest.skip(f"{compiler} is missing; `make gpu-compilers` installs it")


@functools.cache
def prepared(number):
    """The sample in one of the dtypes that it takes, with symbolic sizes every other time."""
    sample = CHOSEN[number]
    dtypes = list(sample.dtypes)
    random.Random(number).shuffle(dtypes)
    function = frit.compile(getattr(frit, sample.op), dynamic=number % 2 == 1)
    for dtype in dtypes:
        args, kwargs = sample.make(dtype)
        try:
            function.prepare(*args, **kwargs)
        except frit.InternalError:
            raise
        except frit.Error:
            continue
        return function
    pytest.fail("frit refuses this call for every dtype")


NAMES = [identify(sample) for sample in CHOSEN]
each_sample = pytest.mark.parametrize("number", range(len(CHOSEN)), ids=NAMES)


@each_sample
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc(number, architecture):
    function = prepared(number)
    try:
        ptx = function.dump(f"ptx:{architecture}")
    except frit.Error as error:
        if "cannot load" not in str(error):
            raise
        missing("NVRTC", error)
    assert f".target {architecture}" in ptx
    assert ptx.count("Compiling entry function") == function.dump("cuda").count("__global__")


@each_sample
@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_hiprtc(number, architecture):
    """As a user would compile a dump: alone, with the options on its first line."""
    try:
        hiprtc = ctypes.CDLL(os.environ.get("FRIT_HIPRTC") or "libhiprtc.so")
    except OSError as error:
        missing("hiprtc", error)
    source = prepared(number).dump(f"hip:{architecture}").encode()
    options = source.splitlines()[0].removeprefix(b"// Compile with").split()
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert hiprtc.hiprtcCreateProgram(ctypes.byref(program), source, b"frit.cu", 0, None, None) == 0
    words = (ctypes.c_char_p * len(options))(*options)
    status = hiprtc.hiprtcCompileProgram(program, len(options), words)
    hiprtc.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    hiprtc.hiprtcGetProgramLog(program, log)
    hiprtc.hiprtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
