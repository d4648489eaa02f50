"""A built model serves whatever sizes the JIT would, though it cannot generate more code."""

import itertools
import random

import pytest
import torch
from built import IS_SWEEP, Built, Refusal, on_the_host, save
from c_api import Opened

import frit

pytestmark = on_the_host

SIZES = [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 130, 257]
EXAMPLES = (10, 11, 14)


def weight(dtype, *sizes):
    return frit.randn(*sizes).to(dtype) / sizes[-1] ** 0.5


# Each takes a dtype, and gives a function and the shapes of its inputs for three sizes.


def matmul(dtype):
    return lambda a, b: [a @ b, b.mT @ a.mT, a @ a.mT], lambda m, n, k: [(2, m, k), (k, n)]


def linear(dtype):
    weights = [weight(dtype, n, 70) for n in (1, 5, 37, 200)]
    return lambda x: [frit.linear(x, w).relu() for w in weights], lambda m, n, k: [(n % 3, m, 70)]


def quantised_linear(dtype):
    values = frit.randn(150, 128)
    groups, rows = values.view(150, 4, 32).abs().amax(-1) / 7, values.abs().amax(1) / 127
    nibbles, octets = frit.quantize(values, groups, bits=4), frit.quantize(values, rows)

    def layers(x):
        codes = frit.quantize(x.float(), 0.05)
        return [
            frit.quantized_linear(x, nibbles, groups, bits=4),
            frit.quantized_linear(x, octets, rows),
            frit.quantized_linear(codes, octets, rows, input_scale=0.05),
        ]

    return layers, lambda m, n, k: [(m, 128)]


def convolution(dtype):
    wide, grouped = weight(dtype, 64, 64, 3, 3) / 8, weight(dtype, 20, 16, 2, 3) / 4

    def layers(x):
        return [
            frit.conv2d(x, wide, padding=1),
            frit.conv2d(x, grouped, stride=2, padding=2, groups=4),
            frit.conv_transpose2d(x[:, :20], grouped, stride=2),
        ]

    return layers, lambda m, n, k: [(1 + m % 3, 64, 1 + n % 40, 1 + k % 40)]


def attention(dtype):
    def layers(q, k, v, bias):
        attend = frit.scaled_dot_product_attention
        return [
            attend(q, k, v, how, is_causal=how is None, enable_gqa=True) for how in (None, bias)
        ]

    return layers, lambda m, n, k: [(1, 4, m, k), (1, 2, n, k), (1, 2, n, 24), (m, n)]


def reductions(dtype):
    def results(x):
        return [x.sum(0), x.amax(1), x.softmax(-1), x.cumsum(1), frit.sort(x)[0], x.mT.flatten()]

    return results, lambda m, n, k: [(m, n, k % 5 + 1)]


def factorisations(dtype):
    def results(a, b):
        positive = a @ a.mT + frit.eye(a.shape[-2], dtype=dtype) * a.shape[-1]
        return [frit.linalg_solve(positive, b), frit.linalg_svdvals(a), frit.fft_rfft(a).abs()]

    return results, lambda m, n, k: [(2, m, k), (2, m, n)]


FLOATS = ["float32", "float64", "float16", "bfloat16"]
PROGRAMS = [(each, name) for each in (matmul, linear, convolution, attention) for name in FLOATS]
PROGRAMS += [(quantised_linear, "float32"), (quantised_linear, "bfloat16")]
PROGRAMS += [(reductions, "float32"), (factorisations, "float64")]
TOLERANCES = {"float32": 1e-3, "float64": 1e-8, "float16": 2e-2, "bfloat16": 1e-1}
# Any host runs the tiles of AVX-512 and of SSE.
TARGETS = ["host", "host,vector_bits=512", "host,vector_bits=128"]
if not IS_SWEEP:
    PROGRAMS, TARGETS = [(attention, "float32"), (linear, "bfloat16")], TARGETS[:1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("program", "dtype"), PROGRAMS)
def test_sizes(program, dtype, target, tmp_path):
    function, shapes = program(getattr(frit, dtype))

    def inputs(*sizes):
        return [frit.randn(*shape).to(getattr(frit, dtype)) for shape in shapes(*sizes)]

    path = save(function, inputs(*EXAMPLES), tmp_path / "saved.frit", dynamic=True)
    built = Built(path, target=target)
    assert built.warnings == ""
    choose = random.Random(0).choices
    with Opened(built) as model:
        for _ in range(100):
            given = [x.torch() for x in inputs(*choose(SIZES, k=3))]
            torch.testing.assert_close(
                model(*given),
                list(built.model(*given)),
                atol=TOLERANCES[dtype],
                rtol=TOLERANCES[dtype],
                msg=lambda text, given=given: f"{[x.shape for x in given]}: {text}",
            )


@pytest.mark.skipif(not IS_SWEEP, reason="exporting takes long; `make test-built` runs it")
@torch.no_grad()
def test_a_decoder_fills_its_cache_in_place(tmp_path):
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 100}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, **sizes, **heads)
    llama = transformers.LlamaForCausalLM(config).eval()
    frit.export_decoder(llama, tmp_path / "llama.frit")
    built = Built(tmp_path / "llama.frit")
    assert built.warnings == ""

    ids, cache = torch.randint(100, (1, 80)), [torch.empty(1, 2, 80, 16) for _ in range(4)]
    logits = llama(ids).logits
    with Opened(built) as model:
        for past, end in itertools.pairwise([0, 1, 6, 7, 47, 49, 79, 80]):
            outputs = model(ids[:, past:end], torch.tensor(past), *cache)
            torch.testing.assert_close(outputs, [logits[:, end - 1]], atol=1e-4, rtol=1e-4)
        with pytest.raises(Refusal, match="the model needs"):
            model(ids[:, :1], torch.tensor(80), *cache)
