import torch
import torch.nn.functional as F
from support import FLOATS, Error, Sample, indices, tensor

BYTES = (torch.int8, torch.uint8)

# PyTorch's own ops of these names have other parameters, so these references spell them out.


def spread(parameter, shape, dim):
    """A scale or zero point for each value."""
    if not torch.is_tensor(parameter) or parameter.dim() == 0:
        return parameter or 0
    if parameter.dim() < len(shape):
        sizes = [1] * len(shape)
        sizes[dim] = shape[dim]
        parameter = parameter.view(sizes)
    for axis, size in enumerate(shape):
        parameter = parameter.repeat_interleave(size // parameter.shape[axis], axis)
    return parameter.view(shape)


def wide(value):
    is_half = torch.is_tensor(value) and value.dtype in FLOATS[2:]
    return value.float() if is_half else value


def quantize(input, scale, zero_point=None, *, dtype=None, dim=0, bits=8):
    dtype = dtype or (torch.uint8 if getattr(zero_point, "dtype", 0) == torch.uint8 else torch.int8)
    assert input.is_floating_point() and dtype in BYTES and bits in (4, 8)
    low = -(2 ** (bits - 1)) if dtype.is_signed else 0
    steps = (wide(input) / spread(wide(scale), input.shape, dim)).round().nan_to_num(0)
    values = (steps + spread(zero_point, input.shape, dim)).clamp(low, low + 2**bits - 1).long()
    if bits == 4:
        values = (values.unflatten(-1, (-1, 2)) % 16 * torch.tensor([1, 16])).sum(-1)
    return values.to(dtype).contiguous()


def centred(input, zero_point, dim, bits):
    assert input.dtype in BYTES
    values = input.long()
    if bits == 4:
        values = torch.stack([values % 16, values // 16 % 16], -1).flatten(-2)
        values = (values + 8) % 16 - 8 if input.dtype.is_signed else values
    return values - spread(zero_point, values.shape, dim)


def dequantize(input, scale, zero_point=None, *, dtype=None, dim=0, bits=8):
    values = centred(input, zero_point, dim, bits)
    reals = values.double() * spread(scale, values.shape, dim)
    return reals.to(dtype or getattr(scale, "dtype", torch.float32))


def linear(input, weight, scale, zero_point=None, bias=None, *, bits=8, **of_input):
    dtype = scale.dtype if of_input else input.dtype
    if of_input:
        assert scale.dim() < 2 or scale.shape[1] == 1
        input = dequantize(input, *of_input.values(), dtype=torch.float64)
    assert input.is_floating_point()
    weight = dequantize(weight, scale, zero_point, dtype=torch.float64, bits=bits)
    return F.linear(input.double(), weight, None if bias is None else bias.double()).to(dtype)


def scales(*shape):
    return tensor(*shape, low=0.01, high=0.05)


def signed(*shape):
    return indices(*shape, low=-128, below=128, dtype=torch.int8)


def unsigned(*shape, below=256):
    return indices(*shape, below=below, dtype=torch.uint8)


reals = tensor(6, 8)
edges = torch.tensor([0.5, 1.5, 2.5, -0.5, 127.5, -129, 1e30, torch.inf, -torch.inf, torch.nan])
QUANTIZE, DEQUANTIZE, LINEAR = ({"reference": each} for each in (quantize, dequantize, linear))

SAMPLES = [
    Sample("quantize", reals, 0.03125, **QUANTIZE),
    Sample("quantize", edges, 1.0, 3, **QUANTIZE),
    Sample("quantize", edges, 1.0, dtype=torch.uint8, bits=4, **QUANTIZE),
    Sample("quantize", reals, scales(6), unsigned(6), dtypes=FLOATS, **QUANTIZE),
    Sample("quantize", tensor(8, 6, view=torch.t), scales(8), dim=-1, **QUANTIZE),
    Sample("quantize", reals, tensor(6, 2, low=0.3, high=1), bits=4, **QUANTIZE),
    Sample("quantize", tensor(2, 6, 8), scales(1, 3, 2), signed(1, 3, 2), **QUANTIZE),
    Sample("quantize", tensor(), scales(), **QUANTIZE),
    Sample("quantize", tensor(0, 4), 0.5, **QUANTIZE),
    Error("quantize", reals, scales(8), **QUANTIZE),
    Error("quantize", reals, scales(6, 3), **QUANTIZE),
    Error("quantize", tensor(3, 5), 0.5, bits=4, **QUANTIZE),
    Error("quantize", reals, 0.5, bits=2, **QUANTIZE),
    Error("quantize", reals, 0.5, dtype=torch.int32, **QUANTIZE),
    Error("quantize", signed(4), 0.5, **QUANTIZE),
    Sample("dequantize", signed(6, 8), 0.1, -3, **DEQUANTIZE),
    Sample("dequantize", unsigned(6, 8), scales(6), unsigned(6), dtypes=FLOATS, **DEQUANTIZE),
    Sample("dequantize", signed(6, 8), scales(8), dim=1, dtype=torch.float16, **DEQUANTIZE),
    Sample("dequantize", signed(6, 8), scales(6, 4), bits=4, **DEQUANTIZE),
    Sample("dequantize", unsigned(6, 8), scales(6, 2), 8, bits=4, **DEQUANTIZE),
    Error("dequantize", reals, 0.5, **DEQUANTIZE),
    Error("dequantize", signed(6, 8), scales(6), signed(5), **DEQUANTIZE),
    *[
        Sample("quantized_linear", *arguments, **settings, **LINEAR)
        for *arguments, settings in [
            (tensor(2, 3, 8), signed(5, 8), scales(5), None, tensor(5), {"dtypes": FLOATS}),
            (tensor(8), unsigned(5, 8), 0.02, 128, {}),
            (tensor(3, 16), unsigned(5, 8), scales(5, 4), unsigned(5, 4, below=16), {"bits": 4}),
            (signed(3, 8), signed(5, 8), scales(5), {"input_scale": 0.02, "dtypes": FLOATS}),
            (signed(3, 8), signed(5, 4), scales(5, 1), 2, {"input_scale": scales(3), "bits": 4}),
            (
                *(unsigned(2, 3, 8), unsigned(5, 8), scales(5), unsigned(5), tensor(5)),
                {"input_scale": scales(2, 3, 1), "input_zero_point": unsigned(2, 3, 1)},
            ),
        ]
    ],
    Error("quantized_linear", tensor(3, 7), signed(5, 8), 0.5, **LINEAR),
    Error("quantized_linear", signed(3, 8), signed(5, 8), 0.5, **LINEAR),
    Error("quantized_linear", reals, signed(5, 8), 0.5, None, tensor(4), **LINEAR),
    Error("quantized_linear", signed(3, 8), signed(5, 8), scales(5, 2), input_scale=1.0, **LINEAR),
]
