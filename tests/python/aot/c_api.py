"""Calls a built model through frit/runtime.h, in this process."""

import ctypes

import torch
from built import Refusal

# In the order of frit_dtype.
DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
]
BAD_INPUT = 1


class CTensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("owner", ctypes.c_void_p),
    )


def c_tensor(x, **changes):
    extents = ctypes.c_int64 * x.dim()
    sizes, strides = extents(*x.shape), extents(*x.stride())
    tensor = CTensor(DTYPES.index(x.dtype), x.dim(), sizes, x.data_ptr(), strides)
    for field, value in changes.items():
        setattr(tensor, field, value)
    return tensor


def copy_of(output):
    x = torch.empty(output.sizes[: output.rank], dtype=DTYPES[output.dtype])
    ctypes.memmove(x.data_ptr(), output.data, x.nbytes)
    return x


class Opened:
    def __init__(self, built):
        path = built.folder / "model.so"
        if not path.exists():
            built.link("-shared", "-Wl,--undefined=frit_open,-Bsymbolic", "-o", path)
        self.library, self.model = ctypes.CDLL(str(path)), ctypes.c_void_p()
        self.library.frit_error.restype = ctypes.c_char_p
        self.output_count = len(built.model.output_names)
        program = ctypes.byref(ctypes.c_char.in_dll(self.library, "model_program"))
        weights = bytes(built.weights)
        assert self.library.frit_open(program, weights, None, ctypes.byref(self.model)) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.frit_close(self.model)

    def __call__(self, *values):
        tensors = [c_tensor(x) if torch.is_tensor(x) else x for x in values]
        inputs, outputs = (CTensor * len(tensors))(*tensors), (CTensor * self.output_count)()
        input_count, output_count = ctypes.c_size_t(len(inputs)), ctypes.c_size_t(len(outputs))
        if status := self.library.frit_call(self.model, inputs, input_count, outputs, output_count):
            message = self.library.frit_error().decode()
            assert status == BAD_INPUT, message
            raise Refusal(message)
        results = list(map(copy_of, outputs))
        self.library.frit_release(outputs, output_count)
        return results
