"""Tells the questions that a model asks about sizes from those of PyTorch's own ops.

PyTorch has two ways to trace. By default it takes a dynamic size to be above 1 and records no
guard for that, so `if x.shape[0] == 1` is silently lost. Otherwise it guards every such
question, most of which its own ops ask only to choose strides, and batches of one are refused.
"""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch._guards import detect_fake_mode
from torch.fx.experimental import _config, sym_node, symbolic_shapes
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from frit.backend.export.places import TORCH, Place, current_place

# The files whose frames lie between a comparison of sizes in Python and its guard.
MESSENGERS = {torch.__file__, sym_node.__file__, symbolic_shapes.__file__}
# Dynamo evaluates the model's branches for it here.
DYNAMO = tuple(os.path.join(TORCH, "_dynamo", name) for name in ("variables", "symbolic_convert"))


@dataclasses.dataclass(frozen=True)
class Condition:
    """Something that a graph assumes of its sizes, as a SymPy expression."""

    form: Any
    place: Place | None = None
    is_the_models: bool = False
    # Stands for the place, if no line of the model is the cause.
    cause: str = ""

    @property
    def reason(self) -> str:
        return self.place.describe(with_source=True) if self.place else self.cause


def is_asked_by_model(frame: Any) -> bool:
    """Whether the model compared the sizes. An op does so from C++ or from PyTorch's Python."""
    caller = frame
    while caller.f_code.co_filename in MESSENGERS:
        caller = caller.f_back
    path = caller.f_code.co_filename
    return caller is not frame and (not path.startswith(TORCH) or path.startswith(DYNAMO))


def is_settled_above_one(node: Any, is_the_models: bool) -> bool:
    """Whether all sizes from 2 on give the answer that the examples give."""
    form = node.expr
    if node.hint is None or not getattr(form, "is_Relational", False):
        return False
    sizes = {symbol for symbol in form.free_symbols if symbol.is_positive}
    integers = form.free_symbols - sizes
    # An op may ask about a size that has an integer argument in it, such as a cache's length.
    if integers and (is_the_models or not sizes):
        return False
    # An equality that holds may have put one size in the place of another.
    if form.rel_op == ("==" if node.hint else "!="):
        return False
    ranges = {symbol: node.shape_env.var_to_range[symbol] for symbol in integers}
    bounds = bound_sympy(form, ranges | dict.fromkeys(sizes, ValueRanges(2, int_oo)))
    return bool(bounds.is_singleton()) and bool(bounds.lower) == bool(node.hint)


class Questions:
    """Answers the questions of one trace. Those that only a size of 1 would answer differently get
    no guard from PyTorch: an op's general path serves that size too, and the model's may."""

    def __init__(self, defers: bool = True) -> None:
        self._defers = defers
        self._evaluate = symbolic_shapes.ShapeEnv.evaluate_sym_node
        # What the model learned from all of its own questions, and from those that have no guard.
        self.learned: set[Any] = set()
        self.deferred: dict[Any, Condition] = {}
        # PyTorch's guards whose place is known.
        self.guarded: dict[Any, Condition] = {}

    @contextlib.contextmanager
    def answering_for(self, module: nn.Module) -> Iterator[None]:
        """Changes only the shape environment that torch.export makes to trace this module."""

        def on_entry(*_: Any) -> None:
            if (mode := detect_fake_mode()) is not None and mode.shape_env is not None:
                mode.shape_env.evaluate_sym_node = lambda *args, **kwargs: self._answer(
                    *args, **kwargs
                )

        with (
            _config.patch(backed_size_oblivious=True),
            module.register_forward_pre_hook(on_entry, prepend=True),
        ):
            yield

    @contextlib.contextmanager
    def answering_for_dynamo(self) -> Iterator[None]:
        """Dynamo would trace a hook, so this changes every shape environment."""
        with (
            _config.patch(backed_size_oblivious=True),
            mock.patch.object(
                symbolic_shapes.ShapeEnv,
                "evaluate_sym_node",
                lambda _, *args, **kwargs: self._answer(*args, **kwargs),
            ),
        ):
            yield

    def _answer(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        asker = sys._getframe(3)
        is_question = asker.f_code is sym_node.SymNode.guard_bool.__code__
        is_the_models = is_question and is_asked_by_model(asker.f_back)
        truth = None
        if is_the_models and node.hint is not None:
            self.learned.add(truth := node.expr if node.hint else ~node.expr)
        may_defer = is_question and (self._defers or not is_the_models)
        if may_defer and is_settled_above_one(node, is_the_models):
            if is_the_models and truth not in self.deferred:
                self.deferred[truth] = Condition(truth, current_place(), is_the_models)
            return bool(node.hint)
        guards = node.shape_env.guards
        known = len(guards)
        answer = self._evaluate(node.shape_env, node, *args, **kwargs)
        for guard in guards[known:]:
            self.guarded[guard.expr] = Condition(guard.expr, current_place(), is_the_models)
        return answer
