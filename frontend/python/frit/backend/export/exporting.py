"""`frit.export`: names a model's inputs, frees their sizes, and has torch.export trace it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _IntWrapper
from torch.utils import _pytree as pytree

import frit
from frit import ArgumentError
from frit._creation import Path
from frit._models import saving
from frit.backend.export import capture, programs
from frit.backend.export.assumptions import Assumptions
from frit.backend.export.caches import caches_as_tensors
from frit.backend.export.capture import Example
from frit.backend.export.small_sizes import check_small_sizes
from frit.backend.export.translation import Translation, plain_key, refuse_unsupported
from frit.backend.repairs.error_checks import keeping_error_checks
from frit.backend.repairs.margin_losses import keeping_margin_loss_whole


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of `frit.export`."""

    dynamic: bool = False
    dynamic_axes: Mapping[Any, Sequence[int]] | None = None
    dynamic_shapes: Any = None
    strict: bool = False
    sources: bool = False


@keeping_error_checks()
@keeping_margin_loss_whole()
def export(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], path: Path, settings: Settings
) -> None:
    if isinstance(model, ExportedProgram):
        if settings.dynamic or settings.dynamic_axes or settings.dynamic_shapes:
            raise ArgumentError("export: an ExportedProgram already says which sizes are dynamic")
        replay = programs.Replay(model)
        save(replay.example(args, kwargs), replay, path, settings.sources)
        return
    given = Example(as_module(model), args, kwargs, settings.dynamic_shapes)
    with caches_as_tensors(given) as example:
        example = with_dynamic_sizes(example, settings)
        if not settings.strict:
            save(example, None, path, settings.sources)
            return
        replay = programs.Replay(*capture.trace_strictly(example))
    save(replay.example(example.args, example.kwargs), replay, path, settings.sources)


def save(example: Example, replay: programs.Replay | None, path: Path, sources: bool) -> None:
    """`replay` is the example's module, if that runs a program that has guards of its own."""
    program, seen = capture.trace(example)
    small_sizes = check_small_sizes(example, seen)
    program = capture.decomposed(program)
    refuse_unsupported(program.graph)
    inherited = replay.conditions(seen.witness) if replay is not None else []
    assumptions = Assumptions(program, seen, small_sizes, inherited)

    # The program takes keywords in an order of its own, and the file in that of the parameters.
    forward, args = example.module.forward, example.args
    arguments = saving.named_arguments(forward, args, example.kwargs)
    keys = program.call_spec.in_spec.children()[1].context
    places = saving.named_arguments(forward, range(len(args)), {key: key for key in keys})
    names = {place: name for name, place in places.items()}
    order = [names[place] for place in (*range(len(args)), *keys)]
    input_names = named_leaves({name: arguments[name] for name in order})
    prefix = getattr(example.module, "weights_prefix", "")
    translation = Translation(program, assumptions, list(input_names), prefix)
    translation.save(named_leaves(arguments), path, sources)


def with_dynamic_sizes(example: Example, settings: Settings) -> Example:
    args, kwargs = with_distinct_tensors((example.args, example.kwargs))
    shapes = example.shapes
    if settings.dynamic or settings.dynamic_axes:
        leaves = named_leaves(saving.named_arguments(example.module.forward, args, kwargs))
        marked = marked_axes(leaves, settings.dynamic_axes or {})
        (args, kwargs), shapes = mark((args, kwargs), settings.dynamic, marked)
    return Example(example.module, args, kwargs, shapes)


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
    marked: dict[int, set[int]] = {}
    for key, axes in dynamic_axes.items():
        chosen = [
            (name, tensor)
            for position, (name, tensor) in enumerate(tensors.items())
            if key in (name, position) or (name.startswith(f"{key}.") and tensor.dim() > 0)
        ]
        if not chosen:
            raise ArgumentError(
                f"export: dynamic_axes names {key!r}, but the tensors are {list(tensors)}"
            )
        for name, tensor in chosen:
            rank = tensor.dim()
            if not all(-rank <= axis < rank for axis in axes):
                raise frit.OutOfRangeError(
                    f"export: dynamic_axes names the axes {list(axes)} of {name!r}, whose rank is "
                    f"{rank}"
                )
            if any(tensor.shape[axis] == 0 for axis in axes):
                raise ArgumentError(
                    f"export: the example of {name!r} is empty along a dynamic axis; give one "
                    "whose dynamic sizes are above 1"
                )
            marked.setdefault(id(tensor), set()).update(axis % rank for axis in axes)
    return marked


def enlarged(sizes: set[int]) -> dict[int, int]:
    """The sizes to trace at. A size of 1 would be taken for one that broadcasts, so it becomes 2.
    A sum of two sizes stays their sum, as a mask's length must beside the tokens and the cache."""
    larger: dict[int, int] = {}
    for size in sorted(sizes):
        sums = [larger[part] + larger[size - part] for part in larger if size - part in larger]
        larger[size] = max([size, 2, *sums])
    return larger


def mark(tree: Any, dynamic: bool, marked: Mapping[int, set[int]]) -> tuple[Any, ShapesCollection]:
    """Says in torch.export's terms what `dynamic` and `dynamic_axes` say."""
    shapes = ShapesCollection()
    leaves = pytree.tree_leaves(tree)
    larger = enlarged({leaf.shape[at] for leaf in leaves for at in marked.get(id(leaf), ())})

    def set_free(leaf: Any) -> Any:
        if axes := marked.get(id(leaf)):
            for at in axes:
                if extra := larger[leaf.shape[at]] - leaf.shape[at]:
                    leaf = leaf.detach()
                    leaf = torch.cat([leaf, *[leaf.narrow(at, 0, 1)] * extra], at)
            shapes[leaf] = dict.fromkeys(axes, Dim.DYNAMIC)
        elif dynamic and isinstance(leaf, torch.Tensor):
            shapes[leaf] = {at: Dim.AUTO for at, size in enumerate(leaf.shape) if size > 1}
        elif dynamic and type(leaf) is int and leaf >= 0:
            shapes[leaf := _IntWrapper(leaf)] = Dim.AUTO
        return leaf

    return pytree.tree_map(set_free, tree), shapes
