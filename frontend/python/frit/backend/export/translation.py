"""From torch.export's program to one frit function, which is saved."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

import frit
from frit import UnsupportedError, _core
from frit._creation import Path
from frit._models import saving
from frit.backend import bridge
from frit.backend.aten.formulas import Formulas, form_of
from frit.backend.aten.mapping import lower
from frit.backend.aten.nodes import (
    aten,
    has_data_dependent_size,
    is_item,
    is_tensor,
    op_name,
    symbolic_form,
    value_of,
)
from frit.backend.aten.support import find_refusals
from frit.backend.bridge import Value, ops
from frit.backend.export.assumptions import Assumptions, GuardPlaces
from frit.backend.export.compaction import Compact, compacted
from frit.backend.export.places import place_in
from frit.backend.regions.placement import is_computation
from frit.backend.regions.region import fresh_copy

# Tracing has checked these, or has put what they say among the ranges.
SETTLED = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


def refuse_unsupported(graph: fx.Graph) -> None:
    calls = [node for node in graph.nodes if is_computation(node) and node.target not in SETTLED]
    refusals = {
        node: "a size or a number depends on the data"
        for node in graph.nodes
        if has_data_dependent_size(node) or node.target is aten._local_scalar_dense.default
    }
    refusals = find_refusals(calls) | refusals
    if reasons := {op_name(node): reason for node, reason in refusals.items()}:
        listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
        raise UnsupportedError(f"export: frit cannot run {listed}")


def plain_key(key: Any) -> Any:
    """The position, key or attribute that one step of a pytree's path holds."""
    return next(getattr(key, field) for field in ("idx", "key", "name") if hasattr(key, field))


def plain_results(spec: Any, leaves: list[Any]) -> Any:
    """Results in containers that a file can name. A ModelOutput, for one, becomes a dict."""
    if spec.is_leaf():
        return leaves.pop(0)
    items = [plain_results(child, leaves) for child in spec.children()]
    if isinstance(spec.context, type) and hasattr(spec.context, "_fields"):
        return spec.context(*items)
    if spec.type in (tuple, list):
        return spec.type(items)
    shell = pytree.tree_unflatten(range(spec.num_leaves), spec)
    keyed = pytree.SUPPORTED_NODES[spec.type].flatten_with_keys_fn(shell)[0]
    keys = [plain_key(key) for key, _ in keyed]
    is_named = all(isinstance(key, str) for key in keys) or isinstance(shell, Mapping)
    return dict(zip(keys, items, strict=True)) if is_named else tuple(items)


class Translation:
    """Runs an exported program on frit's values."""

    def __init__(
        self,
        program: ExportedProgram,
        assumptions: Assumptions,
        input_names: Sequence[str],
        weights_prefix: str,
    ) -> None:
        """The names of the weights lose the prefix, which is that of a wrapper around the model."""
        self.program = program
        self.assumptions = assumptions
        self.weights_prefix = weights_prefix
        self.guard_places = GuardPlaces()
        signature = program.graph_signature
        placeholders = program.graph.find_nodes(op="placeholder")
        inputs = []
        # The placeholders of the weights, by their names in the module.
        self.states: dict[str, fx.Node] = {}
        for spec, node in zip(signature.input_specs, placeholders, strict=True):
            if spec.kind is InputKind.USER_INPUT:
                inputs.append(node)
            elif spec.target is not None and is_tensor(node):
                self.states[spec.target] = node
        self.inputs = dict(zip(input_names, inputs, strict=True))

        self.weights: dict[str, Compact] = {}
        tensors = program.state_dict | program.constants
        written = {spec.target for spec in signature.output_specs}
        changing = {
            tensors[name].untyped_storage().data_ptr() for name in written & self.states.keys()
        }
        tied: dict[Any, Compact] = {}
        for name, node in self.states.items():
            if node.users or name in written:
                weight = tensors[name].detach().resolve_conj().resolve_neg()
                key = weight.device, weight.data_ptr(), weight.dtype, weight.shape, weight.stride()
                if key not in tied:
                    is_constant = weight.untyped_storage().data_ptr() not in changing
                    tied[key] = (
                        compacted(weight) if is_constant else Compact(frit.as_tensor(weight))
                    )
                self.weights[name] = tied[key]

    def save(self, examples: Mapping[str, Any], path: Path, sources: bool) -> None:
        nodes = [self.inputs[name] for name in examples]
        tensors = [value_of(node) for node in nodes if is_tensor(node)]
        numbers = [
            value_of(self.inputs[name])
            for name, leaf in examples.items()
            if type(leaf) in (int, float)
        ]
        function = _core.Function(
            lambda *given: self.run(dict(zip(nodes, given, strict=True))),
            dynamic_axes=[
                (position, [at for at, size in enumerate(tensor.shape) if is_symbolic(size)])
                for position, tensor in enumerate(tensors)
            ],
            dynamic_scalars=[at for at, number in enumerate(numbers) if is_symbolic(number)],
        )
        function.prepare(*examples.values())
        saver, outline, _, results = function._outline()
        writes_inputs = bool(self.program.graph_signature.user_inputs_to_mutate)
        arguments = dict(zip(examples, outline, strict=True))
        weights = {
            name.removeprefix(self.weights_prefix): weight.stored
            for name, weight in self.weights.items()
        }
        places = self.guard_places.describe(sources)
        saving.save(saver, path, arguments, results, weights, writes_inputs, sources, places)
        self.assumptions.warn_of_refused_ones(self.inputs)

    def run(self, given: dict[fx.Node, Value]) -> Any:
        formulas = self.assumptions.record(given, self.guard_places)
        values: dict[fx.Node, Value] = given | {
            self.states[name]: weight.expanded() for name, weight in self.weights.items()
        }
        for node in self.program.graph.nodes:
            if node.op == "call_function" and node.target not in SETTLED:
                bridge.locate_at(node)
                values[node] = self.run_node(node, values, formulas)
                self.guard_places.blame(place_in(node.stack_trace))
        self.warn_of_fixed_sizes(given)

        results, writes = [], []
        signature = self.program.graph_signature
        arguments = {node.name: node for node in given}
        for spec, output in zip(
            signature.output_specs, self.program.graph.output_node().args[0], strict=True
        ):
            if spec.kind is OutputKind.TOKEN:
                continue  # It only orders effects, and the graph has none left.
            value = values[output] if isinstance(output, fx.Node) else output
            if spec.kind is OutputKind.USER_OUTPUT:
                is_new = isinstance(value, frit.Tensor)
                results.append(fresh_copy(value, value_of(output)) if is_new else value)
            else:
                is_input = spec.kind is OutputKind.USER_INPUT_MUTATION
                written = (arguments if is_input else self.states)[str(spec.target)]
                writes.append((values[written], ops.clone(value)))
        # A lowering may have given a view of an input, so all are read before any is written.
        for destination, source in writes:
            ops.copy_(destination, source)
        return plain_results(self.program.call_spec.out_spec, results)

    def run_node(self, node: fx.Node, values: dict[fx.Node, Value], formulas: Formulas) -> Any:
        if is_item(node):
            return values[node.args[0]][node.args[1]]
        if is_computation(node):
            return lower(node, values.__getitem__)
        if node.target in (aten._assert_async.default, aten._assert_async.msg):
            condition, *message = fx.map_arg(node.args, values.__getitem__)
            return bridge.raise_unless(condition != 0, "".join(message) or "an assertion failed")
        form = form_of(value_of(node))
        if form is None:
            return None  # An assertion on sizes, whose condition became a guard as it was computed.
        if not isinstance(form, int | float) and not formulas.knows(form):
            raise UnsupportedError(f"export: frit cannot run {node.target} (it reads a layout)")
        return formulas.compute(form)

    def warn_of_fixed_sizes(self, given: dict[fx.Node, Value]) -> None:
        for name, node in self.inputs.items():
            sizes = (
                zip(value_of(node).shape, given[node].shape, strict=True) if is_tensor(node) else ()
            )
            for axis, (size, own) in enumerate(sizes):
                if is_symbolic(size) and isinstance(own + 0, int):
                    warnings.warn(
                        f"frit: an op needs size {axis} of '{name}' to be constant, so the "
                        f"exported model takes only {own}",
                        stacklevel=2,
                    )


def is_symbolic(size: Any) -> bool:
    return symbolic_form(size) is not None
