"""Replaces `t_`, `unsqueeze_` and the like on a temporary that has a gradient by the plain ops.

PyTorch's capture takes views again, for the gradient of a write or to return them. It would then
leave out such a step, or start from a base that has since taken one.
"""

from typing import Any

import torch
from torch import fx

from frit.backend.repairs.calls import name_of

RESHAPINGS = {"squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"}


def has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def repair_reshaping(graph: fx.Graph) -> None:
    # Dynamo has a node for each call that returned a tensor, even if that is the same object.
    names: dict[int, list[fx.Node]] = {}
    for node in graph.nodes:
        tensor = node.meta.get("example_value")
        earlier = names.setdefault(id(tensor), [])
        is_temporary = bool(earlier) and earlier[0].op != "placeholder"
        if name_of(node) in RESHAPINGS and is_temporary and has_gradient(tensor):
            node.op, node.target = "call_method", name_of(node).removesuffix("_")
            for each in earlier:
                for later in [user for user in each.users if user > node]:
                    later.replace_input_with(each, node)
        earlier.append(node)
