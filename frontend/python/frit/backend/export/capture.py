"""Has torch.export trace a module, while frit watches."""

import contextlib
import copy
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from unittest import mock

import torch
from torch import fx, nn
from torch._dynamo.exc import UserError
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch._subclasses import fake_impls
from torch.export import AdditionalInputs, Dim, ExportedProgram, ShapesCollection
from torch.fx.experimental import _config
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from frit.backend import bridge, releases
from frit.backend.aten.decompositions import decompositions
from frit.backend.aten.nodes import aten, is_same_stride, value_of
from frit.backend.export.keywords import keywords_as_parameters
from frit.backend.export.questions import Questions
from frit.backend.export.witness import Witness
from frit.backend.repairs.aliasing.foreach import order_foreach_steps
from frit.backend.repairs.aliasing.written_layouts import keeping_written_layouts
from frit.backend.repairs.calls import storage_of
from frit.backend.repairs.error_checks import fold_error_checks
from frit.backend.repairs.recurrences import composites_as_scans
from frit.backend.repairs.resizing import LINEAR_OPS, repaired
from frit.backend.repairs.whole_calls import IS_EXPORTING
from frit.backend.rewrites.flex_attention import expand_flex_attention

Result = TypeVar("Result")

ATTENTION = aten.scaled_dot_product_attention.default

# Functionalization takes the pieces of an unsafe split for copies, and would lose writes to them.
SAFE_SPLITS = {
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}


@dataclasses.dataclass(frozen=True)
class Example:
    """A call of a module, with the dynamic sizes in torch.export's terms."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    shapes: Any

    def export(self, strict: bool) -> ExportedProgram:
        with (
            torch.no_grad(),
            keywords_as_parameters(self.module, self.kwargs, self.shapes) as shapes,
        ):
            return torch.export.export(
                self.module, self.args, self.kwargs, dynamic_shapes=shapes, strict=strict
            )


@dataclasses.dataclass(frozen=True)
class Observations:
    """What the model did during one trace."""

    witness: Witness
    questions: Questions


@contextlib.contextmanager
def observing(module: nn.Module) -> Iterator[Observations]:
    seen = Observations(Witness(), Questions())
    with seen.questions.answering_for(module), seen.witness.watching(module), composites_as_scans():
        yield seen


def trace(example: Example) -> tuple[ExportedProgram, Observations]:
    def attempt(example: Example) -> tuple[ExportedProgram, Observations]:
        with observing(example.module) as seen:
            return example.export(strict=False), seen

    return narrowing_ranges(attempt, example)


def trace_strictly(example: Example) -> tuple[ExportedProgram, Questions]:
    def attempt(example: Example) -> tuple[ExportedProgram, Questions]:
        questions = Questions(defers=False)
        with questions.answering_for_dynamo(), bridge.setting(IS_EXPORTING, True):
            return example.export(strict=True), questions

    return narrowing_ranges(attempt, example)


def narrowing_ranges(attempt: Callable[[Example], Result], example: Example) -> Result:
    """A named `Dim` starts at 2 if the model needs that, which PyTorch assumes unasked."""
    shapes = example.shapes
    if isinstance(shapes, ShapesCollection | AdditionalInputs):
        shapes = shapes.dynamic_shapes(example.module, example.args, example.kwargs)
    shapes = copy.deepcopy(shapes)
    dims = [getattr(dim, "root", dim) for dim in pytree.tree_leaves(shapes) if isinstance(dim, Dim)]
    while True:
        try:
            return attempt(dataclasses.replace(example, shapes=shapes))
        except UserError as error:
            violated = re.search(r"Constraints violated \((.*?)\)!", str(error))
            names = violated[1].split(", ") if violated else []
            narrowed = [dim for dim in dims if dim.__name__ in names and dim.min < 2 <= dim.max]
            if not narrowed:
                raise
            for dim in narrowed:
                dim.min = 2


class Finished(Exception):
    """The module has returned."""


def observe(example: Example) -> Observations:
    """Runs the module as `trace` does, but makes no program."""

    def stop(*_: Any) -> None:
        raise Finished

    with (
        observing(example.module) as seen,
        example.module.register_forward_hook(stop),
        contextlib.suppress(Finished),
    ):
        example.export(strict=False)
    return seen


@contextlib.contextmanager
def sizes_from_zero() -> Iterator[None]:
    """Keeps PyTorch from assuming that a symbolic size is at least 2.

    An older PyTorch would then take the length of `x[:2]` to depend on the data. So its slices keep
    the lengths that they had in the first trace, which the witness has tried at a size of 1.
    """
    rules = fake_impls.op_implementations_dict
    usual = _config.patch(backed_size_oblivious=False)(rules[aten.slice.Tensor])
    changes = {} if releases.IS_RECENT else {aten.slice.Tensor: usual}
    with _config.patch(backed_size_oblivious=True), mock.patch.dict(rules, changes):
        yield


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """A functional graph of the ops that the backend would be given."""
    with sizes_from_zero(), composites_as_scans(), keeping_written_layouts(), torch.no_grad():
        for node in program.graph.nodes:
            node.target = SAFE_SPLITS.get(node.target, node.target)
        set_inputs_apart(program)
        order_foreach_steps(program.graph)
        program.graph_module.recompile()
        program.example_inputs = None  # With them, PyTorch would trace its own guards again.
        composite = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
        composite |= {op.vec: repaired(composite[op.vec]) for op in LINEAR_OPS}
        # With symbolic sizes PyTorch may write attention out, and then scales a copy of the keys.
        if not any(
            map(has_dropout, program.graph.find_nodes(op="call_function", target=ATTENTION))
        ):
            del composite[ATTENTION]
        program = program.run_decompositions(composite | decompositions())
    expand_flex_attention(program.graph)
    fold_error_checks(program.graph)
    for node in program.graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if keeps_elements(value_of(node.args[0]), value_of(node)):
            node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}
    return program


def set_inputs_apart(program: ExportedProgram) -> None:
    """The examples may be views of one storage, but a model needs a written input to be apart."""
    storages: list[Any] = []
    for node in program.graph.find_nodes(op="placeholder"):
        storage = storage_of(node)
        if storage is not None and node.name in program.graph_signature.user_inputs:
            if any(storage is each for each in storages):
                value = value_of(node)
                node.meta["val"] = value.new_empty_strided(value.shape, value.stride())
            storages.append(storage)


def has_dropout(attention: fx.Node) -> bool:
    return bool(any(attention.args[4:5]) or attention.kwargs.get("dropout_p"))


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
