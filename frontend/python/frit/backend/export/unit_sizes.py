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
from unittest import mock

import torch
from torch.fx.experimental import _config, sym_node, symbolic_shapes
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

LIBRARY = os.path.dirname(torch.__file__) + os.sep
# What lies between a comparison of sizes in Python and its guard.
MESSENGERS = {torch.__file__, sym_node.__file__, symbolic_shapes.__file__}


def is_asked_by_model(frame: Any) -> bool:
    """An op's C++ asks with no messenger, and its Python is in the library."""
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


@contextlib.contextmanager
def guarding_the_models_questions() -> Iterator[None]:
    """The path that one of PyTorch's ops takes for larger sizes serves 1 too."""
    guard_bool = sym_node.SymNode.guard_bool

    def answer(node: Any, file: str, line: int) -> bool:
        if not is_asked_by_model(sys._getframe(1)) and is_settled_above_one(node):
            return bool(node.hint)
        return bool(guard_bool(node, file, line))

    with (
        _config.patch(backed_size_oblivious=True),
        mock.patch.object(sym_node.SymNode, "guard_bool", answer),
    ):
        yield
