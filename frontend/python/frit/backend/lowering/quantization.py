"""Lowerings of PyTorch's quantised matmuls, and of the ops that its quantisation passes insert."""

import platform
from collections.abc import Callable
from typing import Any

import torch

from frit.backend import bridge
from frit.backend.bridge import Value, as_number, ops
from frit.backend.lowering.lowerings import F32, F64, I32, I64, U8, Lowering, lowers, require, wide

I8 = bridge.dtype_for(torch.int8)

# Matmuls.


@lowers("_int_mm")
def int_mm(input: Value, mat2: Value) -> Value:
    return ops.mm(ops.to(input, I32), ops.to(mat2, I32))


@lowers("_weight_int8pack_mm")
def int8_weight_mm(input: Value, mat2: Value, scales: Value) -> Value:
    return ops.quantized_linear(input, mat2, scales)


# PyTorch packs an int4 weight [N, K] in blocks of rows, and stores each block as bytes
# [K, rows / 2]. Byte j holds rows 2j and 2j + 1 of its block, with the first in its low half. But
# with AVX2 or AVX-512, it holds rows j and j + rows / 2, except in a last block that is short.
INT4_BLOCKS = {"AVX512": (64, True), "AVX2": (32, True), "DEFAULT": (32, False)}


def int4_blocks(count: int) -> list[tuple[slice, int, bool]]:
    """Each run of equal blocks: its rows, the rows in a block, and whether bytes pair halves."""
    capability = torch.backends.cpu.get_cpu_capability()
    is_known = platform.machine() == "x86_64" and capability in INT4_BLOCKS
    require(is_known, "the layout in which PyTorch packs int4 weights for this processor")
    require(count > 0 and count % 16 == 0, "int4 weights whose rows are not a multiple of 16")
    rows, pairs_halves = INT4_BLOCKS[capability]
    whole = count - count % rows
    runs = [(slice(0, whole), rows, pairs_halves), (slice(whole, count), count - whole, False)]
    return [run for run in runs if run[0].start < run[0].stop]


def joined(pieces: list[Value], axis: int) -> Value:
    return pieces[0] if len(pieces) == 1 else ops.cat(pieces, axis)


@lowers("_convert_weight_to_int4pack_for_cpu")
def pack_int4(input: Value, innerKTiles: int) -> Value:
    count, length = map(int, input.shape)
    pieces = []
    for run, rows, pairs_halves in int4_blocks(count):
        blocks = ops.transpose(ops.reshape(ops.to(input[run], U8), [-1, rows, length]), 1, 2)
        low, high = (
            ops.chunk(blocks, 2, 2) if pairs_halves else (blocks[..., ::2], blocks[..., 1::2])
        )
        pieces.append(ops.reshape(low | (high << 4), [-1, length // 2]))
    return joined(pieces, 0)


@lowers("_weight_int4pack_mm_for_cpu")
def int4_weight_mm(input: Value, mat2: Value, qGroupSize: int, qScaleAndZeros: Value) -> Value:
    """Each weight is (value - 8) * scale + offset. Those two are given as [K / group, N, 2]."""
    count, length = int(mat2.shape[0]), 2 * int(mat2.shape[1])
    products = []
    for run, rows, pairs_halves in int4_blocks(count):
        packed = ops.reshape(mat2[run], [-1, length, rows // 2])
        blocks = ops.stack([packed & 15, packed >> 4], 2 if pairs_halves else 3)
        # As [K / group, group, N], the weights run along N, as their bytes do.
        values = ops.transpose(ops.flatten(blocks, 2), 0, 1)
        groups = ops.reshape(values, [length // qGroupSize, qGroupSize, -1])
        scales, offsets = ops.unbind(wide(qScaleAndZeros[:, None, run]), 3)
        weight = (ops.to(groups, F32) - 8) * scales + offsets
        products.append(ops.mm(wide(input), ops.flatten(weight, 0, 1)))
    return ops.to(joined(products, 1), input.dtype)


# The ops of `torch.ops.quantized_decomposed`. They cannot be frit's `quantize` and `dequantize`,
# because they multiply by the reciprocal of the scale, and round at other points. Each is spelled
# here in the order of PyTorch's definition, so that it gives the same bits.


def lowers_decomposed(name: str) -> Callable[[Lowering], Lowering]:
    return lowers(f"quantized_decomposed::{name}")


def numbers(*values: Value) -> list[Value]:
    """The overloads that take tensors for numbers read them with `item()`."""
    return [as_number(each) if isinstance(each, ops.Tensor) else each for each in values]


def along(vector: Value, axis: int, input: Value) -> Value:
    return ops.reshape(vector, [-1] + [1] * (input.ndim - 1 - axis % input.ndim))


def in_groups(input: Value, scales: Value, group_size: int) -> Value:
    """A row for each scale. With one scale in each row, a group may be longer than the row."""
    return ops.reshape(input, [-1, input.shape[-1] if scales.shape[-1] == 1 else group_size])


@lowers_decomposed("quantize_per_tensor")
def quantize_per_tensor(
    input: Value, scale: Value, zero_point: Value, quant_min: Value, quant_max: Value, dtype: Any
) -> Value:
    scale, zero_point, quant_min, quant_max = numbers(scale, zero_point, quant_min, quant_max)
    steps = ops.round(wide(input) * (1.0 / scale)) + zero_point
    return ops.to(ops.clamp(steps, quant_min, quant_max), dtype)


@lowers_decomposed("dequantize_per_tensor")
def dequantize_per_tensor(
    input: Value, scale: Value, zero_point: Value, out_dtype: Any, **_: Any
) -> Value:
    scale, zero_point = numbers(scale, zero_point)
    return (ops.to(input, out_dtype or F32) - zero_point) * scale


@lowers_decomposed("quantize_per_channel")
def quantize_per_channel(
    input: Value,
    scales: Value,
    zero_points: Value,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: Any,
) -> Value:
    steps = ops.round(wide(input) * (1.0 / along(scales, axis, input)))
    return ops.to(ops.clamp(steps + along(zero_points, axis, input), quant_min, quant_max), dtype)


@lowers_decomposed("dequantize_per_channel")
def dequantize_per_channel(
    input: Value, scales: Value, zero_points: Value, axis: int, out_dtype: Any, **_: Any
) -> Value:
    steps = input if zero_points is None else input - along(zero_points, axis, input)
    return ops.to(steps * along(scales, axis, input), out_dtype or F32)


@lowers_decomposed("quantize_per_token")
def quantize_per_token(
    input: Value, scales: Value, zero_points: Value, quant_min: int, quant_max: int, dtype: Any
) -> Value:
    steps = ops.round(input * (1.0 / scales) + zero_points)
    return ops.to(ops.clamp(steps, quant_min, quant_max), dtype)


@lowers_decomposed("dequantize_per_token")
def dequantize_per_token(
    input: Value, scales: Value, zero_points: Value, output_dtype: Any, **_: Any
) -> Value:
    return ops.to((input if zero_points is None else input - zero_points) * scales, output_dtype)


@lowers_decomposed("quantize_per_channel_group")
def quantize_per_channel_group(
    input: Value, scales: Value, zero_points: Value, group_size: int, **arguments: Any
) -> Value:
    columns = (ops.reshape(each, [-1, 1]) for each in (scales, zero_points))
    values = quantize_per_token(in_groups(input, scales, group_size), *columns, **arguments)
    return ops.reshape(values, input.shape)


@lowers_decomposed("dequantize_per_channel_group")
def dequantize_per_channel_group(
    input: Value, scales: Value, zero_points: Value, group_size: int, **arguments: Any
) -> Value:
    columns = (
        each if each is None else ops.reshape(each, [-1, 1]) for each in (scales, zero_points)
    )
    reals = dequantize_per_token(in_groups(input, scales, group_size), *columns, **arguments)
    return ops.reshape(reals, input.shape)


def range_with_zero(rows: Value) -> tuple[Value, Value]:
    low, high = ops.amin(rows, -1, keepdim=True), ops.amax(rows, -1, keepdim=True)
    return ops.clamp(low, max=0), ops.clamp(high, min=0)


@lowers_decomposed("choose_qparams")
def choose_qparams(
    input: Value, quant_min: int, quant_max: int, eps: float, dtype: Any
) -> tuple[Value, Value]:
    low, high = range_with_zero(ops.flatten(input))
    scale = ops.clamp(wide((high - low) / float(quant_max - quant_min)), eps)
    zero_point = quant_min - ops.to(ops.round(low / scale), I64)
    return ops.to(scale, F64), ops.clamp(zero_point, quant_min, quant_max)


@lowers_decomposed("choose_qparams_symmetric")
def choose_qparams_symmetric(
    input: Value, quant_min: int, quant_max: int, eps: float, dtype: Any
) -> tuple[Value, Value]:
    low, high = range_with_zero(ops.flatten(input))
    scale = ops.clamp(wide(ops.maximum(-low, high) / ((quant_max - quant_min) / 2)), eps)
    return ops.to(scale, F64), ops.full([1], 128 if dtype == U8 else 0, dtype=I64)


@lowers_decomposed("choose_qparams_per_token")
def choose_qparams_per_token(input: Value, dtype: Any) -> tuple[Value, Value]:
    require(dtype == I8, "a dtype other than int8 here")
    peaks = ops.amax(ops.abs(input), -1, keepdim=True)
    scales = ops.clamp(wide(peaks) if peaks.dtype == ops.float16 else peaks, 1e-5) / 127
    # PyTorch traces these dtypes, although its eager kernel gives both in the scales'.
    return ops.to(scales, F64), ops.zeros_like(scales, dtype=I64)


@lowers_decomposed("choose_qparams_per_token_asymmetric")
def choose_qparams_per_token_asymmetric(input: Value, dtype: Any) -> tuple[Value, Value]:
    low, high = range_with_zero(input)
    scales = ops.clamp((high - low) / 255.0, torch.finfo(torch.float32).eps)
    low, high = low / scales, high / scales
    zero_points = ops.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    return ops.to(scales, F64), ops.to(ops.round(ops.clamp(zero_points, -128, 127)), I64)
