"""From torch.export's program to one frit function, which is saved."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

import frit
from frit import ArgumentError, UnsupportedError, _core, _saving
from frit._creation import Path
from frit.backend import bridge
from frit.backend.bridge import Value, ops
from frit.backend.export.witness import Witness
from frit.backend.formulas import Formulas, form_of
from frit.backend.mapping import lower
from frit.backend.nodes import (
    aten,
    has_data_dependent_size,
    is_item,
    is_tensor,
    op_name,
    symbolic_form,
    value_of,
)
from frit.backend.placement import is_computation
from frit.backend.region import fresh_copy
from frit.backend.support import find_refusals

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
        self, program: ExportedProgram, witness: Witness, input_names: Sequence[str]
    ) -> None:
        self.program = program
        self.depends_on_layouts = witness.depends_on_layouts
        self.refused_units = witness.refused_units()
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

        self.weights: dict[str, frit.Tensor] = {}
        tensors = program.state_dict | program.constants
        written = {spec.target for spec in signature.output_specs}
        tied: dict[Any, frit.Tensor] = {}
        for name, node in self.states.items():
            if node.users or name in written:
                weight = tensors[name].detach().resolve_conj().resolve_neg()
                key = weight.device, weight.data_ptr(), weight.dtype, weight.shape, weight.stride()
                self.weights[name] = tied.setdefault(key, frit.as_tensor(weight))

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
        _saving.save(saver, path, arguments, results, self.weights, writes_inputs, sources)

    def run(self, given: dict[fx.Node, Value]) -> Any:
        formulas = self.assume_guards(given)
        if self.depends_on_layouts:
            fix_strides(given, formulas)
        values: dict[fx.Node, Value] = given | {
            self.states[name]: weight for name, weight in self.weights.items()
        }
        for node in self.program.graph.nodes:
            if node.op == "call_function" and node.target not in SETTLED:
                bridge.locate_at(node)
                values[node] = self.run_node(node, values, formulas)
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

    def assume_guards(self, given: dict[fx.Node, Value]) -> Formulas:
        """Records, by checking them, all that PyTorch assumed of the arguments."""
        pairs: list[tuple[Any, Any]] = []
        for node, value in given.items():
            if is_tensor(node):
                pairs += zip(value_of(node).shape, value.shape, strict=True)
                if self.depends_on_layouts:
                    pairs += zip(value_of(node).stride(), value.stride(), strict=True)
            elif isinstance(value, frit.Scalar):
                float(value)  # The graph holds this value as a constant.
            else:
                pairs.append((value_of(node), value))
        sizes = [size for size, _ in pairs if isinstance(size, torch.SymInt)]
        if not sizes:
            return Formulas([], {})
        environment = sizes[0].node.shape_env
        examples = getattr(environment, "backed_var_to_val", None) or environment.var_to_val
        formulas = Formulas(pairs, examples)
        guards = [guard.expr for guard in environment.guards]
        guards += [
            each.expr for group in environment.deferred_runtime_asserts.values() for each in group
        ]
        # The others speak of strides, which the model could not see.
        holds = [
            formulas.compute(form)
            for form in map(environment.replace, guards)
            if formulas.knows(form)
        ]
        for form, bounds in [
            *environment.var_to_range.items(),
            *self.program.range_constraints.items(),
        ]:
            if formulas.knows(form := environment.replace(form)):
                size = formulas.compute(form)
                holds.append(not bounds.lower.is_Integer or size >= int(bounds.lower))
                holds.append(not bounds.upper.is_Integer or size <= int(bounds.upper))
        # SymPy answers `size > 0` for such a symbol itself, so no guard tells who asked.
        holds += [size >= 1 for symbol, size in formulas.symbols.items() if symbol.is_positive]
        for units in self.refused_units:
            if all(map(formulas.knows, units)):
                holds.append(sum(map(formulas.compute, units)) != len(units))
        if not all(holds):
            raise ArgumentError("export: the example inputs are outside the ranges given for them")
        return formulas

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


def fix_strides(given: dict[fx.Node, Value], formulas: Formulas) -> None:
    """Guards that the arguments' strides follow from their sizes as they did for PyTorch."""
    for node in filter(is_tensor, given):
        for stride, own in zip(value_of(node).stride(), given[node].stride(), strict=True):
            form = symbolic_form(stride)
            if form is None or not formulas.knows(form) or own != formulas.compute(form):
                int(own)  # Reading a size fixes it.


def is_symbolic(size: Any) -> bool:
    return symbolic_form(size) is not None
