"""Models of the transformers library, exported with their caches."""

import copy
import itertools
import re
import warnings

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import frit

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 1,
}


@pytest.fixture(autouse=True)
def quiet_and_seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "frit")
        warnings.filterwarnings("ignore", ".*past_key_values")
        yield


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).eval()


def tokens(*shape):
    return torch.randint(50, shape)


def empty_cache(model, batch, capacity):
    """It holds NaN, so that reading an unwritten position would show."""
    names = [name for name in model.input_names if name.startswith("cache.")]
    shapes = {name: model.input_type(name).sizes for name in names}
    return {
        name: torch.full((batch, heads, capacity, width), torch.nan)
        for name, (_, heads, _, width) in shapes.items()
    }


def test_a_decoder_writes_its_cache_in_place_past_a_sliding_window():
    config = transformers.MistralConfig(sliding_window=4, **SIZES)
    eager, ids = transformers.MistralForCausalLM(config).eval(), tokens(1, 9)
    frit.export_decoder(eager, "m.frit")
    model, expected = frit.load("m.frit"), eager(ids).logits
    cache = empty_cache(model, 1, 9)
    for start, end in [(0, 5), (5, 6), (6, 9)]:
        assert_close(model(ids[:, start:end], start, **cache).logits, expected[:, end - 1], **CLOSE)
    assert model.stats().compiles == 1
    assert_close(model(ids[:, :1], 0, **empty_cache(model, 1, 1)).logits, expected[:, 0], **CLOSE)
    with pytest.raises(frit.ShapeError, match=r"the graph needs .*'past', is 9"):
        model(ids[:, :1], 9, **cache)

    def traffic(capacity):
        steps = frit.profile(model, ids[:, :1], 3, **empty_cache(model, 1, capacity)).steps
        return sum(step.bytes for step in steps)

    assert traffic(10_000) == traffic(10)
    # Attention reads the caller's keys and values where they lie.
    assert re.search(r"= attention\([^\]]*\], input\d[^\]]*\], input\d", model.dump("loops"))


def test_a_decoder_takes_padded_batches():
    config = transformers.GPT2Config(vocab_size=50, n_embd=32, n_head=4, n_layer=1)
    eager, ids = transformers.GPT2LMHeadModel(config).eval(), tokens(3, 6)
    frit.export_decoder(eager, "m.frit", batches=True, all_logits=True)
    model, mask = frit.load("m.frit"), torch.ones_like(ids)
    mask[1, :2] = 0
    cache = empty_cache(model, 3, 8)
    steps = [
        model(ids[:, a:b], a, attention_mask=mask, **cache).logits for a, b in [(0, 5), (5, 6)]
    ]
    logits = torch.cat(steps, 1)
    assert_close(logits[::2], eager(ids[::2]).logits, **CLOSE)
    assert_close(logits[1:2, 2:], eager(ids[1:2, 2:]).logits, **CLOSE)


def test_an_encoder_decoder():
    config = transformers.T5Config(
        vocab_size=50, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    eager, source, ids = transformers.T5ForConditionalGeneration(config), tokens(1, 7), tokens(1, 4)
    with pytest.raises(frit.ArgumentError, match="training mode"):
        frit.export_decoder(eager, "m.frit")
    with pytest.raises(frit.ArgumentError, match="encoder_path"):
        frit.export_decoder(eager.eval(), "m.frit")
    frit.export_decoder(eager, "m.frit", encoder_path="encoder.frit")
    model, expected = frit.load("m.frit"), eager(source, decoder_input_ids=ids).logits
    state = empty_cache(model, 1, 4) | frit.load("encoder.frit")(source)
    for start, end in [(0, 1), (1, 3), (3, 4)]:
        assert_close(model(ids[:, start:end], start, **state).logits, expected[:, end - 1], **CLOSE)


def test_four_bit_weights_take_half_a_byte():
    class Quantized(nn.Module):
        def __init__(self):
            super().__init__()
            self.codes = torch.randint(-8, 8, (256, 2, 32), dtype=torch.int8)
            self.zeros = torch.zeros(256, 4, dtype=torch.int8)
            self.scales = torch.rand(256, 2, 1)

        def forward(self, x):
            weight = (self.codes.float() - self.zeros[:, :2, None]) * self.scales
            return x @ weight.flatten(1).T

    eager = Quantized()
    frit.export(eager, torch.randn(3, 64), "m.frit", dynamic_axes={"x": [0]})
    model = frit.load("m.frit")
    for x in (torch.randn(5, 64), torch.randn(1, 64)):
        assert_close(model(x), eager(x), **CLOSE)
    stored = frit.load_safetensors("m.frit")
    assert {name: each.numel() for name, each in stored.items()} == {"codes": 8192, "scales": 512}


def test_a_dynamic_cache_grows_from_nothing():
    eager, ids = llama(), tokens(1, 7)
    cache = transformers.DynamicCache(config=eager.config)
    with pytest.raises(frit.ArgumentError, match="no tensors yet"):
        frit.export(eager, {"input_ids": ids, "past_key_values": cache}, "m.frit")
    expected = eager(ids, past_key_values=cache).logits
    example = {"input_ids": ids[:, :3], "attention_mask": torch.ones(1, 10).long()}
    axes = {"input_ids": [1], "attention_mask": [1], "past_key_values": [2]}
    frit.export(eager, example | {"past_key_values": cache}, "m.frit", dynamic_axes=axes)
    assert cache.get_seq_length() == 7

    model = frit.load("m.frit")
    for ends in [(0, 5, 6, 7), (0, 1, 2)]:
        cache = transformers.DynamicCache()
        for start, end in itertools.pairwise(ends):
            result = model(ids[:, start:end], torch.ones(1, end).long(), past_key_values=cache)
            assert_close(result.logits, expected[:, start:end], **CLOSE)
            assert cache in result.values()
            assert cache.get_seq_length() == end


def test_a_static_cache_is_written_in_place():
    eager, ids = llama(), tokens(1, 7)
    fresh = transformers.StaticCache(eager.config, max_cache_len=16)
    expected = eager(ids, past_key_values=(used := copy.deepcopy(fresh))).logits
    example = {"input_ids": ids[:, :3], "past_key_values": used}
    frit.export(eager, example, "m.frit", dynamic_axes={"input_ids": [1]})
    model = frit.load("m.frit")
    assert model.output_names == ["logits"]
    for start, end in [(0, 6), (6, 7)]:
        result = model(ids[:, start:end], past_key_values=fresh)
        assert_close(result.logits, expected[:, start:end], **CLOSE)
    assert fresh.get_seq_length() == 7
    assert_close(fresh.layers[0].keys, used.layers[0].keys, **CLOSE)
