"""Checks what frit does with CUDA tensors where PyTorch has none. It needs a process of its own.

CPU tensors over the emulated GPU's memory stand in for them. frit learns of tensors only through
DLPack's table of functions and `torch.empty_strided`, so those are made to say "cuda".
"""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_void_p
from unittest import mock

import pytest
import torch
from gpus import emulator
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

import frit
from frit.backend.aten.decompositions import decompositions
from frit.backend.aten.fallback import BINDINGS
from frit.backend.regions.program import build_program

aten = torch.ops.aten
CPU, CUDA = 1, 2
SIDE_STREAM = 0x1234
REAL_EMPTY_STRIDED = torch.empty_strided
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
            torch.empty(
                each.shape, dtype=each.dtype, device="cuda" if is_on_gpu(each.data_ptr()) else "cpu"
            )
            for each in arguments
        ]
        return make_fx(function, decompositions(), tracing_mode="fake")(*fakes)


class OwnKernels(TorchFunctionMode):
    """Stands for PyTorch's CUDA kernels and its CUDA generator, and lists the ops that it runs."""

    def __init__(self, seed=0):
        super().__init__()
        self.generator, self.ops, self.operands = torch.Generator().manual_seed(seed), [], []

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.empty and str(kwargs.get("device")) == "cuda:0":
            return to_gpu(torch.empty(*args, dtype=kwargs["dtype"]))
        if function is torch.Tensor.random_ and is_on_gpu(args[0].data_ptr()):
            return function(*args, generator=self.generator)
        function = {binding: op for op, binding in BINDINGS.items()}.get(function, function)
        if not isinstance(function, torch._ops.OpOverload) or function.is_view:
            return function(*args, **kwargs)
        self.ops.append(function)
        self.operands.append(args)
        if function is aten._scaled_dot_product_flash_attention.default:
            function = aten._scaled_dot_product_flash_attention_for_cpu.default
            return to_gpu(function(*args, **kwargs)[0]), *[None] * 8
        return tree_map_only(torch.Tensor, to_gpu, function(*args, **kwargs))


def program_for(function, *arguments, frozen=()):
    """The backend's program, with its fallback off."""
    with mock.patch("torch.empty_strided", REAL_EMPTY_STRIDED):
        module = trace_for_cuda(function, *arguments)
        module.graph.eliminate_dead_code()
        inputs = module.graph.find_nodes(op="placeholder")
        return build_program(module, False, [inputs[at] for at in frozen])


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
    def function(x, step):
        rate = aten.mul.Tensor(step, 0.5)
        ramp = aten.arange.start_step(0, 3, 1, device=x.device)
        return aten.add.Tensor(aten.mul.Tensor(x, rate), ramp), rate

    x, step = torch.arange(6.0).view(2, 3), torch.tensor(4.0)
    result, rate = program_for(function, to_gpu(x), step)([to_gpu(x), step])
    torch.testing.assert_close((result, rate), function(x, step))
    assert is_on_gpu(result.data_ptr())
    assert not is_on_gpu(rate.data_ptr())


def check_library_calls_are_pytorchs():
    def function(attend, images, filters, weight, bias):
        maps = torch.conv2d(images, filters).relu()
        heads = torch.addmm(bias, maps.view(-1, 8), weight).tanh().view(maps.shape)
        attended = attend(heads, heads, heads)[0]
        return torch.baddbmm(bias, *attended.unbind()) * 2

    sizes = (2, 3, 8, 8), (2, 3, 1, 1), (8, 8), (8,)
    arguments = [torch.randn(each) for each in sizes]
    there = list(map(to_gpu, arguments))
    program = program_for(
        lambda *given: function(aten._scaled_dot_product_flash_attention, *given), *there
    )
    with OwnKernels() as kernels:
        result = program(there)
    names = [op.overloadpacket.__name__ for op in kernels.ops]
    assert names == ["convolution", "addmm", "_scaled_dot_product_flash_attention", "baddbmm"]
    expected = function(aten._scaled_dot_product_flash_attention_for_cpu, *arguments)
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-4)


def check_convolutions_take_their_channels_last():
    def function(images, filters, bias):
        first = torch.conv2d(images, filters, bias, padding=1).relu()
        second = torch.conv2d(first, filters, padding=1) + first
        gradients = aten.convolution_backward(
            second, first, filters, [4], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True] * 3
        )
        return second, second.view(2, -1), *gradients

    # Small integers, whose sums are exact in any order.
    arguments = [torch.randint(2, each).float() for each in ((2, 4, 3, 5), (4, 4, 3, 3), (4,))]
    program = program_for(function, *map(to_gpu, arguments))
    with OwnKernels() as kernels:
        results = program(list(map(to_gpu, arguments)))
    assert [each[0].stride(1) for each in kernels.operands] == [1, 1, 1]
    torch.testing.assert_close(results, function(*arguments), rtol=0, atol=0, check_stride=True)
    assert results[0].data_ptr() == results[1].data_ptr()


def check_a_bad_index_is_raised_after_the_library_calls():
    def function(table, index):
        return aten.embedding(table, index) @ table

    table, good, bad = map(to_gpu, (torch.eye(2), torch.tensor([0, 1]), torch.tensor([0, 2])))
    program = program_for(function, table, good)
    with OwnKernels() as kernels:
        with pytest.raises(IndexError, match="2"):
            program([table, bad])
        assert kernels.ops == [aten.mm.default]
        assert program([table, good]).tolist() == [[1, 0], [0, 1]]


def check_an_input_is_updated_in_place_before_a_library_call():
    def with_row(cache, row, at):
        return aten.select_scatter(cache, row, 0, at)

    def in_turn(cache, x):
        once = with_row(cache, x[0], 0)
        first = x @ once.T
        twice = with_row(once, first[1], 1)
        second = first @ twice + twice
        aten.copy_(cache, twice)
        return second

    def old_value_read_later(cache, x):
        once = with_row(cache, x[0], 0)
        result = x @ once + cache
        aten.copy_(cache, once)
        return result

    for function, is_in_place in ((in_turn, True), (old_value_read_later, False)):
        arguments = [torch.randint(4, (3, 3)).float() for _ in range(2)]
        there = list(map(to_gpu, arguments))
        program = program_for(function, *there)
        with OwnKernels() as kernels:
            result = program(list(there))
        torch.testing.assert_close((result, there), (function(*arguments), arguments))
        reads = {right.data_ptr() == there[0].data_ptr() for _, right in kernels.operands}
        assert reads == {is_in_place}


def check_a_number_divides_as_on_a_gpu():
    x = torch.randn(99)
    result = program_for(lambda x: x / 127, to_gpu(x))([to_gpu(x)])
    assert torch.equal(result, x * (1 / 127))
    assert not torch.equal(result, x / 127)


def check_the_ops_that_only_cuda_uses_compile():
    def function(x, weight, statistic):
        normed, scale = aten._fused_rms_norm(x, [4], weight, 1e-6)
        ones = torch.ones_like(statistic)
        batch = aten.cudnn_batch_norm(x, ones, statistic, None, None, True, 0.1, 1e-5)
        weights = aten._softmax(x, -1, True)
        return (
            aten._fused_rms_norm_backward(x, normed, [4], scale, weight, [True, True]),
            aten.cudnn_batch_norm_backward(x, x, ones, None, None, *batch[1:3], 1e-5, batch[3]),
            aten._softmax_backward_data(weights, weights, -1, x.dtype),
            aten._log_softmax_backward_data(weights, weights, -1, x.dtype),
            aten.native_dropout_backward(*aten.native_dropout(batch[0], 0.5, True), 2.0),
        )

    halves = torch.ones(2, 3, 4, 4).half(), torch.ones(4).half()
    program_for(function, *map(to_gpu, (*halves, torch.ones(3))))


def check_keys_come_from_the_gpus_generator():
    x = to_gpu(torch.ones(64))
    program = program_for(lambda x: x * torch.rand_like(x), x)

    def two_draws(seed):
        with OwnKernels(seed):
            return [program([x]).tolist() for _ in range(2)]

    state = torch.get_rng_state()
    first, second = two_draws(1)
    assert first != second
    assert two_draws(1) == [first, second] != two_draws(2)
    assert torch.equal(torch.get_rng_state(), state)


def check_pytorchs_determinism_is_followed():
    def function(x, index, values):
        return x.index_add(0, index, values)

    # In this order the ones are lost. The emulator's atomics come in another.
    values = torch.tensor([2.0**24] + [1.0] * 63)
    arguments = [to_gpu(each) for each in (torch.zeros(1), torch.zeros(64).long(), values)]
    program, compiled = program_for(function, *arguments), frit.compile(function)
    for is_deterministic in (False, True, False):
        torch.use_deterministic_algorithms(is_deterministic)
        for result in (program(list(arguments)), compiled(*arguments)):
            assert (result.item() == 2**24) == is_deterministic


def check_frozen_parameters_are_followed():
    x, scale = to_gpu(torch.ones(64, 64)), to_gpu(torch.zeros(64))
    program = program_for(lambda x, scale: x * scale.exp().sum(), x, scale, frozen=[1])
    assert program([x, scale]).unique().tolist() == [64]
    scale.data.fill_(-torch.inf)  # PyTorch does not count this write.
    assert program([x, scale]).unique().tolist() == [64]
    scale.add_(0)
    assert program([x, scale]).unique().tolist() == [0]


if __name__ == "__main__":
    kept = pretend()
    torch.empty_strided = empty_strided
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
