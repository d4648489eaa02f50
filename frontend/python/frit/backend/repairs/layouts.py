"""PyTorch 2.11 predicts the wrong strides for Fourier transforms and for `max_unpool2d`.

Those of a transform depend on the library that PyTorch was built with, so the real kernel is asked.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map

from frit.backend import releases
from frit.backend.aten.support import example

MISPREDICTED = re.compile(r"fft_i?[rh]?fft[2n]?|_fft_[cr]2[cr]|stft|max_unpool2d")


def eager_order(function: Callable[..., torch.Tensor], args: Any, kwargs: Any) -> list[int]:
    """The axes of the result from outermost to innermost, in a call on zeros."""

    def maker(argument: Any) -> Callable[[], Any]:
        if not isinstance(argument, torch.Tensor):
            is_symbolic = isinstance(argument, torch.SymInt)
            return lambda: example(argument) if is_symbolic else argument
        layout = [[*map(example, each)] for each in (argument.shape, argument.stride())]
        options = {"dtype": argument.dtype, "device": argument.device}
        return lambda: torch.empty_strided(*layout, **options).zero_()

    makers = tree_map(maker, (args, kwargs))
    with releases.plain_eager():
        args, kwargs = tree_map(lambda make: make(), makers)
        strides = function(*args, **kwargs).stride()
    return sorted(range(len(strides)), key=strides.__getitem__, reverse=True)


def with_eager_layout(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def laid_out(*args: Any, **kwargs: Any) -> torch.Tensor:
        result = function(*args, **kwargs)
        if not all(map(example, result.shape)):
            return result
        order = eager_order(function, args, kwargs)
        packed = result.permute(order).contiguous()
        # The copy keeps the result from being a view. Compiling removes it.
        return packed.permute([order.index(axis) for axis in range(len(order))]).clone()

    return laid_out


def is_mispredicted(node: fx.Node) -> bool:
    if node.op == "call_method":
        return bool(node.target == "stft")
    name = getattr(node.target, "__name__", "").partition(".")[0]
    package = (getattr(node.target, "__module__", None) or "").partition(".")[0]
    return package == "torch" and bool(MISPREDICTED.fullmatch(name))


def repair_layouts(graph: fx.Graph) -> None:
    for node in () if releases.IS_RECENT else graph.nodes:
        if is_mispredicted(node) and node.kwargs.get("out") is None:
            function = getattr(torch, node.target) if node.op == "call_method" else node.target
            node.op, node.target = "call_function", with_eager_layout(function)
