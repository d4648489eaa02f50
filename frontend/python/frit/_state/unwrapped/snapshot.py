"""Remembers all the state that a function can reach, to see what a call changed and to undo it."""

import collections
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from frit import _core
from frit._calls.producers import is_producer
from frit._errors import Error
from frit._state import containers, functions, kinds, objects
from frit._state.kinds import ABSENT
from frit._state.libraries import draws
from frit._tensor import Tensor


@dataclass
class _Part:
    """Something that holds values under keys: a dict, a list, a cell, the attributes of a class."""

    spell: Callable[[Any], str]
    read: Callable[[], dict[Any, Any]]
    write: Callable[[dict[Any, Any]], None]

    def __post_init__(self) -> None:
        self.saved = self.read()

    def changed_keys(self) -> list[Any]:
        now = self.read()
        keys = self.saved | now
        return [key for key in keys if self.saved.get(key, ABSENT) is not now.get(key, ABSENT)]


class Snapshot:
    """`unwrap` gives what to search in place of a value. `skips` says whether to leave out the
    globals and classes of a module, given its namespace.
    """

    def __init__(
        self,
        roots: Iterable[tuple[str, Any]],
        *,
        with_tensors: bool = True,
        unwrap: Callable[[Any], Any] = lambda value: value,
        skips: Callable[[dict[str, Any]], bool] = lambda _: False,
    ) -> None:
        self._with_tensors, self._skips = with_tensors, skips
        self.parts: list[_Part] = []
        # The name of each value reached, by its id. The value is held so that its id is not reused.
        self.names: dict[int, tuple[str, Any]] = {}
        self._tensors: list[tuple[str, Tensor, Tensor]] = []
        self._generators: list[Callable[[], object]] = []
        # A module is searched only for the names that some code mentions.
        self._mentioned: set[str] = set()
        self._modules: list[dict[str, Any]] = []
        self._pending = collections.deque(roots)
        while self._pending:
            while self._pending:
                name, value = self._pending.popleft()
                self._visit(name, unwrap(value))
            for namespace in self._modules:
                named = sorted(self._mentioned & namespace.keys())
                self._pending += [
                    (n, namespace[n]) for n in named if id(unwrap(namespace[n])) not in self.names
                ]
        self.parts += map(self._globals_part, self._modules)
        for module, name in (
            ("random", "_inst"),
            ("numpy.random.mtrand", "_rand"),
            ("torch", "default_generator"),
        ):
            self._save_generator(getattr(sys.modules.get(module), name, None))

    def add_tensors(self, tensors: Iterable[Tensor]) -> None:
        """Saves the inputs of the compiled code. They have no names, and are restored first."""
        self._tensors[:0] = [
            ("", tensor, tensor.clone()) for tensor in tensors if _core.is_writable(tensor)
        ]

    def undo_tensors(self) -> list[tuple[str, Tensor, Tensor]]:
        """Gives each tensor that had changed, with its name and what it had come to hold."""
        changed = [each for each in self._tensors if not _core.have_same_elements(*each[1:])]
        written = []
        for (name, tensor, saved), values in [(each, each[1].clone()) for each in changed]:
            # A named tensor that lies in one with no name has been restored with that.
            if not name or not _core.have_same_elements(tensor, saved):
                written.append((name, tensor, values))
            tensor.copy_(saved)
        return written

    def undo(self) -> None:
        """Undoes all but writes to tensors."""
        for part in self.parts:
            if part.changed_keys() or list(part.read()) != list(part.saved):
                part.write(part.saved)
        self.undo_draws()

    def undo_draws(self) -> None:
        for restore in self._generators:
            restore()

    def _visit(self, name: str, value: Any) -> None:
        if id(value) in self.names:
            return
        self.names[id(value)] = name, value
        if is_producer(value):
            if self._with_tensors:
                self._save_tensor(name, value)
            if hasattr(type(value), "requires_grad"):
                self._add(_torch_part(name, value))
        elif isinstance(value, types.ModuleType):
            self._visit_globals(vars(value))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(name, value)
        elif not self._save_generator(value):
            self._pending += _wrapped_by(name, value)
            if not kinds.is_constant(value) and kinds.native_base(type(value)) in kinds.FOLLOWED:
                self._visit_object(name, value)

    def _add(self, part: _Part) -> None:
        self.parts.append(part)
        self._pending += [(part.spell(key), value) for key, value in part.saved.items()]

    def _save_tensor(self, name: str, value: Any) -> None:
        try:
            tensor, _ = _core.describe_tensor(value)
        except Error:
            return
        if _core.is_writable(tensor) and not isinstance(value, np.memmap):
            self._tensors.append((name, tensor, tensor.clone()))

    def _save_generator(self, value: Any) -> bool:
        if hasattr(type(value), "bit_generator"):
            state = value.bit_generator.state
            self._generators.append(lambda: setattr(value.bit_generator, "state", state))
        elif type(value).__name__ in ("RandomState", "Generator") and hasattr(value, "get_state"):
            self._generators.append(functools.partial(value.set_state, value.get_state()))
        elif draws.is_generator(value) and type(value).__name__ != "SystemRandom":
            self._generators.append(functools.partial(value.setstate, value.getstate()))
        else:
            return False
        return True

    def _visit_globals(self, namespace: dict[str, Any]) -> None:
        if kinds.is_library(namespace) or self._skips(namespace):
            return
        if not any(each is namespace for each in self._modules):
            self._modules.append(namespace)

    def _globals_part(self, namespace: dict[str, Any]) -> _Part:
        def read() -> dict[Any, Any]:
            return {key: value for key, value in namespace.items() if key in self._mentioned}

        return _Part(str, read, lambda saved: _update(namespace, read(), saved))

    def _visit_class(self, kind: type) -> None:
        namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        if kinds.is_library_class(kind) or self._skips(namespace):
            return

        def read() -> dict[Any, Any]:
            return {
                key: value
                for key, value in vars(kind).items()
                if key not in ("__slotnames__", "__annotations__")
            }

        self._add(
            _Part(
                lambda key: f"{kind.__name__}.{key}",
                read,
                lambda saved: _assign(kind, read(), saved, type),
            )
        )
        self._pending += [(base.__name__, base) for base in kind.__bases__]

    def _visit_function(self, name: str, function: types.FunctionType) -> None:
        if kinds.is_library(function.__globals__):
            self._pending += _wrapped_by(name, function)
            return
        self._mentioned.update(functions.names_in(function.__code__))
        self._visit_globals(function.__globals__)
        self._pending += [(name, function.__defaults__), (name, function.__kwdefaults__)]
        self._visit_dict(vars(function), lambda key: f"{name}.{key}")
        for variable, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if id(cell) not in self.names:
                self.names[id(cell)] = variable, cell
                self._add(_cell_part(variable, cell))

    def _visit_dict(self, mapping: Any, spell: Callable[[Any], str]) -> None:
        native = kinds.native_base(type(mapping))

        def write(saved: dict[Any, Any]) -> None:
            native.clear(mapping)
            for key, value in saved.items():
                native.__setitem__(mapping, key, value)

        self._add(_Part(spell, lambda: dict(native.items(mapping)), write))

    def _visit_object(self, name: str, value: Any) -> None:
        native = kinds.native_base(type(value))
        self._pending.append((name, type(value)))
        if native in kinds.MAPPINGS:
            self._visit_dict(value, containers.item_speller(name))
        elif native is tuple:
            self._pending += [(f"{name}[{at}]", item) for at, item in enumerate(value)]
        elif native in (set, *kinds.SEQUENCES):
            self._add(_sequence_part(name, value, native))
        attributes = objects.slot_value(value, "__dict__")
        if attributes is not ABSENT and attributes is not value:
            self._visit_dict(attributes, lambda key: f"{name}.{key}")
        if slots := kinds.slots_of(type(value)):

            def read() -> dict[Any, Any]:
                held = {slot: objects.slot_value(value, slot) for slot in slots}
                return {slot: each for slot, each in held.items() if each is not ABSENT}

            self._add(
                _Part(
                    lambda key: f"{name}.{key}",
                    read,
                    lambda saved: _assign(value, read(), saved, object),
                )
            )


def _wrapped_by(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What runs when a method, a property or a decorated function is used."""
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        yield "self", value.__self__
    if isinstance(value, functools.partial):
        yield name, (value.func, value.args, value.keywords)
    if isinstance(value, property):
        yield name, (value.fget, value.fset, value.fdel)
    if isinstance(value, types.MethodType | staticmethod | classmethod):
        yield name, value.__func__
    if isinstance(value, types.FunctionType | _core.StatefulFunction):
        yield name, getattr(value, "__wrapped__", None)


def _update(namespace: dict[Any, Any], now: dict[Any, Any], saved: dict[Any, Any]) -> None:
    for key in now.keys() - saved.keys():
        del namespace[key]
    namespace.update(saved)


def _assign(holder: Any, now: dict[Any, Any], saved: dict[Any, Any], base: Any) -> None:
    for key in now.keys() - saved.keys():
        base.__delattr__(holder, key)
    for key, value in saved.items():
        if now.get(key, ABSENT) is not value:
            base.__setattr__(holder, key, value)


def _torch_part(name: str, tensor: Any) -> _Part:
    def read() -> dict[Any, Any]:
        return {"grad": tensor.grad if tensor.is_leaf else None, **vars(tensor)}

    def write(saved: dict[Any, Any]) -> None:
        vars(tensor).pop("grad", None)
        _assign(tensor, read(), saved, object)

    return _Part(lambda key: f"{name}.{key}", read, write)


def _cell_part(name: str, cell: types.CellType) -> _Part:
    def read() -> dict[Any, Any]:
        value = functions.contents_of(cell)
        return {} if value is ABSENT else {"cell_contents": value}

    return _Part(lambda _: name, read, lambda saved: _assign(cell, read(), saved, object))


def _sequence_part(name: str, items: Any, native: Any) -> _Part:
    def read() -> dict[Any, Any]:
        held = native.__iter__(items)
        return {member: member for member in held} if native is set else dict(enumerate(held))

    def write(saved: dict[Any, Any]) -> None:
        native.clear(items)
        (native.update if native is set else native.extend)(items, saved.values())

    return _Part(lambda key: f"{name}[{key!r}]", read, write)
