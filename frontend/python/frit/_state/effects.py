"""What a call does once its kernels have run: build the result, and make the assignments."""

from __future__ import annotations

import collections
import functools
import pathlib
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _core, _tracing
from frit._calls.producers import is_frit_tensor_or_stand_in, is_producer
from frit._errors import ArgumentError, TraceError
from frit._state import kinds
from frit._state.guards import Place
from frit._state.libraries import files
from frit._tracing import mirrors
from frit._tracing.symbolic import Scalar, Size

if TYPE_CHECKING:
    from frit._state.tracer import Tracer


@dataclass(frozen=True)
class Write:
    """`apply(the object at place, *operands)`, whose operands are stand-ins or plain values."""

    apply: Callable[..., Any]
    place: Place
    operands: tuple[Any, ...] = ()
    name: str = ""


@dataclass
class Effects:
    """A small program. Each instruction calls a function on earlier values, and gives one more.

    The first values are the leaves that the compiled code gave, the state that the guards reached
    in `registers`, and the constants.
    """

    registers: list[int]
    constants: list[Any]
    # The leaves that carry a number, in a tensor of rank 0.
    floats: list[int]
    instructions: list[tuple[Callable[..., Any], list[int]]]
    result: int
    # The leaves that are copies of views, each with what rebuilds it from a hidden leaf. The
    # hidden leaves come last among those that were assigned.
    views: list[tuple[int, mirrors.Rebuilder]]
    # For `compare`: the positions of those copies among the tensors, and how many are hidden.
    copied_tensors: list[int]
    hidden_tensors: int

    def __call__(
        self, returned: Sequence[Any], assigned: Sequence[Any], state: list[Any], is_outline: bool
    ) -> Any:
        values = [*returned, *assigned, *state, *self.constants]
        for position in () if is_outline else self.floats:
            values[position] = values[position].item()
        if self.views and not is_outline:
            hidden = assigned[-len(self.views) :]
            for (position, rebuild), parts in zip(self.views, hidden, strict=True):
                values[position] = rebuild(values[position], *parts)
        for function, operands in self.instructions:
            values.append(function(*[values[position] for position in operands]))
        return values[self.result]


def _is_mirrored(value: object) -> bool:
    is_array = is_frit_tensor_or_stand_in(value) and not hasattr(type(value), "_frit_is_scalar")
    return is_array and any(mirrors.path_to(each)[1] for each in mirrors.traced_tensors(value))


def _shows_traced(value: object) -> bool:
    """Whether it is text that holds the placeholder of a traced value, in place of its numbers."""
    return isinstance(value, str) and "<traced" in value


def _is_tensor(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufc"
    return is_frit_tensor_or_stand_in(value) or is_producer(value)


def _is_computed_number(value: Any) -> bool:
    """Whether it stands for a Python number, such as `float(x.sum())`."""
    return is_frit_tensor_or_stand_in(value) and value.__class__ in (int, float, complex)


def _is_number(value: Any) -> bool:
    return type(value) in (float, Size) or (type(value) is int and value.bit_length() < 64)


def is_plain_tree(tracer: Tracer, result: Any) -> bool:
    """Whether C++ can build the result by itself: new basic containers, of tensors and numbers."""
    seen = set()
    pending = [result]
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in (list, dict):
            if id(value) in seen or tracer.origin(value) is not None:
                return False
            seen.add(id(value))
        if _is_mirrored(value) or _shows_traced(value) or _is_computed_number(value):
            return False
        if kind is dict and all(type(key) is str for key in value):
            pending += value.values()
        elif kind in (tuple, list):
            pending += value
        elif not (
            value is None
            or kind in (bool, str)
            or _is_number(value)
            or is_frit_tensor_or_stand_in(value)
        ):
            return False
    return True


# A value of the program: one of the builder's lists, and a position in it.
Reference = tuple[list[Any], int]


class Builder:
    """Makes the effects of a trace, from its result and from what its stand-ins now hold."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.returned: list[Any] = []
        self.assigned: list[Any] = []
        self.places: list[Place] = []
        self._constants: list[Any] = []
        self._instructions: list[tuple[Callable[..., Any], list[Reference]]] = []
        self._floats: list[Reference] = []
        # What has been built, by the value's id. The value is held so that its id is not reused.
        self._built: dict[int, tuple[Any, Reference]] = {}
        self._leaves = self.returned
        self._action = "return"

    def add_result(self, result: Any) -> None:
        self._result = self._value(result)

    def add_write(self, write: Write) -> None:
        self._leaves, self._action = self.assigned, f"assign to {write.name}"
        target = _append(self.places, write.place)
        self._call(write.apply, target, *map(self._value, write.operands))

    def finish(self, registers: list[int]) -> Effects:
        shown = self.returned + self.assigned
        views = self._plan_views()
        hidden = (self.returned + self.assigned)[len(shown) :]
        starts, count = {}, 0
        for values in (
            self.returned,
            self.assigned,
            self.places,
            self._constants,
            self._instructions,
        ):
            starts[id(values)], count = count, count + len(values)

        def position(reference: Reference) -> int:
            return starts[id(reference[0])] + reference[1]

        instructions = [
            (each, list(map(position, operands))) for each, operands in self._instructions
        ]
        floats = list(map(position, self._floats))
        return Effects(
            registers,
            self._constants,
            floats,
            instructions,
            position(self._result),
            views,
            copied_tensors=[sum(map(is_frit_tensor_or_stand_in, shown[:at])) for at, _ in views],
            hidden_tensors=len(list(mirrors.traced_tensors(hidden))),
        )

    def _call(self, function: Callable[..., Any], *operands: Reference) -> Reference:
        return _append(self._instructions, (function, list(operands)))

    def _constant(self, value: Any) -> Reference:
        return _append(self._constants, value)

    def _value(self, value: Any) -> Reference:
        is_tensor = _is_tensor(value) and not _is_computed_number(value)
        origin = self.tracer.origin(value)
        # A tensor that is returned is an output even if it is an input, as a saved file needs.
        if origin is not None and not (is_tensor and self._leaves is self.returned):
            if isinstance(origin.real, type | types.ModuleType):
                return self._constant(origin.real)
            return _append(self.places, origin.place)
        # The library of a frit tensor depends on whether it is returned or assigned.
        key = id(value) + (isinstance(value, _core.TensorBase) and self._leaves is self.assigned)
        if key not in self._built:
            self._built[key] = value, self._leaf(value) if is_tensor else self._build(value)
        return self._built[key][1]

    def _leaf(self, value: Any) -> Reference:
        mirrors.load(value)
        return _append(
            self._leaves,
            value if is_frit_tensor_or_stand_in(value) else _tracing.as_stand_in(value),
        )

    def _plan_views(self) -> list[tuple[int, mirrors.Rebuilder]]:
        """Appends a hidden leaf for each mirrored view whose base the caller can reach."""
        paths = {
            position: mirrors.path_to(tensor)
            for position, leaf in enumerate(self.returned + self.assigned)
            if not hasattr(type(leaf), "_frit_is_scalar")
            for tensor in mirrors.traced_tensors(leaf)
        }
        uses = collections.Counter(_core.Trace.memory_of(base) for base, _ in paths.values())
        views = []
        for position, (base, steps) in paths.items():
            if steps and (uses[_core.Trace.memory_of(base)] > 1 or _core.Trace.is_in_input(base)):
                self.assigned.append((base, [step.operands for step in steps]))
                flips = mirrors.flips_after(steps)
                views.append((position, mirrors.Rebuilder([each.view for each in steps], flips)))
        return views

    def _build(self, value: Any) -> Reference:
        kind = type(value)
        if _is_number(value):
            return self._leaf(value)
        if _shows_traced(value):
            raise TraceError(
                f"the function cannot {self._action} the text {value!r:.80}, since the values in "
                "it are not known until the compiled code runs; format them outside"
            )
        if _is_computed_number(value):
            self._floats.append(self._leaf(value))
            return self._floats[-1]
        if kind is Scalar:
            number = _core.tensor_of_number(value)
            self._floats.append(self._leaf(number.to(number.dtype, copy=True)))
            return self._floats[-1]
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._call(np.copy, self._constant(value.copy()))
        if kind is files.WatchedPath:
            return self._constant(pathlib.Path(value))
        if kind is slice:
            return self._call(slice, *map(self._value, (value.start, value.stop, value.step)))
        if kind is types.MethodType:
            return self._call(kind, self._value(value.__func__), self._value(value.__self__))
        if isinstance(value, tuple):
            make = _tuple_maker(self.tracer.real_class(kind))
            return self._call(make, *map(self._value, tuple.__iter__(value)))
        if (real := getattr(value, "__wrapped__", None)) is not None and kind.__module__.startswith(
            "frit._numpy"
        ):
            return self._constant(real)
        if _is_made_outside(value) or kinds.is_constant(value):
            return self._constant(value)
        if kinds.native_base(kind) in kinds.FOLLOWED and _is_made_outside(
            self.tracer.real_class(kind)
        ):
            return self._build_object(value)
        raise ArgumentError(
            f"a compiled function cannot {self._action} a {kind.__name__} that it makes: it can "
            "rebuild tensors, numbers, strings, and containers and plain objects that hold them"
        )

    def _build_object(self, value: Any) -> Reference:
        """The object is made empty and then filled, since it may hold itself."""
        kind = self.tracer.real_class(type(value))
        native = kinds.native_base(kind)
        made = self._call(functools.partial(native.__new__, kind))
        self._built[id(value)] = value, made

        def apply(function: Callable[..., Any], *operands: Any) -> None:
            self._call(function, made, *map(self._value, operands))

        if native is collections.defaultdict:
            apply(object.__setattr__, "default_factory", value.default_factory)
        if native is collections.deque:
            apply(native.__init__, (), value.maxlen)
        if native in kinds.MAPPINGS:
            for key, item in native.items(value):
                apply(native.__setitem__, key, item)
        elif native in (set, *kinds.SEQUENCES):
            for item in native.__iter__(value):
                apply(set.add if native is set else native.append, item)
        attributes = (
            dict(getattr(value, "__dict__", {}))
            if kind is not native or kind is types.SimpleNamespace
            else {}
        )
        for name in kinds.slots_of(kind):
            if hasattr(value, name):
                apply(object.__setattr__, name, getattr(value, name))
        for name, attribute in attributes.items():
            apply(_set_attribute, name, attribute)
        return made


def _append(values: list[Any], value: Any) -> Reference:
    values.append(value)
    return values, len(values) - 1


def _set_attribute(instance: Any, name: str, value: Any) -> None:
    vars(instance)[name] = value


def _tuple_maker(kind: Any) -> Callable[..., Any]:
    if kinds.native_base(kind) is tuple:
        return lambda *items: tuple.__new__(kind, items)
    return lambda *items: kind(items)


def _is_made_outside(value: object) -> bool:
    """Whether it is a class or a function that holds nothing of the trace."""
    if isinstance(value, types.FunctionType):
        return type(value.__globals__) is dict and (
            kinds.is_library(value.__globals__) or not value.__closure__
        )
    if not isinstance(value, type):
        return False
    members = [member for base in value.__mro__ for member in vars(base).values()]
    return all(
        type(each.__globals__) is dict for each in members if isinstance(each, types.FunctionType)
    )
