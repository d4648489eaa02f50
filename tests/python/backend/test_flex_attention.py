"""`flex_attention` becomes one library call, with its score and mask functions inside."""

import pytest
import torch
from checks import assert_like_eager, compiled
from torch.nn.attention import flex_attention as flex

import frit

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def heads(queries, keys, batch=2, count=4, shared=2, dtype=torch.float32):
    shapes = (batch, count, queries, 16), (batch, shared, keys, 16), (batch, shared, keys, 8)
    return [torch.randn(shape).to(dtype) for shape in shapes]


def attention(score_mod=None, **options):
    def attend(query, key, value, block_mask=None):
        wanted = flex.AuxRequest(lse=True)
        return flex.flex_attention(
            query, key, value, score_mod, block_mask, enable_gqa=True, return_aux=wanted, **options
        )

    return attend


def window_and_sink(batch, head, query, key):
    return (key <= query) & ((query - key < 20 + head) | (key < 3))


def check(function, *arguments, dynamic=False, tolerance=1e-5):
    got, expected = compiled(function, dynamic)(*arguments), function(*arguments)
    torch.testing.assert_close(got, expected, atol=tolerance, rtol=tolerance, equal_nan=True)


def steps_of(folder):
    return (folder / "loops.txt").read_text()


def test_a_plain_call_needs_no_score_kernel(dumps):
    def attend(query, key, value):
        return flex.flex_attention(query.transpose(1, 2), key, value, enable_gqa=True)

    query, key, value = heads(40, 50)
    assert_like_eager(compiled(attend), attend, query.transpose(1, 2).contiguous(), key, value)
    assert "attention(" in steps_of(dumps()[0])
    assert "tile of scores" not in steps_of(dumps()[0])


@pytest.mark.parametrize("dynamic", [False, True])
def test_functions_and_blocks_are_fused(dumps, dynamic):
    slopes, table = torch.rand(4), torch.randn(2, 400)

    def score_mod(score, batch, head, query, key):
        biased = score + slopes[head] * (key - query) / 50 + table[batch, query - key + 200]
        return torch.tanh(biased / 4) * 4

    blocks = flex.create_block_mask(window_and_sink, None, 4, 150, 170, "cpu", BLOCK_SIZE=(24, 16))
    check(attention(score_mod), *heads(150, 170), blocks, dynamic=dynamic)
    steps = steps_of(dumps()[0])
    assert "masked by blocks" in steps and "tile of scores" in steps
    assert "matmul(" not in steps
    assert all(f"input{at} + " in steps for at in range(3)), "shared heads are read where they lie"


def test_a_query_that_sees_nothing_and_values_that_are_not_finite():
    documents = torch.arange(100) // 30

    def same_document(batch, head, query, key):
        return (documents[query] == documents[key]) & (query != 41)

    blocks = flex.create_block_mask(same_document, 2, None, 100, 100, "cpu", BLOCK_SIZE=16)
    query, key, value = heads(100, 100)
    value[0, 0, 99, 0], key[0, 1, 3, 0], query[1, 0, 70, 0] = torch.inf, torch.nan, torch.nan
    check(attention(scale=-0.5), query, key, value, blocks)


def test_blocks_that_are_not_listed_are_hidden():
    counts, columns = torch.tensor([[[1, 2, 0]]]), torch.tensor([[[[2, 0, 0], [0, 2, 1], [0] * 3]]])
    blocks = flex.BlockMask.from_kv_blocks(counts.int(), columns.int(), BLOCK_SIZE=32)
    visible = torch.tensor([[0, 0, 1], [1, 0, 1], [0, 0, 0]]).repeat_interleave(32, 0)
    arguments = heads(96, 96)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *arguments, visible.repeat_interleave(32, 1).bool(), enable_gqa=True
    )
    torch.testing.assert_close(compiled(attention())(*arguments, blocks)[0], expected)


def test_one_query_in_bf16():
    def score_mod(score, batch, head, query, key):
        return score + head * key / 100

    check(attention(score_mod), *heads(1, 70, dtype=torch.bfloat16), tolerance=2e-2)


def test_a_bad_index_in_a_score_function_raises():
    table = torch.randn(30)
    ours = compiled(attention(lambda score, b, h, query, key: score + table[query + key]))
    with pytest.raises(IndexError, match="30"):
        ours(*heads(16, 16))


def test_gradients(monkeypatch):
    # PyTorch refuses these on the CPU, though its reference runs there.
    monkeypatch.setattr(flex, "_validate_device", lambda *_: None)
    slopes = torch.rand(4, requires_grad=True)
    attend = attention(lambda score, b, head, query, key: torch.sin(score * slopes[head]) + key / 9)
    blocks = flex.create_block_mask(window_and_sink, None, 4, 40, 40, "cpu", BLOCK_SIZE=16)
    inputs = [each.requires_grad_() for each in heads(40, 40)]
    sides = []
    for function in (compiled(attend), attend):
        result, statistics = function(*inputs, blocks)
        loss = result.sin().sum() + statistics.lse.cos().sum()
        sides.append(torch.autograd.grad(loss, [*inputs, slopes]))
    torch.testing.assert_close(*sides, atol=1e-4, rtol=1e-4)


def test_attention_that_is_spelled_out_may_have_any_pointwise_function():
    def capped(query, key, value, mask):
        scores = torch.tanh(query @ key.mT / 5) * 5 + mask
        return scores.softmax(-1) @ value

    def symmetric(query, key, value, mask):
        scores = query @ key.mT
        return (scores + scores.mT + mask).softmax(-1) @ value

    arguments = [each.double() for each in (*heads(37, 37, shared=4), torch.randn(37, 37))]
    for function, is_fused in ((capped, True), (symmetric, False)):
        ours = frit.compile(function)
        torch.testing.assert_close(ours(*arguments), function(*arguments))
        assert ("tile of scores" in ours.dump("loops")) == is_fused
