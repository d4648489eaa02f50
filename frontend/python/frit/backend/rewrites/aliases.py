"""Returns a written input itself, where PyTorch's graph returns the value that is copied to it."""

from typing import Any

from torch import fx
from torch._functorch._aot_autograd.schemas import OutputType

from frit.backend.aten.nodes import is_view, is_write

ALIASES = (OutputType.is_input, OutputType.alias_of_input)


def return_written_inputs(graph: fx.Graph, metadata: Any) -> None:
    """AOTAutograd takes such a result from the input anyway, so a copy of it would be wasted."""
    targets = {node.args[1]: node.args[0] for node in graph.nodes if is_write(node)}
    output = graph.output_node()

    def rebased(node: fx.Node) -> fx.Node | None:
        if node in targets:
            return targets[node]
        base = rebased(node.args[0]) if is_view(node) else None
        if base is None:
            return None
        with graph.inserting_before(output):
            return graph.node_copy(node, lambda each: base if each is node.args[0] else each)

    results = list(output.args[0])
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    for position, info in enumerate(metadata.output_info, first):
        if info.output_type in ALIASES:
            results[position] = rebased(results[position]) or results[position]
    output.args = (tuple(results),)
