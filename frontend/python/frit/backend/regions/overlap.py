"""PyTorch compiles for the way in which the arguments overlap, and misses it if that changes.

The compiled graph notices that before it writes anything, and Dynamo's graph is compiled again.
"""

import contextvars
import copy
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from frit.backend.aten import fallback

Boxed = Callable[[list[Any]], Any]

# Whether two strided tensors meet is NP-hard. Past this many steps, assume that they do.
MOST_STEPS: Any = 1 << 16

# Past this many ways in which one graph's inputs overlap, PyTorch runs the rest.
MOST_VARIANTS = 8

IS_IN_VARIANT = contextvars.ContextVar("is_in_variant", default=False)


class OverlapError(RuntimeError):
    """Nothing has been written yet."""


def addresses(tensor: torch.Tensor) -> Any:
    """An array that lies where the tensor does. It is never read."""
    width = tensor.element_size()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), True),
        "typestr": f"|V{width}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * width for stride in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def share_elements(left: torch.Tensor, right: torch.Tensor) -> bool:
    if left.numel() == 0 or right.numel() == 0 or left.device != right.device:
        return False
    return bool(np.may_share_memory(addresses(left), addresses(right), max_work=MOST_STEPS))


def refuse_overlap(run: Boxed, tensors: Collection[int], written: Collection[int]) -> Boxed:
    """Wraps a graph that has tensors at some positions among its inputs, and writes some."""

    def check_pair(inputs: list[Any], left: int, right: int) -> None:
        if (left in written or right in written) and share_elements(inputs[left], inputs[right]):
            shapes = " and ".join(str(list(inputs[position].shape)) for position in (left, right))
            raise OverlapError(f"two inputs, of shapes {shapes}, overlap, and one is written")

    def checked(inputs: list[Any]) -> Any:
        spans = []
        for position in tensors:
            storage = inputs[position].untyped_storage()
            spans.append((storage.data_ptr(), storage.nbytes(), position))
        spans.sort()
        reach = 0
        touching: list[int] = []
        for start, length, position in spans:
            if start >= reach:
                touching = []
            for earlier in touching:
                check_pair(inputs, earlier, position)
            touching.append(position)
            reach = max(reach, start + length)
        return run(inputs)

    return checked


def pattern_of(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """For each tensor that shares its storage, the first that has it, and its place in it."""
    sharers: dict[int, list[int]] = {}
    for position, each in enumerate(arguments):
        if isinstance(each, torch.Tensor) and each.layout == torch.strided:
            sharers.setdefault(each.untyped_storage().data_ptr(), []).append(position)
    shared = ((group[0], at) for group in sharers.values() if len(group) > 1 for at in group)
    return tuple(
        (first, at, arguments[at].storage_offset(), arguments[at].shape, arguments[at].stride())
        for first, at in shared
    )


def refuse_other_overlap(
    compiled: Callable[..., Any], examples: Sequence[Any]
) -> Callable[..., Any]:
    """Wraps a graph that takes some inputs as views of one base, at the places of the examples."""
    pattern = pattern_of(examples)

    def checked(*arguments: Any) -> Any:
        if pattern_of(arguments) != pattern:
            raise OverlapError("inputs that shared a storage now lie otherwise, and one is written")
        return compiled(*arguments)

    return checked


def with_overlap_variants(
    compiled: Callable[..., Any], captured: fx.GraphModule, options: Mapping[str, Any]
) -> Callable[..., Any]:
    """Wraps what Dynamo's graph was compiled to."""
    variants: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def run_variant(arguments: Sequence[Any], reason: str) -> Any:
        pattern = pattern_of(arguments)
        if pattern not in variants and len(variants) < MOST_VARIANTS:
            module = fx.GraphModule(captured, copy.deepcopy(captured.graph))
            variants[pattern] = torch.compile(module, backend="frit", options=dict(options))
        # A variant gets here if tensors wrap the same memory, as PyTorch merges only true views.
        if pattern in variants and not IS_IN_VARIANT.get():
            token = IS_IN_VARIANT.set(True)
            try:
                return variants[pattern](*arguments)
            finally:
                IS_IN_VARIANT.reset(token)
        if not options.get("fallback", True):
            raise RuntimeError(f"frit: {reason}, in a way that cannot be compiled; clone one")
        fallback.warn("a whole graph", reason)
        return captured(*arguments)

    def run(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OverlapError as error:
            reason = str(error)
        return run_variant(arguments, reason)

    return run
