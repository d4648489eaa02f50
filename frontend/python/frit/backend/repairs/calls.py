"""What the repairs ask about a node of Dynamo's graph."""

from typing import Any

import torch
from torch import fx


def name_of(node: fx.Node) -> str:
    """The name of a call of PyTorch's, whether it is a method, a function or an ATen op. Or ""."""
    if node.op == "call_method":
        return str(node.target)
    target = getattr(node.target, "overloadpacket", node.target)
    name = getattr(target, "__name__", "")
    owners = torch, torch.Tensor, torch.ops.aten
    return name if name and any(getattr(each, name, None) is target for each in owners) else ""


def storage_of(node: fx.Node) -> Any:
    value = node.meta.get("example_value", node.meta.get("val"))  # Dynamo's, or torch.export's.
    is_strided = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage() if is_strided else None
