"""Stand-ins for dicts, lists, tuples, sets and deques.

A dict is filled key by key, so that a call is guarded only on the items that the function reads.
So is a list that is long or that grows: appending to one reads nothing of it.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from frit._state import kinds
from frit._state.effects import Write
from frit._state.guards import Place
from frit._state.kinds import ABSENT

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# A longer sequence is data. Its numbers are constants, since inputs would be slow to compile.
LONGEST_SHORT = 64
# Guards remember the positions of keys in dicts up to this size. Past it, that saves no time.
_MOST_HINTED_KEYS = 2048

# A lazy container holds this until it is whole. C code that reads its storage directly then fails,
# or asks for the items, where it would have taken it for empty.
_UNREAD = object()

Speller = Callable[[Any], str]


def item_speller(name: str) -> Speller:
    return lambda key: f"{name}[{repr(key) if is_plain_key(key) else type(key).__name__}]"


def is_plain_key(key: Any) -> bool:
    """Whether a key's `repr` is safe to show. A tensor's, say, may be long and may run any code."""
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return isinstance(key, str | int | float) or kinds.is_constant(key)


def attribute_speller(name: str) -> Speller:
    return lambda key: f"{name}.{key}"


class Entries:
    """Fills `storage`, a dict that stands for `real`, as its keys are read."""

    def __init__(self, tracer: Tracer, real: Any, storage: Any, place: Place, spell: Speller):
        self.tracer, self.real, self.storage, self.place = tracer, real, storage, place
        self.spell = spell
        self.native = kinds.native_base(type(storage))
        # What each key held when it was read.
        self.loaded: dict[Any, Any] = {}
        self.is_whole = False
        self._positions: dict[Any, tuple[Any, int]] | None = None
        tracer.holders.append(self)

    def load(self, key: Any) -> None:
        is_held = self.is_whole or key in self.loaded or dict.__contains__(self.storage, key)
        if self.tracer.is_open and not is_held:
            self.set_loaded(key, self._read(key, self.tracer.real_key(key)))

    def set_loaded(self, key: Any, stand_in: Any) -> None:
        self.loaded[key] = stand_in
        if stand_in is not ABSENT:
            self.native.__setitem__(self.storage, key, stand_in)

    def load_all(self, *, in_order: bool = True) -> None:
        """Without `in_order`, calls are guarded on which keys there are, and not on their order."""
        if self.is_whole:
            return
        guards = self.tracer.guards
        real_keys = tuple(self.native.keys(self.real))
        held = self._held()
        if real_keys and (in_order or held.keys() - self.loaded.keys()):
            keys = guards.fetch(self.place, "call", tuple, f"the keys of {self.place.name}")
            guards.check(keys, "equal", real_keys)
        else:
            self._guard_length()
        earlier, self.loaded, self.is_whole = self.loaded, {}, True
        self.native.clear(self.storage)
        for real_key in real_keys:
            key = self._key_for(real_key)
            if key not in earlier and key not in held:
                earlier[key] = held[key] = self._read(key, real_key)
            # A key that was assigned without being read has no old value, so it counts as changed.
            self.loaded[key] = earlier.get(key, object())
            if key in held:
                self.native.__setitem__(self.storage, key, held.pop(key))
        for key, value in held.items():
            self.native.__setitem__(self.storage, key, value)

    def length(self) -> int:
        if not self.tracer.is_open:
            return dict.__len__(self.storage)  # A traceback looks at its frames' globals.
        if self.is_whole or any(True for _ in self.writes()):
            self.load_all()
            return dict.__len__(self.storage)
        self._guard_length()
        return dict.__len__(self.real)

    def writes(self) -> Iterator[Write]:
        held = self._held()
        loaded = {key: value for key, value in self.loaded.items() if value is not ABSENT}
        kept = [key for key in loaded if key in held]
        if self.is_whole and list(held)[: len(kept)] != kept:
            yield Write(self.native.clear, self.place)
            loaded = {}
        for key in [key for key in loaded if key not in held]:
            yield Write(self.native.__delitem__, self.place, (key,))
        for key, value in held.items():
            if loaded.get(key, ABSENT) is not value and key != "__warningregistry__":
                yield Write(self.native.__setitem__, self.place, (key, value), self.spell(key))

    def _held(self) -> dict[Any, Any]:
        return {key: value for key, value in self.native.items(self.storage) if key is not _UNREAD}

    def _guard_length(self) -> None:
        named = Place(self.place.register, f"the length of {self.place.name}")
        self.tracer.guards.check(named, "length", dict.__len__(self.real))

    def _key_for(self, real_key: Any) -> Any:
        if type(real_key) is tuple:
            return tuple(map(self._key_for, real_key))
        if is_plain_key(real_key):
            return real_key
        return self.tracer.follow_constant(real_key, f"a key of {self.place.name}")

    def _read(self, key: Any, real_key: Any) -> Any:
        if self._positions is None:
            keys = dict.keys(self.real) if dict.__len__(self.real) <= _MOST_HINTED_KEYS else ()
            self._positions = {each: (each, position) for position, each in enumerate(keys)}
        real_key, position = self._positions.get(real_key, (real_key, -1))
        name = self.spell(real_key)
        place = self.tracer.guards.fetch(self.place, "item", real_key, name, position)
        if self.place.kind == "globals of":
            place = Place(place.register, name, "global")
        return self.tracer.follow(dict.get(self.real, real_key, ABSENT), place)


class Items:
    """Fills `storage`, a list or a deque that stands for `real`.

    Until it is whole, the storage holds only what the function has appended.
    """

    def __init__(self, tracer: Tracer, real: Any, storage: Any, place: Place) -> None:
        self.tracer, self.real, self.storage, self.place = tracer, real, storage, place
        self.native = kinds.native_base(type(storage))
        self.loaded: list[Any] = []
        self.is_whole = False
        self._picked: dict[int, Any] = {}
        tracer.holders.append(self)

    def set_loaded(self, items: list[Any]) -> None:
        appended = self._held()
        self.loaded, self.is_whole = items, True
        self.native.clear(self.storage)
        self.native.extend(self.storage, items + appended)

    def load_all(self) -> None:
        if not self.is_whole:
            place = self.place
            if self.native is not list:
                place = self.tracer.guards.fetch(place, "call", _items_of_deque, place.name)
            self.set_loaded(follow_items(self.tracer, list(self.native.__iter__(self.real)), place))

    def pick(self, index: Any) -> Any:
        """The item at an integer index, if that needs no other item. Otherwise ABSENT."""
        if self.is_whole or self.native is not list or not isinstance(index, int):
            return ABSENT
        index, appended = operator.index(index), len(self._held())
        if -appended <= index < 0:
            return list.__getitem__(self.storage, index)
        index += appended if index < 0 else 0
        if not -len(self.real) <= index < len(self.real):
            return ABSENT
        if index not in self._picked:
            name = f"{self.place.name}[{index}]"
            place = self.tracer.guards.fetch(self.place, "index", None, name, index)
            self._picked[index] = self.tracer.follow(self.real[index], place)
        return self._picked[index]

    def pick_last(self, index: slice) -> Any:
        """The items of a slice such as `[-5:]`, if that needs no others. Otherwise ABSENT."""
        is_tail = index.stop is None and index.step is None
        if not (is_tail and type(index.start) is int and -LONGEST_SHORT <= index.start < 0):
            return ABSENT
        items = [self.pick(position) for position in range(index.start, 0)]
        return ABSENT if any(item is ABSENT for item in items) else items

    def length(self) -> Any:
        """The length. That of a list may be symbolic, and loads none of its items."""
        if self.is_whole or self.native is not list:
            return len(self.storage)
        place = self.tracer.guards.fetch(self.place, "call", len, f"len({self.place.name})")
        return self.tracer.follow(len(self.real), place) + len(self._held())

    def _held(self) -> list[Any]:
        return [item for item in self.native.__iter__(self.storage) if item is not _UNREAD]

    def is_empty(self) -> bool:
        if (held := self._held()) or self.is_whole:
            return not held
        place = self.tracer.guards.fetch(
            self.place, "call", bool, f"whether {self.place.name} is empty"
        )
        return not self.tracer.follow(bool(self.real), place)

    def writes(self) -> Iterator[Write]:
        held = self._held()
        kept = len(self.loaded)
        if len(held) < kept or not all(map(operator.is_, held, self.loaded)):
            yield Write(self.native.clear, self.place)
            kept = 0
        for item in held[kept:]:
            yield Write(self.native.append, self.place, (item,), f"an item of {self.place.name}")


class Members:
    """Fills a set, whose members a call compares with those that the trace saw."""

    def __init__(self, tracer: Tracer, real: Any, storage: Any, place: Place) -> None:
        self.tracer, self.real, self.storage, self.place = tracer, real, storage, place
        members = tracer.guards.fetch(place, "call", frozenset, place.name)
        tracer.guards.check(members, "equal", frozenset(real))
        for member in real:
            is_plain = isinstance(member, int | float | tuple) or kinds.is_constant(member)
            set.add(storage, member if is_plain else tracer.follow_constant(member, place.name))
        self.loaded = set(set.__iter__(storage))
        tracer.holders.append(self)

    def writes(self) -> Iterator[Write]:
        held = set(set.__iter__(self.storage))
        for member in self.loaded - held:
            yield Write(set.remove, self.place, (member,))
        for member in held - self.loaded:
            yield Write(set.add, self.place, (member,), f"a member of {self.place.name}")


def _items_of_deque(deque: Any) -> tuple[Any, ...]:
    return tuple(collections.deque.__iter__(deque))


def follow_items(tracer: Tracer, real_items: list[Any], place: Place) -> list[Any]:
    """The place holds a list or a tuple."""
    guards = tracer.guards
    guards.check(Place(place.register, f"the length of {place.name}"), "length", len(real_items))
    return [
        tracer.follow(
            item,
            guards.fetch(place, "index", None, f"{place.name}[{index}]", index),
            fixed_numbers=len(real_items) > LONGEST_SHORT,
        )
        for index, item in enumerate(real_items)
    ]


# The methods that need all the items. A type has only some of them.
_WHOLE = """__add__ __contains__ __copy__ __delitem__ __eq__ __ge__ __getitem__ __gt__ __imul__
    __ior__ __iter__ __le__ __len__ __lt__ __mul__ __ne__ __or__ __repr__ __reversed__ __rmul__
    __ror__ __setitem__ appendleft clear copy count extendleft index insert items keys move_to_end
    pop popitem popleft remove reverse rotate sort values"""


def loading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def loading(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for container in (self, *args):
            if isinstance(container, _Lazy) and container._filler is not None:
                container._filler.load_all()
        return method(self, *args, **kwargs)

    return loading


def _loading_key(method: Callable[..., Any]) -> Callable[..., Any]:
    def loading(self: Any, key: Any, /, *args: Any) -> Any:
        if self._filler is not None:
            self._filler.load(key)
        return method(self, key, *args)

    return loading


class _Lazy:
    """A container that is filled as it is read. A copy of one is filled already."""

    _filler: Any = None
    _plain: Any

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._plain

    def __reduce_ex__(self, _protocol: Any) -> Any:
        """Makes `copy` give a plain container."""
        if isinstance(self, dict):
            factory = (self.default_factory,) if isinstance(self, collections.defaultdict) else ()
            return self._plain, factory, None, None, iter(self.items())
        limit = ((), self.maxlen) if isinstance(self, collections.deque) else ()
        return self._plain, limit, None, iter(self)  # type: ignore[call-overload]


def _dict_length(self: Any) -> int:
    return dict.__len__(self) if self._filler is None else int(self._filler.length())


def _item_at(self: Any, index: Any) -> Any:
    item = ABSENT
    if (filler := self._filler) is not None:
        item = filler.pick_last(index) if type(index) is slice else filler.pick(index)
    return loading_all(self._plain.__getitem__)(self, index) if item is ABSENT else item


def _has_items(self: Any) -> bool:
    return len(self) > 0 if self._filler is None else not self._filler.is_empty()


@functools.cache
def _lazy_class(plain: Any) -> Any:
    methods = {
        name: loading_all(getattr(plain, name)) for name in _WHOLE.split() if hasattr(plain, name)
    }
    if plain in kinds.MAPPINGS:
        del methods["__setitem__"]
        for name in ("__contains__", "__getitem__", "get", "setdefault"):
            methods[name] = _loading_key(getattr(plain, name))
        methods["__len__"] = _dict_length
    else:
        # `[1] + lazy` would otherwise read the storage directly.
        methods |= {"__radd__": loading_all(lambda _self, _other: NotImplemented)}
        methods |= {"__getitem__": _item_at, "__bool__": _has_items}
    return type(plain.__name__, (_Lazy, plain), {**methods, "_plain": plain})


def length_of(value: Any) -> Any:
    """`len`, which may give a symbolic integer."""
    filler = value._filler if issubclass(type(value), _Lazy) else None
    return filler.length() if isinstance(filler, Items) else len(value)


def plain_type(kind: Any) -> Any:
    """The built-in type that a lazy stand-in passes for."""
    is_lazy = kind.__module__.startswith(__package__) and hasattr(kind, "_plain")
    return kind._plain if is_lazy else kind


def _fill_lazily(stand_in: Any, filler: Entries | Items) -> None:
    if isinstance(filler, Entries):
        stand_in[_UNREAD] = None
    else:
        stand_in.append(_UNREAD)
    stand_in._filler = filler


def lazy_dict(tracer: Tracer, real: Any, place: Place, spell: Speller) -> Any:
    """The caller has made sure that the place holds a dict."""
    stand_in = _lazy_class(dict)()
    _fill_lazily(stand_in, Entries(tracer, real, stand_in, place, spell))
    return tracer.remember(real, stand_in, place)


def entries_of(attributes: Any) -> Entries | None:
    return attributes._filler if issubclass(type(attributes), _Lazy) else None


def fill(tracer: Tracer, real: Any, stand_in: Any, place: Place, *, lazily: bool = False) -> None:
    """Gives a new container, of a built-in type or a subclass, the contents of `real`."""
    guards = tracer.guards
    filler: Entries | Items
    if isinstance(real, collections.defaultdict):
        where = guards.fetch(place, "attribute", "default_factory", place.name)
        stand_in.default_factory = tracer.follow(real.default_factory, where)
    if isinstance(real, collections.deque):
        guards.check(guards.fetch(place, "attribute", "maxlen", place.name), "equal", real.maxlen)
        collections.deque.__init__(stand_in, (), real.maxlen)
    if isinstance(real, dict):
        filler = Entries(tracer, real, stand_in, place, item_speller(place.name))
    elif isinstance(real, kinds.SEQUENCES):
        filler = Items(tracer, real, stand_in, place)
    else:
        if isinstance(real, set):
            Members(tracer, real, stand_in, place)
        return
    if lazily:
        _fill_lazily(stand_in, filler)
    else:
        filler.load_all()


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    kind: Any = type(value)
    if kind not in (tuple, set, *kinds.MAPPINGS, *kinds.SEQUENCES):
        return NotImplemented
    tracer.guards.check(place, "type", kind)
    if kind is tuple:
        return tuple(follow_items(tracer, list(value), place))
    lazily = kind in kinds.MAPPINGS
    if kind in kinds.SEQUENCES:
        # A plain list is better where it will do, since C code reads a subclass's storage directly.
        earlier = tracer.history.lengths.setdefault(place.name, len(value))
        lazily = len(value) > LONGEST_SHORT or len(value) != earlier
        tracer.history.lengths[place.name] = -1 if lazily else earlier
    stand_in = tracer.remember(value, (_lazy_class(kind) if lazily else kind)(), place)
    fill(tracer, value, stand_in, place, lazily=lazily)
    return stand_in
