"""Decides where each node of an ATen graph runs."""

import enum
from collections.abc import Mapping

import torch
from torch import fx

from frit.backend.aten import fallback
from frit.backend.aten.libraries import is_library_call
from frit.backend.aten.nodes import (
    aten,
    is_item,
    is_operator,
    is_transfer,
    is_view,
    op_name,
    tensors_of,
)
from frit.backend.aten.sizes import LAYOUT_QUERIES
from frit.backend.aten.support import find_refusals
from frit.backend.rewrites.keys import draw_key


class Place(enum.Enum):
    # In a compiled region.
    COMPILED = enum.auto()
    # Views cost nothing, so they are repeated wherever they are read. PyTorch thus makes the views
    # that it is given, and knows their bases and offsets.
    ANYWHERE = enum.auto()
    # In Python, when something needs it: inputs, constants, numbers and random keys.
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


def refusals_in(graph: fx.Graph) -> dict[fx.Node, str]:
    return find_refusals(n for n in graph.nodes if is_computation(n) and not is_left_to_pytorch(n))


def is_left_to_pytorch(node: fx.Node) -> bool:
    """Whether PyTorch runs it by design, so that it is no fallback."""
    return is_transfer(node) or is_library_call(node)


def place_nodes(graph: fx.Graph, refusals: Mapping[fx.Node, str]) -> dict[fx.Node, Place]:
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
            places[node] = Place.ON_DEMAND
        elif node in refusals or is_left_to_pytorch(node):
            places[node] = Place.BETWEEN
        elif is_view(node):
            places[node] = Place.ANYWHERE
        else:
            places[node] = Place.COMPILED
    return places


def is_computation(node: fx.Node) -> bool:
    """Whether it is a call on tensors, or one that may have effects."""
    if node.op != "call_function" or is_item(node) or node.target in (draw_key, *BOOKKEEPING):
        return False
    if is_operator(node) or isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return any(tensors_of(source) for source in (*node.all_input_nodes, node))


def report(refusals: Mapping[fx.Node, str], may_fall_back: bool) -> None:
    reasons = {op_name(node): reason for node, reason in refusals.items()}
    if reasons and not may_fall_back:
        listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
        raise NotImplementedError(f"frit cannot run {listed}, and the fallback to PyTorch is off")
    for name, reason in reasons.items():
        fallback.warn(name, reason)
