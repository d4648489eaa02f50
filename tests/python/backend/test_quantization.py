"""PyTorch's quantised ops, compiled and exported with the fallback off."""

import os
import subprocess
import sys

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from checks import check
from support import needs_recent
from torch import randint, randn
from torch.testing import assert_close

import frit

decomposed = torch.ops.quantized_decomposed
BITWISE = {"rtol": 0, "atol": 0}
I8, U8 = (-128, 127, torch.int8), (0, 255, torch.uint8)


@pytest.fixture
def check_both(tmp_path):
    def compile_and_export(function, *arguments, **tolerance):
        check(function, *arguments, **tolerance)
        frit.export(function, arguments, tmp_path / "model.frit")
        results = frit.load(tmp_path / "model.frit")(*arguments)
        assert_close(results, function(*arguments), **tolerance)

    return compile_and_export


def int8(*shape):
    return randint(-128, 128, shape, dtype=torch.int8)


@pytest.mark.parametrize("dtype", [torch.int8, pytest.param(torch.uint8, marks=needs_recent)])
def test_int_mm(check_both, dtype):
    check_both(lambda x, w: torch._int_mm(x, w.t()), int8(5, 40).view(dtype), int8(24, 40))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weights(check_both, dtype):
    def function(x, weight, scales):
        return torch._weight_int8pack_mm(x, weight, scales)

    check_both(function, randn(3, 64, dtype=dtype), int8(20, 64), (torch.rand(20) / 128).to(dtype))


def int4_operands(rows, dtype=torch.float32):
    values = randint(0, 16, (rows, 128), dtype=torch.int32)
    return randn(3, 128, dtype=dtype), values, (randn(4, rows, 2) / 16).to(dtype)


def pack_and_multiply(x, values, scales_and_offsets):
    packed = torch._convert_weight_to_int4pack_for_cpu(values, 2)
    return packed, torch._weight_int4pack_mm_for_cpu(x, packed, 32, scales_and_offsets)


@pytest.mark.parametrize(
    ("rows", "dtype"), [(16, torch.float32), (128, torch.bfloat16), (176, torch.float32)]
)
def test_int4_weights(check_both, rows, dtype):
    check_both(pack_and_multiply, *int4_operands(rows, dtype))


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_int4_weights_in_the_layouts_of_other_processors(capability):
    script = f"""
import sys; sys.path[:0] = {sys.path}
import frit, torch, test_quantization as test
operands = test.int4_operands(112)
expected = test.pack_and_multiply(*operands)
torch.testing.assert_close(frit.compile(test.pack_and_multiply)(*operands), expected)
"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_per_tensor(check_both, dtype):
    def function(x, low, high):
        fixed = decomposed.quantize_per_tensor(x, 0.013, 3, -127, 127, torch.int8)
        results = [fixed, decomposed.dequantize_per_tensor(fixed, 0.013, 3, *I8, out_dtype=dtype)]
        for choose in (decomposed.choose_qparams, decomposed.choose_qparams_symmetric):
            chosen = choose.tensor(x.float(), 0, 255, 1e-7, torch.uint8)
            values = decomposed.quantize_per_tensor.tensor(x, *chosen, *U8)
            results += [
                *chosen,
                values,
                decomposed.dequantize_per_tensor.tensor(values, *chosen, *U8),
            ]
        results.append(decomposed.quantize_per_tensor.tensor2(x, *chosen, low, high, torch.uint8))
        return results

    check_both(function, randn(50, 40, dtype=dtype), torch.tensor(9), torch.tensor(200), **BITWISE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_per_channel(check_both, dtype):
    def function(x, scales, zero_points):
        values = decomposed.quantize_per_channel(x, scales, zero_points, 1, *I8)
        return values, *(
            decomposed.dequantize_per_channel(values, scales, given, 1, *I8)
            for given in (zero_points, None)
        )

    scales = torch.rand(6, dtype=dtype) / 20
    check_both(function, randn(9, 6, 30), scales, randint(-9, 9, (6,)), **BITWISE)


def test_per_token(check_both):
    def function(x):
        results = []
        for name in ("choose_qparams_per_token", "choose_qparams_per_token_asymmetric"):
            scales, zero_points = getattr(decomposed, name)(x, torch.int8)
            chosen = scales.double(), zero_points.long()  # The dtypes that PyTorch traces.
            values = decomposed.quantize_per_token(x, *chosen, *I8)
            results += [
                *chosen,
                values,
                decomposed.dequantize_per_token(values, *chosen, *I8, x.dtype),
            ]
        return results

    check_both(function, randn(2, 9, 64), **BITWISE)


def test_per_group(check_both):
    def function(x, scales, zero_points):
        settings = (-8, 7, torch.int8, 16)
        values = decomposed.quantize_per_channel_group(x, scales, zero_points, *settings)
        return values, *(
            decomposed.dequantize_per_channel_group(values, scales, given, *settings, x.dtype)
            for given in (zero_points, None)
        )

    check_both(function, randn(9, 64), torch.rand(9, 4) / 2, int8(9, 4) // 64, **BITWISE)


@pytest.mark.parametrize("scheme", ["int8", "int4", "dynamic_int8"])
def test_torchao_models(check_both, scheme):
    ao = pytest.importorskip("torchao.quantization")
    configurations = {
        "int8": ao.Int8WeightOnlyConfig(version=2),
        "int4": ao.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=ao.PerGroup(32)),
        "dynamic_int8": ao.Int8DynamicActivationInt8WeightConfig(version=2),
    }
    model = torch.nn.Linear(64, 48).requires_grad_(False)
    ao.quantize_(model, configurations[scheme])
    check_both(model, randn(5, 64))
