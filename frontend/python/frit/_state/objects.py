"""Stand-ins for classes and their instances.

A class of the user's is copied, so that its methods see the stand-ins for their globals. An
instance of the copy is filled as its attributes are read. A library's class is used as it is, and
an instance of one is filled at once.
"""

from __future__ import annotations

import abc
import enum
import threading
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from frit._state import containers, kinds, unfollowed
from frit._state.effects import Write
from frit._state.guards import Place
from frit._state.kinds import ABSENT

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# The class attributes that a copy of the class makes anew, or must not have.
_NOT_COPIED = {"__dict__", "__weakref__", "_abc_impl", "__del__", "__init_subclass__"}
# The names through which code gets all of an instance's attributes at once.
_READ_ALL = {"__dir__", "__getstate__", "__reduce__", "__reduce_ex__"}


class _ClassAttribute:
    """A placeholder for an attribute of a copied class, which is loaded when first read."""

    def __init__(self, attributes: _ClassAttributes, name: str) -> None:
        self.attributes, self.name = attributes, name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        value = self.attributes.read(self.name)
        bind = getattr(type(value), "__get__", None)
        return value if bind is None else bind(value, instance, owner)


class _ClassProperty(_ClassAttribute):
    def __set__(self, instance: Any, value: Any) -> None:
        self.attributes.read(self.name).__set__(instance, value)

    def __delete__(self, instance: Any) -> None:
        self.attributes.read(self.name).__delete__(instance)


class _ClassAttributes:
    def __init__(self, tracer: Tracer, real: Any, place: Place) -> None:
        self.tracer, self.real, self.place = tracer, real, place
        self.namespace = tracer.guards.fetch(place, "attributes", None, place.name)
        # A new attribute could hide an inherited one, or change what `hasattr` says.
        tracer.guards.check(self.namespace, "length", len(vars(real)))
        self.loaded: dict[str, Any] = {}
        self.copy: type = object
        self.initial: dict[str, Any] = {}
        tracer.holders.append(self)

    def unread(self) -> Iterator[tuple[str, Any]]:
        """The namespace that the copy begins with."""
        for name, value in vars(self.real).items():
            if name in _NOT_COPIED or isinstance(value, types.MemberDescriptorType):
                continue
            if _is_special(name) and not (callable(value) or hasattr(type(value), "__get__")):
                yield name, value
            elif hasattr(type(value), "__set__") or hasattr(type(value), "__delete__"):
                yield name, _ClassProperty(self, name)
            else:
                yield name, _ClassAttribute(self, name)

    def read(self, name: str) -> Any:
        if name not in self.loaded:
            spelled = f"{self.place.name}.{name}"
            place = self.tracer.guards.fetch(self.namespace, "item", name, spelled)
            self.loaded[name] = self.tracer.follow(vars(self.real)[name], place)
        return self.loaded[name]

    def writes(self) -> Iterator[Write]:
        held = {name: value for name, value in vars(self.copy).items() if not _is_special(name)}
        for name, value in held.items():
            if value is not self.initial.get(name, ABSENT) and value is not self.loaded.get(
                name, ABSENT
            ):
                yield Write(
                    type.__setattr__, self.place, (name, value), f"{self.place.name}.{name}"
                )
        for name in self.initial:
            if name not in held and not _is_special(name):
                yield Write(type.__delattr__, self.place, (name,))


class _Slots:
    def __init__(self, tracer: Tracer, real: Any, stand_in: Any, place: Place) -> None:
        self.tracer, self.real, self.stand_in, self.place = tracer, real, stand_in, place
        self.members = kinds.slots_of(type(real))
        self.loaded: dict[str, Any] = {}
        tracer.holders.append(self)

    def place_of(self, name: str) -> Place:
        return self.tracer.guards.fetch(self.place, "attribute", name, f"{self.place.name}.{name}")

    def set_loaded(self, name: str, value: Any) -> None:
        self.loaded[name] = value
        if value is not ABSENT:
            object.__setattr__(self.stand_in, name, value)

    def writes(self) -> Iterator[Write]:
        for name, member in self.members.items():
            value = slot_value(self.stand_in, name)
            if value is ABSENT and self.loaded.get(name, ABSENT) is not ABSENT:
                yield Write(member.__delete__, self.place)
            elif value is not self.loaded.get(name, ABSENT):
                yield Write(member.__set__, self.place, (value,), f"{self.place.name}.{name}")


def slot_value(instance: Any, name: str) -> Any:
    try:
        return object.__getattribute__(instance, name)
    except AttributeError:
        return ABSENT


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _entries_of(instance: Any) -> containers.Entries | None:
    return containers.entries_of(slot_value(instance, "__dict__"))


def _read_attribute(self: Any, name: str) -> Any:
    if (entries := _entries_of(self)) is not None:
        if name in _READ_ALL:
            entries.load_all()
        elif name not in ("__class__", "__dict__"):
            entries.load(name)
    return object.__getattribute__(self, name)


def _new_base() -> type:
    """A base for a copy that has no copy among its bases. A shared one could break the MRO."""

    class StandIn:
        __slots__ = ()
        __getattribute__ = _read_attribute

        def __init_subclass__(cls, **_options: Any) -> None:
            """Keeps the copy out of the registries that libraries' classes keep."""

        def __delattr__(self, name: str) -> None:
            if (entries := _entries_of(self)) is not None:
                entries.load_all()
            super().__delattr__(name)

    return StandIn


class _Namespace(_new_base()):  # type: ignore[misc]
    """Stands for a `SimpleNamespace`, whose own `__dict__` cannot be replaced with a lazy one."""

    _plain = types.SimpleNamespace

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._plain

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return self._plain, (), dict(vars(self))

    def __repr__(self) -> str:
        return repr(self._plain(**vars(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, self._plain) and vars(self) == vars(other)


def _is_copied(kind: type) -> bool:
    is_plain = kinds.native_base(kind) in (*kinds.FOLLOWED, type)
    is_special = issubclass(kind, enum.Enum) or getattr(kind, "_is_protocol", False)
    return is_plain and not is_special and not kinds.is_library_class(kind)


def class_stand_in(tracer: Tracer, real: type) -> Any:
    if (known := tracer.known(real)) is not None:
        return known.stand_in
    if not _is_copied(real):
        unfollowed.guard_class(tracer, real)
        return real
    bases = tuple(class_stand_in(tracer, base) for base in real.__bases__)
    if bases == real.__bases__ and not issubclass(real, type):
        bases = (_new_base(), *bases)
    metaclass = class_stand_in(tracer, type(real))
    place = tracer.guards.constant(real, real.__name__)
    attributes = _ClassAttributes(tracer, real, place)
    namespace = dict(attributes.unread(), __qualname__=real.__qualname__)
    if isinstance(real, abc.ABCMeta):
        # The copy has caches of its own, and asks the real class about its virtual subclasses.
        namespace["_abc_impl"] = vars(abc.ABCMeta("Empty", (), {}))["_abc_impl"]
        namespace["__subclasshook__"] = lambda other: (
            tracer.is_open and issubclass(tracer.real_class(other), real)
        )
    attributes.copy = type.__new__(metaclass, real.__name__, bases, namespace)
    attributes.initial = dict(vars(attributes.copy))
    return tracer.remember(real, attributes.copy, place)


def follow_class(tracer: Tracer, value: Any, place: Place) -> Any:
    if not issubclass(type(value), type):
        return NotImplemented
    tracer.guards.check(place, "is", value)
    return class_stand_in(tracer, value)


def follow_attributes(tracer: Tracer, real: Any, stand_in: Any, place: Place) -> None:
    """Ties the `__dict__` of a new instance or function to the real one."""
    attributes = vars(real) if type(real) is threading.local else slot_value(real, "__dict__")
    if attributes is ABSENT:
        return
    spell = containers.attribute_speller(place.name)
    if type(real) is threading.local:
        where = tracer.guards.fetch(place, "attribute", "__dict__", place.name)
    else:
        where = tracer.guards.fetch(place, "attributes", None, place.name)
    kind: Any = type(stand_in)
    is_lazy = kind.__getattribute__ is _read_attribute and kinds.native_base(kind) is object
    if is_lazy and tracer.known(attributes) is None:
        shared = containers.lazy_dict(tracer, attributes, where, spell)
        object.__setattr__(stand_in, "__dict__", shared)
    elif tracer.known(attributes) is not None:
        # An object may share its attributes with another, or be a dict of them.
        shared = tracer.follow(attributes, where)
        object.__setattr__(stand_in, "__dict__", shared)
        if (entries := containers.entries_of(shared)) is not None:
            entries.load_all()
    else:
        storage = tracer.remember(attributes, stand_in.__dict__, where)
        entries = containers.Entries(tracer, attributes, storage, where, spell)
        if attributes or type(real) is not types.FunctionType:
            entries.load_all(in_order=False)


def new_instance(tracer: Tracer, real: Any, place: Place) -> tuple[Any, _Slots | None]:
    """An empty stand-in, which is not a tuple."""
    is_namespace = type(real) is types.SimpleNamespace
    kind = _Namespace if is_namespace else class_stand_in(tracer, type(real))
    stand_in = tracer.remember(real, kinds.native_base(kind).__new__(kind), place)
    return stand_in, _Slots(tracer, real, stand_in, place) if kinds.slots_of(kind) else None


def new_tuple(tracer: Tracer, kind: type, items: list[Any]) -> Any:
    if kinds.native_base(kind) is tuple:
        return tuple.__new__(class_stand_in(tracer, kind), items)
    # torch.Size holds nothing but ints, and these may be symbolic.
    return tuple(items) if kind.__name__ == "Size" else kind(items)


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    kind = type(value)
    if isinstance(value, tuple):
        tracer.guards.check(place, "type", kind)
        items = containers.follow_items(tracer, list(tuple.__iter__(value)), place)
        return new_tuple(tracer, kind, items)
    is_followed = kinds.native_base(kind) in kinds.FOLLOWED or kind is threading.local
    # A stand-in must not close what the real object has opened.
    if not is_followed or hasattr(class_stand_in(tracer, kind), "__del__"):
        return NotImplemented
    tracer.guards.check(place, "type", kind)
    stand_in, slots = new_instance(tracer, value, place)
    if (followed := tracer.origin(stand_in)) is not None:
        tracer.instances.append(followed)
    containers.fill(tracer, value, stand_in, place)
    follow_attributes(tracer, value, stand_in, place)
    if slots is not None:
        for name in slots.members:
            slots.set_loaded(name, tracer.follow(slot_value(value, name), slots.place_of(name)))
    return stand_in
