"""Replaces `t_`, `unsqueeze_` and the like on a view that has a gradient by the plain ops.

For the gradient of a later write, PyTorch's capture would take the view again without that step.
"""

from typing import Any

import torch
from torch import fx

from frit.backend.repairs.calls import name_of

RESHAPINGS = {"squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"}


def is_view_with_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad and value._is_view()


def repair_reshaped_views(graph: fx.Graph) -> None:
    # Dynamo has a node for each call that returned a tensor, even if that is the same object.
    names: dict[int, list[fx.Node]] = {}
    for node in graph.nodes:
        tensor = node.meta.get("example_value")
        earlier = names.setdefault(id(tensor), [])
        is_temporary = bool(earlier) and earlier[0].op != "placeholder"
        if name_of(node) in RESHAPINGS and is_temporary and is_view_with_gradient(tensor):
            node.op, node.target = "call_method", name_of(node).removesuffix("_")
            for each in earlier:
                for later in [user for user in each.users if user > node]:
                    later.replace_input_with(each, node)
        earlier.append(node)
