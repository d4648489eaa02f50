"""Runs an ExportedProgram as a module, so that it is traced and checked as any other model is."""

import copy
import dataclasses
import inspect
import re
from typing import Any

import sympy
import torch
from torch import fx, nn
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _IntWrapper
from torch.fx import traceback as fx_traceback
from torch.utils import _pytree as pytree

from frit import ArgumentError, UnsupportedError
from frit.backend.aten.nodes import symbolic_form
from frit.backend.bridge import type_text
from frit.backend.export.assumptions import range_conditions
from frit.backend.export.capture import Example
from frit.backend.export.places import TORCH, Place
from frit.backend.export.questions import Condition, Questions
from frit.backend.export.small_sizes import sizes_of
from frit.backend.export.witness import Formula, Witness

RANGE_REASON = "the range that torch.export gave it; a Dim with min=1 would let it be 1"


class Replay(nn.Module):  # type: ignore[misc]
    weights_prefix = "model."

    def __init__(self, program: ExportedProgram, questions: Questions | None = None) -> None:
        """`questions` are those of the program's trace, if frit watched it."""
        super().__init__()
        self.program, self.questions = program, questions
        self.model: Any = None
        specs = program.graph_signature.input_specs
        placeholders = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
        self.values = [
            node.meta.get("val") for node, spec in placeholders if spec.kind.name == "USER_INPUT"
        ]

    def example(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Example:
        leaves = list(map(like, self.values, self.flat(args, kwargs)))
        program, nesting = copy.copy(self.program), self.program.call_spec.in_spec
        # Without examples, the module would not check the program's guards.
        program.example_inputs = pytree.tree_unflatten(leaves, nesting)
        self.model = program.module()
        if program._guards_code and not hasattr(self.model, "_guards_fn"):
            raise UnsupportedError("export: PyTorch does not give the guards of this program here")
        self.forward = self.forward_named_as(self.model.forward)

        shapes = ShapesCollection()

        def set_free(leaf: Any, traced: Any) -> Any:
            if isinstance(leaf, torch.Tensor):
                dynamic = [at for at, size in enumerate(traced.shape) if is_symbolic(size)]
                shapes[leaf] = dict.fromkeys(dynamic, Dim.AUTO)
            elif is_symbolic(traced) and type(leaf) is int:
                shapes[leaf := _IntWrapper(leaf)] = Dim.AUTO
            return leaf

        args, kwargs = pytree.tree_unflatten(list(map(set_free, leaves, self.values)), nesting)
        return Example(self, args, kwargs, shapes)

    def flat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The leaves, in the order of the program's inputs."""
        nesting = self.program.call_spec.in_spec
        keys = nesting.children()[1].context
        ordered = {key: kwargs[key] for key in keys} if kwargs.keys() == set(keys) else kwargs
        leaves, given = pytree.tree_flatten((tuple(args), ordered))
        if given != nesting:
            raise ArgumentError(
                "export: the example inputs are not nested as those of the ExportedProgram were"
            )
        return list(leaves)

    def forward_named_as(self, model: Any) -> Any:
        def forward(*args: Any, **kwargs: Any) -> Any:
            with fx_traceback.preserve_node_meta():  # The ops keep the lines that made them.
                interpreter = fx.Interpreter(self.model)
                interpreter.extra_traceback = False
                leaves = interpreter.run(*self.flat(args, kwargs), enable_io_processing=False)
            return pytree.tree_unflatten(leaves, self.program.call_spec.out_spec)

        forward.__signature__ = inspect.signature(model)  # type: ignore[attr-defined]
        return forward

    def conditions(self, witness: Witness) -> list[Condition]:
        """The program's guards and ranges, in the symbols of the trace that the witness saw."""
        symbols, environment = {}, None
        for traced, recorded in zip(self.values, self.flat(*witness.arguments), strict=True):
            sizes = traced.shape if isinstance(traced, torch.Tensor) else (traced,)
            for size, own in zip(sizes, sizes_of(recorded), strict=True):
                if is_symbolic(size):
                    environment = size.node.shape_env
                    symbols[size.node.expr] = own.form if isinstance(own, Formula) else own
        if environment is None:
            return []
        known = self.questions.guarded if self.questions else {}
        found = [
            known.get(guard.expr) or Condition(guard.expr, place_of(guard.sloc))
            for guard in environment.guards
        ]
        for form, bounds in self.program.range_constraints.items():
            limits = range_conditions(form, bounds, lowest=1)
            found += [dataclasses.replace(each, cause=RANGE_REASON) for each in limits]
        found = [dataclasses.replace(each, form=environment.replace(each.form)) for each in found]
        # The module checks any others as it runs.
        return [
            dataclasses.replace(each, form=each.form.xreplace(sympy.Dict(symbols)))
            for each in found
            if each.form.free_symbols <= symbols.keys()
        ]


def hint_of(size: Any) -> int:
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def like(traced: Any, given: Any) -> Any:
    """An example of the sizes that the program was traced at, which are sure to pass its guards."""
    if not isinstance(traced, torch.Tensor):
        return hint_of(traced) if isinstance(traced, torch.SymInt) else getattr(given, "val", given)
    if not isinstance(given, torch.Tensor):
        raise ArgumentError(f"export: the program takes a tensor, but the example is {given!r}")
    pairs = zip(traced.shape, given.shape, strict=False)
    fits = all(is_symbolic(size) or size == own for size, own in pairs)
    if not fits or (given.dtype, given.dim()) != (traced.dtype, traced.dim()):
        raise ArgumentError(
            f"export: the program takes {type_text(traced)}, but the example is {type_text(given)}"
        )
    sizes, strides = (list(map(hint_of, each)) for each in (traced.shape, traced.stride()))
    return given.new_empty_strided(sizes, strides).zero_()


def is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and symbolic_form(size) is not None


def place_of(location: Any) -> Place | None:
    """PyTorch describes the user's frame in words if Dynamo traced it."""
    if found := re.search(r"# (\S+):(\d+) in (\S+)$", location.maybe_user_loc or ""):
        return Place(found[1], int(found[2]), found[3])
    frame = location.framework_loc
    if frame is None or isinstance(frame, str) or frame.filename.startswith(TORCH):
        return None
    return Place(frame.filename, frame.lineno, frame.name)
