"""Lowerings of the ops that list or group elements."""

from typing import Any

from frit.backend.bridge import Value, call, ops, raise_unless
from frit.backend.lowering.lowerings import (
    F32,
    F64,
    I64,
    lowers,
    rounds_results,
    sees_results,
    widened,
)

# Positions in the flattened input.


@lowers("nonzero_static")
def nonzero_static(input: Value, size: int, fill_value: int) -> Value:
    is_set = ops.flatten(input != 0)
    turns = ops.cumsum(is_set, 0) - 1
    # The elements that are not wanted go to a spare place at the end.
    places = ops.where(is_set & (turns < size), turns, size)
    unfound = ops.full([size + 1], -1, dtype=I64)
    found = ops.scatter(unfound, 0, places, ops.arange(is_set.shape[0]))[:size, None]
    columns, rest = [ops.empty([size, 0], dtype=I64)], found
    for length in reversed(input.shape):
        columns.insert(0, rest % ops.sym_max(length, 1))
        rest = rest // ops.sym_max(length, 1)
    return ops.where(found < 0, fill_value, ops.cat(columns, 1))


@lowers("put")
def put(input: Value, index: Value, source: Value, accumulate: bool) -> Value:
    flat = ops.index_put(ops.flatten(input), [ops.flatten(index)], ops.flatten(source), accumulate)
    return ops.reshape(flat, input.shape)


# Groups of neighbours.


@lowers("repeat_interleave.Tensor")
def repeat_interleave(repeats: Value, output_size: int | None) -> Value:
    raise_unless(repeats >= 0, "repeat_interleave: a count is negative")
    total = ops.sum(repeats)
    if output_size is None:
        output_size = int(total)
    raise_unless(total == output_size, "repeat_interleave: the counts must add up to output_size")
    ends, none = ops.cumsum(repeats, 0), ops.zeros([output_size + 1], dtype=I64)
    ended = ops.cumsum(ops.index_add(none, 0, ends, ops.ones(ends.shape, dtype=I64)), 0)
    return ops.to(ended[:output_size], repeats.dtype)


@lowers("bincount")
def bincount(input: Value, weights: Value, minlength: int) -> Value:
    length = max(int(ops.max(input)) + 1 if input.shape[0] else 0, minlength)
    if weights is None:
        terms = ops.ones_like(input, dtype=I64)
    else:
        terms = weights if weights.dtype == F32 else ops.to(weights, F64)
    return ops.index_add(ops.zeros([length], dtype=terms.dtype), 0, ops.to(input, I64), terms)


# Embeddings.


@lowers("_embedding_bag", "_embedding_bag_forward_only")
@sees_results
@rounds_results
def embedding_bag(results: Any, **arguments: Any) -> tuple[Value, ...]:
    pooled, bags, *rest = call("_embedding_bag", arguments)
    # PyTorch leaves the bags out of some sums, by a rule about strides.
    listed = results[1].shape[0]
    return pooled, bags[:0] if isinstance(listed, int) and listed == 0 else bags, *rest


@lowers("embedding_renorm")
@widened
def embedding_renorm(input: Value, indices: Value, max_norm: float, norm_type: float) -> Value:
    rows = ops.index(input, [indices])
    norms = ops.vector_norm(rows, norm_type, -1, keepdim=True)
    shrunk = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return ops.index_put(input, [indices], shrunk)
