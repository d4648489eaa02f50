"""The fused ops that ONNX Runtime's optimiser writes into transformers."""

import math
from typing import Any

import frit
from frit._onnx.ops.table import Tensor, lowers, ops


def plus(x: Tensor, bias: Tensor) -> Tensor:
    return x if bias is None else x + bias


@lowers("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return ops.gelu(x + bias)


@lowers("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor = None) -> Tensor:
    return ops.gelu(plus(x, bias), approximate="tanh")


@lowers("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * ops.sigmoid(x * alpha)


@lowers("com.microsoft.FusedMatMul")
def fused_matmul(
    left: Tensor,
    right: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, transposes: int, moves_batch: int) -> Tensor:
        x = ops.movedim(x, [0], [-2]) if moves_batch else x
        return ops.transpose(x, -1, -2) if transposes and x.ndim > 1 else x

    return arranged(left, transA, transBatchA) @ arranged(right, transB, transBatchB) * alpha


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor = None,
    bias: Tensor = None,
    *,
    epsilon: float = 1e-12,
) -> Tensor:
    total = plus(x + skip, bias)
    variance, mean = ops.var_mean(total.to(frit.float32), [-1], correction=0, keepdim=True)
    result = ops.layer_norm(total, total.shape[-1:], scale, shift, epsilon)
    return result, mean, ops.rsqrt(variance + epsilon), total


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor = None, *, epsilon: float = 1e-12
) -> Tensor:
    total = plus(x + skip, bias)
    return ops.rms_norm(total, total.shape[-1:], scale, epsilon), None, None, total


@lowers("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    ids: Tensor,
    segments: Tensor,
    words: Tensor,
    places: Tensor,
    kinds: Tensor,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor = None,
    positions: Tensor = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> Tensor:
    positions = ops.arange(ids.shape[1]) if positions is None else positions
    total = ops.embedding(ids, words) + ops.embedding(positions, places)
    if segments is not None:
        total = total + ops.embedding(segments, kinds)
    lengths = ops.zeros(ids.shape[:1]) if mask is None else (mask == 1).sum(1)
    result = ops.layer_norm(total, total.shape[-1:], scale, shift, epsilon)
    return result, lengths.to(frit.int32), total


# Attention. Heads are [batch, heads, tokens, width].


def heads_of(x: Tensor, count: int) -> Tensor:
    return ops.transpose(ops.unflatten(x, -1, [count, x.shape[-1] // count]), 1, 2)


def merged(heads: Tensor) -> Tensor:
    return ops.flatten(ops.transpose(heads, 1, 2), 2)


def visible_keys(mask: Tensor, batch: Any, keys: Any) -> Tensor:
    """From lengths, ends and starts, or flags."""
    if mask.ndim > 1:
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) != 0
    places = ops.arange(keys)
    is_visible = places < mask[:batch, None]
    if mask.shape[0] != batch:
        is_visible = is_visible & (places >= mask[batch:].reshape([batch, 1]))
    return is_visible[:, None, None]


def attend(
    heads: tuple[Tensor, ...], mask: Tensor, bias: Tensor, is_causal: int, scale: float, low: float
) -> Tensor:
    query, key, value = heads
    (batch, _, queries, _), keys = query.shape, key.shape[2]
    if mask is not None:
        bias = plus(ops.where(visible_keys(mask, batch, keys), 0, low).to(query.dtype), bias)
    if is_causal:
        is_past = ops.arange(keys) <= ops.arange(keys - queries, keys)[:, None]
        bias = plus(ops.where(is_past, 0, -math.inf).to(query.dtype), bias)
    return merged(ops.scaled_dot_product_attention(query, key, value, bias, scale=scale or None))


@lowers("com.microsoft.Attention")
def attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    past: Tensor = None,
    attention_bias: Tensor = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> Tensor:
    parts = ops.split_with_sizes(
        plus(x @ weight, bias), qkv_hidden_sizes or [weight.shape[1] // 3] * 3, -1
    )
    query, key, value = (heads_of(each, num_heads) for each in parts)
    if past is not None:
        key, value = ops.cat([past[0], key], 2), ops.cat([past[1], value], 2)
    heads = query, key, value
    result = attend(heads, mask, attention_bias, unidirectional, scale, mask_filter_value)
    return result if outputs == 1 else (result, ops.stack([key, value]))


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    attention_bias: Tensor = None,
    past_key: Tensor = None,
    past_value: Tensor = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    width = query.shape[-1]
    biases = [None] * 3 if bias is None else ops.tensor_split(bias, [width, 2 * width])
    # Keys and values that are already in heads have their bias.
    query, key, value = (
        each if each.ndim == 4 else heads_of(plus(each, own), num_heads)
        for each, own in zip((query, key, value), biases, strict=True)
    )
    if past_key is not None:
        key, value = ops.cat([past_key, key], 2), ops.cat([past_value, value], 2)
    heads = query, key, value
    return attend(heads, mask, attention_bias, unidirectional, scale, mask_filter_value), key, value


def rotated(heads: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """The positions are [batch, tokens]. The tables say how much of the width turns."""
    cos, sin = (ops.embedding(positions, table)[:, None] for table in (cos, sin))
    half = cos.shape[-1]
    turning, rest = heads[..., : 2 * half], heads[..., 2 * half :]
    if interleaved:
        x, y = turning[..., ::2], turning[..., 1::2]
    else:
        x, y = turning[..., :half], turning[..., half:]
    pairs = ops.stack([x * cos - y * sin, y * cos + x * sin], -1 if interleaved else -2)
    return ops.cat([ops.flatten(pairs, -2), rest], -1)


@lowers("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    heads = x if x.ndim == 4 else heads_of(x, num_heads or x.shape[-1] // (2 * cos.shape[-1]))
    if positions.ndim < 2:
        positions = (positions + ops.arange(heads.shape[2]))[None]
    if rotary_embedding_dim:
        cos, sin = cos[:, : rotary_embedding_dim // 2], sin[:, : rotary_embedding_dim // 2]
    result = rotated(heads, positions, cos, sin, interleaved)
    return result if x.ndim == 4 else merged(result)


@lowers("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_key: Tensor,
    past_value: Tensor,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor = None,
    sin: Tensor = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
) -> Tensor:
    """The past is taken to be exactly as long as it is, and not a buffer with room to spare."""
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key is None:
        query, key, value = ops.split_with_sizes(heads_of(query, sum(counts)), counts, 1)
    else:
        query, key, value = map(heads_of, (query, key, value), counts)
    tokens, past = query.shape[2], 0 if past_key is None else past_key.shape[2]
    message = "GroupQueryAttention: the total length must be that of the past and the new tokens"
    frit._core.call("require", [total_length.reshape([]) == past + tokens, message])
    # Each sequence's new tokens follow its own past, which may be shorter than the longest.
    lengths = last_positions.reshape([-1, 1]).to(frit.int64) + 1
    positions = ops.clamp(lengths - tokens, min=0) + ops.arange(tokens)
    if do_rotary:
        query, key = (
            rotated(each, positions, cos, sin, rotary_interleaved) for each in (query, key)
        )

    places = ops.arange(past + tokens)

    def appended(old: Tensor, new: Tensor) -> Tensor:
        if old is None:
            return new
        is_past = (places < positions[:, :1])[:, None, :, None]
        kept = ops.where(is_past, ops.pad(old, [0, 0, 0, tokens]), 0)
        return ops.scatter(kept, 2, ops.expand(positions[:, None, :, None], new.shape), new)

    key, value = appended(past_key, key), appended(past_value, value)
    ages = positions[:, None, :, None] - places
    is_visible = (ages >= 0) & (places < lengths[:, None, None])
    if local_window_size > 0:
        is_visible = is_visible & (ages < local_window_size)
    scale = scale or query.shape[-1] ** -0.5
    if not softcap:
        heads = ops.scaled_dot_product_attention(
            query, key, value, is_visible, scale=scale, enable_gqa=True
        )
        return merged(heads), key, value
    grouped = ops.unflatten(query, 1, [kv_num_heads, num_heads // kv_num_heads])
    scores = (
        ops.tanh(grouped @ ops.transpose(key, -1, -2)[:, :, None] * (scale / softcap)) * softcap
    )
    weights = ops.softmax(ops.where(is_visible[:, None], scores, -math.inf), -1)
    return merged(ops.flatten(weights @ value[:, :, None], 1, 2)), key, value
