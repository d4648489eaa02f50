"""Computes once what depends only on parameters."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.multiprocessing.reductions import StorageWeakRef

from frit.backend.nodes import (
    ancestors,
    aten,
    base_of,
    is_item,
    is_random,
    is_write,
    tensors_of,
    value_of,
)
from frit.backend.placement import Place


def frozen_nodes(
    graph: fx.Graph, places: Mapping[fx.Node, Place], parameters: Collection[fx.Node]
) -> list[fx.Node]:
    """The compiled nodes that are worth computing once, in order."""
    written = {base_of(node) for node in graph.nodes if is_write(node)}
    # Each call must return new tensors.
    returned = {base_of(node) for node in graph.output_node().all_input_nodes}
    returned |= {node.args[0] for node in returned if is_item(node)}
    fixed = {node for node in parameters if not has_free_symbols(value_of(node))} - written
    for node in graph.nodes:
        sources = node.all_input_nodes
        is_pure = not (is_random(node) or is_write(node))
        is_ours = places[node] in (Place.COMPILED, Place.ANYWHERE)
        if is_ours and is_pure and sources and fixed.issuperset(sources) and node not in returned:
            fixed.add(node)

    computed = [node for node in graph.nodes if node in fixed and places[node] is Place.COMPILED]
    needed = ancestors(filter(saves_work, computed), fixed.__contains__)
    return [node for node in computed if (node.args[0] if is_item(node) else node) in needed]


def saves_work(node: fx.Node) -> bool:
    """A copy does not, nor does a result that takes longer to read than its operands."""
    producer = node.args[0] if is_item(node) else node
    operands = {base_of(source) for source in producer.all_input_nodes}
    return producer.target is not aten.clone.default and bytes_of([node]) <= bytes_of(operands)


def bytes_of(nodes: Collection[fx.Node]) -> int:
    return sum(tensor.nbytes for node in nodes for tensor in tensors_of(node))


def remembering(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `compute` again only when one of its tensors is replaced or written."""
    last: tuple[Any, list[StorageWeakRef], Any] = (None, [], None)

    def frozen_region(*tensors: torch.Tensor) -> Any:
        nonlocal last
        if any(map(torch.Tensor.is_inference, tensors)):  # These count no versions.
            return compute(*tensors)
        stamps = [(id(tensor), tensor.data_ptr(), tensor._version) for tensor in tensors]
        known, storages, results = last
        # Once a storage has died, another may come to have its address.
        if stamps != known or any(storage.expired() for storage in storages):
            results = compute(*tensors)
            last = stamps, [StorageWeakRef(tensor.untyped_storage()) for tensor in tensors], results
        return results

    return frozen_region
