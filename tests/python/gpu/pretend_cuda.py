"""Checks what frit does with CUDA tensors where PyTorch has none. It needs a process of its own.

CPU tensors over the emulated GPU's memory stand in for them. frit learns of tensors only through
DLPack's table of functions and `torch.empty_strided`, so those are made to say "cuda".
"""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_void_p

import pytest
import torch
from gpus import emulator
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import frit
from frit.backend.program import build_program

CPU, CUDA = 1, 2
SIDE_STREAM = 0x1234
blocks = []
stream_questions = []


def is_on_gpu(address):
    return any(start <= (address or 0) < end for start, end in blocks)


def empty_strided(sizes, strides, *, dtype, device):
    assert device == "cuda:0"
    count = 1 + sum(max(size - 1, 0) * step for size, step in zip(sizes, strides, strict=True))
    start = emulator().frit_allocate_emulated(count * dtype.itemsize)
    blocks.append((start, start + count * dtype.itemsize))
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(start)
    storage = torch.frombuffer(memory, dtype=dtype).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(storage, 0, sizes, strides)


def to_gpu(tensor):
    there = empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda:0")
    return there.copy_(tensor)


class TensorHead(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("device_type", c_int32))


Describe = PYFUNCTYPE(c_int, c_void_p, POINTER(TensorHead))
CurrentStream = PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))


class Table(ctypes.Structure):
    _fields_ = (("head", c_void_p * 5), ("describe", Describe), ("current_stream", CurrentStream))


def pretend():
    api, name = ctypes.pythonapi, b"dlpack_exchange_api"
    get_pointer = PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    new_capsule = PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
    capsule = torch.Tensor.__dlpack_c_exchange_api__
    real = Table.from_address(get_pointer(("PyCapsule_GetPointer", api))(capsule, name))

    def describe(tensor, head):
        status = real.describe(tensor, head)
        head[0].device_type = CUDA if is_on_gpu(head[0].data) else CPU
        return status

    def current_stream(device_type, index, stream):
        stream_questions.append((device_type, index))
        stream[0] = SIDE_STREAM
        return 0

    # PyTorch's own must be where frit looks for it.
    stream = c_void_p(1)
    assert real.current_stream(CPU, 0, ctypes.byref(stream)) != 0 or stream.value is None
    table = Table(real.head, Describe(describe), CurrentStream(current_stream))
    address = ctypes.addressof(table)
    torch.Tensor.__dlpack_c_exchange_api__ = new_capsule(("PyCapsule_New", api))(address, name, 0)
    return table, name


def trace_for_cuda(function, *arguments):
    with FakeTensorMode():
        fakes = [
            torch.empty(each.shape, device="cuda" if is_on_gpu(each.data_ptr()) else "cpu")
            for each in arguments
        ]
        return make_fx(function, tracing_mode="fake")(*fakes)


def check_compile():
    x = torch.arange(6.0).view(2, 3)
    result = frit.compile(lambda x, by: (x * by).T)(to_gpu(x), 2.0)
    assert torch.equal(result, (x * 2).T)
    assert is_on_gpu(result.data_ptr())
    assert not result._is_view(), "autograd would refuse to write a view"
    assert set(stream_questions) == {(CUDA, 0)}


def check_streams_are_named():
    streams = []
    x = frit.as_tensor(to_gpu(torch.ones(2)))

    class Producer:
        def __dlpack_device__(self):
            return CUDA, 0

        def __dlpack__(self, stream):
            streams.append(stream)
            return x.__dlpack__(stream=-1)

    assert frit.as_tensor(Producer()).tolist() == [1, 1]
    assert streams == [SIDE_STREAM]


def check_a_bad_index_is_raised_by_the_call():
    x, index = to_gpu(torch.ones(2)), to_gpu(torch.tensor([0, 2]))
    with pytest.raises(IndexError, match="2"):
        frit.compile(lambda x, index: frit.index_select(x, 0, index))(x, index)


def check_backend():
    aten = torch.ops.aten

    def function(x, step):
        rate = aten.mul.Tensor(step, 0.5)
        ramp = aten.arange.start_step(0, 3, 1, device=x.device)
        return aten.add.Tensor(aten.mul.Tensor(x, rate), ramp), rate

    x, step = torch.arange(6.0).view(2, 3), torch.tensor(4.0)
    module = trace_for_cuda(function, to_gpu(x), step)
    real_empty_strided, torch.empty_strided = torch.empty_strided, empty_strided
    result, rate = build_program(module, False, [])([to_gpu(x), step])
    torch.empty_strided = real_empty_strided
    torch.testing.assert_close((result, rate), function(x, step))
    assert is_on_gpu(result.data_ptr())
    assert not is_on_gpu(rate.data_ptr())


if __name__ == "__main__":
    kept = pretend()
    check_backend()
    torch.empty_strided = empty_strided
    check_compile()
    check_streams_are_named()
    check_a_bad_index_is_raised_by_the_call()
