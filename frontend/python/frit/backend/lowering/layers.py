"""The ops that stand for whole layers: transformers' fast paths, experts and weight norm."""

import math
from typing import Any

from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import lowers, require, widened

# The `mask_type` of a mask that is [batch, keys]. The others broadcast to the scores as they are.
KEY_PADDING = 1


def hidden_keys(mask: Value, mask_type: int | None) -> Value:
    """Like eager's fast path, this takes every element that is not zero to hide its key."""
    if mask is None:
        return None
    return (mask[:, None, None] if mask_type == KEY_PADDING else mask) != 0


def split_heads(tokens: Value, heads: int) -> Value:
    return ops.transpose(ops.unflatten(tokens, -1, [heads, tokens.shape[-1] // heads]), 1, 2)


def attend(query: Value, key: Value, value: Value, hidden: Value) -> Value:
    """Gives the heads side by side. A query that sees no key gets NaN, as from a plain softmax."""
    if hidden is None:
        result = ops.scaled_dot_product_attention(query, key, value)
    else:
        result = ops.scaled_dot_product_attention(query, key, value, ~hidden)
        result = ops.masked_fill(result, ops.all(hidden, -1, keepdim=True), math.nan)
    return ops.flatten(ops.transpose(result, 1, 2), 2)


@lowers("_native_multi_head_attention")
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    num_head: int,
    qkv_weight: Value,
    qkv_bias: Value,
    proj_weight: Value,
    proj_bias: Value,
    mask: Value,
    need_weights: bool,
    average_attn_weights: bool,
    mask_type: int | None,
    **_: Any,
) -> tuple[Value, Value]:
    parts = zip((query, key, value), ops.chunk(qkv_weight, 3), ops.chunk(qkv_bias, 3), strict=True)
    query, key, value = (split_heads(ops.linear(*part), num_head) for part in parts)
    hidden = hidden_keys(mask, mask_type)
    result = ops.linear(attend(query, key, value, hidden), proj_weight, proj_bias)
    if not need_weights:
        return result, ops.empty([0], dtype=result.dtype)
    scores = ops.matmul(query * query.shape[-1] ** -0.5, ops.transpose(key, -1, -2))
    weights = ops.softmax(
        scores if mask is None else ops.masked_fill(scores, hidden, -math.inf), -1
    )
    return result, ops.mean(weights, 1) if average_attn_weights else weights


@lowers("_transformer_encoder_layer_fwd")
def encoder_layer(src: Value, embed_dim: int, num_heads: int, **given: Any) -> Value:
    def linear(input: Value, name: str, suffix: str = "") -> Value:
        return ops.linear(input, given[f"{name}_weight{suffix}"], given[f"{name}_bias{suffix}"])

    def self_attention(input: Value) -> Value:
        parts = (split_heads(part, num_heads) for part in ops.chunk(linear(input, "qkv"), 3, -1))
        query, key, value = parts
        hidden = hidden_keys(given["mask"], given["mask_type"])
        return linear(attend(query, key, value, hidden), "proj")

    def feed_forward(input: Value) -> Value:
        activation = ops.gelu if given["use_gelu"] else ops.relu
        return linear(activation(linear(input, "ffn", "_1")), "ffn", "_2")

    def norm(input: Value, number: int) -> Value:
        weight, bias = given[f"norm_weight_{number}"], given[f"norm_bias_{number}"]
        return ops.layer_norm(input, [embed_dim], weight, bias, given["eps"])

    for number, block in enumerate((self_attention, feed_forward), 1):
        is_first = given["norm_first"]
        src = src + block(norm(src, number)) if is_first else norm(src + block(src), number)
    return src


@lowers("_grouped_mm")
def grouped_mm(input: Value, mat2: Value, offs: Value, bias: Value, out_dtype: Any) -> Value:
    require(bias is None and out_dtype in (None, input.dtype), "a bias or another dtype here")
    return ops.grouped_mm(input, mat2, offs=offs)


# When transformers is compiled, it calls these two in place of `_grouped_mm`, unless in bf16.


@lowers("transformers::grouped_mm_fallback")
def experts(input: Value, weight: Value, offs: Value) -> Value:
    return ops.grouped_mm(input, weight, offs=offs)


@lowers("transformers::grouped_mm_fallback_backward")
def experts_backward(
    input: Value, weight: Value, offs: Value, grad_output: Value
) -> tuple[Value, Value]:
    of_input = ops.grouped_mm(grad_output, ops.transpose(weight, 1, 2), offs=offs)
    return of_input, ops.grouped_mm(ops.transpose(input, 0, 1), grad_output, offs=offs)


@lowers("_weight_norm_interface_backward")
@widened
def weight_norm_backward(
    grad_w: Value, saved_v: Value, saved_g: Value, saved_norms: Value, dim: int
) -> tuple[Value, Value]:
    others = [axis for axis in range(saved_v.ndim) if axis != dim % saved_v.ndim]
    products = grad_w * saved_v
    along = (ops.sum(products, others, keepdim=True) if others else products) / saved_norms
    return saved_g / saved_norms * (grad_w - saved_v * (along / saved_norms)), along


@lowers("flex_lib::zeros_and_scatter")
def captured_gradient(shape: list[int], indices: list[Value], vals: Value) -> Value:
    """The gradient of a tensor that the score function of a `flex_attention` has indexed."""
    if not indices:
        return ops.sum(vals)
    return ops.index_put(ops.zeros(shape, dtype=vals.dtype), indices, vals, True)
