"""Traces PyTorch code, so that it means what PyTorch says.

PyTorch itself parses each call, and breaks it into ATen ops. Two modes stand round it:

    user's code        sees stand-ins, `frit.Size` and `frit.Scalar`
      functions.py     turns frit's numbers into PyTorch's symbolic ones, and back
    PyTorch            parses, indexes and applies autocast
      dispatch.py      runs each ATen op on traced frit tensors
    frit's ops
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from frit import UnsupportedError
from frit._torch.context import Context
from frit._torch.context import untraced as untraced
from frit._torch.control_flow import CONTROL_FLOW as CONTROL_FLOW
from frit._torch.dispatch import OpMode
from frit._torch.functions import REPLACEMENTS as REPLACEMENTS
from frit._torch.functions import FunctionMode
from frit._torch.gradients import differentiating as differentiating
from frit._torch.stand_in import StandIn
from frit._torch.symbols import Integer as Integer
from frit._torch.symbols import NumberNode as NumberNode


def tensor(traced: Any) -> StandIn:
    """The stand-in for a tensor that PyTorch code did not make, such as an argument."""
    return StandIn(traced)


def require_gradient(stand_in: StandIn, name: str) -> None:
    """Says that the real tensor requires a gradient, so that to use it under grad mode raises."""
    stand_in._trainable_name = name


def refuse_subclass(kind: type) -> None:
    """A stand-in would take a tensor that has rules of its own for a plain one."""
    own = (base for base in kind.__mro__ if not issubclass(torch.nn.Parameter, base))
    rules = {"__torch_function__", "__torch_dispatch__"}
    if kind is not StandIn and any(rules & vars(base).keys() for base in own):
        raise UnsupportedError(
            f"a {kind.__name__} has rules of its own for PyTorch's ops, which frit cannot trace"
        )


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """Traces the PyTorch calls that this thread makes meanwhile."""
    with Context(), FunctionMode(), OpMode():
        yield


def torch_function(
    function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Runs a function of PyTorch's that was given frit's tensors or numbers outside `tracing`."""
    with Context(), OpMode():
        return FunctionMode().__torch_function__(function, types, args, kwargs)
