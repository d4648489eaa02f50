"""Finds an `as_strided` that PyTorch's capture applies to other memory than eager does.

After `x.mul_(2)`, the captured graph holds the new value of `x` in a storage of its own. That lacks
whatever lies before, between or after the elements of `x`, and only those are written back.
"""

import torch
from torch import fx

from frit import UnsupportedError
from frit.backend.aten.support import example
from frit.backend.repairs.calls import name_of, storage_of

# The position of each call's `storage_offset`.
OFFSETS = {"as_strided": 3, "as_strided_": 3, "as_strided_copy": 3, "as_strided_scatter": 4}


def has_offset(call: fx.Node) -> bool:
    given = [*call.args[OFFSETS[name_of(call)] :], call.kwargs.get("storage_offset")]
    return given[0] is not None


def is_whole_storage(tensor: torch.Tensor) -> bool:
    own_bytes = example(tensor.numel()) * tensor.element_size()
    return bool(own_bytes == example(tensor.untyped_storage().nbytes()))


def refuse_lost_memory(graph: fx.Graph) -> None:
    """Takes a graph from Dynamo that writes to its inputs."""
    for call in graph.nodes:
        # PyTorch takes a view that is only returned from the input itself.
        if name_of(call) not in OFFSETS or list(call.users) == [graph.output_node()]:
            continue
        storage = storage_of(call.all_input_nodes[0])
        for input in graph.find_nodes(op="placeholder"):
            # No guard keeps a later call from passing a tensor with another offset.
            if storage_of(input) is storage and (
                has_offset(call) or not is_whole_storage(input.meta["example_value"])
            ):
                raise UnsupportedError(
                    "it writes to its inputs, and as_strided may reach memory around one of them"
                )
