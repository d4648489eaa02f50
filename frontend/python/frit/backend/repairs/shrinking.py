"""PyTorch captures `hardshrink` as a choice that gives NaN a gradient. Eager gives it none."""

import torch
from torch import fx

from frit.backend.repairs.calls import name_of


def hardshrink(input: torch.Tensor, lambd: float = 0.5) -> torch.Tensor:
    return torch.where(input.abs() > lambd, input, torch.hardshrink(input.detach(), lambd))


def repair_hardshrink(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if name_of(node) == "hardshrink":
            node.op, node.target = "call_function", hardshrink
