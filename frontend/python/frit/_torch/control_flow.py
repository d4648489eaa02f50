"""What a traced function gets for `torch.cond` and PyTorch's loops, which would call Dynamo."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

import frit


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> Any:
    return frit.while_loop(
        lambda carry: cond_fn(*carry), lambda carry: body_fn(*carry), tuple(carried_inputs)
    )


def scan(
    combine_fn: Callable[[Any, Any], Any],
    init: Any,
    xs: Any,
    *,
    dim: int = 0,
    reverse: bool = False,
    length: int | None = None,
) -> Any:
    leaves = torch.utils._pytree.tree_leaves(xs)
    axis = dim + leaves[0].dim() if dim < 0 else dim
    rows = tree_map(lambda x: None if x is None else x.movedim(axis, 0), xs)
    carry, ys = frit.scan(combine_fn, init, rows, length, reverse)
    return carry, tree_map(lambda y: y if y is None or axis >= y.dim() else y.movedim(0, axis), ys)


def cond(
    pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()
) -> Any:
    if isinstance(pred, torch.Tensor):
        return frit.cond(pred, true_fn, false_fn, tuple(operands))
    return (true_fn if pred else false_fn)(*operands)


# By the names of PyTorch's functions, whose modules differ among its versions.
CONTROL_FLOW: dict[str, Callable[..., Any]] = {"cond": cond, "scan": scan, "while_loop": while_loop}
