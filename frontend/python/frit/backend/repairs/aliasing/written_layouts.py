"""Keeps the strides of a tensor that is written in place.

PyTorch captures `x.cumsum_(0)` by letting the result of `x.cumsum(0)` stand for `x`, with whatever
strides that result has. Those then decide whether `contiguous` copies, and what `as_strided` picks.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._prims_common import is_contiguous_or_false
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves, tree_map

from frit.backend.aten.nodes import aten, is_same_stride
from frit.backend.aten.support import example


@functools.cache
def may_change_strides(op: Any) -> bool:
    """Whether it computes new elements for its first argument, and writes nothing else."""
    if getattr(op, "namespace", None) != "aten" or torch.Tag.inplace_view in op.tags:
        return False
    written = [each.name for each in op._schema.arguments if each.is_write]
    return written == ["self"] and op is not aten.copy_.default


def is_strided(value: Any) -> bool:
    return isinstance(value, FunctionalTensor) and value.layout == torch.strided


def is_part_of_base(target: torch.Tensor) -> bool:
    """A part is scattered into its base, and that keeps the strides of both."""
    return target._base is not None and example(target.numel()) < example(target._base.numel())


def is_at_risk(targets: list[Any], operands: list[Any]) -> bool:
    if not all(map(is_strided, targets)) or all(map(is_part_of_base, targets)):
        return False
    return not all(map(is_contiguous_or_false, filter(is_strided, targets + operands)))


def has_strides_of(trial: FunctionalTensor, target: torch.Tensor) -> bool:
    # After a write, only the tensor inside has the new strides.
    strides = zip(target.shape, trial.elem.stride(), target.stride(), strict=True)
    return all(
        statically_known_true(size == 1) or is_same_stride(own, wanted)
        for size, own, wanted in strides
    )


@contextlib.contextmanager
def keeping_written_layouts() -> Iterator[None]:
    """Tries a write on a clone, and copies that to the target if the strides come out wrong."""
    usual = FunctionalTensorMode.__torch_dispatch__

    def dispatch(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def call(op: Any, *args: Any, **kwargs: Any) -> Any:
            return usual(mode, op, types, args, kwargs)

        if not may_change_strides(op) or not is_at_risk(*map(tree_leaves, (args[0], args[1:]))):
            return usual(mode, op, types, args, kwargs)
        clones = tree_map(functools.partial(call, aten.clone.default), args[0])
        result = call(op, clones, *args[1:], **kwargs or {})
        pairs = list(zip(tree_leaves(clones), tree_leaves(args[0]), strict=True))
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        if not is_random and all(has_strides_of(*pair) for pair in pairs):
            return usual(mode, op, types, args, kwargs)  # The trial is now dead code.
        for clone, target in pairs:
            call(aten.copy_.default, target, clone)
        return None if result is None else args[0]

    with mock.patch.object(FunctionalTensorMode, "__torch_dispatch__", dispatch):
        yield
