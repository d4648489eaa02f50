"""The library's op table, and how Python's arguments are matched to its rows."""

import functools
from collections import namedtuple
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frit import _core
from frit._calls.producers import is_frit_tensor_or_stand_in, is_producer, is_stand_in
from frit._dtypes import as_dtype, is_dtype
from frit._errors import ArgumentError
from frit._tracing import mirrors
from frit._tracing.symbolic import Size

# `Tensor.with_names` takes its names one by one, unlike the row.
_INTERNAL = (
    *("number", "as_number", "with_names", "bitcast", "require", "reverse"),
    *("bind_size", "masked_select_static"),
)
# PyTorch gives the values alone unless more is asked for.
_UNWRAPPED = ("unique", "unique_consecutive")
_LIST_KINDS = ("int[]", "axis[]")
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def is_integer(value: object) -> bool:
    return isinstance(value, int | Size | np.integer) and not isinstance(value, bool)


def is_tensor(value: object) -> bool:
    return is_producer(value) or is_stand_in(value)


@dataclass(frozen=True)
class Parameter:
    name: str
    # The type as a schema spells it, without the "?".
    kind: str
    accepts_none: bool
    keyword_only: bool
    # The default value, or `...` if there is none.
    default: Any

    def suits(self, value: object) -> bool:
        """Tells overloads apart. The library checks the one that is chosen."""
        if value is None:
            return self.accepts_none
        is_list = isinstance(value, list | tuple)
        match self.kind:
            case "Tensor":
                return is_tensor(value)
            case "int" | "axis":
                return is_integer(value) or (self.kind == "axis" and isinstance(value, str))
            case "int[]" | "axis[]":
                is_name = self.kind == "axis[]" and isinstance(value, str)
                return is_list or is_integer(value) or is_name
            case "Tensor[]":
                return is_list
            case "float" | "literal":
                return not (is_list or is_tensor(value) or isinstance(value, str))
            case "bool":
                return isinstance(value, bool | np.bool_)
            case "dtype":
                return is_dtype(value)
        return not is_list

    def convert(self, value: Any) -> Any:
        return as_dtype(value).value if self.kind == "dtype" and value is not None else value


@dataclass(frozen=True)
class Overload:
    # "max.dim" is an overload of "max".
    row: str
    parameters: tuple[Parameter, ...]
    result_names: tuple[str, ...]
    returns_list: bool
    has_in_place_form: bool
    writes: bool

    @functools.cached_property
    def name(self) -> str:
        return self.row.partition(".")[0]

    @functools.cached_property
    def positional(self) -> tuple[Parameter, ...]:
        return tuple(each for each in self.parameters if not each.keyword_only)

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        return [each.name for each in self.parameters]

    @functools.cached_property
    def required_positions(self) -> list[int]:
        return [position for position, each in enumerate(self.parameters) if each.default is ...]

    @functools.cached_property
    def is_method(self) -> bool:
        has_input = bool(self.parameters) and self.parameters[0].name == "input"
        return has_input and not self.row.startswith(("linalg_", "fft_"))

    @functools.cached_property
    def gathers_integers(self) -> bool:
        """Whether the list may be spread out, as in `x.view(2, 3)` and `zeros(2, 3)`."""
        rest = self.positional[1:] if self.is_method else self.positional
        return len(rest) == 1 and rest[0].kind in _LIST_KINDS

    @property
    def gives_one_new_tensor(self) -> bool:
        return not (self.writes or self.returns_list or self.result_names)

    @functools.cached_property
    def result_class(self) -> Any:
        return namedtuple(self.name, self.result_names, module="frit")

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The value of each parameter, or `...` for one that takes its default."""
        count = len(self.positional)
        if len(args) > count:
            if not self.gathers_integers:
                raise ArgumentError(
                    f"{self.name}: takes at most {count} positional arguments, got {len(args)}"
                )
            args = [*args[: count - 1], args[count - 1 :]]
        values = [*args, *[...] * (len(self.parameters) - len(args))]
        names = self.parameter_names
        for keyword, value in kwargs.items():
            name = keyword if keyword in names else _NUMPY_KEYWORDS.get(keyword)
            if name is None or name not in names:
                raise ArgumentError(f"{self.name}: has no parameter named '{keyword}'")
            if values[names.index(name)] is not ...:
                raise ArgumentError(f"{self.name}: got two values for {name}")
            values[names.index(name)] = value
        for position in self.required_positions:
            if values[position] is ...:
                raise ArgumentError(f"{self.name}: {names[position]} is missing")
        return values

    def suits(self, values: list[Any]) -> bool:
        pairs = zip(self.parameters, values, strict=True)
        return all(value is ... or parameter.suits(value) for parameter, value in pairs)

    def completed(self, values: list[Any]) -> list[Any]:
        """What `bind` gave, with defaults filled in and in the form that the library takes."""
        pairs = zip(self.parameters, values, strict=True)
        return [each.default if value is ... else each.convert(value) for each, value in pairs]

    def call(self, values: list[Any], in_place: bool) -> Any:
        values = self.completed(values)
        mirrors.load(values)
        if in_place:
            if not is_tensor(values[0]):
                raise ArgumentError(f"{self.name}_: cannot write to {type(values[0]).__name__}")
            _core.call_in_place(self.row, values)
        elif mirrors.may_be_viewed(self.row, values):
            results = _core.call_with_exact_layouts(self.row, values)
        else:
            results = _core.call(self.row, values)
        if in_place or self.writes:
            mirrors.store(values[0])
            return _core.as_tensor(values[0]) if _is_foreign_in_body(values[0]) else values[0]
        if self.result_names:
            return self.result_class(*results)
        is_single = not self.returns_list or (len(results) == 1 and self.row in _UNWRAPPED)
        return results[0] if is_single else tuple(results)

    def __str__(self) -> str:
        parameters = ", ".join(f"{each.kind} {each.name}" for each in self.parameters)
        return f"{self.name}({parameters})"


def _is_foreign_in_body(value: object) -> bool:
    return not is_frit_tensor_or_stand_in(value) and _core.is_in_body()


def _read_table() -> dict[str, list[Overload]]:
    table: dict[str, list[Overload]] = {}
    for row, given, result_names, returns_list, has_in_place_form, writes in _core.op_rows():
        if row.startswith("prim.") or row in _INTERNAL:
            continue
        parameters = tuple(
            Parameter(name, kind.rstrip("?"), kind.endswith("?"), keyword_only, default)
            for name, kind, keyword_only, default in given
        )
        overload = Overload(
            row, parameters, tuple(result_names), returns_list, has_in_place_form, writes
        )
        table.setdefault(overload.name, []).append(overload)
    return table


OVERLOADS = _read_table()


def call(name: str, args: Sequence[Any], kwargs: dict[str, Any], in_place: bool = False) -> Any:
    """Calls the first overload that the arguments suit."""
    overloads = OVERLOADS[name]
    if len(overloads) == 1:
        return overloads[0].call(overloads[0].bind(args, kwargs), in_place)
    for overload in overloads:
        try:
            values = overload.bind(args, kwargs)
        except ArgumentError:
            continue
        if overload.suits(values) and (overload.has_in_place_form or not in_place):
            return overload.call(values, in_place)
    given = [type(value).__name__ for value in args]
    given += [f"{keyword}={type(value).__name__}" for keyword, value in kwargs.items()]
    forms = " or ".join(map(str, overloads))
    raise ArgumentError(f"{name}: got ({', '.join(given)}), but expected {forms}")
