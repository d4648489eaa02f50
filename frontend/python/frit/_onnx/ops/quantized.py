"""Quantised ops, written so that the passes find the integers behind each matmul."""

from collections.abc import Callable
from typing import Any

import frit
from frit._onnx.dtypes import dtype_for
from frit._onnx.ops.layers import gemm
from frit._onnx.ops.table import Numbers, Offset, Tensor, along, axis_of, lowers, ops
from frit._onnx.ops.windows import conv

BYTES = (frit.int8, frit.uint8)
RANGES = {frit.int16: (-32768, 32767), frit.uint16: (0, 65535)}


def lined_up(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, in a shape that broadcasts to `x`."""
    if parameter is None or parameter.numel() == 1:
        return None if parameter is None else parameter.reshape([])
    axis = axis_of(axis, x.ndim)
    if not block_size:
        return along(parameter, axis, x.ndim)
    sizes = list(parameter.shape)
    sizes.insert(axis + 1, block_size)
    repeated = ops.flatten(ops.expand(ops.unsqueeze(parameter, axis + 1), sizes), axis, axis + 1)
    return ops.narrow(repeated, axis, 0, x.shape[axis])


def centred(x: Tensor, zero: Tensor) -> Tensor:
    return x.to(frit.int32) if zero is None else x.to(frit.int32) - zero.to(frit.int32)


@lowers("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = dtype_for(output_dtype or 2) if zero is None else zero.dtype
    scale, zero = (lined_up(each, x, axis, block_size) for each in (scale, zero))
    real = dtype_for(precision) if precision else scale.dtype
    x, scale = x.to(real), scale.to(real)
    if dtype in BYTES and scale.ndim == 0 and (zero is None or zero.ndim == 0):
        return ops.quantize(x, scale, zero, dtype=dtype)
    low, high = RANGES.get(dtype) or ((0, 255) if dtype is frit.uint8 else (-128, 127))
    steps = ops.round(x / scale).to(frit.float32)
    return ops.clamp(steps if zero is None else steps + zero.to(frit.float32), low, high).to(dtype)


@lowers("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Offset = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtype_for(output_dtype) if output_dtype else scale.dtype
    scale, zero = (lined_up(each, x, axis, block_size) for each in (scale, zero))
    return (centred(x, zero).to(frit.float32) * scale.to(frit.float32)).to(dtype)


@lowers("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> Tensor:
    low, high = ops.clamp(x.amin(), max=0), ops.clamp(x.amax(), min=0)
    scale = ops.where(high == low, 1, (high - low) / 255)
    zero = ops.round(ops.clamp(-low / scale, 0, 255)).to(frit.uint8)
    return ops.quantize(x, scale, zero), scale, zero


@lowers("MatMulInteger")
def matmul_integer(
    left: Tensor, right: Tensor, left_zero: Offset = None, right_zero: Offset = None
) -> Tensor:
    return centred(left, for_rows(left_zero)) @ centred(right, right_zero)


def for_rows(parameter: Tensor) -> Tensor:
    return parameter[:, None] if parameter is not None and parameter.ndim == 1 else parameter


@lowers("QLinearMatMul")
def qlinear_matmul(
    left: Tensor,
    left_scale: Tensor,
    left_zero: Offset,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Offset,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    sums = matmul_integer(left, right, left_zero, right_zero)
    return requantized(sums, for_rows(left_scale), right_scale, scale, zero)


def requantized(sums: Tensor, left: Tensor, right: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    factor = left.to(frit.float32) * right.to(frit.float32) / scale.to(frit.float32)
    return ops.quantize(sums.to(frit.float32) * factor, 1.0, zero.reshape([]))


@lowers("ConvInteger")
def conv_integer(
    x: Tensor,
    weight: Tensor,
    zero: Offset = None,
    weight_zero: Offset = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers | None = None,
    group: int = 1,
    kernel_shape: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    return conv(
        centred(x, lined_up(zero, x, 1)),
        centred(weight, lined_up(weight_zero, weight, 0)),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        pads=pads,
        strides=strides,
    )


@lowers("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Offset,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Offset,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers | None = None,
    group: int = 1,
    kernel_shape: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    settings: Any = {"dilations": dilations, "group": group, "pads": pads, "strides": strides}
    sums = conv_integer(x, weight, x_zero, weight_zero, auto_pad=auto_pad, **settings)
    if bias is not None:
        sums = sums + along(bias, 1, x.ndim)
    return requantized(sums, x_scale, lined_up(weight_scale, sums, 1), scale, zero)


# ONNX Runtime's own.


@lowers("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    left: Tensor,
    right: Tensor,
    left_scale: Tensor,
    right_scale: Tensor,
    left_zero: Offset = None,
    right_zero: Offset = None,
    bias: Tensor = None,
) -> Tensor:
    sums = matmul_integer(left, right, left_zero, right_zero).to(frit.float32)
    result = (sums * (left_scale.to(frit.float32) * right_scale)).to(left_scale.dtype)
    return result if bias is None else result + bias


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    x: Tensor, weight: Tensor, weight_scale: Tensor, weight_zero: Offset = None, bias: Tensor = None
) -> Tensor:
    codes, scale, zero = dynamic_quantize(x)
    return matmul_integer_to_float(codes, weight, scale, weight_scale, zero, weight_zero, bias)


@lowers("com.microsoft.QGemm")
def qgemm(
    left: Tensor,
    left_scale: Tensor,
    left_zero: Offset,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Offset,
    bias: Tensor = None,
    scale: Tensor = None,
    zero: Tensor = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    right = centred(right.T if transB else right, right_zero)
    sums = gemm(centred(left, left_zero), right, transA=transA) + (0 if bias is None else bias)
    if scale is None:
        return sums.to(frit.float32) * (alpha * left_scale * right_scale)
    return requantized(sums, alpha * left_scale, right_scale, scale, zero)


def _between_scales(apply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an op whose inputs are tensors with their scales and zero points, then the result's."""

    def lowering(*given: Tensor) -> Tensor:
        operands: tuple[Any, ...] = given if len(given) % 3 == 2 else (*given, None)
        *triples, scale, zero = operands
        reals = [dequantize(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
        return ops.quantize(apply(*reals), scale.reshape([]), zero, dtype=given[0].dtype)

    return lowering


lowers("com.microsoft.QLinearAdd")(_between_scales(ops.add))
lowers("com.microsoft.QLinearMul")(_between_scales(ops.mul))
lowers("com.microsoft.QLinearSigmoid")(_between_scales(ops.sigmoid))


@lowers("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Offset,
    scale: Tensor,
    zero: Tensor,
    *,
    channels_last: int = 0,
) -> Tensor:
    axes = [axis - channels_last for axis in range(2, x.ndim)]
    return quantize(ops.mean(dequantize(x, x_scale, x_zero), axes, True), scale, zero)


def unpacked(packed: Tensor, bits: int) -> Tensor:
    """Each byte of the last axis as its fields, from the lowest on."""
    fields = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return ops.flatten(ops.stack(fields, -1), -2)


@lowers("com.microsoft.MatMulNBits")
def matmul_n_bits(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    zeros: Tensor = None,
    group_indices: Tensor = None,
    bias: Tensor = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    if group_indices is not None:
        raise frit.UnsupportedError("frit takes no indices of groups")
    blocks = -(-K // block_size)
    weight, scales = weight.reshape([N, -1]), scales.reshape([N, blocks])
    if zeros is None:
        zeros = 2 ** (bits - 1)
    elif zeros.dtype is frit.uint8:
        zeros = unpacked(zeros.reshape([N, -1]), bits)[:, :blocks]
    is_whole = not isinstance(zeros, frit.Tensor) or zeros.dtype is frit.uint8
    if bits in (4, 8) and is_whole:
        x = ops.pad(x, [0, blocks * block_size - K])
        return ops.quantized_linear(x, weight, scales, zeros, bias, bits=bits)
    if isinstance(zeros, frit.Tensor):
        zeros = zeros.reshape([N, blocks, 1])
    steps = unpacked(weight, bits).reshape([N, blocks, block_size]).to(x.dtype) - zeros
    return ops.linear(x, ops.flatten(steps * scales[..., None], 1)[:, :K], bias)
