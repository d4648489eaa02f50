"""What the backend uses of the rest of the package."""

import contextlib
import contextvars
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

import frit
from frit import _core
from frit._calls import table
from frit._devices import as_device
from frit._dtypes import as_dtype
from frit._tracing import mirrors
from frit._tracing.sources import describe_line

# A traced tensor or number, or None for an absent operand.
Value = Any

# The ops are chosen by name and given ATen's arguments, which no stub can check.
ops: Any = frit

DTYPES = {
    dtype: as_dtype(dtype)
    for dtype in (
        *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.uint16, torch.uint32, torch.uint64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
        *(torch.complex64, torch.complex128),
    )
}

# The key of the random op that is being lowered, if it was given one.
KEY: contextvars.ContextVar[Value] = contextvars.ContextVar("key", default=None)


def dtype_for(dtype: torch.dtype) -> Any:
    if dtype not in DTYPES:
        raise frit.UnsupportedError(f"frit does not take {dtype}")
    return DTYPES[dtype]


@functools.cache
def parameters_of(op: str) -> dict[str, table.Parameter]:
    """The parameters of all the overloads of one of frit's ops. Empty if there is no such op."""
    overloads = table.OVERLOADS.get(op, ())
    return {given.name: given for overload in overloads for given in overload.parameters}


def call(op: str, arguments: dict[str, Any]) -> Any:
    """A random op draws from the present key or, if there is none, from frit's generator."""
    if (key := KEY.get()) is None:
        return table.call(op, (), arguments)
    (overload,) = table.OVERLOADS[op]
    results = _core.draw(op, key, overload.completed(overload.bind((), arguments)))
    return results if overload.result_names else results[0]


def bitcast(input: Value, dtype: Any) -> Value:
    """The same bits as another dtype of the same width."""
    return mirrors.bitcast(input, dtype)


def as_number(input: Value) -> Value:
    """The only element, as a number that promotes as Python's do."""
    return _core.call("as_number", [ops.reshape(input, [])])[0]


def raise_unless(condition: Value, message: str) -> None:
    """Makes the call raise unless every element is true."""
    _core.call("require", [condition, message])


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def from_torch(value: Any) -> Value:
    return frit.as_tensor(value.detach()) if isinstance(value, torch.Tensor) else value


def to_torch(value: Value) -> Any:
    return value.torch() if isinstance(value, frit.Tensor) else value


def type_text(tensor: torch.Tensor) -> str:
    """Such as "f32[2, 3]"."""
    name = str(tensor.dtype).removeprefix("torch.")
    for word, letters in (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i")):
        name = name.replace(word, letters)
    return f"{name.replace('complex', 'c')}{list(tensor.shape)}"


def run_on(
    device: torch.device, body: Callable[..., tuple[Value, ...]], inputs: Sequence[Value]
) -> tuple[Value, ...]:
    """Runs `body` with every tensor that it takes, makes and returns on one device."""
    name = as_device(device)

    def moved(value: Value) -> Value:
        is_elsewhere = isinstance(value, frit.Tensor) and value.device != name
        return _core.to_device(value, name) if is_elsewhere else value

    return tuple(map(moved, _core.with_default_device(name, lambda: body(*map(moved, inputs)))))


class TraceAbandonedError(Exception):
    pass


def trace_only(body: Callable[[], None]) -> None:
    """Runs `body` in a trace, where ops check their operands and compute nothing."""

    def abandon() -> None:
        body()
        raise TraceAbandonedError

    with contextlib.suppress(TraceAbandonedError):
        _core.Function(abandon).prepare()


def locate_at(node: fx.Node) -> None:
    """Makes dumps show the user's line for the ops that follow."""
    _core.set_source(source_of(node) or node.name)


def source_of(node: fx.Node) -> str:
    frame = users_frame(node.stack_trace or "")
    return describe_line(*frame) if frame else ""


@functools.lru_cache(maxsize=1024)
def users_frame(stack_trace: str) -> tuple[str, int] | None:
    """The innermost frame that is not PyTorch's, if there is one."""
    frames: Sequence[tuple[str, str]] = re.findall(r'File "(.*)", line (\d+)', stack_trace)
    library = os.path.dirname(torch.__file__) + os.sep
    own = [frame for frame in frames if not frame[0].startswith(library)] or frames
    return (own[-1][0], int(own[-1][1])) if own else None
