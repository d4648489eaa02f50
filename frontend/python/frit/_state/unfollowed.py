"""State that has no stand-in. It is refused when used, or guarded on all that it holds."""

from __future__ import annotations

import enum
import io
import types
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from frit._calls.producers import is_producer
from frit._errors import Error, TraceError
from frit._state import containers, functions, kinds
from frit._state.guards import Place

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

_OPERATORS = """add and floordiv lshift matmul mod mul or pow rshift sub truediv xor"""
_USES = """abs array bool call contains delattr delitem enter eq exit float ge getitem gt index int
    invert iter le len lt ne neg next setattr setitem"""
# Printing happens only while tracing, and needs no following.
_PRINTING = ("write", "writelines", "flush")


def stand_in(real: Any, name: str, error: Error | None = None) -> Any:
    """A value that may be passed round and assigned, and raises at any other use."""
    kind = "function" if isinstance(real, types.BuiltinFunctionType) else type(real).__name__
    is_stream = isinstance(real, io.IOBase) or hasattr(type(real), "flush")
    allowed = {each: getattr(real, each, None) for each in _PRINTING if is_stream}

    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        if error is not None:
            raise type(error)(f"{name}: {error}")
        raise TraceError(
            f"the function uses {name}, a {kind}, whose state frit cannot follow from call to "
            "call; use it outside the compiled function, and pass in the values that it gives"
        )

    special = [f"{side}{op}" for op in _OPERATORS.split() for side in ("", "r", "i")]
    methods: dict[str, Any] = {f"__{each}__": refuse for each in special + _USES.split()}
    methods["__getattr__"] = lambda _, attribute: allowed.get(attribute) or refuse()
    methods["__hash__"] = object.__hash__
    if error is not None:
        # frit's ops ask a stand-in for its tensor.
        methods["_frit_library"] = "numpy"
    return type(f"{kind} ({name})", (), methods)()


def _fingerprint(value: Any, depth: int = 0) -> Any:
    """A constant that changes when anything in the value does."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if is_producer(value) and hasattr(value, "tolist"):
        return _fingerprint(value.tolist())
    if depth > 8 or kinds.is_constant(value) or isinstance(value, type | types.ModuleType):
        return value if kinds.is_constant(value) else id(value)
    if isinstance(value, dict):
        items = [*value, *value.values()]
    elif isinstance(value, (tuple, set, *kinds.SEQUENCES)):
        items = list(value)
    else:
        items = [type(value), getattr(value, "__code__", None), getattr(value, "__dict__", None)]
    return tuple(_fingerprint(item, depth + 1) for item in items)


def guard_contents(tracer: Tracer, value: Any, place: Place) -> None:
    where = tracer.guards.fetch(place, "call", _fingerprint, place.name)
    tracer.guards.check(where, "equal", _fingerprint(value))


def _own_attributes(value: Any) -> list[Any]:
    """The value's attributes. Of those that `enum` gives a member, only the value counts."""
    held = getattr(value, "__dict__", {})
    return [each for name, each in held.items() if not name.endswith("_") or name == "_value_"]


def _guard_attributes(tracer: Tracer, value: Any, place: Place) -> None:
    where = tracer.guards.fetch(place, "call", _own_attributes, place.name)
    guard_contents(tracer, _own_attributes(value), where)


def guard_constant(tracer: Tracer, value: Any, place: Place) -> None:
    """Equality overlooks the attributes and methods of a subclass of `float` or the like."""
    if kinds.is_library_class(type(value)):
        return
    if not isinstance(value, enum.Enum) and _own_attributes(value):
        _guard_attributes(tracer, value, place)
    guard_class(tracer, type(value))


def guard_class(tracer: Tracer, kind: type) -> None:
    """For a class that is not copied, whose members and methods are therefore the real ones."""
    if kinds.is_library_class(kind) or kind in tracer.guarded:
        return
    tracer.guarded.add(kind)
    for member in kind if issubclass(kind, enum.Enum) else ():
        if not all(map(containers.is_plain_key, _own_attributes(member))):
            _guard_attributes(tracer, member, tracer.guards.constant(member, str(member)))
    _guard_methods(tracer, kind)


def _guard_methods(tracer: Tracer, kind: type) -> None:
    """The methods run with their real globals, so calls are guarded on those that they name."""
    pending: list[Any] = [
        getattr(member, "fget", None) or getattr(member, "__func__", member)
        for base in kind.__mro__
        for member in vars(base).values()
        if isinstance(member, types.FunctionType | property | staticmethod | classmethod)
    ]
    while pending:
        function = pending.pop()
        if not isinstance(function, types.FunctionType) or kinds.is_library(function.__globals__):
            continue
        if function.__code__ in tracer.guarded:
            continue
        tracer.guarded.add(function.__code__)
        namespace = function.__globals__
        parent = tracer.guards.constant(namespace, "")
        for name in namespace.keys() & set(functions.names_in(function.__code__)):
            guard_contents(tracer, namespace[name], tracer.guards.fetch(parent, "item", name, name))
            pending.append(namespace[name])
