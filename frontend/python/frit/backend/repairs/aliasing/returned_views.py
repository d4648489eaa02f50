"""Finds returned views that PyTorch would rebuild wrongly.

It takes a result that shares memory with an input or another result from that, after the call.
"""

from typing import Any

from torch import fx
from torch._functorch._aot_autograd.schemas import OutputType

from frit import UnsupportedError
from frit.backend.aten.nodes import aten, is_view, value_of
from frit.backend.repairs.calls import storage_of

REBUILT = (
    OutputType.alias_of_input,
    OutputType.alias_of_intermediate,
    OutputType.alias_of_intermediate_save_as_output,
    OutputType.alias_of_intermediate_base_is_user_output,
)


def changes_width(view: Any) -> bool:
    while isinstance(view, fx.Node) and is_view(view):
        base = view.args[0]
        if view.target is aten.view.dtype and value_of(view).itemsize != value_of(base).itemsize:
            return True
        view = base
    return False


def can_replay(output: Any) -> bool:
    steps = output.view_meta_sequence
    return steps is not None and not any(step.has_symbolic_inputs for step in steps.sequence)


def refuse_other_widths(graph: fx.Graph, metadata: Any, may_replay: bool) -> None:
    """If it cannot replay a view's steps, it sets the sizes first and then changes the dtype."""
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    results = graph.output_node().args[0][first:]
    for output, result in zip(metadata.output_info, results, strict=False):
        is_at_risk = output.output_type in REBUILT and not (may_replay and can_replay(output))
        if is_at_risk and changes_width(result):
            raise UnsupportedError("it returns a view as a dtype of another width")


def root_of(node: fx.Node) -> Any:
    tensor = node.meta["example_value"]
    return tensor if tensor._base is None else tensor._base


def refuse_other_histories(graph: fx.Graph) -> None:
    """Takes Dynamo's graph. In `x.detach().add_(y)`, only the detached tensor gains a history."""
    inputs = [node for node in graph.find_nodes(op="placeholder") if storage_of(node) is not None]
    storages, roots = ({id(find(node)) for node in inputs} for find in (storage_of, root_of))
    for result in graph.output_node().all_input_nodes:
        is_foreign = id(storage_of(result)) in storages and id(root_of(result)) not in roots
        if is_foreign and result.meta["example_value"].requires_grad:
            raise UnsupportedError("it returns an input's memory with another history of gradients")
