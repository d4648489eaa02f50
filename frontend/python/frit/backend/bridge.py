"""What the backend uses of the rest of the package."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

import frit
from frit import _core, _table
from frit._devices import as_device
from frit._dtypes import as_dtype
from frit._sources import describe_line

# A traced tensor or number, or None for an absent operand.
Value = Any

# The ops are chosen by name and given ATen's arguments, which no stub can check.
ops: Any = frit

DTYPES = {
    dtype: as_dtype(dtype)
    for dtype in (
        *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
        *(torch.complex64, torch.complex128),
    )
}

# Dynamo's guards leave frit few reasons for another variant, so this is only a backstop.
MOST_VARIANTS = 256

# Each is given a region's function, body and inputs before it runs. Only `compare` adds any.
WATCHERS: list[Callable[..., None]] = []


def dtype_for(dtype: torch.dtype) -> Any:
    if dtype not in DTYPES:
        raise frit.UnsupportedError(f"frit does not take {dtype}")
    return DTYPES[dtype]


@functools.cache
def parameters_of(op: str) -> dict[str, _table.Parameter]:
    """Of all the overloads of one of frit's ops. Empty if there is no such op."""
    overloads = _table.OVERLOADS.get(op, ())
    return {given.name: given for overload in overloads for given in overload.parameters}


def call(op: str, arguments: dict[str, Any]) -> Any:
    return _table.call(op, (), arguments)


def bitcast(input: Value, dtype: Any) -> Value:
    """The same bits as another dtype of the same width."""
    return _core.call("bitcast", [input, dtype.value])[0]


def raise_unless(condition: Value, message: str) -> None:
    """Makes the call raise unless every element is true."""
    _core.call("require", [condition, message])


def compile_body(
    body: Callable[..., Any],
    dynamic_axes: Mapping[int, list[int]],
    number_count: int,
    parameters: Sequence[int],
) -> Callable[..., Any]:
    function = _core.Function(
        body,
        dynamic_axes=[(position, axes) for position, axes in dynamic_axes.items() if axes],
        dynamic_scalars=list(range(number_count)),
        parameters=parameters,
        max_variants=MOST_VARIANTS,
    )
    call_flat = function.call_flat
    thread_count = torch.get_num_threads

    def region(*inputs: Any) -> Any:
        if WATCHERS:
            for watcher in [*WATCHERS]:
                watcher(function, body, inputs)
        return call_flat(inputs, thread_count())

    return region


def run_on(
    device: torch.device, body: Callable[..., tuple[Value, ...]], inputs: Sequence[Value]
) -> tuple[Value, ...]:
    """Runs `body` with every tensor that it takes, makes and returns on one device."""
    name = as_device(device)

    def moved(value: Value) -> Value:
        is_elsewhere = isinstance(value, frit.Tensor) and value.device != name
        return _core.to_device(value, name) if is_elsewhere else value

    return tuple(map(moved, _core.with_default_device(name, lambda: body(*map(moved, inputs)))))


def eager_body(body: Callable[..., Any]) -> Callable[..., Any]:
    def wrap(given: Any) -> Any:
        return frit.as_tensor(given.detach()) if isinstance(given, torch.Tensor) else given

    def eager_region(*inputs: Any) -> Any:
        return [result.torch() for result in body(*map(wrap, inputs))]

    return eager_region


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
