"""Calls a plain inference graph without AOTAutograd's wrappers, a quarter of a small call's time.

Those serve gradients, tensor subclasses, effects, autocast, and aliases or writes that the graph
itself does not express. A graph that has any of these keeps them.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd import runtime_wrappers
from torch._functorch._aot_autograd.schemas import OutputType, SubclassCreationMeta

from frit.backend.aten.nodes import is_operator, is_view, is_write
from frit.backend.regions.overlap import Boxed

PLAIN_INPUTS = torch.Tensor, torch.nn.Parameter, torch.SymInt
# The wrappers check on a first call that other ops keep their promises about aliasing.
TRUSTED_NAMESPACES = "aten", "prims", "frit"
# Tells the next graph which sizes of a result are symbolic. Its name depends on the version.
MARK_DYNAMIC = getattr(runtime_wrappers, "mark_dynamo_propagated_dynamic_indices", None) or getattr(
    runtime_wrappers, "maybe_mark_dynamic_helper", None
)


@dataclasses.dataclass
class Inference:
    """An ATen graph that has no backward graph, AOTAutograd's notes on it, and its function."""

    graph: fx.Graph
    metadata: Any
    run: Boxed

    def is_plain(self, inputs: Sequence[Any]) -> bool:
        metadata = self.metadata
        placeholders = self.graph.find_nodes(op="placeholder")
        results = self.graph.output_node().args[0]
        return (
            # These counts differ if inputs were merged, or if effects or writes were added.
            (len(placeholders), len(results)) == (len(inputs), len(metadata.output_info))
            and not (metadata.tokens or metadata.num_mutated_inp_runtime_indices)
            and metadata.grad_enabled_mutation is None
            # Dynamo guards the modes, and whether each input requires a gradient.
            and not (trains(inputs) or torch._C._is_any_autocast_enabled())
            and all(type(given) in PLAIN_INPUTS for given in inputs)
            and not any(
                isinstance(each, SubclassCreationMeta)
                for each in metadata.subclass_fw_graph_out_meta
            )
            and (MARK_DYNAMIC is not None or not metadata.dynamic_outputs)
            and all(
                n.target.namespace in TRUSTED_NAMESPACES
                for n in filter(is_operator, self.graph.nodes)
            )
            and all(
                is_final(result, info, placeholders, inputs)
                for result, info in zip(results, metadata.output_info, strict=True)
            )
        )


def trains(inputs: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(given, torch.Tensor) and given.requires_grad for given in inputs
    )


def is_final(result: Any, info: Any, placeholders: list[fx.Node], inputs: Sequence[Any]) -> bool:
    """Whether the graph's result already aliases what it should."""
    if info.output_type not in (OutputType.is_input, OutputType.alias_of_input):
        return info.output_type is OutputType.non_alias and not info.requires_grad
    is_alias = info.output_type is OutputType.alias_of_input
    while is_write(result) or (is_alias and is_view(result)):
        result = result.args[0]
    return result is placeholders[info.base_idx] and not inputs[info.base_idx].requires_grad


def without_wrappers(
    compiled: Callable[..., Any], inference: Inference | None, inputs: Sequence[Any]
) -> Callable[..., Any]:
    """A function that does what `compiled` does."""
    if inference is None or not inference.is_plain(inputs):
        return compiled
    run, metadata = inference.run, inference.metadata
    written = list(metadata.mutated_graph_handled_indices_seen_by_autograd)
    symbolic = [(at, dims) for at, i in enumerate(metadata.output_info) if (dims := i.dynamic_dims)]
    mark_dynamic: Any = MARK_DYNAMIC

    def call(*arguments: Any) -> Any:
        if written:
            torch.autograd.graph.increment_version([arguments[at] for at in written])
        results = run(list(arguments))
        for at, dims in symbolic:
            mark_dynamic(results[at], dims)
        return results

    return call
