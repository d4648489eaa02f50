"""AOTAutograd makes an f64 tensor of a float that changes between calls. A comparison of that with
integers, or with a tensor of rank 0, is then in f64, where eager rounds the float first."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

COMPARISONS = (
    *("eq", "ne", "lt", "le", "gt", "ge"),
    *("not_equal", "less", "less_equal", "greater", "greater_equal"),
)


def rounding_the_float(name: str) -> Callable[..., torch.Tensor]:
    def compare(left: Any, right: Any) -> torch.Tensor:
        tensor = left if isinstance(left, torch.Tensor) else right
        # With an axis and a floating dtype, the tensor decides the precision.
        raised = tensor.to(torch.result_type(tensor, 0.5)).unsqueeze(0)
        if tensor is left:
            return torch.squeeze(getattr(raised, name)(right), 0).clone()
        return torch.squeeze(getattr(operator, name)(left, raised), 0).clone()

    return compare


def comparison_in(node: fx.Node) -> str | None:
    name = node.target if node.op == "call_method" else getattr(node.target, "__name__", None)
    is_comparison = node.op != "placeholder" and name in COMPARISONS
    return name if is_comparison and len(node.args) == 2 and not node.kwargs else None


def round_compared_floats(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if (name := comparison_in(node)) is None:
            continue
        values = [each.meta.get("example_value") for each in node.all_input_nodes]
        has_float = any(isinstance(value, torch.SymFloat) for value in values)
        tensors = filter(torch.is_tensor, values)
        if has_float and any(each.dim() == 0 or not each.is_floating_point() for each in tensors):
            node.op, node.target = "call_function", rounding_the_float(name)
