"""Finds a returned view that PyTorch would rebuild with the wrong width of element.

It takes such a view from the real base after the call. Where it cannot replay the steps, it applies
the result's sizes and strides to the base, and only then changes the dtype.
"""

from typing import Any

from torch import fx
from torch._functorch._aot_autograd.schemas import OutputType

from frit import UnsupportedError
from frit.backend.aten.nodes import aten, is_view, value_of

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
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    results = graph.output_node().args[0][first:]
    for output, result in zip(metadata.output_info, results, strict=False):
        is_at_risk = output.output_type in REBUILT and not (may_replay and can_replay(output))
        if is_at_risk and changes_width(result):
            raise UnsupportedError("it returns a view as a dtype of another width")
