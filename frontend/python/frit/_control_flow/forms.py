"""The containers, dtypes and shapes that a carry keeps, or that both branches give."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from frit import _dtypes
from frit._errors import ArgumentError, DTypeError, ShapeError
from frit._tracing import nesting
from frit._tracing.nesting import Kind


@dataclass(frozen=True)
class Words:
    """How an error tells two values apart, as in "carry[1] is f32[3] before the body"."""

    function: str
    name: str = "carry"
    in_first: str = "before the body"
    in_second: str = "after it"


BRANCHES = Words("cond", "the result", "in if_true", "in if_false")
OUTPUTS = Words("scan", "y", "in one iteration", "in another")


def _category(dtype: _dtypes.dtype) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int("int" in dtype.name)


@dataclass(frozen=True)
class LeafType:
    kind: Kind
    dtype: _dtypes.dtype
    shape: tuple[Any, ...]

    @staticmethod
    def of(leaf: Any) -> LeafType:
        kind = nesting.kind_of(leaf)
        assert kind is not None
        # The shape of a stand-in for a torch tensor holds PyTorch's symbolic integers.
        shape = getattr(getattr(leaf, "_traced", leaf), "shape", ()) if kind else ()
        return LeafType(kind, nesting.dtype_of(leaf), tuple(shape))

    def joined(self, other: LeafType) -> LeafType | None:
        """The type that holds both, if any. A Python number takes the dtype of a tensor."""
        if self.shape != other.shape:
            return None
        for number, wider in ((other, self), (self, other)):
            if number.kind is Kind.NUMBER and _category(number.dtype) <= _category(wider.dtype):
                return wider
        if self.dtype is not other.dtype:
            return None
        return self if self.kind >= other.kind else other

    def __str__(self) -> str:
        name = self.dtype.name
        for word in ("uint", "int", "float", "complex"):
            name = name.replace(word, word[0])
        return f"{name}[{', '.join(map(str, self.shape))}]"


class Form:
    """A structure, and a type for each of its leaves."""

    def __init__(self, words: Words, value: Any) -> None:
        self.words = words
        self.first_leaves, self.structure = nesting.split(value)
        self.types = list(map(LeafType.of, self.first_leaves))

    def library(self) -> Kind:
        """The kind of tensor that a number among the leaves becomes."""
        greatest = max((each.kind for each in self.types), default=Kind.NUMBER)
        return greatest if greatest > Kind.NUMPY else Kind.NUMPY_SCALAR

    def make_tensors(self, library: Kind, of_all_numbers: bool) -> None:
        """Turns numbers into tensors. Bools always turn, since `~True` is no bool in Python."""
        for position, each in enumerate(self.types):
            is_real = each.dtype in (_dtypes.int64, _dtypes.float64)
            if each.kind is Kind.NUMBER and (of_all_numbers or not is_real):
                self.types[position] = dataclasses.replace(each, kind=library)

    def admit(self, value: Any) -> list[Any]:
        """The leaves of another value of this form, whose types widen to hold them."""
        words = self.words
        if (leaves := self.structure.leaves_of(value)) is None:
            raise ArgumentError(
                f"{words.function}: {words.name} is {self} {words.in_first}, but "
                f"{Form(words, value)} {words.in_second}"
            )
        for position, (old, leaf) in enumerate(zip(self.types, leaves, strict=True)):
            new = LeafType.of(leaf)
            if (joined := old.joined(new)) is None:
                raise (DTypeError if old.dtype is not new.dtype else ShapeError)(
                    f"{words.function}: {self.structure.paths(words.name)[position]} is {old} "
                    f"{words.in_first}, but {new} {words.in_second}"
                )
            self.types[position] = joined
        return leaves

    def __str__(self) -> str:
        return str(self.structure.join(map(_Unquoted, self.types)))


@dataclass
class _Unquoted:
    value: object

    def __repr__(self) -> str:
        return str(self.value)


def check_one_element(value: Any, what: str) -> None:
    if nesting.kind_of(value) is None:
        raise ArgumentError(f"{what} must be a tensor or a number, got {type(value).__name__}")
    if math.prod((given := LeafType.of(value)).shape) != 1:
        raise ShapeError(f"{what} must have one element, got {given}")


def carry_and_y(results: Any) -> tuple[Any, Any]:
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise ArgumentError("scan: the body must return a pair: the carry, and a y or None")
    return results[0], results[1]
