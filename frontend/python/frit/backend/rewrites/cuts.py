"""Cuts a backward graph into regions, so that saved activations are freed as it goes.

A region holds all of its inputs until it ends, and has all of its results from the start. In one
region, every activation would therefore be alive together with every gradient.
"""

import itertools
import math

import torch
from torch import fx

from frit.backend.aten.libraries import is_library_call
from frit.backend.aten.nodes import is_item, is_view, tensors_of

# The key in the `meta` of a node with which a region must start.
STARTS_REGION = "frit_starts_region"

# A cut costs a call and may cost a fusion, so each must free this much, and there are only so many.
FEWEST_FREED_BYTES = 16 << 20
MOST_REGIONS = 16


def cut_backward(graph: fx.Graph) -> None:
    nodes = list(graph.nodes)
    if any(map(is_library_call, nodes)):  # Those cut it already.
        return
    last_uses = last_uses_of_memory(nodes)
    # By position: the activations that die there, and the change in the values that are live.
    freed, born = [0] * len(nodes), [0] * len(nodes)
    for position, node in enumerate(nodes):
        last = last_uses.get(node, len(nodes) - 1)
        if node.op == "placeholder" and not node.name.startswith("primals"):
            freed[last] += bytes_of(node)
        elif node.op == "call_function" and last < len(nodes) - 1:
            born[position] += bytes_of(node)
            born[last] -= bytes_of(node)
    freed_before = [0, *itertools.accumulate(freed)]
    crossing = [0, *itertools.accumulate(born)]

    # Each share of the activations gets one cut, where the least has to pass across it.
    share = max(freed_before[-1] // MOST_REGIONS, FEWEST_FREED_BYTES)
    places = (at for at, node in enumerate(nodes) if node.op == "call_function")
    for shares, group in itertools.groupby(places, lambda at: freed_before[at] // share):
        starts = [at for at in group if not is_item(nodes[at]) and not is_view(nodes[at])]
        if shares == 0 or not starts:
            continue
        start = min(starts, key=crossing.__getitem__)
        # In the gradient of one large op, a cut would store as much as it frees, and end a fusion.
        if crossing[start] < max(freed_before[start], freed_before[-1] // 2):
            nodes[start].meta[STARTS_REGION] = True


def last_uses_of_memory(nodes: list[fx.Node]) -> dict[fx.Node, int]:
    """For each node that has memory of its own, the last position that reads it or a view of it."""
    owners: dict[fx.Node, fx.Node] = {}
    last_uses = {}
    for position, node in enumerate(nodes):
        if is_item(node) or is_view(node):
            owners[node] = owners.get(node.args[0], node.args[0])
        else:
            last_uses.update({owners.get(each, each): position for each in node.all_input_nodes})
    return last_uses


def bytes_of(node: fx.Node) -> int:
    """In the call that is being compiled. A size that depends on data counts as 1."""

    def example(size: int | torch.SymInt) -> int:
        return size if isinstance(size, int) else size.node.hint or 1

    return sum(math.prod(map(example, each.shape)) * each.itemsize for each in tensors_of(node))
