"""Decides where each node of an ATen graph runs."""

import enum
import operator
import warnings

import torch
from torch import fx

from frit.backend.nodes import (
    aten,
    has_data_dependent_size,
    is_integer,
    is_item,
    is_operator,
    is_transfer,
    is_view,
    tensors_of,
    value_of,
)
from frit.backend.region import SIZE_OPERATORS
from frit.backend.sizes import LAYOUT_QUERIES
from frit.backend.support import find_refusals


class Place(enum.Enum):
    # In a compiled region.
    COMPILED = enum.auto()
    # In frit's eager mode, because the size of its result depends on data.
    EAGER = enum.auto()
    # Views and sums of sizes cost nothing, so they are repeated wherever they are read. PyTorch
    # thus makes the views that it is given, and knows their bases and offsets.
    ANYWHERE = enum.auto()
    # In Python, when something needs it: inputs, constants and other numbers.
    ON_DEMAND = enum.auto()
    # In Python, in its turn, which ends a region.
    BETWEEN = enum.auto()


# These compute nothing, so running them in PyTorch is no fallback.
BOOKKEEPING = (
    *LAYOUT_QUERIES,
    aten._assert_async.default,
    aten._assert_async.msg,
    aten._assert_scalar.default,
    aten._local_scalar_dense.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
    aten.sym_is_contiguous.default,
)


def place_nodes(graph: fx.Graph, may_fall_back: bool) -> dict[fx.Node, Place]:
    calls = [node for node in graph.nodes if is_computation(node) and not is_transfer(node)]
    refusals = find_refusals(calls)
    report({node: why for node, why in refusals.items() if not is_view(node)}, may_fall_back)
    places: dict[fx.Node, Place] = {}
    for node in graph.nodes:
        if node.op != "call_function":
            places[node] = Place.BETWEEN if node.op == "output" else Place.ON_DEMAND
        elif is_item(node):
            source = places[node.args[0]]
            places[node] = Place.ON_DEMAND if source is Place.BETWEEN else source
        elif node.target in BOOKKEEPING:
            of_input = node.target in LAYOUT_QUERIES and node.args[0].op == "placeholder"
            places[node] = Place.ON_DEMAND if of_input else Place.BETWEEN
        elif not is_computation(node):
            places[node] = Place.ANYWHERE if is_size_arithmetic(node) else Place.ON_DEMAND
        elif node in refusals or is_transfer(node):
            places[node] = Place.BETWEEN
        elif is_view(node):
            places[node] = Place.ANYWHERE
        else:
            places[node] = Place.EAGER if has_data_dependent_size(node) else Place.COMPILED
    return places


def is_computation(node: fx.Node) -> bool:
    """Whether it is a call on tensors, or one that may have effects."""
    if node.op != "call_function" or is_item(node) or node.target in BOOKKEEPING:
        return False
    if is_operator(node) or isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return any(tensors_of(source) for source in (*node.all_input_nodes, node))


def is_size_arithmetic(node: fx.Node) -> bool:
    def is_size(operand: object) -> bool:
        if not isinstance(operand, fx.Node):
            return is_integer(operand)
        return is_integer(value_of(operand)) if "val" in operand.meta else True

    if node.target is operator.pow and not isinstance(node.args[1], int):
        return False
    return node.target in SIZE_OPERATORS and all(map(is_size, (node, *node.args)))


def report(refusals: dict[fx.Node, str], may_fall_back: bool) -> None:
    reasons = {op_name(node): reason for node, reason in refusals.items()}
    if reasons and not may_fall_back:
        listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
        raise NotImplementedError(f"frit cannot run {listed}, and the fallback to PyTorch is off")
    for name, reason in reasons.items():
        warnings.warn(f"frit: {name} falls back to PyTorch: {reason}", stacklevel=2)


def op_name(node: fx.Node) -> str:
    """Looks through the wrappers that PyTorch puts around ops with effects."""
    wrapped = (given for given in node.args if isinstance(given, torch._ops.OpOverload))
    return str(next(wrapped, node.target))
