"""Turns an ATen graph into a Python function that calls frit's regions."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import fx

from frit import _core
from frit.backend.aten import fallback, libraries
from frit.backend.aten.nodes import (
    ancestors,
    aten,
    copy_of,
    dense_order,
    device_of,
    is_item,
    is_view,
    is_write,
    value_of,
)
from frit.backend.aten.sizes import Symbols, resolve_layout_queries, roundings_behind
from frit.backend.regions import launcher
from frit.backend.regions.placement import Place, place_nodes, refusals_in, report
from frit.backend.regions.region import Region
from frit.backend.rewrites.aliases import write_before_library_calls
from frit.backend.rewrites.convolutions import prepare_convolutions
from frit.backend.rewrites.cuts import STARTS_REGION
from frit.backend.rewrites.divisions import multiply_by_reciprocals
from frit.backend.rewrites.flex_attention import expand_flex_attention
from frit.backend.rewrites.keys import add_keys

Places = Mapping[fx.Node, Place]

# A method takes a third of the time of its op, and a GPU's library calls need many views.
VIEW_METHODS = {
    op: op.overloadpacket.__name__
    for op in (
        *(aten.view.default, aten.expand.default, aten.permute.default, aten.t.default),
        *(aten.transpose.int, aten.select.int, aten.unsqueeze.default),
    )
}


@dataclasses.dataclass
class Group:
    """Nodes that frit runs in one call."""

    members: list[fx.Node]

    def admits(self, node: fx.Node) -> bool:
        if STARTS_REGION in node.meta:
            return False
        first = self.members[0]
        # Each rounding of a float brings in new symbols, and frit's time to simplify sizes that
        # nest them grows exponentially. A new region starts again from one symbol for each size.
        return device_of(node) == device_of(first) and roundings_behind(node) <= self.roundings + 1

    @functools.cached_property
    def roundings(self) -> int:
        """How many lie behind the sizes with which it starts."""
        first = self.members[0]
        return max([roundings_behind(first) - 1, *map(roundings_behind, first.all_input_nodes)])


def build_program(
    module: fx.GraphModule, may_fall_back: bool, parameters: Collection[fx.Node]
) -> Callable[..., Any]:
    """The function takes a list, and empties it so that each input is freed after its last use.

    What depends only on `parameters` may be computed once.
    """
    if not may_fall_back:
        return translate(module, may_fall_back, set(parameters))
    original = copy_of(module.graph)
    try:
        return translate(module, may_fall_back, set(parameters))
    except Warning:  # The user has made warnings errors.
        raise
    except Exception as error:
        return fallback.graph_in_pytorch(module, original, fallback.reason_from(error))


def translate(
    module: fx.GraphModule, may_fall_back: bool, parameters: Collection[fx.Node]
) -> Callable[..., Any]:
    graph = module.graph
    tidy(graph)
    refusals = refusals_in(graph)
    fallbacks = {node: reason for node, reason in refusals.items() if not is_view(node)}
    report(fallbacks, may_fall_back)
    library_calls = dict.fromkeys(filter(libraries.is_library_call, graph.nodes), libraries.REASON)
    add_keys([node for node in graph.nodes if node not in refusals and node not in library_calls])
    places = place_nodes(graph, refusals)
    groups = group_nodes(graph, places)

    order = {node: position for position, node in enumerate(graph.nodes)}
    contents = [region_contents(group, places, order) for group in groups]
    roots = [node for node in graph.nodes if places[node] is Place.BETWEEN]
    roots += [source for _, sources in contents for source in sources]
    outside = ancestors(roots, lambda node: places[node] is not Place.COMPILED)

    calls = {}
    for group, (nodes, sources) in zip(groups, contents, strict=True):
        region = Region(nodes, sources, [node for node in group.members if node in outside])
        last = next(node for node in reversed(group.members) if not is_item(node))
        calls[last] = region, launcher.compiled(region, parameters, may_fall_back)

    writer = Writer(fallbacks | library_calls)
    for node in graph.nodes:
        if node.op == "placeholder" or (node in outside and places[node] is not Place.COMPILED):
            writer.copy(node)
        if node in calls:
            writer.call(*calls[node])
    program: Callable[..., Any] = fx.GraphModule(module, writer.graph).forward
    # The GPU would run out of work while a region waited to hear that its indices were valid.
    return functools.partial(_core.with_checks_deferred, program) if library_calls else program


def tidy(graph: fx.Graph) -> None:
    expand_flex_attention(graph)
    for node in list(graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:  # Tracing has checked it.
            graph.erase_node(node)
        elif is_write(node):
            node.replace_all_uses_with(node.args[0])
    resolve_layout_queries(graph)
    multiply_by_reciprocals(graph)
    if any(map(libraries.is_library_call, graph.nodes)):
        prepare_convolutions(graph)
        write_before_library_calls(graph)


def group_nodes(graph: fx.Graph, places: Places) -> list[Group]:
    """Regions are unbroken runs of nodes on one device, so effects and writes keep their order."""
    groups: list[Group] = []
    group_of: dict[fx.Node, Group] = {}
    current = None
    for node in graph.nodes:
        place = places[node]
        if place is Place.BETWEEN:
            current = None
        if place is not Place.COMPILED:
            continue
        if is_item(node):
            group = group_of[node.args[0]]
        elif current is None or not current.admits(node):
            groups.append(group := Group([]))
            current = group
        else:
            group = current
        group.members.append(node)
        group_of[node] = group
    return groups


def region_contents(
    group: Group, places: Places, order: Mapping[fx.Node, int]
) -> tuple[list[fx.Node], list[fx.Node]]:
    """The nodes to run, with the views that they need, and the nodes that those read."""
    members = set(group.members)

    def is_inside(node: fx.Node) -> bool:
        return node in members or places[node] is Place.ANYWHERE

    reached = sorted(ancestors(members, is_inside), key=order.__getitem__)
    return [n for n in reached if is_inside(n)], [n for n in reached if not is_inside(n)]


def with_strides(tensor: torch.Tensor, strides: list[int]) -> torch.Tensor:
    """Restores the strides of a result with gaps, such as that of `empty_strided`."""
    result = tensor.new_empty_strided(tensor.shape, strides)
    steps = tuple(slice(None) if stride else slice(1) for stride in strides)
    result[steps].copy_(tensor[steps])
    return result


class Writer:
    """Writes the Python function's graph. What reads a region's results waits until it has run."""

    def __init__(self, fallbacks: Mapping[fx.Node, str]) -> None:
        self.fallbacks = fallbacks
        self.graph = fx.Graph()
        self.graph.set_codegen(fx.graph._BoxedCodeGen())
        self.symbols = Symbols(self.graph)
        self.copies: dict[fx.Node, fx.Node] = {}
        self.waiting: list[fx.Node] = []

    def copy(self, node: fx.Node) -> None:
        if all(source in self.copies for source in node.all_input_nodes):
            self.copies[node] = self.call_again(node)
            self.symbols.add(value_of(node), self.copies[node])
        else:
            self.waiting.append(node)

    def call_again(self, node: fx.Node) -> fx.Node:
        if node.target in VIEW_METHODS and not node.kwargs:
            source, *rest = fx.map_arg(node.args, self.copies.__getitem__)
            if rest and rest[0] and isinstance(rest[0], list):
                rest = rest[0]
            return self.graph.call_method(VIEW_METHODS[node.target], (source, *rest))
        again = self.graph.node_copy(node, self.copies.__getitem__)
        if node in self.fallbacks:
            again.target = fallback.timed(node, self.fallbacks[node])
        return again

    def call(self, region: Region, function: Callable[..., Any]) -> None:
        inputs = [self.copies[node] for node in region.inputs]
        results = self.graph.call_function(function, tuple(inputs))
        for position, node in enumerate(region.outputs):
            result = self.graph.call_function(operator.getitem, (results, position))
            if dense_order(value_of(node)) is None:
                strides = [self.symbols.compute(stride) for stride in value_of(node).stride()]
                if None not in strides:
                    result = self.graph.call_function(with_strides, (result, strides))
            self.copies[node] = result
        waiting, self.waiting = self.waiting, []
        for node in waiting:
            self.copy(node)
