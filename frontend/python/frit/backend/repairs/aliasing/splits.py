"""Keeps writes through the unsafe splits, whose pieces AOTAutograd takes for copies."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from frit import UnsupportedError
from frit.backend.repairs.calls import name_of, storage_of

SAFE_FORMS = {
    "unsafe_chunk": "chunk",
    "unsafe_split": "split",
    "unsafe_split_with_sizes": "split_with_sizes",
}


def split_into_views(method: str, input: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Cuts with `narrow`, because autograd forbids writes to the results of `split`."""
    dim = args[1] if len(args) > 1 else kwargs.get("dim", 0)
    pieces, start = [], 0
    for piece in getattr(input.detach(), method)(*args, **kwargs):
        pieces.append(input.narrow(dim, start, piece.size(dim)))
        start = start + piece.size(dim)
    return tuple(pieces)


def safe_form(node: fx.Node) -> str | None:
    return SAFE_FORMS.get(name_of(node))


def is_private(base: fx.Node) -> bool:
    """Whether the split is the only way to reach the memory of `base`."""
    storage = storage_of(base)
    while base.op != "placeholder" and len(base.users) == 1:
        aliases = [node for node in base.all_input_nodes if storage_of(node) is storage]
        if not aliases:
            return base.target is not operator.getitem
        base = aliases[0]
    return False


def may_stay_unsafe(base: fx.Node) -> bool:
    # Views share a version, so writing one piece would spoil what another saved for backward.
    return bool(base.meta["example_value"].requires_grad) and is_private(base)


def make_splits_safe(graph: fx.Graph) -> None:
    for node in filter(safe_form, list(graph.nodes)):
        kwargs = dict(node.kwargs)
        base, *args = node.args or [kwargs.pop("input" if "input" in kwargs else "self")]
        if not may_stay_unsafe(base):
            with graph.inserting_before(node):
                safe = graph.call_function(split_into_views, (safe_form(node), base, *args), kwargs)
            node.replace_all_uses_with(safe, propagate_meta=True)
            graph.erase_node(node)


def refuse_split_leaves(graph: fx.Graph, inputs: Sequence[Any]) -> None:
    """In eager, a written piece of a leaf has a history of its own, which no view of it can have.

    It takes the repaired graph, and what AOTAutograd has noted of each input.
    """
    writes_leaf = any(each.mutates_data and each.is_leaf and each.requires_grad for each in inputs)
    if writes_leaf and graph.find_nodes(op="call_function", target=split_into_views):
        raise UnsupportedError("it has an unsafe split, and writes a leaf that requires a gradient")
