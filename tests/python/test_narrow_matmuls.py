"""Matmuls and convolutions of bf16, of bytes and of quantised weights, in many spellings.

The data are small integers times powers of two, so every sum is exact in any order, and compiled
code must give eager's bits.
"""

import os
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import frit

SEEDS = range(int(os.environ.get("FRIT_NARROW_SEEDS", "12")))


def integers(*shape, dtype=torch.float32, low=-3, high=4):
    return frit.as_tensor(torch.randint(low, high, shape).to(dtype))


def any_bytes(*shape, signed):
    if signed:
        return integers(*shape, dtype=torch.int8, low=-128, high=128)
    return integers(*shape, dtype=torch.uint8, low=0, high=256)


def powers_of_two(*shape):
    return frit.as_tensor(2.0 ** torch.randint(-2, 2, shape))


def start(seed):
    torch.manual_seed(seed)
    return random.Random(seed)


def check(function, x, pick):
    """Gives the loops of the function, after checking it frozen or not, and static or not."""
    compiled = frit.compile(function, freeze=pick.random() < 0.5, dynamic=pick.random() < 0.3)
    actual, expected = (torch.from_dlpack(each(x)) for each in (compiled, function))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    return compiled.dump("loops")


def in_any_layout(matrix, pick):
    return matrix.t().contiguous().t() if pick.random() < 0.5 else matrix


@pytest.mark.parametrize("seed", SEEDS)
def test_bf16_matmuls_are_exact_on_small_integers(seed):
    pick = start(seed)
    m, k, n = pick.choice([1, 5, 61]), pick.choice([1, 7, 64, 301]), pick.choice([1, 9, 130])
    x = in_any_layout(integers(m, k, dtype=torch.bfloat16), pick)
    weight = in_any_layout(integers(k, n, dtype=torch.bfloat16), pick)
    check(lambda x: frit.relu(x @ weight), x, pick)


def random_convolution(pick):
    groups, taps = pick.choice([1, 1, 2]), pick.choice([1, 3])
    channels, features = pick.choice([2, 3, 8, 17]), pick.choice([8, 20, 70])
    options = {"stride": pick.choice([1, 2]), "padding": pick.choice([0, 1]), "groups": groups}
    return (2, groups * channels, 9, 7), (groups * features, channels, taps, taps), options


@pytest.mark.parametrize("seed", SEEDS)
def test_bf16_convolutions_are_exact_and_keep_nan(seed):
    pick = start(seed)
    images, filters, options = random_convolution(pick)
    weight = integers(*filters, dtype=torch.bfloat16)
    if seed % 3 == 0:
        weight[1, 1, 0, 0] = float("inf")
    x = integers(*images, dtype=torch.bfloat16)
    check(lambda x: frit.conv2d(x, weight, **options), x, pick)
    maps = frit.conv2d(x, frit.ones_like(weight), **options)
    check(lambda y: frit.conv_transpose2d(y, weight, **options), frit.sign(maps), pick)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_gradients_of_convolutions_are_exact_and_keep_nan(dtype, seed):
    pick = start(seed)
    groups, channels, features = pick.choice([(1, 3, 20), (1, 17, 70), (2, 8, 9), (19, 1, 1)])
    taps, stride, padding, dilation = (
        [pick.choice(choices) for _ in range(2)]
        for choices in ([1, 2, 3], [1, 1, 2, 3], [0, 1, 2], [1, 1, 2])
    )
    x = integers(pick.choice([1, 4, 5]), groups * channels, 11, 8, dtype=dtype)
    weight = integers(groups * features, channels, *taps, dtype=dtype)
    maps = frit.conv2d(x, weight, None, stride, padding, dilation, groups)
    gradient = integers(*maps.shape, dtype=dtype)
    if seed % 3 == 0:
        gradient[0, 1, 0, 0] = x[0, 2, 0, 1] = weight[2, 0, 0, 0] = float("inf")

    def flat_gradients(gradient):
        geometry = stride, padding, dilation, False, [0, 0], groups
        of_x, of_weight, _ = frit.convolution_backward(gradient, x, weight, *geometry)
        return frit.cat([of_x.flatten(), of_weight.flatten()])

    check(flat_gradients, gradient, pick)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_filters_of_small_images_are_packed_in_the_call(dtype, seed):
    pick = start(seed)
    channels, features = pick.choice([16, 30, 290]), pick.choice([16, 18, 134])
    taps = pick.choice([(1, 1), (1, 3), (2, 2), (3, 3), (3, 3), (5, 4)])
    options = {"stride": pick.choice([1, 2]), "padding": pick.choice([0, 1, 2])}
    weight = integers(features, channels, *taps, dtype=dtype)
    if seed % 4 == 0:
        weight = weight.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    if seed % 3 == 0:
        weight[-1, -1, 0, 0] = float("inf")

    def both_ways(x, weight):
        maps = frit.conv2d(x, weight, **options)
        back = frit.conv_transpose2d((maps > 0).to(x.dtype), weight, **options)
        return frit.cat([maps.flatten(), back.flatten()])

    x = integers(3, channels, 7, 5, dtype=dtype)
    compiled = frit.compile(both_ways)
    actual, expected = (torch.from_dlpack(each(x, weight)) for each in (compiled, both_ways))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    loops = compiled.dump("loops")
    assert loops.count("= convolution(") == 2
    assert ", packed" not in loops


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_gradient_of_a_filter_serves_any_batch(dtype):
    start(0)
    weight = integers(20, 6, 3, 3, dtype=dtype)

    def of_filter(gradient, x):
        geometry = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
        return frit.convolution_backward(gradient, x, weight, *geometry)[1]

    compiled = frit.compile(of_filter, dynamic_axes={0: [0], 1: [0]})
    for batch in (4, 7, 1, 0):
        given = integers(batch, 20, 9, 8, dtype=dtype), integers(batch, 6, 9, 8, dtype=dtype)
        actual, expected = (torch.from_dlpack(each(*given)) for each in (compiled, of_filter))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        assert "= convolution(" in compiled.dump("loops") or batch < 2


def test_the_gradient_of_a_filter_copies_no_windows():
    x, weight, gradient = integers(4, 16, 20, 20), integers(64, 16, 5, 5), integers(4, 64, 20, 20)
    geometry = [1, 1], [2, 2], [1, 1], False, [0, 0], 1
    compiled = frit.compile(lambda *given: frit.convolution_backward(*given, *geometry)[1])
    compiled(gradient, x, weight)
    temporaries = re.findall(r"slot\d+: (\d+) bytes", compiled.dump("loops"))
    assert 0 < sum(map(int, temporaries)) < 2 * 4 * (x.numel() + gradient.numel())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("m", "k"), [(7, 130), (101, 3), (199, 1031), (600, 70)])
def test_a_transposed_left_operand_is_packed_exactly(dtype, m, k):
    pick = start(m)
    weight = integers(k, 300, dtype=dtype)
    check(lambda x: frit.relu(x.t() @ weight), integers(k, m, dtype=dtype), pick)


def centred(values, zero, dtype):
    return values.to(dtype) if zero is None else values.to(dtype) - zero


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", [frit.int32, frit.int64, frit.float32], ids=str)
def test_matmuls_of_bytes_use_integer_dot_products(seed, dtype):
    pick = start(seed)
    m, k, n = pick.choice([2, 5, 61]), pick.choice([2, 7, 64, 101]), pick.choice([2, 9, 130])
    x = in_any_layout(any_bytes(m, k, signed=pick.random() < 0.5), pick)
    weight = any_bytes(n, k, signed=pick.random() < 0.5)
    x_zero = pick.choice([None, 3, -200])
    weight_zero = pick.choice([None, 5, integers(n, 1, dtype=torch.int32)])
    scale = powers_of_two(n, 1) if dtype == frit.float32 else None

    def layer(x):
        right = centred(weight, weight_zero, dtype)
        right = right if scale is None else right * scale
        return centred(x.view(m, k), x_zero, dtype) @ right.t()

    assert re.search("dot products of (u8|i16)", check(layer, x, pick))


@pytest.mark.parametrize("seed", SEEDS)
def test_quantised_convolutions_use_integer_dot_products(seed):
    pick = start(seed)
    images, filters, options = random_convolution(pick)
    x = any_bytes(*images, signed=pick.random() < 0.5)
    weight = any_bytes(*filters, signed=pick.random() < 0.5)
    scale = powers_of_two(filters[0], 1, 1, 1)
    x_zero = pick.choice([None, 7])
    weight_zero = pick.choice([None, integers(filters[0], 1, 1, 1, dtype=torch.int32)])

    def layer(x):
        real_weight = centred(weight, weight_zero, frit.float32) * scale
        result = frit.conv2d(centred(x, x_zero, frit.float32) * 0.5, real_weight, **options)
        return frit.quantize(frit.relu(result), 4096.0, dtype=frit.uint8)

    assert re.search("dot products of (u8|i16)", check(layer, x, pick))


@pytest.mark.parametrize("seed", SEEDS)
def test_frozen_bytes_are_exact_with_the_furthest_zero_points(seed):
    pick = start(seed)
    images, filters, options = random_convolution(pick)
    x, weight = any_bytes(*images, signed=False), any_bytes(*filters, signed=True)
    zero, matrix = any_bytes(filters[0], 1, 1, 1, signed=True), any_bytes(7, 21, signed=False)

    def layers(x):
        maps = frit.conv2d(x.float() - 255, weight.float() - zero.float(), **options)
        return frit.cat([maps.flatten(), ((x.int() - 3) @ (matrix.int() - 255)).flatten()])

    compiled = frit.compile(layers, freeze=True)
    assert frit.compare(compiled, x, atol=0, rtol=0).ok
    assert len(re.findall("dot products of (u8|i16)", compiled.dump("loops"))) >= 2


def test_zero_points_and_scales_that_vary_along_k_are_not_moved_out_of_the_sum():
    pick = start(0)
    x, weight = any_bytes(6, 32, signed=False), any_bytes(16, 32, signed=True)
    zero, scale = integers(32), powers_of_two(4, 8)
    for layer in (
        lambda x: (x.float() - zero) @ weight.float().t(),
        lambda x: x.float() @ (weight.float().view(16, 4, 8) * scale).view(16, 32).t(),
        lambda x: (x - 9).float() @ (weight.float() * 2 - 1).t(),
    ):
        assert "dot products" not in check(layer, x, pick)


# Large enough that freezing does not keep the weights expanded.
N, K, GROUP = 576, 160, 32


def by_channel():
    values, scale = any_bytes(N, K, signed=True), powers_of_two(N, 1)
    return lambda: values.float() * scale


def by_group():
    values, scale = any_bytes(N, K, signed=False), powers_of_two(N, K // GROUP, 1)
    zero = any_bytes(N, K // GROUP, 1, signed=False)
    return lambda: ((values.view(N, -1, GROUP).int() - zero.int()) * scale).view(N, K)


def by_repeated_scales():
    values, scale = any_bytes(K, N, signed=True), powers_of_two(K // GROUP, N)
    return lambda: (values * scale[:, None].expand(-1, GROUP, N).reshape(K, N)).t()


def by_nibbles():
    values, scale = any_bytes(N, K // 2, signed=True), powers_of_two(N, K // GROUP)
    return lambda: frit.dequantize(values, scale, bits=4)


def by_halves_of_rows():
    values = any_bytes(N, K // 2, signed=False)
    return lambda: frit.cat([values & 15, values >> 4], 1).float() - 8


@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "spelling", [by_channel, by_group, by_repeated_scales, by_nibbles, by_halves_of_rows]
)
def test_quantised_weights_are_never_expanded_in_memory(spelling, dtype, rows):
    pick = start(rows)
    weight = spelling()
    x = integers(rows, K, dtype=dtype)
    loops = check(lambda x: frit.relu(frit.linear(x, weight().to(x.dtype))), x, pick)
    assert f"{N * K * dtype.itemsize} bytes" not in loops
    assert "packed" not in loops
    assert "each tile of the right operand" in loops or "matmul" not in loops


@pytest.mark.parametrize("seed", SEEDS)
def test_prologues_take_any_sizes_layouts_and_epilogues(seed):
    pick = start(seed)
    n, group = pick.choice([128, 131, 200, 320]), pick.choice([1, 3, 16, 32])
    k = group * pick.choice([1, 2, 5, 33])
    dtype = pick.choice([torch.float32, torch.float32, torch.bfloat16, torch.float16])
    values = in_any_layout(integers(n, k, dtype=torch.int8), pick)
    scale, bias = powers_of_two(n, k // group, 1), integers(n, dtype=dtype)
    x = integers(*pick.choice([(1,), (2,), (2, 7), (3, 41), (600,)]), k, dtype=dtype)
    finish = pick.choice([lambda y: y, lambda y: y + bias, lambda y: (y + bias).mT.contiguous()])

    def layer(x):
        weight = (values.unflatten(1, (-1, group)) * scale).flatten(1)
        return finish(frit.linear(x, weight.to(x.dtype)))

    check(layer, x, pick)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("bits", [4, 8])
def test_a_few_rows_unpack_their_weights_in_registers(bits, seed):
    pick = start(seed)
    n, group = pick.choice([1536, 1539]), pick.choice([32, 64, 96])
    k = group * pick.choice([3, 4, 7])
    values = any_bytes(n + 1, k * bits // 8, signed=seed % 2 == 0)[1:]
    scale = pick.choice([powers_of_two(n, k // group), powers_of_two(n), frit.tensor(0.5)])
    zero, bias = pick.choice([None, 0, 5]), pick.choice([None, integers(n)])

    def layer(x):
        return frit.quantized_linear(x, values, scale, zero, bias, bits=bits)

    compiled = frit.compile(layer, dynamic_axes={0: [0]}, freeze=pick.random() < 0.5)
    for rows in (9, 1, 2, 3, 4, 7):
        x = in_any_layout(integers(rows, k), pick) if rows == 3 else integers(rows, k)
        assert frit.compare(compiled, x, atol=0, rtol=0).ok
        assert rows != 9 or f"unpack its {bits}-bit codes in registers" in compiled.dump("loops")


@pytest.mark.parametrize("rows", [1, 3, 50])
def test_an_embedding_that_is_tied_to_a_matmul_is_not_expanded(rows):
    pick, weight = start(rows), by_channel()

    def layer(ids):
        table = weight()
        return frit.linear(frit.sign(table[ids]), table)

    assert f"{N * K * 4} bytes" not in check(layer, integers(rows, dtype=torch.int64), pick)


@pytest.mark.parametrize("bits", [4, 8])
def test_scaling_the_sums_of_codes_keeps_infinities_and_adds_none(bits):
    start(0)
    values = any_bytes(N, K * bits // 8, signed=True)
    scale = frit.full((N, K // GROUP), 2.0**-20)
    scale[3, 1], scale[4, 2], scale[5] = float("inf"), float("nan"), 0
    layer = frit.compile(lambda x: frit.quantized_linear(x, values, scale, bits=bits))
    x = integers(4, K)
    x[1] *= 2.0**124
    x[2, 7], x[3, 9] = float("inf"), float("nan")
    assert frit.compare(layer, x, atol=0, rtol=0).ok
    assert layer(x)[1, 6:].isfinite().all()
    assert "in registers" in layer.dump("loops")


@pytest.mark.parametrize("seed", SEEDS)
def test_depthwise_filters_are_exact_and_keep_nan_in_the_padding(seed):
    pick = start(seed)
    channels, taps = pick.choice([16, 24, 75]), pick.choice([3, 5, 7])
    dtype = pick.choice([torch.float32, torch.bfloat16])
    x = integers(2, pick.choice([7, 20]), pick.choice([7, 13, 140]), channels, dtype=dtype)
    weight = integers(channels, 1, taps, taps, dtype=dtype)
    weight[3, 0, 0, 0] = float("inf")
    options = {"stride": pick.choice([1, 2]), "padding": pick.choice([1, taps // 2])}

    def layer(x):
        return frit.conv2d(x.permute(0, 3, 1, 2), weight, groups=channels, **options).relu()

    check(layer, x, pick)


@pytest.mark.parametrize(
    "target", ["x86_64,avx2,vector_bits=256", "x86_64,avx512,avx512_bf16,vector_bits=512"]
)
def test_every_path_can_be_forced_on_any_processor(target):
    environment = {**os.environ, "FRIT_TARGET": target, "FRIT_NARROW_SEEDS": "4"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not forced and not 50"]
    subprocess.run(command, env=environment, check=True)


PREPARED = """
import os, pathlib, frit

def kernels():
    return set(pathlib.Path(os.environ["FRIT_CACHE_DIR"]).rglob("*"))

for dtype, freeze in [(frit.float32, False), (frit.bfloat16, True), (frit.bfloat16, False)]:
    weight = frit.randn(70, 96).to(dtype)

    def layer(x):
        y = frit.linear(x, weight)[None]
        return frit.scaled_dot_product_attention(y, y, y, is_causal=True)

    compiled = frit.compile(layer, dynamic=True, freeze=freeze)
    compiled.prepare(frit.randn(40, 96).to(dtype))
    before = kernels()
    assert before
    for rows in [*range(2, 20), 40, 67, 200]:
        compiled(frit.randn(rows, 96).to(dtype))
    assert kernels() == before, (dtype, freeze)
"""


def test_a_call_after_prepare_compiles_nothing(tmp_path):
    environment = {**os.environ, "FRIT_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PREPARED], env=environment, check=True)


def test_one_row_streams_its_weights_and_leaves_a_cache_to_be_copied_by_rows():
    values, scale = any_bytes(4 * N, 4 * K, signed=True), powers_of_two(4 * N, 1)
    zero, cache = integers(4 * N, 1), integers(36, 150, 64)

    def step(x):
        row = frit.linear(x, (values.float() - zero) * scale)
        return frit.cat([cache, row.view(36, 1, 64)], 1)

    compiled, x = frit.compile(step), integers(1, 4 * K)
    assert frit.compare(compiled, x, atol=0, rtol=0).ok
    assert compiled.stats().kernels == 2
    assert "prefetch" in compiled.dump("loops")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_transposing_epilogue_takes_any_number_of_rows(freeze, threads):
    random = np.random.default_rng(0)
    weight = frit.as_tensor(random.integers(-3, 4, (127, 300)).astype("f4"))
    options = {"freeze": freeze, "threads": threads, "dynamic_axes": {0: [0]}}
    function = frit.compile(lambda x: (x @ weight).T.contiguous(), **options)
    function.prepare(frit.empty(20000, 127))
    assert "each tile of 48 x" in function.dump("loops")
    for rows in (*range(15), 47, 48, 49):
        x = random.integers(-3, 4, (rows, 127)).astype("f4")
        assert np.array_equal(function(frit.as_tensor(x)).numpy(), (x @ weight.numpy()).T)
