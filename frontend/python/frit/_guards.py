"""Finds the globals and closure cells that a function names, so that a call sees them change."""

import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from frit import _core

# (namespace, name, value) or (cell, name, value), without the value if there is none.
Guard = tuple[Any, ...]

_LIBRARIES = sys.stdlib_module_names | {"frit", "numpy", "torch"}


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _guards_of(function: FunctionType) -> Iterator[Guard]:
    namespace = function.__globals__
    if str(namespace.get("__name__")).partition(".")[0] not in _LIBRARIES:
        for name in dict.fromkeys(_global_names(function.__code__)):
            yield (namespace, name, namespace[name]) if name in namespace else (namespace, name)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield (cell, name, cell.cell_contents)
        except ValueError:
            yield (cell, name)


def _called_through(value: object) -> list[object]:
    """What runs when a value that is not a plain function is called."""
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, _core.Function):
        return [getattr(value, "__wrapped__", None)]
    return [type(value).__call__] if callable(value) and not isinstance(value, type) else []


def take_snapshot(body: object) -> list[Guard]:
    """Guards for the body, and for the functions that it reaches through the same names."""
    guards: list[Guard] = []
    seen: dict[int, object] = {}
    pending = [body]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType):
            for guard in _guards_of(value):
                guards.append(guard)
                pending += guard[2:]
        else:
            pending += _called_through(value)
    return guards


def is_sole_owner(tensor: Any) -> bool:
    """Whether this NumPy or torch tensor is the only way to its memory."""
    is_array = isinstance(tensor, np.ndarray)
    if not is_array and not hasattr(tensor, "untyped_storage"):
        return False
    base = tensor.base if is_array else tensor._base
    # A base is referred to by the view, by the name above and by getrefcount's parameter.
    if base is not None and sys.getrefcount(base) > 3:
        return False
    if is_array:
        return base is None or (isinstance(base, np.ndarray) and base.base is None)
    storage = tensor.untyped_storage()
    users: int = sys.modules["torch"]._C._storage_Use_Count(storage._cdata)
    return bool(storage.resizable()) and users <= (2 if base is None else 3)
