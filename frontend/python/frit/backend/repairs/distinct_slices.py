"""Runs `unique` along the first axis, where PyTorch traces it as eager runs it.

Along another axis its traced result has the wrong strides, and for `unique_consecutive` with a
`dim` of -1, the wrong shape too.
"""

from typing import Any

import torch
from torch import Tensor, fx

# Their options, in order. `dim` is the last of each.
OPTIONS = {
    "unique": ("sorted", "return_inverse", "return_counts", "dim"),
    "unique_consecutive": ("return_inverse", "return_counts", "dim"),
}


def along_first_axis(name: str, input: Tensor, *, dim: int, **options: Any) -> Any:
    results = getattr(torch, name)(input.movedim(dim, 0), dim=0, **options)
    if isinstance(results, Tensor):
        return results.movedim(0, dim)
    return results[0].movedim(0, dim), *results[1:]


def name_of(node: fx.Node) -> str | None:
    for name in OPTIONS:
        if node.op == "call_method" and node.target == name:
            return name
        if node.op == "call_function" and node.target is getattr(torch, name):
            return name
    return None


def repair_distinct_slices(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if (name := name_of(node)) is None:
            continue
        given = dict(zip(("input", *OPTIONS[name]), node.args, strict=False)) | node.kwargs
        if given.get("dim") is not None:
            node.op, node.target = "call_function", along_first_axis
            node.args, node.kwargs = (name,), given
