"""An in-place `_foreach_` op goes through its lists in order, so each step sees the writes of those
before it. AOTAutograd reads all the operands first, which differs if some share memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from frit.backend.repairs.calls import storage_of


def part_for(step: int, argument: Any) -> Any:
    # A tensor with an axis holds one number for each step.
    is_list = isinstance(argument, list | tuple) or getattr(argument, "ndim", 0) == 1
    return argument[step : step + 1] if is_list else argument


def one_by_one(function: Callable[..., Any]) -> Callable[..., Any]:
    def in_order(*args: Any, **kwargs: Any) -> Any:
        written = args[0] if args else kwargs["self"]
        for step in range(len(written)):
            keywords = {name: part_for(step, value) for name, value in kwargs.items()}
            function(*(part_for(step, value) for value in args), **keywords)
        return written

    return in_order


def is_in_place_foreach(node: fx.Node) -> bool:
    name = getattr(node.target, "__name__", "").partition(".")[0]
    return node.op == "call_function" and name.startswith("_foreach_") and name.endswith("_")


def steps_share_memory(node: fx.Node) -> bool:
    """Whether a step writes a storage that another step also uses."""
    written = node.args[0] if node.args else node.kwargs["self"]
    writers: dict[torch.UntypedStorage, int] = {}
    for step, tensor in enumerate(written):
        writers.setdefault(storage_of(tensor), step)
    for argument in (*node.args, *node.kwargs.values()):
        uses = enumerate(argument) if isinstance(argument, list | tuple) else [(-1, argument)]
        for step, operand in uses:
            storage = storage_of(operand) if isinstance(operand, fx.Node) else None
            if storage is not None and writers.get(storage, step) != step:
                return True
    return False


def order_foreach_steps(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if is_in_place_foreach(node) and steps_share_memory(node):
            node.target = one_by_one(node.target)
