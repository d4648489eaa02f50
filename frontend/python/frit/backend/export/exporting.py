"""`frit.export`: names a model's inputs, frees their sizes, and has torch.export trace it."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch._dynamo.exc import UserError
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.export import AdditionalInputs, Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _IntWrapper
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

import frit
from frit import ArgumentError, _saving
from frit._creation import Path
from frit.backend.decompositions import decompositions
from frit.backend.export.translation import Translation, plain_key, refuse_unsupported
from frit.backend.export.unit_sizes import guarding_the_models_questions
from frit.backend.export.witness import Witness
from frit.backend.flex_attention import expand_flex_attention
from frit.backend.nodes import aten, is_same_stride, value_of
from frit.backend.repairs.error_checks import fold_error_checks
from frit.backend.repairs.recurrences import composites_as_scans
from frit.backend.repairs.resizing import LINEAR_OPS, repaired

# Functionalization takes the pieces of an unsafe split for copies, and would lose writes to them.
SAFE_SPLITS = {
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}


def export(
    model: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    path: Path,
    dynamic: bool,
    dynamic_axes: Mapping[Any, Sequence[int]],
    dynamic_shapes: Any,
    sources: bool,
) -> None:
    module = as_module(model)
    args, kwargs = with_distinct_tensors((args, kwargs))
    if dynamic or dynamic_axes:
        leaves = named_leaves(_saving.named_arguments(module.forward, args, kwargs))
        marked = marked_axes(leaves, dynamic_axes)
        (args, kwargs), dynamic_shapes = mark((args, kwargs), dynamic, marked)
    arguments = _saving.named_arguments(module.forward, args, kwargs)
    program, witness = capture(module, args, kwargs, dynamic_shapes)
    refuse_unsupported(program.graph)

    # The program takes keywords in an order of its own, and the file in that of the parameters.
    keys = program.call_spec.in_spec.children()[1].context
    places = _saving.named_arguments(module.forward, range(len(args)), {key: key for key in keys})
    names = {place: name for name, place in places.items()}
    order = [names[place] for place in (*range(len(args)), *keys)]
    input_names = named_leaves({name: arguments[name] for name in order})
    Translation(program, witness, list(input_names)).save(named_leaves(arguments), path, sources)


def as_module(model: Callable[..., Any]) -> nn.Module:
    if isinstance(model, frit.Compiled) or not callable(model):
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


def named_leaves(arguments: Mapping[str, Any]) -> dict[str, Any]:
    leaves = {}
    for path, leaf in pytree.tree_flatten_with_path(dict(arguments))[0]:
        if (name := ".".join(str(plain_key(key)) for key in path)) in leaves:
            raise ArgumentError(f"export: each input needs a name of its own, unlike '{name}'")
        leaves[name] = leaf.val if isinstance(leaf, _IntWrapper) else leaf
    return leaves


def marked_axes(
    leaves: Mapping[str, Any], dynamic_axes: Mapping[Any, Sequence[int]]
) -> dict[int, set[int]]:
    """The dynamic axes of each tensor, by the tensor's id."""
    tensors = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
    known = tensors | dict(enumerate(tensors.values()))
    marked: dict[int, set[int]] = {}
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
        marked.setdefault(id(known[key]), set()).update(axis % rank for axis in axes)
    return marked


def mark(tree: Any, dynamic: bool, marked: Mapping[int, set[int]]) -> tuple[Any, ShapesCollection]:
    """Says in torch.export's terms what `dynamic` and `dynamic_axes` say."""
    shapes = ShapesCollection()

    def set_free(leaf: Any) -> Any:
        if axes := marked.get(id(leaf)):
            # Traced at 1, a size would be taken for one that broadcasts.
            sizes = [2 if at in axes and size == 1 else size for at, size in enumerate(leaf.shape)]
            leaf = leaf if sizes == list(leaf.shape) else leaf.detach().expand(sizes).clone()
            shapes[leaf] = dict.fromkeys(axes, Dim.DYNAMIC)
        elif dynamic and isinstance(leaf, torch.Tensor):
            shapes[leaf] = {at: Dim.AUTO for at, size in enumerate(leaf.shape) if size > 1}
        elif dynamic and type(leaf) is int and leaf >= 0:
            shapes[leaf := _IntWrapper(leaf)] = Dim.AUTO
        return leaf

    return pytree.tree_map(set_free, tree), shapes


def capture(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> tuple[ExportedProgram, Witness]:
    """A functional graph of the ops that the backend would be given."""
    with guarding_the_models_questions(module), composites_as_scans(), torch.no_grad():
        program, witness = trace(module, args, kwargs, dynamic_shapes)
        for node in program.graph.nodes:
            node.target = SAFE_SPLITS.get(node.target, node.target)
        program.graph_module.recompile()
        composite = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
        composite |= {op.vec: repaired(composite[op.vec]) for op in LINEAR_OPS}
        program = program.run_decompositions(composite | decompositions())
    expand_flex_attention(program.graph)
    fold_error_checks(program.graph)
    for node in program.graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if keeps_elements(value_of(node.args[0]), value_of(node)):
            node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}
    return program, witness


def trace(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any
) -> tuple[ExportedProgram, Witness]:
    """A named `Dim` starts at 2 if the model needs that, which PyTorch assumes unasked."""
    if isinstance(shapes, ShapesCollection | AdditionalInputs):
        shapes = shapes.dynamic_shapes(module, args, kwargs)
    shapes = copy.deepcopy(shapes)
    dims = [getattr(dim, "root", dim) for dim in pytree.tree_leaves(shapes) if isinstance(dim, Dim)]
    while True:
        try:
            with (witness := Witness()).watching(module):
                return torch.export.export(module, args, kwargs, dynamic_shapes=shapes), witness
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
