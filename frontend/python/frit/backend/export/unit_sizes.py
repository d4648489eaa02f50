"""Lets an exported model take a size of 1, unless its own code tells that from the rest.

PyTorch has two ways to trace. By default it takes a dynamic size to be above 1 and records no
guard for that, so `if x.shape[0] == 1` is silently lost. Otherwise it guards every such
question, most of which its own ops ask only to choose strides, and batches of one are refused.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch._guards import detect_fake_mode
from torch.fx.experimental import _config, sym_node, symbolic_shapes
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

LIBRARY = os.path.dirname(torch.__file__) + os.sep
# The files whose frames lie between a comparison of sizes in Python and its guard.
MESSENGERS = {torch.__file__, sym_node.__file__, symbolic_shapes.__file__}


def is_asked_by_model(frame: Any) -> bool:
    """Whether the model compared the sizes. An op does so from C++ or from PyTorch's Python."""
    caller = frame
    while caller.f_code.co_filename in MESSENGERS:
        caller = caller.f_back
    return caller is not frame and not caller.f_code.co_filename.startswith(LIBRARY)


def is_settled_above_one(node: Any) -> bool:
    """Whether all sizes from 2 on give the answer that the examples give."""
    form = node.expr
    if node.hint is None or not getattr(form, "is_Relational", False):
        return False
    if not all(symbol.is_positive for symbol in form.free_symbols):
        return False  # It speaks of an integer argument, and not of sizes alone.
    # An equality that holds may have put one size in the place of another.
    if form.rel_op == ("==" if node.hint else "!="):
        return False
    bounds = bound_sympy(form, dict.fromkeys(form.free_symbols, ValueRanges(2, int_oo)))
    return bool(bounds.is_singleton()) and bool(bounds.lower) == bool(node.hint)


def skip_needless_guards(environment: Any) -> None:
    """PyTorch's ops get no guard against a size of 1, since their general path serves it too."""

    def evaluate(node: Any, *args: Any, **kwargs: Any) -> Any:
        asker = sys._getframe(2)
        is_question = asker.f_code is sym_node.SymNode.guard_bool.__code__
        if is_question and not is_asked_by_model(asker.f_back) and is_settled_above_one(node):
            return bool(node.hint)
        return type(environment).evaluate_sym_node(environment, node, *args, **kwargs)

    environment.evaluate_sym_node = evaluate


@contextlib.contextmanager
def guarding_the_models_questions(module: nn.Module) -> Iterator[None]:
    """Changes only the shape environment that torch.export makes to trace this module."""

    def on_entry(*_: Any) -> None:
        if (mode := detect_fake_mode()) is not None and mode.shape_env is not None:
            skip_needless_guards(mode.shape_env)

    with (
        _config.patch(backed_size_oblivious=True),
        module.register_forward_pre_hook(on_entry, prepend=True),
    ):
        yield
