"""Spares the end of a backward pass a check, for which the host would wait on a GPU."""

import torch
from torch import fx

from frit.backend.aten.nodes import add_call, aten, device_of, value_of


def trust_embedded_indices(forward: fx.Graph, backward: fx.Graph) -> None:
    """The forward pass has raised if an index was out of range, so clamping them changes nothing.

    A value has the same name in both graphs.
    """
    lookups = forward.find_nodes(op="call_function", target=aten.embedding.default)
    row_counts = {node.args[1].name: value_of(node.args[0]).size(0) for node in lookups}
    op = aten.embedding_dense_backward.default
    for node in backward.find_nodes(op="call_function", target=op):
        indices, count = node.args[1:3]
        checked = row_counts.get(indices.name)
        if device_of(node).type == "cuda" and isinstance(checked, int) and checked == count:
            with backward.inserting_before(node):
                wide = add_call(node, aten._to_copy.default, indices, dtype=torch.int64)
                node.update_arg(1, add_call(node, aten.clamp.default, wide, 0, count - 1))
