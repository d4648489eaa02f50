"""DLPack's protocol in both directions, with a producer that is neither NumPy nor PyTorch."""

import ctypes
import enum
import gc
import weakref

import numpy as np
import pytest
import torch

import frit

READ_ONLY, IS_COPIED = 1, 2


class DeviceType(enum.IntEnum):
    CPU = 1
    VULKAN = 7


class Versioned:
    def __init__(self, source, **forced):
        self.source, self.forced = source, forced

    def __dlpack_device__(self):
        return DeviceType.CPU, 0

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options | self.forced)


class Unversioned(Versioned):
    """Takes `max_version` and ignores it, as JAX does."""

    def __dlpack__(self, **options):
        return self.source.__dlpack__()


class Old(Versioned):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


class Head(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("ownership", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
    )


def version_and_flags(capsule):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    head = Head.from_address(address)
    return head.version[0], head.flags


def frozen(array):
    array.flags.writeable = False
    return array


each_producer = pytest.mark.parametrize("producer", [Versioned, Unversioned, Old])


@each_producer
def test_a_producer_is_taken_wherever_a_tensor_is(producer):
    array = np.arange(6.0).reshape(2, 3).T
    given = producer(array)
    assert np.shares_memory(frit.as_tensor(given).numpy(), array)
    results = [
        frit.add(given, given),
        frit.compile(lambda x: x * 2)(given),
        frit.compile(lambda x: frit.add(x, given))(given),
    ]
    for result in results:
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, array * 2)


@each_producer
def test_a_function_sees_a_producer_as_a_numpy_array(producer):
    array = np.arange(3)
    spread = frit.compile(lambda x: x.std(keepdims=True))(producer(array))
    np.testing.assert_allclose(spread, array.std(keepdims=True), strict=True)


@each_producer
def test_bfloat16_is_taken(producer):
    x = frit.as_tensor(producer(torch.tensor([1.5, -2], dtype=torch.bfloat16)))
    assert (x.dtype, x.tolist()) == (frit.bfloat16, [1.5, -2])


def test_a_producer_that_allows_it_is_written():
    array = np.zeros(2)
    frit.compile(lambda x: x.add_(1))(Versioned(array))
    assert array.tolist() == [1, 1]


@pytest.mark.parametrize(
    "given",
    [Versioned(frozen(np.ones(2))), Versioned(np.ones(2), copy=True), Unversioned(np.ones(2))],
    ids=["read-only", "a copy", "unversioned"],
)
def test_other_producers_are_read_and_not_written(given):
    assert frit.compile(lambda x: x + 1)(given).tolist() == [2, 2]
    for write in (frit.compile(lambda x: x.add_(1)), lambda x: frit.add_(x, 1)):
        with pytest.raises(frit.Error, match="read-only"):
            write(given)


@each_producer
def test_the_producers_memory_lives_as_long_as_the_tensor(producer):
    array = np.ones(2)
    alive = weakref.ref(array)
    x = frit.as_tensor(producer(array))
    del array
    gc.collect()
    assert alive() is not None
    del x
    assert alive() is None


def test_faulty_producers_are_named():
    class Elsewhere(Versioned):
        def __dlpack_device__(self):
            return DeviceType.VULKAN, 0

    class Repeating(Versioned):
        def __dlpack__(self, **options):
            return self.source

    with pytest.raises(frit.UnsupportedError, match="device type 7"):
        frit.as_tensor(Elsewhere(np.ones(1)))
    repeating = Repeating(np.ones(1).__dlpack__())
    frit.as_tensor(repeating)
    for given in (repeating, Repeating(None)):
        with pytest.raises(frit.ArgumentError, match="Repeating must give an unused"):
            frit.as_tensor(given)


def test_the_consumer_chooses_the_version():
    x = frit.ones(2)
    for old in (None, (0, 8)):
        assert '"dltensor"' in repr(x.__dlpack__(max_version=old))
    for new in ((1, 0), (1, 3), (2, 0)):
        assert version_and_flags(x.__dlpack__(max_version=new)) == (1, 0)
    np.from_dlpack(x)[0] = 5
    torch.from_dlpack(x)[1] = 6
    assert x.tolist() == [5, 6]


def test_read_only_tensors_and_copies_are_marked():
    x = frit.as_tensor(frozen(np.ones(2)))
    assert version_and_flags(x.__dlpack__(max_version=(1, 0))) == (1, READ_ONLY)
    assert version_and_flags(x.__dlpack__(max_version=(1, 0), copy=True)) == (1, IS_COPIED)
    assert not np.from_dlpack(x).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_that_no_one_takes_frees_its_tensor(version):
    array = np.ones(2)
    alive = weakref.ref(array)
    capsule = frit.as_tensor(array).__dlpack__(max_version=version)
    del array
    assert alive() is not None
    del capsule
    assert alive() is None


def test_a_numpy_scalar_that_exports_dlpack_is_still_a_scalar():
    class Exporting(np.float64):
        """As every scalar does in recent NumPy."""

        def __dlpack__(self, **options):
            return np.asarray(self).__dlpack__(**options)

    x, scale = np.ones(3, np.float32), Exporting(0.1)
    for function, args in ((lambda x: x * scale, [x]), (lambda x, by: x * by, [x, scale])):
        np.testing.assert_array_equal(frit.compile(function)(*args), x * scale, strict=True)
