"""Built-in functions and types, as a traced function sees them.

`len(x)` and `float(rate)` must give a plain number, which would tie the compiled code to its
value. Where the function calls them, it gets versions that keep a symbolic number symbolic. Where
it only names them, as in `dtype is float`, it gets the real ones.
"""

from __future__ import annotations

import dis
import functools
import itertools
import sys
import types
from typing import Any

from frit import _tracing
from frit._calls.producers import is_frit_tensor_or_stand_in
from frit._state import containers
from frit._tracing import symbolic

_NUMBER_TYPES: dict[type, type] = {symbolic.Size: int, symbolic.Scalar: float}
_CALLS = {"PRECALL", "CALL", "CALL_KW"}
# Instructions that are part of a call but consume none of its operands.
_PREPARING_CALLS = {"PUSH_NULL", "KW_NAMES", "EXTENDED_ARG"}


@functools.lru_cache(maxsize=256)
def _callee_offsets(code: types.CodeType) -> frozenset[int]:
    """The offsets of the instructions whose value is called.

    A call begins where its callee does in the source. So a value is called if the next instruction
    that begins at its place is a call.
    """
    offsets = set()
    latest: dict[tuple[int | None, int], int] = {}
    instructions = [
        each for each in dis.get_instructions(code) if each.opname not in _PREPARING_CALLS
    ]
    for instruction, following in itertools.pairwise(instructions):
        where = instruction.positions
        # Since Python 3.13, the names of a call's keywords are a constant that is loaded last.
        if where is None or where.col_offset is None or following.opname == "CALL_KW":
            continue
        start = where.lineno, where.col_offset
        if instruction.opname in _CALLS and start in latest:
            offsets.add(latest[start])
        latest[start] = instruction.offset
    return frozenset(offsets)


def is_calling(frame: types.FrameType) -> bool:
    """Whether the frame will call the name or attribute that it is looking up."""
    return frame.f_lasti in _callee_offsets(frame.f_code)


def _is_numpys(value: object) -> bool:
    return getattr(type(value), "_frit_library", None) == "numpy"


def _float(*args: Any) -> Any:
    number = symbolic.float_in(args[0]) if len(args) == 1 else None
    if number is None and len(args) == 1 and _is_numpys(args[0]):
        return _tracing.adapter("numpy").python_numbers.to_float(args[0])
    return float(*args) if number is None else number


def _int(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and _is_numpys(args[0]):
        return _tracing.adapter("numpy").python_numbers.to_int(args[0])
    return int(*args, **kwargs)


def _extreme(function: Any, /, *args: Any, **options: Any) -> Any:
    if options or not args:
        return function(*args, **options)
    values = list(args[0] if len(args) == 1 else args)
    if any(map(_is_numpys, values)):
        return _tracing.adapter("numpy").python_numbers.extreme(function, values)
    return function(values)


def _length(value: Any, /) -> Any:
    if is_frit_tensor_or_stand_in(value) and getattr(value, "ndim", 0) > 0:
        return value.shape[0]
    return containers.length_of(value)


def _print(*args: Any, **kwargs: Any) -> None:
    """Printed from this frame, a shape shows its symbols and adds no guard on their values."""
    print(*args, **kwargs)


_CALLED: dict[str, Any] = {
    "float": _float,
    "int": _int,
    "len": _length,
    "max": functools.partial(_extreme, max),
    "min": functools.partial(_extreme, min),
    "print": _print,
}


class Builtins(dict[str, Any]):
    """The `__builtins__` of a traced function."""

    def __getitem__(self, name: str) -> Any:
        if name in _CALLED and is_calling(sys._getframe(1)):
            return _CALLED[name]
        return super().__getitem__(name)


class _TypeOf(type):
    """Makes `type(n)` give `int` for a symbolic integer, and `dict` for a lazy dict."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1:
            return type(*args, **kwargs)
        kind = type(args[0])
        if _is_numpys(args[0]) and (args[0]._real is not None or hasattr(kind, "_frit_is_weak")):
            return args[0].__class__
        return cls if kind is type else _NUMBER_TYPES.get(kind) or containers.plain_type(kind)

    def __getitem__(cls, item: Any) -> Any:
        return types.GenericAlias(type, item)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, type)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)


class Type(type, metaclass=_TypeOf):
    pass
