"""Spells out `flex_attention` and its backward pass as ATen ops on the whole matrix of scores.

The forward pass is in the form that `recognize_attention` turns into one library call. That call
never stores the scores, and skips the blocks that the block mask hides.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn.attention.flex_attention import _LARGE_SPARSE_BLOCK_SIZE, _vmap_for_bhqkv

from frit.backend.aten.nodes import statically_known_true
from frit.backend.rewrites.inlining import inline

# PyTorch's op gives its statistics as powers of 2.
LN2 = math.log(2)

# With fewer queries, the heads that share keys are multiplied together, as the rows of one matrix.
FEW_QUERIES = 8


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def multiply(rows: Tensor, shared: Tensor, transposes: bool = False) -> Tensor:
    """Multiplies the rows of each query head by the matrix of its key head, or its transpose."""
    batch, heads, length, _ = rows.shape
    shared = shared.expand(batch, -1, -1, -1)
    if statically_known_true(length < FEW_QUERIES):
        rows = by_key_head(rows, shared.size(1))
    else:
        shared = shared[:, :, None].expand(-1, -1, heads // shared.size(1), -1, -1).flatten(1, 2)
    product = rows @ (shared.mT if transposes else shared)
    return product.reshape(batch, heads, length, product.size(-1))


def by_key_head(rows: Tensor, heads: int) -> Tensor:
    return rows.unflatten(1, (heads, -1)).flatten(2, 3)


def listed_blocks(counts: Tensor, columns: Tensor, width: int) -> Tensor:
    """Which of `width` blocks are among the first `counts` of the `columns` of each row."""
    places = torch.arange(columns.size(-1), device=columns.device)
    is_listed = (places < counts[..., None]) & (columns < width)
    blocks = columns.new_zeros(*columns.shape[:-1], width + 1, dtype=torch.bool)
    return blocks.scatter(-1, torch.where(is_listed, columns, width).long(), True)[..., :width]


@dataclasses.dataclass
class Scores:
    """The scores of one call, before its functions have changed them."""

    dots: Tensor
    block_mask: Sequence[Any]
    mask_captures: Sequence[Any]

    def mapped(self, function: Any, before: Sequence[Tensor], after: Sequence[Any]) -> Any:
        """Calls `function(*before, batch, head, query, key, *after)` at every position."""
        indices = [torch.arange(size, device=self.dots.device) for size in self.dots.shape]
        whole = _vmap_for_bhqkv(function, (0,) * len(before), (None,) * len(after))
        return whole(*before, *indices, *after)

    def masked(self, values: Tensor, fill: float) -> Tensor:
        *_, mask_function = self.block_mask
        block_queries, block_keys = map(int, self.block_mask[-3:-1])  # This fixes them if symbolic.
        values = torch.where(self.mapped(mask_function, [], self.mask_captures), values, fill)
        if min(block_queries, block_keys) >= _LARGE_SPARSE_BLOCK_SIZE:
            return values
        queries, keys = self.dots.shape[-2:]
        width = (keys + block_keys - 1) // block_keys
        counts, columns, full_counts, full_columns = self.block_mask[2:6]
        blocks = listed_blocks(counts, columns, width)
        if full_counts is not None:
            blocks = blocks | listed_blocks(full_counts, full_columns, width)
        repeated = blocks[:, :, :, None, :, None].expand(-1, -1, -1, block_queries, -1, block_keys)
        is_listed = repeated.flatten(4).flatten(2, 3).narrow(2, 0, queries).narrow(3, 0, keys)
        return torch.where(is_listed, values, fill)

    def modified(self, function: Any, captures: Sequence[Any]) -> Tensor:
        scores = self.mapped(function, [self.dots], captures)
        return self.masked(scores.to(self.dots.dtype), -math.inf)


def forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_function: Any,
    block_mask: Sequence[Any],
    scale: float,
    _kernel_options: Any,
    score_captures: Sequence[Any] = (),
    mask_captures: Sequence[Any] = (),
) -> tuple[Tensor, ...]:
    dots = multiply(widened(query), widened(key), transposes=True) * scale
    scores = Scores(dots, block_mask, mask_captures).modified(score_function, score_captures)
    peaks = scores.amax(-1, keepdim=True)
    powers = (scores - peaks).exp()
    totals = powers.sum(-1, keepdim=True)
    weights = torch.where((scores == -math.inf).all(-1, keepdim=True), 0, powers / totals)
    result = multiply(weights, widened(value))
    logsumexp = torch.where(peaks.isinf(), peaks, peaks + totals.log())
    return result, logsumexp.squeeze(-1) / LN2, peaks.squeeze(-1) / LN2


def backward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    logsumexp: Tensor,
    of_result: Tensor | None,
    of_logsumexp: Tensor | None,
    score_function: Any,
    joint_function: Any,
    block_mask: Sequence[Any],
    scale: float,
    _kernel_options: Any,
    score_captures: Sequence[Any] = (),
    mask_captures: Sequence[Any] = (),
) -> tuple[Any, ...]:
    query, key, value, result = map(widened, (query, key, value, result))
    of_result = torch.zeros_like(result) if of_result is None else widened(of_result)
    scores = Scores(multiply(query, key, transposes=True) * scale, block_mask, mask_captures)
    logs = logsumexp[..., None] * LN2
    weights = (scores.modified(score_function, score_captures) - logs).exp()
    weights = torch.where(logs == -math.inf, 0, weights)

    centres = (result * of_result).sum(-1, keepdim=True)
    if of_logsumexp is not None:
        centres = centres - of_logsumexp[..., None] / LN2
    of_scores = weights * (multiply(of_result, value, transposes=True) - centres)
    # The joint function gives the gradients of the score, the four indices and the captures.
    unmapped = [None] * len(score_captures)
    joint = _vmap_for_bhqkv(joint_function, (0,), (0, *unmapped), [0, *[None] * 4, *unmapped])
    indices = [torch.arange(size, device=query.device) for size in of_scores.shape]
    of_dots, _, _, _, _, *of_captures = joint(scores.dots, *indices, of_scores, *score_captures)
    of_dots = scores.masked(of_dots * scale, 0)

    def of_shared(factors: Tensor, rows: Tensor, shared: Tensor) -> Tensor:
        heads = shared.size(1)
        return (by_key_head(factors, heads).mT @ by_key_head(rows, heads)).sum_to_size(shared.shape)

    of_key, of_value = of_shared(of_dots, query, key), of_shared(weights, of_result, value)
    return multiply(of_dots, key), of_key, of_value, tuple(of_captures)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "flex_attention": forward,
    "flex_attention_backward": backward,
}


def expand_flex_attention(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        is_higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
        if is_higher_order and node.target.name() in FUNCTIONS:
            inline(node, FUNCTIONS[node.target.name()])
