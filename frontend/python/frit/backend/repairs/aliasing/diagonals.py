"""Fills a diagonal through ordinary views.

PyTorch captures `fill_diagonal_` as `as_strided` at the offset that the tensor has in the first
call. A later call on another matrix of a batch would fill the first one again.
"""

from typing import Any

import torch
from torch import fx

from frit import UnsupportedError
from frit.backend.repairs.calls import name_of


def fill_diagonal_(input: torch.Tensor, fill_value: Any, wrap: bool = False) -> torch.Tensor:
    if wrap and input.dim() == 2 and input.size(0) > input.size(1) + 1:
        diagonal = input.view(-1)[:: input.size(1) + 1]
    else:
        diagonal = input
        while diagonal.dim() > 1:
            diagonal = diagonal.diagonal()
    diagonal.fill_(fill_value)
    return input


def repair_diagonals(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if name_of(node) != "fill_diagonal_":
            continue
        wraps = any(node.args[2:]) or node.kwargs.get("wrap")
        if wraps and not node.meta["example_value"].is_contiguous():
            raise UnsupportedError("fill_diagonal_ wraps in a matrix that is not contiguous")
        node.op, node.target = "call_function", fill_diagonal_
