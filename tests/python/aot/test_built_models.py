"""Models that are built ahead of time give the results of PyTorch and of the JIT."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from built import CROSS_FOLDER, IS_SWEEP, Built, Refusal, input_options, on_the_host, save
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import frit


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.frit"


def residual_network():
    class Block(nn.Sequential):
        def forward(self, x):
            return (x + super().forward(x)).relu()

    return nn.Sequential(
        nn.Conv2d(3, 64, 7, stride=2, padding=3),
        nn.MaxPool2d(3, 2, 1),
        Block(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64)),
        nn.Conv2d(64, 64, 3, groups=64),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ).eval()


def test_a_convolutional_network_gives_the_bits_of_the_jit(path):
    network = residual_network()
    frit.export(network, torch.randn(2, 3, 64, 64), path, dynamic_axes={"input": [0]})
    built = Built(path)
    for batch in (1, 2, 5):
        images = torch.randn(batch, 3, 64, 64)
        (scores,) = built(images)
        assert_close(scores, network(images), atol=1e-4, rtol=1e-4)
        assert torch.equal(scores, built(images, options=["--threads", 1])[0])
        if batch == 2 and not CROSS_FOLDER:
            assert torch.equal(scores, built.through_jit(images)[0])


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(50, 48), nn.Embedding(200, 48)
        self.mix, self.norm, self.out = nn.Linear(48, 144), nn.LayerNorm(48), nn.Linear(48, 37)

    def forward(self, ids, mask):
        x = self.norm(self.words(ids) + self.positions.weight[: ids.size(1)])
        q, k, v = self.mix(x).unflatten(-1, (3, 2, 24)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, mask[:, None, None, :])
        return self.out(F.gelu(x + y.transpose(1, 2).flatten(2)))


def tokens(batch, length):
    mask = torch.rand(batch, length) < 0.8
    mask[:, 0] = True
    return torch.randint(50, (batch, length)), mask


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_a_transformer_keeps_its_symbols_and_its_guards(dtype, tolerance, path):
    encoder = Encoder().to(dtype)
    sizes = {0: Dim("batch"), 1: Dim("length", max=200)}
    frit.export(encoder, tokens(2, 9), path, dynamic_shapes={"ids": sizes, "mask": sizes})
    built = Built(path)
    assert built.warnings == ""
    for shape in [(1, 1), (2, 9), (3, 2), (1, 67), (2, 200)]:
        ids, mask = tokens(*shape)
        assert_close(built(ids, mask)[0], encoder(ids, mask), atol=tolerance, rtol=tolerance)

    ids, mask = tokens(2, 9)
    for inputs, message in [
        (tokens(1, 201), "needs s. <= 200; s., size 1 of 'ids', is 201"),
        ((ids, mask[:, :8]), "size 1 of 'mask', is 8"),
        ((ids.int(), mask), r"input 'ids' must be i64\[s0, s1\], got i32\[2, 9\]"),
        ((ids[0], mask), "input 'ids' must be"),
        ((ids,), "input 'mask' is missing"),
        ((ids + 50, mask), "embedding.*out of"),
    ]:
        with pytest.raises(Refusal, match=message):
            built(*inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_matmuls_find_their_microkernels_at_any_size(dtype, path):
    def products(a, b):
        return a @ b, b.T @ a.T, a @ a.T

    def operands(m, n, k):
        # Their products and sums are exact, even in bf16.
        return [torch.randint(-1, 2, shape).to(dtype) for shape in [(m, k), (k, n)]]

    built = Built(save(products, operands(9, 10, 11), path, dynamic=True))
    assert built.warnings == ""
    for sizes in [
        (1, 1, 1),
        (1, 70, 33),
        (70, 1, 33),
        (3, 5, 64),
        (50, 83, 7),
        (0, 4, 4),
        (4, 4, 0),
    ]:
        a, b = operands(*sizes)
        assert_close(built(a, b), list(products(a, b)), atol=0, rtol=0)


def test_quantised_layers(path):
    weight = frit.randn(160, 64)
    groups = weight.view(160, 2, 32).abs().amax(-1) / 7
    rows = weight.abs().amax(1) / 127
    nibbles, octets = frit.quantize(weight, groups, bits=4), frit.quantize(weight, rows)

    def layers(x):
        return (
            frit.quantized_linear(x, nibbles, groups, bits=4),
            frit.quantized_linear(x, octets, rows),
            frit.quantized_linear(frit.quantize(x, 0.05), octets, rows, input_scale=0.05),
        )

    built = Built(save(layers, [frit.randn(5, 64)], path, dynamic_axes={0: [0]}))
    for count in (1, 3, 40):
        x = torch.randn(count, 64)
        expected = [y.torch() for y in layers(frit.as_tensor(x))]
        assert_close(built(x), expected, atol=1e-4, rtol=1e-4)


def test_layers_of_bytes_are_exact_however_their_inputs_spread(path):
    filters, matrix = (
        frit.as_tensor(torch.randint(-128, 128, shape, dtype=torch.int8))
        for shape in [(64, 64, 3, 3), (256, 197)]
    )

    def layers(x):
        return frit.conv2d(x.int(), filters.int()), x.view(-1, 256).int() @ matrix.int()

    example = frit.zeros(1, 64, 12, 14, dtype=frit.uint8)
    built = Built(save(layers, [example], path))
    for low, high in [(0, 70), (0, 140), (100, 170), (0, 256)]:
        x = torch.randint(low, high, example.shape, dtype=torch.uint8)
        assert_close(built(x), [y.torch() for y in layers(frit.as_tensor(x))], atol=0, rtol=0)


def test_control_flow_and_sizes_from_data(path):
    def function(x, steps: int, gain: float):
        grown = frit.fori_loop(0, steps, lambda _, y: y * gain + 1, x)
        halved = frit.while_loop(lambda y: y.abs().max() > 1, lambda y: y / 2, grown)
        chosen = frit.cond(x.sum() > 0, lambda: frit.sort(x)[0], lambda: -x)
        return halved, chosen, x[x > 0].cumsum(0), x.shape[0] * steps

    built = Built(save(function, [frit.randn(9), 3, 1.5], path, dynamic=True))
    for x, steps in [(torch.randn(20), 7), (torch.rand(300), 0), (-torch.rand(2), 2)]:
        *tensors, count = function(frit.as_tensor(x), steps, 0.75)
        assert_close(built(x, steps, 0.75), [*(y.torch() for y in tensors), torch.tensor(count)])


def test_a_variant_serves_what_the_first_one_assumes_away(path):
    """The compiler assumes that an integer is small if the example's is."""
    x = torch.ones(2, dtype=torch.int64)
    built = Built(save(lambda x, k: x * (k * k), [frit.as_tensor(x), 3], path, dynamic=True))
    assert built.warnings == ""
    for k in (3, 2**31, -(2**20)):
        assert_close(built(x, k), [x * k * k])


def test_lapack_and_the_fft_are_linked_only_if_called(path):
    def function(a):
        return torch.linalg.solve(a, a[0]), torch.linalg.svdvals(a), torch.fft.rfft(a).abs()

    a = torch.randn(70, 70, dtype=torch.float64)
    built = Built(save(function, [a], path))
    assert_close(built(a), list(function(a)))
    plain = Built(save(frit.relu, [a], path.with_name("plain.frit")))
    for name in (b"dgetrf_", b"frit_fft_library"):
        assert name in built.program.read_bytes() and name not in plain.program.read_bytes()


def test_a_seed_gives_the_draws_of_the_jit(path):
    def draw(x):
        return frit.rand_like(x), frit.fori_loop(0, 3, lambda _, y: y + frit.rand_like(y), x)

    x = torch.zeros(40)
    built = Built(save(draw, [frit.as_tensor(x)], path))
    seed = ["--seed", 7]
    assert_close(built(x, options=seed), built.through_jit(x, options=seed), atol=0, rtol=0)
    assert not any(map(torch.equal, built(x), built(x)))


@on_the_host
def test_static_serves_only_the_given_sizes(path):
    save(lambda x: x.softmax(-1), [torch.randn(4, 6)], path, dynamic=True)
    x = torch.randn(3, 50)
    built = Built(path, "--static", *input_options(path.parent, ["x"], [x]))
    assert_close(built(x), [x.softmax(-1)])
    with pytest.raises(Refusal, match=r"must be f32\[3, 50\], got f32\[4, 6\]"):
        built(torch.randn(4, 6))
    with pytest.raises(Refusal, match="input 'x' must be"):
        Built(path, *input_options(path.parent, ["x"], [x[0]]))


X86_LEVELS = {"x86_64,vector_bits=128": "sse2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}


@on_the_host
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs x86-64")
@pytest.mark.parametrize("target", X86_LEVELS)
def test_a_level_of_x86_runs_or_is_refused(target, path):
    layer, x = nn.Sequential(nn.Linear(40, 70), nn.GELU()), torch.randn(9, 40)
    frit.export(layer, x, path)
    built = Built(path, target=target)
    if re.search(rf"\b{X86_LEVELS[target]}\b", Path("/proc/cpuinfo").read_text()):
        assert_close(built(x), [layer(x)])
    else:
        with pytest.raises(Refusal, match=f"this processor lacks .*{target}"):
            built(x)


@on_the_host
@pytest.mark.skipif(not IS_SWEEP, reason="it needs qemu, which `make test-built` installs")
def test_an_emulated_processor_runs_v3_or_refuses_it(path):
    layer, x = nn.Sequential(nn.Linear(40, 70), nn.GELU()), torch.randn(9, 40)
    frit.export(layer, x, path)
    built = Built(path, target="x86-64-v3")
    assert_close(built(x, launcher=["qemu-x86_64", "-cpu", "Haswell"]), [layer(x)])
    for processor in ("qemu64", "Nehalem", "SandyBridge"):
        with pytest.raises(Refusal, match="this processor lacks x86-64-v3"):
            built(x, launcher=["qemu-x86_64", "-cpu", processor])


class Branches(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] < 100 else x


def test_run_reads_archives_and_names_the_line_of_a_guard(path):
    frit.export(Branches(), torch.ones(4), path, dynamic=True, sources=True)
    built, archive = Built(path), path.with_suffix(".npz")
    for write in (np.savez, np.savez_compressed):
        write(archive, x=np.arange(9, dtype="f4"), unused=np.ones(2))
        assert_close(built(options=["-i", archive])[0], torch.arange(9.0) * 2)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(Refusal, match="the zip archive is damaged"):
        built(options=["-i", archive])

    line = Branches.forward.__code__.co_firstlineno + 1
    for run in (built, built.through_jit):
        with pytest.raises(Refusal, match=f"is 100; the guard comes from .*py:{line}: return x"):
            run(torch.ones(100))


def test_weights_that_are_not_frozen_are_stored_once(path):
    table = frit.randn(300, 200)
    save(lambda ids: table[ids] @ table.T, [torch.arange(40)], path, dynamic=True)
    built = Built(path, "--no-freeze")
    assert built.weights.stat().st_size < 300 * 200 * 4 + 1000
    for ids in (torch.tensor([7]), torch.arange(70)):
        assert_close(built(ids)[0], table.torch()[ids] @ table.torch().T, atol=1e-3, rtol=1e-5)
