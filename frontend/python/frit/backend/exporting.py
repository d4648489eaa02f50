"""`frit.export`: from torch.export's graph to one frit function, which is saved."""

import copy
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._dynamo.exc import UserError
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.export import AdditionalInputs, Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _IntWrapper
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config as symbolic_config
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

import frit
from frit import ArgumentError, UnsupportedError, _core, _saving
from frit._creation import Path
from frit.backend import bridge
from frit.backend.bridge import Value, ops
from frit.backend.decompositions import decompositions
from frit.backend.formulas import Formulas, form_of
from frit.backend.mapping import lower
from frit.backend.nodes import (
    aten,
    has_data_dependent_size,
    is_item,
    is_same_stride,
    is_tensor,
    symbolic_form,
    value_of,
)
from frit.backend.placement import is_computation, op_name
from frit.backend.region import fresh_copy
from frit.backend.support import find_refusals

# Functionalization takes the pieces of an unsafe split for copies, and would lose writes to them.
SAFE_SPLITS = {
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}
# Tracing has checked these, or has put what they say among the ranges.
SETTLED = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


def export(
    model: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    path: Path,
    dynamic: bool,
    dynamic_axes: Mapping[Any, Sequence[int]],
    dynamic_shapes: Any,
) -> None:
    module = as_module(model)
    args, kwargs = with_distinct_tensors((args, kwargs))
    arguments = _saving.named_arguments(module.forward, args, kwargs)
    leaves = named_leaves(arguments)
    if dynamic or dynamic_axes:
        (args, kwargs), dynamic_shapes = mark(leaves, (args, kwargs), dynamic, dynamic_axes)
    program = capture(module, args, kwargs, dynamic_shapes)
    refuse_unsupported(program.graph)

    # The program takes keywords in an order of its own, and the file in that of the parameters.
    keys = program.call_spec.in_spec.children()[1].context
    places = _saving.named_arguments(module.forward, range(len(args)), {key: key for key in keys})
    names = {place: name for name, place in places.items()}
    order = [names[place] for place in (*range(len(args)), *keys)]
    input_names = named_leaves({name: arguments[name] for name in order})
    Translation(program, list(input_names)).save(leaves, path)


def as_module(model: Callable[..., Any]) -> nn.Module:
    if isinstance(model, _core.Function) or not callable(model):
        raise ArgumentError(
            f"export: expected a PyTorch module or function, got a {type(model).__name__}; "
            "a function that frit has compiled has a save method"
        )
    if isinstance(model, nn.Module):
        unwrapped: nn.Module = getattr(model, "_orig_mod", model)  # That of torch.compile.
        return unwrapped
    module = nn.Module()
    module.forward = model
    return module


def with_distinct_tensors(tree: Any) -> Any:
    """PyTorch would take one example tensor, given twice, for one input."""
    seen: set[int] = set()

    def distinct(tensor: torch.Tensor) -> torch.Tensor:
        is_new = id(tensor) not in seen
        seen.add(id(tensor))
        return tensor if is_new else tensor.detach().clone()

    return pytree.tree_map_only(torch.Tensor, distinct, tree)


def plain_key(key: Any) -> Any:
    """The position, key or attribute that one step of a pytree's path holds."""
    return next(getattr(key, field) for field in ("idx", "key", "name") if hasattr(key, field))


def named_leaves(arguments: Mapping[str, Any]) -> dict[str, Any]:
    leaves = {}
    for path, leaf in pytree.tree_flatten_with_path(dict(arguments))[0]:
        if (name := ".".join(str(plain_key(key)) for key in path)) in leaves:
            raise ArgumentError(f"export: each input needs a name of its own, unlike '{name}'")
        leaves[name] = leaf.val if isinstance(leaf, _IntWrapper) else leaf
    return leaves


def mark(
    leaves: Mapping[str, Any], tree: Any, dynamic: bool, dynamic_axes: Mapping[Any, Sequence[int]]
) -> tuple[Any, ShapesCollection]:
    """Says in torch.export's terms what `dynamic` and `dynamic_axes` say."""
    shapes = ShapesCollection()  # type: ignore[no-untyped-call]
    tensors = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
    known = tensors | dict(enumerate(tensors.values()))
    for key, axes in dynamic_axes.items():
        if key not in known:
            raise ArgumentError(
                f"export: dynamic_axes names {key!r}, but the tensors are {list(tensors)}"
            )
        rank = known[key].dim()
        if not all(-rank <= axis < rank for axis in axes):
            raise frit.OutOfRangeError(
                f"export: dynamic_axes names the axes {list(axes)} of {key!r}, whose rank is {rank}"
            )
        shapes[known[key]] = {axis % rank: Dim.DYNAMIC for axis in axes}

    def set_free(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            shapes[leaf] = dict.fromkeys(range(leaf.dim()), Dim.AUTO)
        elif type(leaf) is int:
            shapes[leaf := _IntWrapper(leaf)] = Dim.AUTO
        return leaf

    return pytree.tree_map(set_free, tree) if dynamic else tree, shapes


def capture(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    """A functional graph of the ops that the backend would be given."""
    # By default, PyTorch takes a dynamic size for neither 0 nor 1, and records no guard for that.
    with symbolic_config.patch(backed_size_oblivious=True), torch.no_grad():  # type: ignore[attr-defined]
        program = trace(module, args, kwargs, dynamic_shapes)
        for node in program.graph.nodes:
            node.target = SAFE_SPLITS.get(node.target, node.target)
        program.graph_module.recompile()
        composite = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
        program = program.run_decompositions(composite | decompositions())
    for node in program.graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if keeps_elements(value_of(node.args[0]), value_of(node)):
            node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}
    return program


def trace(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any
) -> ExportedProgram:
    """A named `Dim` that the model needs to be above 1 starts at 2, as PyTorch assumes anyway."""
    if isinstance(shapes, ShapesCollection | AdditionalInputs):
        shapes = shapes.dynamic_shapes(module, args, kwargs)  # type: ignore[no-untyped-call]
    shapes = copy.deepcopy(shapes)
    dims = [getattr(dim, "root", dim) for dim in pytree.tree_leaves(shapes) if isinstance(dim, Dim)]
    while True:
        try:
            return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        except UserError as error:
            violated = re.search(r"Constraints violated \((.*?)\)!", str(error))
            names = violated[1].split(", ") if violated else []
            narrowed = [dim for dim in dims if dim.__name__ in names and dim.min < 2 <= dim.max]
            if not narrowed:
                raise
            for dim in narrowed:
                dim.min = 2


def keeps_elements(input: torch.Tensor, view: torch.Tensor) -> bool:
    """PyTorch's own ops use `as_strided` to choose the strides of unit axes."""
    if input.dim() != view.dim():
        return False
    sizes = [*zip(input.shape, view.shape, strict=True)]
    sizes.append((input.storage_offset(), view.storage_offset()))
    strides = zip(input.shape, input.stride(), view.stride(), strict=True)
    return all(statically_known_true(left == right) for left, right in sizes) and all(
        statically_known_true(size == 1)
        or is_same_stride(left, right)
        or is_same_stride(right, left)
        for size, left, right in strides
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

    def __init__(self, program: ExportedProgram, input_names: Sequence[str]) -> None:
        self.program = program
        signature = program.graph_signature
        placeholders = program.graph.find_nodes(op="placeholder")
        inputs = []
        # Of weights, by their names in the module.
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

    def save(self, examples: Mapping[str, Any], path: Path) -> None:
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
        _saving.save(saver, path, arguments, results, self.weights, writes_inputs)

    def run(self, given: dict[fx.Node, Value]) -> Any:
        formulas = self.assume_guards(given)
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
        pairs = []
        for node, value in given.items():
            if is_tensor(node):
                pairs += zip(value_of(node).shape, value.shape, strict=True)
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
        # The others speak of strides, which no op of this graph can see.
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


def is_symbolic(size: Any) -> bool:
    return symbolic_form(size) is not None
