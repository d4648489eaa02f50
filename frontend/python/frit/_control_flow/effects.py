"""Refuses a branch or a body whose Python effects would happen once, however often it runs."""

import contextlib
import types
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from frit import _tracing
from frit._errors import TraceError
from frit._state.functions import contents_of
from frit._state.tracer import Tracer

# A name, with the objects that it holds. They are held so that their ids are not reused.
_Contents = tuple[str, list[Any]]


def _closure(code: Any) -> Iterator[_Contents]:
    """The variables of the functions around the code, which no tracer follows."""
    if type(code) is not types.FunctionType:
        return
    for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
        held = [value := contents_of(cell)]
        if type(value) in (list, dict):
            held += value.values() if type(value) is dict else value
        elif type(value) is np.ndarray and value.flags.writeable and not value.dtype.hasobject:
            name += f"\0{zlib.crc32(np.ascontiguousarray(value).view(np.uint8))}"
        yield name, held


def _assignments(tracer: Tracer, code: Any) -> list[_Contents]:
    writes = [write for holder in list(tracer.holders) for write in holder.writes()]
    followed = [(write.name or write.place.name, list(write.operands)) for write in writes]
    return [*followed, *_closure(code)]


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
