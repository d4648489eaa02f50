"""Gives each value that a traced function reaches its stand-in, and records how it was reached."""

from __future__ import annotations

import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from frit import _core, _tracing
from frit._calls.producers import is_producer
from frit._errors import Error, TraceError
from frit._state import containers, functions, kinds, objects, references, unfollowed
from frit._state.effects import Write
from frit._state.guards import Guards, Place
from frit._state.kinds import ABSENT
from frit._state.libraries import draws, outside
from frit._tracing import symbolic


@dataclass
class History:
    """What the earlier traces of a function have learned."""

    # The lengths of lists, by name. One that changes is followed only as far as it is read.
    lengths: dict[str, int] = field(default_factory=dict)
    uses_frit_methods: bool = False
    tests_identity: bool = False


@dataclass
class Followed:
    real: Any
    stand_in: Any
    place: Place


class Holder(Protocol):
    """The part of a stand-in that the function may assign to."""

    real: Any
    place: Place

    def writes(self) -> Iterator[Write]: ...


class Tracer:
    def __init__(self, trace: _core.Trace, root_count: int, history: History) -> None:
        self.trace = trace
        self.history = history
        self.guards = Guards(root_count)
        self.holders: list[Holder] = []
        # The instances of the user's classes, which a function may tell apart with `is`.
        self.instances: list[Followed] = []
        # The tensors among the state, by their positions among the call's tensors.
        self.tensors: dict[int, Followed] = {}
        # The classes and code that run as they are, and whose state has its guards.
        self.guarded: set[type | types.CodeType] = set()
        # Whether some code that the trace reached may ask if two tensors are one object.
        self.tests_identity = False
        self.draws = draws.Draws(self)
        self.outside = outside.Outside(self)
        self._by_real: dict[int, Followed] = {}
        self._by_stand_in: dict[int, Followed] = {}
        self._input_names: set[str] = set()

    def close(self) -> None:
        """Lets go of the user's objects, since stand-ins may outlive the trace in cycles."""
        for holder in self.holders:
            holder.real = None
        vars(self).clear()

    @property
    def is_open(self) -> bool:
        return bool(vars(self))

    def __getattr__(self, name: str) -> Any:
        raise TraceError("a traced object was used after its trace; return or assign it instead")

    def remember(self, real: Any, stand_in: Any, place: Place) -> Any:
        followed = Followed(real, stand_in, place)
        self._by_real.setdefault(id(real), followed)
        self._by_stand_in[id(stand_in)] = followed
        return stand_in

    def remember_origin(self, real: Any, stand_in: Any, place: Place) -> Any:
        """As `remember`, but the value gets another stand-in if it is reached another way."""
        self._by_stand_in[id(stand_in)] = Followed(real, stand_in, place)
        return stand_in

    def known(self, real: Any) -> Followed | None:
        return self._by_real.get(id(real))

    def origin(self, stand_in: Any) -> Followed | None:
        return self._by_stand_in.get(id(stand_in))

    def all_followed(self) -> list[Followed]:
        return list(self._by_stand_in.values())

    def real_class(self, kind: type) -> Any:
        origin = self.origin(kind)
        return containers.plain_type(kind) if origin is None else origin.real

    def real_key(self, key: Any) -> Any:
        """What a key that the function computed is in a real dict. The code is tied to that."""
        if type(key) is tuple:
            return tuple(map(self.real_key, key))
        if getattr(type(key), "_frit_is_scalar", False):
            return key.dtype.type(key.item())
        if (origin := self.origin(key)) is None:
            return symbolic.value_of(key)
        self.guards.check(origin.place, "is", origin.real)
        return origin.real

    def follow_constant(self, value: Any, name: str) -> Any:
        """Follows a value that is the same object on every call, so that no call looks it up."""
        return self.follow(value, self.guards.constant(value, name))

    def follow(self, value: Any, place: Place, *, fixed_numbers: bool = False) -> Any:
        """The stand-in for the value at a place. Calls are guarded on whatever it shows."""
        if value is ABSENT:
            self.guards.check(place, "absent")
            return ABSENT
        if not fixed_numbers and (number := self._follow_number(value, place)) is not None:
            return number
        if (known := self.known(value)) is not None:
            if isinstance(value, type | types.ModuleType):
                self.guards.check(place, "is", value)
            else:
                self.guards.check(place, "same", known.place.register)
            return known.stand_in
        for follow in _FOLLOWERS:
            if (stand_in := follow(self, value, place)) is not NotImplemented:
                return stand_in
        self.guards.check(place, "type", type(value))
        return self.remember(value, unfollowed.stand_in(value, place.name), place)

    def add_tensor(self, value: Any, library: str, place: Place) -> tuple[Any, int]:
        with _tracing.untraced():
            tensor, position = self.trace.add_tensor(place.title, self._input_name(place), value)
        self.guards.check(place, "tensor", type(value))
        return _tracing.stand_in(tensor, library), position

    def add_number(self, value: Any, check: str, place: Place) -> tuple[Any, int]:
        self.guards.check(place, check, type(value))
        return self.trace.add_number(place.title, self._input_name(place), value)

    def _input_name(self, place: Place) -> str:
        name = place.name
        while name in self._input_names:
            name += "'"
        self._input_names.add(name)
        return name

    def _follow_number(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if kind is float:
            return self.add_number(value, "real", place)[0]
        if kind is int and value.bit_length() < 64:
            return self.add_number(value, "integer", place)[0]
        if issubclass(kind, np.generic) and value.dtype.char in "?bhilqBHIefd":
            number = self.add_number(value, "numpy_scalar", place)[0]
            return _tracing.typed_number(number, value.dtype.char)
        return None


def _follow_tensor(tracer: Tracer, value: Any, place: Place) -> Any:
    if not is_producer(value):
        return NotImplemented
    try:
        _, library = _tracing.real_tensor(value)
        _tracing.refuse_subclass(value)
    except Error as error:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return _follow_untraceable_array(tracer, value, place)
        tracer.guards.check(tracer.guards.fetch(place, "call", id, place.name), "equal", id(value))
        return tracer.remember(value, unfollowed.stand_in(value, place.name, error), place)
    stand_in, position = tracer.add_tensor(value, library, place)
    tracer.tensors[position] = Followed(value, stand_in, place)
    if library == "torch":
        _follow_gradient(tracer, value, stand_in, place)
    return tracer.remember(value, stand_in, place)


def _follow_gradient(tracer: Tracer, value: Any, stand_in: Any, place: Place) -> None:
    with _tracing.untraced():
        requires_grad = value.requires_grad
    flag = tracer.guards.fetch(place, "attribute", "requires_grad", f"{place.name}.requires_grad")
    tracer.guards.check(flag, "is", requires_grad)
    if requires_grad:
        _tracing.adapter("torch").require_gradient(stand_in, place.name)


def _follow_untraceable_array(tracer: Tracer, value: Any, place: Place) -> Any:
    """Strings, dates and records stay NumPy's, and the code is tied to their values."""
    unfollowed.guard_contents(tracer, value, place)
    copy = value.copy()
    copy.flags.writeable = False
    return tracer.remember(value, copy, place)


def _follow_constant(tracer: Tracer, value: Any, place: Place) -> Any:
    if not kinds.is_constant(value) and not isinstance(value, _model_class()):
        return NotImplemented
    tracer.guards.check(place, "equal", value)
    unfollowed.guard_constant(tracer, value, place)
    return value


def _model_class() -> type:
    kind: type = sys.modules["frit._models.model"].Model
    return kind


# Tried in order. Each gives NotImplemented for a value that is not of its kind.
_FOLLOWERS = (
    _follow_tensor,
    references.follow,
    outside.follow,
    functions.follow,
    objects.follow_class,
    _follow_constant,
    containers.follow,
    objects.follow,
)
