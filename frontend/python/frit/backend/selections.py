"""Lowerings of the ops that list or group elements."""

from typing import Any

from frit.backend.bridge import Value, ops, raise_unless
from frit.backend.lowerings import F32, F64, I64, lowers, require, sees_results, widened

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


def group_numbers(ends: Value, length: int) -> Value:
    """For each of `length` places, how many groups have ended by then."""
    none = ops.zeros([length + 1], dtype=I64)
    return ops.cumsum(ops.index_add(none, 0, ends, ops.ones(ends.shape, dtype=I64)), 0)[:length]


@lowers("repeat_interleave.Tensor")
def repeat_interleave(repeats: Value, output_size: int | None) -> Value:
    raise_unless(repeats >= 0, "repeat_interleave: a count is negative")
    total = ops.sum(repeats)
    if output_size is None:
        output_size = int(total)
    raise_unless(total == output_size, "repeat_interleave: the counts must add up to output_size")
    return ops.to(group_numbers(ops.cumsum(repeats, 0), output_size), repeats.dtype)


@lowers("bincount")
def bincount(input: Value, weights: Value, minlength: int) -> Value:
    length = max(int(ops.max(input)) + 1 if input.shape[0] else 0, minlength)
    if weights is None:
        terms = ops.ones_like(input, dtype=I64)
    else:
        terms = weights if weights.dtype == F32 else ops.to(weights, F64)
    return ops.index_add(ops.zeros([length], dtype=terms.dtype), 0, ops.to(input, I64), terms)


# Embeddings. A spare bag, after the others, takes the indices that are padding or in no bag.

SUM, MEAN, MAX = range(3)


def bags_of(indices: Value, offsets: Value, count: int, padding_idx: int) -> Value:
    bags = group_numbers(offsets[1:], indices.shape[0])
    return ops.where(indices == padding_idx, count, bags) if padding_idx >= 0 else bags


def per_bag(terms: Value, bags: Value, count: int, how: str) -> Value:
    start = ops.zeros([count + 1, *terms.shape[1:]], dtype=terms.dtype)
    if how == "sum":
        return ops.index_add(start, 0, bags, terms)[:count]
    return ops.index_reduce(start, 0, bags, terms, how, include_self=False)[:count]


def of_own_bag(values: Value, bags: Value) -> Value:
    return ops.index_select(ops.pad(values, [0, 0, 0, 1]), 0, bags)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
@sees_results
@widened
def embedding_bag(
    weight: Value,
    indices: Value,
    offsets: Value,
    mode: int,
    per_sample_weights: Value,
    include_last_offset: bool,
    padding_idx: int,
    results: Any,
    **_: Any,
) -> tuple[Value, ...]:
    raise_unless(offsets[:1] == 0, "embedding_bag: the first offset must be 0")
    raise_unless(offsets[1:] >= offsets[:-1], "embedding_bag: the offsets must not decrease")
    count = offsets.shape[0] - include_last_offset
    bags = bags_of(indices, offsets, count, padding_idx)
    sizes = per_bag(ops.ones_like(bags), bags, count, "sum")
    rows = ops.embedding(indices, weight)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    pooled, winners = per_bag(rows, bags, count, "amax" if mode == MAX else "sum"), sizes
    if mode == MEAN:
        pooled = pooled / ops.clamp(sizes, 1)[:, None]
    if mode == MAX:
        wins = (rows == of_own_bag(pooled, bags)) | ops.isnan(rows)
        places = ops.where(wins, ops.arange(indices.shape[0])[:, None], indices.shape[0])
        first = ops.index(ops.pad(indices, [0, 1]), [per_bag(places, bags, count, "amin")])
        winners = ops.where(sizes[:, None] > 0, first, 0)
    # PyTorch leaves the bags out of some sums, by a rule about strides.
    listed = results[1].shape[0]
    return pooled, bags[:0] if isinstance(listed, int) and listed == 0 else bags, sizes, winners


@lowers("_embedding_bag_backward")
@widened
def embedding_bag_backward(
    grad: Value,
    indices: Value,
    offsets: Value,
    maximum_indices: Value,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    per_sample_weights: Value,
    padding_idx: int,
    **_: Any,
) -> Value:
    require(not scale_grad_by_freq, "scale_grad_by_freq here")
    count, width = grad.shape
    bags = bags_of(indices, offsets, count, padding_idx)
    sizes = per_bag(ops.ones_like(bags), bags, count, "sum")[:, None]
    if mode == MAX:
        none = ops.zeros([num_weights, width], dtype=grad.dtype)
        return ops.scatter_add(none, 0, maximum_indices, ops.where(sizes > 0, grad, 0))
    terms = of_own_bag(grad / ops.clamp(sizes, 1) if mode == MEAN else grad, bags)
    if per_sample_weights is not None:
        terms = terms * per_sample_weights[:, None]
    return ops.embedding_dense_backward(terms, indices, num_weights, padding_idx)


@lowers("_embedding_bag_per_sample_weights_backward")
@widened
def embedding_bag_weights_backward(
    grad: Value, weight: Value, indices: Value, offsets: Value, padding_idx: int, **_: Any
) -> Value:
    bags = bags_of(indices, offsets, grad.shape[0], padding_idx)
    return ops.sum(of_own_bag(grad, bags) * ops.embedding(indices, weight), 1)


@lowers("embedding_renorm")
@widened
def embedding_renorm(input: Value, indices: Value, max_norm: float, norm_type: float) -> Value:
    rows = ops.index(input, [indices])
    norms = ops.vector_norm(rows, norm_type, -1, keepdim=True)
    shrunk = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return ops.index_put(input, [indices], shrunk)
