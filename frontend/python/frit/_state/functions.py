"""Stand-ins for functions, for whatever wraps one, and for modules."""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from frit import _core
from frit._state import containers, kinds, objects
from frit._state.effects import Write
from frit._state.guards import Place
from frit._state.kinds import ABSENT

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# The interpreter reads these from a function's globals directly, and not by their `__getitem__`.
_READ_DIRECTLY = ("__name__", "__package__", "__spec__", "__loader__", "__path__")


class _Cell:
    def __init__(self, tracer: Tracer, real: Any, place: Place) -> None:
        self.real, self.place = real, place
        self.stand_in = tracer.remember(real, types.CellType(), place)
        self.loaded = ABSENT
        tracer.holders.append(self)

    def load(self, tracer: Tracer) -> None:
        place = tracer.guards.fetch(self.place, "contents", None, self.place.name)
        place = Place(place.register, place.name, "closure variable")
        self.loaded = tracer.follow(contents_of(self.real), place)
        if self.loaded is not ABSENT:
            self.stand_in.cell_contents = self.loaded

    def writes(self) -> Iterator[Write]:
        value = contents_of(self.stand_in)
        if value is ABSENT and self.loaded is not ABSENT:
            yield Write(delattr, self.place, ("cell_contents",))
        elif value is not self.loaded:
            yield Write(setattr, self.place, ("cell_contents", value), self.place.name)


def contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _is_users(value: object) -> bool:
    """Whether calling the value runs a function of the user's, at once or through decorators."""
    inner = inspect.unwrap(value) if isinstance(value, types.FunctionType) else value
    if isinstance(inner, types.FunctionType):
        return not kinds.is_library(inner.__globals__)
    return isinstance(inner, types.MethodType | functools.partial | _core.StatefulFunction) or (
        callable(inner) and not kinds.is_library_class(type(inner))
    )


def globals_of(tracer: Tracer, real: dict[str, Any]) -> Any:
    if (known := tracer.known(real)) is None:
        module = str(real.get("__name__"))
        place = Place(tracer.guards.constant(real, module).register, module, "globals of")
        stand_in = containers.lazy_dict(tracer, real, place, str)
    else:
        stand_in = known.stand_in
    entries = containers.entries_of(stand_in)
    if entries is not None and "__builtins__" not in entries.loaded:
        entries.set_loaded("__builtins__", tracer.outside.builtins)
        for name in _READ_DIRECTLY:
            entries.set_loaded(name, real.get(name, ABSENT))
    return stand_in


def names_in(code: types.CodeType) -> Iterator[str]:
    """Those of the globals and attributes that the code, and the code nested in it, mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _tests_identity(code: types.CodeType) -> bool:
    """Whether the code calls `id`, or uses `is` with something other than a constant or builtin."""
    for last, instruction in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname == "LOAD_GLOBAL" and instruction.argval == "id":
            return True
        if instruction.opname == "IS_OP":
            is_builtin = last.opname == "LOAD_GLOBAL" and hasattr(builtins, last.argval)
            if not is_builtin and last.opname != "LOAD_CONST":
                return True
    return any(_tests_identity(each) for each in code.co_consts if isinstance(each, types.CodeType))


def load_names(namespace: Any, code: types.CodeType) -> None:
    """The body of a class, and code given to `eval`, read their globals directly."""
    if (entries := containers.entries_of(namespace)) is None:
        return
    if not code.co_flags & inspect.CO_OPTIMIZED:
        for name in code.co_names:
            entries.load(name)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            load_names(namespace, constant)


def _cells_of(tracer: Tracer, real: types.FunctionType, place: Place) -> tuple[Any, list[_Cell]]:
    """A closure, and those of its cells that are yet to be filled."""
    is_library = kinds.is_library(real.__globals__)
    cells, new = [], []
    for position, cell in enumerate(real.__closure__ or ()):
        name = real.__code__.co_freevars[position]
        where = tracer.guards.fetch(place, "cell", None, name, position)
        if is_library and not _is_users(contents_of(cell)):
            tracer.guards.check(where, "is", cell)
            cells.append(cell)
        elif tracer.known(cell) is not None:
            cells.append(tracer.follow(cell, where))
        else:
            new.append(_Cell(tracer, cell, where))
            cells.append(new[-1].stand_in)
    return tuple(cells), new


def _follow_function(tracer: Tracer, real: Any, place: Place) -> Any:
    guards = tracer.guards
    if not _is_users(real):
        guards.check(place, "is", real)
        return real
    if hasattr(real, "registry") and hasattr(real, "dispatch"):
        return _follow_single_dispatch(tracer, real, place)
    # Its code identifies it, so closures that differ only in their cells share compiled code.
    has_defaults = real.__defaults__ is not None, real.__kwdefaults__ is not None
    guards.check(place, "code", (real.__code__, real.__globals__, *has_defaults))
    is_library = kinds.is_library(real.__globals__)
    namespace = real.__globals__ if is_library else globals_of(tracer, real.__globals__)
    closure, new_cells = _cells_of(tracer, real, place)
    stand_in = types.FunctionType(real.__code__, namespace, real.__name__, None, closure)
    stand_in.__qualname__, stand_in.__doc__ = real.__qualname__, real.__doc__
    tracer.remember(real, stand_in, place)

    for cell in new_cells:
        cell.load(tracer)
    if real.__defaults__ is not None:
        stand_in.__defaults__ = _attribute(tracer, real, "__defaults__", place)
    if real.__kwdefaults__ is not None:
        stand_in.__kwdefaults__ = dict(_attribute(tracer, real, "__kwdefaults__", place))
    if not is_library:
        tracer.tests_identity = tracer.tests_identity or _tests_identity(real.__code__)
        objects.follow_attributes(tracer, real, stand_in, place)
        load_names(namespace, real.__code__)
    return stand_in


def _follow_single_dispatch(tracer: Tracer, real: Any, place: Place) -> Any:
    def dispatch(kind: type) -> Any:
        kind = tracer.real_class(kind)
        chosen = tracer.guards.fetch(place, "call", lambda real: real.dispatch(kind), place.name)
        return tracer.follow(real.dispatch(kind), chosen)

    def call(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        return dispatch(first.__class__)(first, *args, **kwargs)

    vars(call).update(dispatch=dispatch, register=real.register)
    tracer.guards.check(place, "is", real)
    return tracer.remember(real, call, place)


def _attribute(tracer: Tracer, real: Any, attribute: str, place: Place, name: str = "") -> Any:
    where = tracer.guards.fetch(place, "attribute", attribute, name or f"{place.name}.{attribute}")
    return tracer.follow(getattr(real, attribute), where)


def _bound_later(owner: Any, method: str) -> Any:
    """An owner that cannot be followed raises only if its method is called."""
    return lambda *args, **kwargs: getattr(owner, method)(*args, **kwargs)


def _follow_wrapper(tracer: Tracer, real: Any, place: Place) -> Any:
    """Methods, partial functions and the descriptors that are written in C."""
    kind = type(real)

    def part(attribute: str, name: str = "") -> Any:
        return _attribute(tracer, real, attribute, place, name)

    tracer.guards.check(place, "type", kind)
    if kind is types.MethodType:
        return kind(part("__func__", place.name), part("__self__", "self"))
    if kind in kinds.BUILTIN_METHODS:
        return _bound_later(part("__self__", place.name), part("__name__"))
    if kind in (staticmethod, classmethod):
        return kind(part("__func__", place.name))
    if kind is property:
        return kind(part("fget"), part("fset"), part("fdel"))
    if kind is functools.cached_property:
        cached = kind(part("func"))
        cached.attrname = part("attrname")
        return cached
    if isinstance(real, functools.partial):
        maker = kind if hasattr(kind, "_frit_is_transformed") else functools.partial
        return maker(part("func"), *part("args"), **part("keywords"))
    return part("__wrapped__", place.name)


def follow_module(tracer: Tracer, real: types.ModuleType) -> Any:
    if (known := tracer.known(real)) is not None:
        return known.stand_in
    place = tracer.guards.constant(real, real.__name__)
    methods: dict[str, Any]
    if kinds.is_library(vars(real)):
        methods = {
            "__getattribute__": lambda _, name: tracer.outside.library_attribute(
                real, name, sys._getframe(1)
            ),
            "__setattr__": lambda _, name, value: setattr(real, name, value),
        }
    else:
        namespace = globals_of(tracer, vars(real))

        def read(_self: Any, name: str) -> Any:
            if name == "__dict__":
                return namespace
            # A module may make an attribute when it is first asked for it.
            value = getattr(real, name, ABSENT)
            if name in namespace:
                return namespace[name]
            if value is ABSENT:
                raise AttributeError(f"module '{real.__name__}' has no attribute '{name}'")
            return _attribute(tracer, real, name, place)

        methods = {
            "__getattribute__": read,
            "__setattr__": lambda _, name, value: namespace.__setitem__(name, value),
            "__delattr__": lambda _, name: namespace.__delitem__(name),
        }
    return tracer.remember(real, type("module", (types.ModuleType,), methods)(real.__name__), place)


def _is_wrapper(value: object) -> bool:
    kind = type(value)
    if kind in kinds.BUILTIN_METHODS:
        return not kinds.is_constant(value)
    wrappers = (types.MethodType, staticmethod, classmethod, property, functools.cached_property)
    return kind in wrappers or issubclass(kind, functools.partial | _core.StatefulFunction)


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    if type(value) is types.FunctionType:
        return _follow_function(tracer, value, place)
    if issubclass(type(value), types.ModuleType):
        tracer.guards.check(place, "is", value)
        return follow_module(tracer, value)
    if not _is_wrapper(value):
        return NotImplemented
    stand_in = _follow_wrapper(tracer, value, place)
    # A stand-in that was remembered before, such as a wrapped function's, keeps its own origin.
    return stand_in if tracer.origin(stand_in) else tracer.remember_origin(value, stand_in, place)
