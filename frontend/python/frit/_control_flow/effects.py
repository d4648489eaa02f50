"""Refuses a branch or a body whose Python effects would happen once, however often it runs."""

import contextlib
import functools
import types
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from frit import _tracing
from frit._errors import TraceError
from frit._state import kinds
from frit._state.functions import contents_of
from frit._state.tracer import Tracer

# A name, with the objects that it holds. They are held so that their ids are not reused.
_Contents = tuple[str, list[Any]]


def _variables(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    variables = {name: contents_of(cell) for name, cell in cells}
    if kinds.is_library(function.__globals__):
        # A library's wrapper may keep notes of its own, and the user's function.
        return {name: each for name, each in variables.items() if type(each) is types.FunctionType}
    return variables


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """What a value holds, with the name that an error gives to each."""
    kind = type(value)
    if kind is types.FunctionType:
        return list(_variables(value).items())
    if kind is types.MethodType:
        return [("self", value.__self__), (name, value.__func__)]
    if kind is functools.partial:
        return [(name, each) for each in (value.func, *value.args, *value.keywords.values())]
    if kind in (*kinds.SEQUENCES, tuple, set, *kinds.MAPPINGS):
        return [(name, each) for each in (value.values() if kind in kinds.MAPPINGS else value)]
    is_users = not kinds.is_library_class(kind) and kinds.native_base(kind) is object
    if kind is types.SimpleNamespace or (is_users and hasattr(value, "__dict__")):
        return [(f"{name}.{attribute}", each) for attribute, each in vars(value).items()]
    return []


def _local_state(tracer: Tracer, code: Any) -> Iterator[_Contents]:
    """The objects that the code can reach and that the trace made, which no tracer follows."""
    pending, seen = [("the function", code)], set()
    while pending:
        name, value = pending.pop()
        yield name, [value]
        if id(value) in seen or tracer.origin(value) is not None:
            continue
        seen.add(id(value))
        if type(value) is np.ndarray and value.flags.writeable and not value.dtype.hasobject:
            yield f"{name}\0{zlib.crc32(value.tobytes())}", []
        pending += _parts(name, value)


def _assignments(tracer: Tracer, code: Any) -> list[_Contents]:
    writes = [write for holder in list(tracer.holders) for write in holder.writes()]
    followed = [(write.name or write.place.name, list(write.operands)) for write in writes]
    return [*followed, *_local_state(tracer, code)]


def _identities(assignments: list[_Contents]) -> list[tuple[Any, ...]]:
    return [(name, *map(id, held)) for name, held in assignments]


@contextlib.contextmanager
def refused(function: str, code: Any) -> Iterator[None]:
    """Surrounds the one call that a trace makes of `code`, which was given to `function`."""
    if (values := _tracing.current()) is None:
        yield
        return
    tracer = values.tracer
    before, draws = _assignments(tracer, code), len(tracer.guards.draws)
    yield
    if len(tracer.guards.draws) > draws:
        raise TraceError(
            f"{function}: the generators and clocks of NumPy, PyTorch and Python cannot be used "
            "inside it; use frit.rand, frit.randn and the like, or draw outside and pass that in"
        )
    old, new = _identities(before), _identities(_assignments(tracer, code))
    if old != new:
        name = min({*old} ^ {*new} or new)[0].partition("\0")[0]
        raise TraceError(
            f"{function}: a function that it calls changes {name}, which would happen only once; "
            "give the value back as a result or in the carry, or write a traced tensor in place"
        )
