"""What becomes one call of attention, and that it keeps the answers of what was written."""

import math
import os
import subprocess
import sys

import pytest
import torch
from torch import randn

import frit

QUERY, KEY, VALUE = randn(2, 3, 40, 16), randn(2, 3, 50, 16), randn(2, 3, 50, 8)
# The first query sees nothing, and no query sees the last keys.
HIDDEN = torch.ones(40, 50, dtype=torch.bool).triu()
BIAS = randn(3, 40, 50).masked_fill(HIDDEN, -math.inf)


def dots(q, k):
    return q @ k.transpose(-1, -2)


def safe_softmax(scores):
    return scores.softmax(-1).masked_fill((scores == -math.inf).all(-1, keepdim=True), 0)


def softmax_by_hand(scores):
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def flattened(q, k, hidden, bias):
    scores = q.flatten(0, 1).bmm(k.flatten(0, 1).transpose(1, 2))
    return (scores.view(*q.shape[:2], *scores.shape[1:]) + bias).softmax(-1)


RECOGNISED = {
    "plain": lambda q, k, hidden, bias: dots(q, k).softmax(-1),
    "divided": lambda q, k, hidden, bias: (dots(q, k) / 3).softmax(-1),
    "biased": lambda q, k, hidden, bias: (bias + 0.3 * dots(q, k)).softmax(-1),
    "filled": lambda q, k, hidden, bias: dots(q, k).masked_fill(hidden, -math.inf).softmax(-1),
    "finite": lambda q, k, hidden, bias: (dots(q, k) + bias).masked_fill(hidden, -1e9).softmax(-1),
    "late_scale": lambda q, k, hidden, bias: (dots(q, k) * bias[0, 1, 0]).softmax(-1),
    "safe": lambda q, k, hidden, bias: safe_softmax(dots(q, k) + bias),
    "by_hand": lambda q, k, hidden, bias: softmax_by_hand(dots(q, k) * 0.5),
    "flattened": flattened,
    "capped": lambda q, k, hidden, bias: dots(q, k).tanh().softmax(-1),
    "row_scales": lambda q, k, hidden, bias: (dots(q, k) * q[..., :1]).softmax(-1),
}
OTHERS = {
    "other_axis": lambda q, k, hidden, bias: dots(q, k).softmax(-2),
    "running_sums": lambda q, k, hidden, bias: (dots(q, k) / 8).cumsum(-1).softmax(-1),
}


def steps_of(function, *arguments, dynamic=False):
    """Checks the function against PyTorch, and gives the text of its program."""
    compiled = frit.compile(function, dynamic=dynamic)
    results = compiled(*arguments)
    torch.testing.assert_close(results, function(*arguments), rtol=1e-4, atol=2e-5, equal_nan=True)
    return compiled.dump("loops")


def attending(weigh):
    return lambda q, k, v, hidden, bias: weigh(q, k, hidden, bias) @ v


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", RECOGNISED)
def test_written_out_attention_is_recognised(name, dynamic):
    steps = steps_of(attending(RECOGNISED[name]), QUERY, KEY, VALUE, HIDDEN, BIAS, dynamic=dynamic)
    assert "attention(" in steps
    assert "matmul(" not in steps


@pytest.mark.parametrize("name", OTHERS)
def test_what_only_resembles_attention_is_left(name):
    assert "attention(" not in steps_of(attending(OTHERS[name]), QUERY, KEY, VALUE, HIDDEN, BIAS)


def test_weights_that_are_returned_are_stored():
    def function(q, k, v):
        weights = dots(q, k).softmax(-1)
        return weights @ v, weights

    assert "attention(" not in steps_of(function, QUERY, KEY, VALUE)


@pytest.mark.parametrize("special", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["biased", "filled", "finite", "safe"])
def test_hidden_keys_and_values_spoil_what_they_would(name, special):
    for position in range(3):
        operands = [QUERY.clone(), KEY.clone(), VALUE.clone()]
        operands[position][1, 2, 0 if position == 0 else -1, 3] = special
        steps_of(attending(RECOGNISED[name]), *operands, HIDDEN, BIAS)


@pytest.mark.parametrize("queries, keys", [(1, 50), (40, 0), (0, 50)])
def test_few_queries_and_keys(queries, keys):
    operands = QUERY[0, 0, :queries], KEY[0, 0, :keys], VALUE[0, 0, :keys]
    masks = HIDDEN[40 - queries :, :keys], BIAS[0, 40 - queries :, :keys]
    for name in ("filled", "finite"):
        steps_of(attending(RECOGNISED[name]), *operands, *masks)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("batch", [1, 2])
def test_repeated_heads_and_merged_heads_cost_no_copy(batch, dynamic):
    def repeated(x):
        batch, heads, *rest = x.shape
        return x[:, :, None].expand(batch, heads, 3, *rest).reshape(batch, heads * 3, *rest)

    def function(q, k, v, weight):
        attended = dots(q, repeated(k)).softmax(-1) @ repeated(v)
        return attended.transpose(1, 2).flatten(2) @ weight

    operands = randn(batch, 6, 20, 16), randn(batch, 2, 30, 16), randn(batch, 2, 30, 8)
    steps = steps_of(function, *operands, randn(48, 5), dynamic=dynamic)
    assert "attention(" in steps
    assert "kernel" not in steps


def test_dropout_drops_and_rescales_weights():
    def weights(q, k, identity, probability):
        return frit.scaled_dot_product_attention(q, k, identity, dropout_p=probability)

    identity = torch.eye(50)
    expected = (dots(QUERY, KEY) / 4).softmax(-1) / 0.75
    draws = []
    for function in (weights, frit.compile(weights)):
        frit.manual_seed(5)
        draws.append(torch.from_dlpack(function(QUERY, KEY, identity, 0.25)))
    torch.testing.assert_close(*draws)
    is_kept = draws[0] != 0
    assert abs(is_kept.float().mean() - 0.75) < 0.02
    torch.testing.assert_close(draws[0], expected * is_kept)


def test_a_result_with_merged_heads_is_written_in_place():
    def function(q, k, v):
        return (dots(q, k).softmax(-1) @ v).transpose(1, 2).flatten(2)

    assert "kernel" not in steps_of(function, QUERY, KEY, VALUE)


@pytest.mark.parametrize("queries", [1, 3, 40])
@pytest.mark.parametrize("narrow", [torch.float16, torch.bfloat16])
def test_f32_attention_reads_widened_keys_and_values_in_place(narrow, queries):
    def function(q, k, v, bias):
        return safe_softmax(dots(q, k.float()) + bias) @ v.float()

    halves = KEY.to(narrow), KEY.flip(-1).to(narrow)
    steps = steps_of(function, QUERY[:, :, -queries:], *halves, BIAS[:, -queries:])
    assert "attention(" in steps
    assert "kernel" not in steps


def test_keys_and_values_may_be_widened_from_different_halves():
    def function(q, k, v):
        return dots(q, k.float()).softmax(-1) @ v.float()

    assert "attention(" in steps_of(function, QUERY, KEY.half(), VALUE.bfloat16())


HALVES = [torch.float16, torch.bfloat16]
attention = torch.nn.functional.scaled_dot_product_attention


def halves(dtype, queries, keys, width=32):
    torch.manual_seed(queries + keys)
    shapes = [(2, 6, queries, width), (2, 2, keys, width), (2, 2, keys, width)]
    return [randn(shape).to(dtype) for shape in shapes]


def grouped(q, k, v, mask=None):
    return attention(q, k, v, mask, enable_gqa=True)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("queries, keys", [(1, 1), (1, 301), (3, 128), (37, 5), (70, 301)])
def test_halves_are_read_in_place_and_stay_within_their_bound(dtype, queries, keys):
    q, k, v = halves(dtype, queries, keys)
    compiled = frit.compile(grouped)
    exact = grouped(q.double(), k.double(), v.double())
    of_weights = 2**-8 if dtype == torch.bfloat16 else 0
    bound = torch.finfo(dtype).eps / 2 * exact.abs() + (of_weights + 1e-5) * v.abs().max().item()
    assert ((compiled(q, k, v) - exact).abs() <= bound).all()
    assert "kernel" not in compiled.dump("loops")


@pytest.mark.parametrize("dtype", HALVES)
def test_a_cache_of_halves_with_repeated_heads_is_not_copied(dtype):
    def repeated(x):
        return x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2)

    q, k, v = halves(dtype, 1, 200)
    compiled = frit.compile(lambda q, k, v: attention(q, repeated(k), repeated(v)), dynamic=True)
    assert torch.equal(compiled(q, k, v), frit.compile(grouped)(q, k, v))
    assert "kernel" not in compiled.dump("loops")


def test_few_queries_give_the_same_bits_on_any_number_of_threads():
    operands = halves(torch.float32, 1, 3000)
    serial, parallel = (frit.compile(grouped, threads=n)(*operands) for n in (1, 3))
    assert torch.equal(serial, parallel)
    torch.testing.assert_close(serial, grouped(*operands))


def test_rounded_weights_add_up_to_one():
    q, k, v = halves(torch.bfloat16, 70, 3)
    constant = torch.full_like(v, 255)
    assert (frit.compile(grouped)(q, k, constant) == 255).all()


@pytest.mark.parametrize("special", [math.nan, math.inf])
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("queries", [1, 40])
def test_hidden_halves_spoil_what_they_would(queries, dtype, special):
    def function(q, k, v, mask):
        return frit.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    compiled = frit.compile(function)
    allowed = torch.arange(151) < 21
    for position, key in [(0, 0), (1, 21), (1, 150), (2, 20), (2, 21), (2, 150)]:
        for column in (2, 3):
            operands = halves(dtype, queries, 151)
            operands[position][1, 1, key, column] = special
            actual, expected = (
                torch.from_dlpack(f(*operands, allowed)) for f in (compiled, function)
            )
            torch.testing.assert_close(actual, expected, rtol=2**-7, atol=2**-6, equal_nan=True)


ROUNDS_WEIGHTS = """
import frit

def widened(q, k, v):
    return frit.scaled_dot_product_attention(q.float(), k.float(), v.float()).to(q.dtype)

def differs(function):
    x = frit.randn(2, 64, 32).to(frit.bfloat16) / 2
    share = (frit.compile(function)(x, x, x) != function(x, x, x)).float().mean().item()
    return share > 0.02

frit.manual_seed(0)
print(differs(lambda q, k, v: frit.scaled_dot_product_attention(q, k, v)), differs(widened))
"""


@pytest.mark.parametrize("feature, rounds", [("avx512_bf16", True), ("-avx512_bf16", False)])
def test_only_bf16_attention_with_dot_products_rounds_its_weights(feature, rounds):
    environment = {**os.environ, "FRIT_TARGET": f"host,{feature}"}
    output = subprocess.check_output([sys.executable, "-c", ROUNDS_WEIGHTS], env=environment)
    assert output.decode().split() == [str(rounds), "False"]
