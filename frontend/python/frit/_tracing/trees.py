"""Splits the arguments and results that are not tensors, numbers or the basic containers.

A value becomes a node, to which compiled code is tied, and children, which are flattened in turn.
"""

import dataclasses
import enum
import struct
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frit._dtypes import is_dtype
from frit._errors import ArgumentError


@dataclass(frozen=True)
class _Constant:
    value: Any = field(compare=False)
    key: object

    def join(self, _children: list[Any]) -> Any:
        return self.value

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class _Sequence:
    kind: Any

    def join(self, children: list[Any]) -> Any:
        return self.kind(*children) if hasattr(self.kind, "_fields") else self.kind(children)


@dataclass(frozen=True)
class _Mapping:
    kind: Any
    keys: tuple[_Constant, ...]
    default_factory: Any

    def join(self, children: list[Any]) -> Any:
        mapping = self.kind(self.default_factory) if self.kind is defaultdict else self.kind()
        mapping.update(zip((key.value for key in self.keys), children, strict=True))
        return mapping


@dataclass(frozen=True)
class _Record:
    kind: type
    names: tuple[str, ...]

    def join(self, children: list[Any]) -> Any:
        record: Any = object.__new__(self.kind)
        for name, child in zip(self.names, children, strict=True):
            object.__setattr__(record, name, child)
        return record


@dataclass(frozen=True)
class _Slice:
    def join(self, children: list[Any]) -> slice:
        return slice(*children)


def _constant(value: Any) -> _Constant:
    if isinstance(value, np.number):
        return _Constant(value, (type(value), value.tobytes()))
    if isinstance(value, complex):
        return _Constant(value, struct.pack("dd", value.real, value.imag))
    return _Constant(value, (type(value), value))


def is_plain(value: object) -> bool:
    plain = enum.Enum | str | bytes | int | complex | np.number | range | type
    return isinstance(value, plain) or value is ... or is_dtype(value)


def field_names(record: Any) -> tuple[str, ...]:
    declared = [each.name for each in dataclasses.fields(record) if hasattr(record, each.name)]
    return tuple(dict.fromkeys([*declared, *getattr(record, "__dict__", ())]))


def split(value: Any) -> tuple[Hashable, tuple[Any, ...]]:
    kind = type(value)
    if isinstance(value, tuple):
        # torch.Size holds nothing but ints, and these may turn symbolic.
        return _Sequence(tuple if kind.__name__ == "Size" else kind), tuple(value)
    if kind in (dict, OrderedDict, defaultdict):
        factory = getattr(value, "default_factory", None)
        return _Mapping(kind, tuple(map(_constant, value)), factory), tuple(value.values())
    if dataclasses.is_dataclass(kind):
        names = field_names(value)
        return _Record(kind, names), tuple(getattr(value, name) for name in names)
    if kind is slice:
        return _Slice(), (value.start, value.stop, value.step)
    if not is_plain(value):
        raise ArgumentError(
            f"a compiled function cannot return a {kind.__name__}: return tensors, numbers, "
            "strings, and tuples, lists, dicts or dataclasses of them"
        )
    return _constant(value), ()
