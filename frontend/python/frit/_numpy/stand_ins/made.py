"""The arrays that a traced function makes of constants, as with `np.zeros(3)`.

Their stand-ins hold real arrays, on which NumPy itself computes. When one has to become a tensor,
as for `y[0] = x.sum()`, it is *promoted*: its present values enter the trace, and its views are
taken again there.
"""

import itertools
import types
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frit import _core, _ops, _tracing
from frit._calls.table import is_tensor
from frit._numpy.stand_ins.dtypes import Untraceable, as_dtype, constant, is_symbolic
from frit._numpy.stand_ins.memory import CERTAIN, Memory
from frit._numpy.stand_ins.values import SEQUENCES, Traced, TracedArray, row_major_copy
from frit._tensor import Tensor

_PLAIN = frozenset({int, float, bool, str, types.NoneType, types.EllipsisType, np.ndarray})


@dataclass(eq=False)
class _Family:
    """A made array and its views."""

    # In the order of their making. A view keeps alive what it was taken of.
    members: "weakref.WeakValueDictionary[int, MadeArray]" = field(
        default_factory=weakref.WeakValueDictionary
    )
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    # The real views that other code was given. They would not see traced writes.
    loans: list["weakref.ref[Any]"] = field(default_factory=list)
    is_lost: bool = False

    def can_promote(self) -> bool:
        self.loans = [loan for loan in self.loans if loan() is not None]
        return not (self.loans or self.is_lost)

    def promote(self) -> None:
        for member in list(self.members.values()):
            member._enter_trace()


class MadeArray(TracedArray):
    __slots__ = ("_family", "_retake", "_values")

    def __init__(self, real: Any, family: _Family, retake: Callable[[], Any] | None = None) -> None:
        self._values, self._dtype, self._shape = real, as_dtype(real.dtype), real.shape
        self._row_major = CERTAIN if real.ndim < 2 or real.flags.c_contiguous else None
        self._memory, self._is_writeable, self._range = Memory(None), real.flags.writeable, None
        # For a view: takes it again, once the array that it is a view of has been promoted.
        self._family, self._retake = family, retake
        family.members[next(family.numbers)] = self

    @property
    def _real(self) -> Any:
        if self._values is not None and _core.is_in_nested_trace():
            # A loop's body may write the array after it has read it, and then run again.
            self._promote()
        return self._values

    @property
    def _frit_tensor(self) -> Tensor:
        self._promote()
        return self._tensor if self._values is None else _core.as_tensor(self._values)

    def _promote(self) -> None:
        if self._values is not None and self._family.can_promote():
            _core.run_outside(self._family.promote, True)

    def _enter_trace(self) -> None:
        real, retake = self._values, self._retake
        traced = _traced_copy(real) if retake is None else retake()
        self._values = self._retake = None
        self._tensor, self._memory = traced._frit_tensor, traced._memory
        self._row_major = traced._row_major
        self._is_writeable = real.flags.writeable and traced._is_writeable

    def lend(self) -> Any:
        """A real view for other code. Whatever that code derives from it keeps it alive."""
        interface = types.SimpleNamespace(__array_interface__=self._values.__array_interface__)
        interface.owner = self._values
        loan = np.asarray(interface)
        self._family.can_promote()  # This forgets the loans that have ended.
        self._family.loans.append(weakref.ref(loan))
        return loan.view(self.dtype)

    def assign_attribute(self, name: str, value: Any) -> None:
        """`y.shape = ...` and its like, after which a view could not be taken again."""
        setattr(self._values, name, unwrapped(value))
        self._dtype, self._shape = as_dtype(self._values.dtype), self._values.shape
        self._family.is_lost |= len(self._family.members) > 1


def _traced_copy(real: Any) -> TracedArray:
    if real.ndim > 1 and real.flags.fnc:
        return TracedArray(_traced_copy(real.T)._frit_tensor.T, Memory(), None)
    first = real.reshape(-1)[:1]
    if real.size > 0 and real.tobytes() == first.tobytes() * real.size:
        values = constant(first[0], as_dtype(real.dtype)).expand(real.shape)
    else:
        values = _core.as_tensor(real) if real.size else _ops.empty(real.shape, dtype=real.dtype)
    claim = CERTAIN if real.flags.c_contiguous else None
    return TracedArray(row_major_copy(values), Memory(claim), claim)


def are_real(values: Iterable[Any]) -> bool:
    """Whether NumPy can compute on these now. A callback might give traced values."""
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            continue
        if issubclass(kind, Traced):
            is_real = value._real is not None
        elif issubclass(kind, SEQUENCES):
            is_real = are_real(value)
        elif kind is slice:
            is_real = are_real((value.start, value.stop, value.step))
        else:
            is_foreign = is_tensor(value) and not issubclass(kind, np.ndarray)
            is_real = not (is_foreign or is_symbolic(value) or kind is types.FunctionType)
        if not is_real:
            return False
    return True


def mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(mapped(convert, item) for item in value)
    if type(value) in (list, tuple):
        return type(value)([mapped(convert, item) for item in value])
    if type(value) is dict:
        return {key: mapped(convert, item) for key, item in value.items()}
    if type(value) is slice:
        return slice(*mapped(convert, (value.start, value.stop, value.step)))
    return convert(value)


def unwrapped(value: Any) -> Any:
    return mapped(lambda each: each._real if type(each) is MadeArray else each, value)


def _has_dtype(array: Any) -> bool:
    try:
        as_dtype(array.dtype)
    except Untraceable:
        return False
    return True


def _may_share(left: Any, right: Any) -> bool:
    return left is right or (left.base is not None and np.may_share_memory(left, right))


def call_real(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, repeat: Callable[[], Any]
) -> Any:
    """Runs a function on real operands, and gives stand-ins for the arrays that it makes.

    `repeat` makes the same call after a promotion.
    """
    given: list[Any] = []

    def real(value: Any) -> Any:
        if type(value) is MadeArray and value._real is not None:
            given.append(value)
            return value._real
        if isinstance(value, np.ndarray):
            given.append(value)
        return value

    def adopted(result: Any, retake: Callable[[], Any]) -> Any:
        if type(result) is list or isinstance(result, tuple):
            items = [adopted(each, lambda n=n: retake()[n]) for n, each in enumerate(result)]  # type: ignore[misc]
            return getattr(result, "_make", type(result))(items)
        if not issubclass(type(result), np.ndarray):
            return result
        is_plain = type(result) is np.ndarray and _has_dtype(result)
        for source in given:
            if type(source) is not MadeArray:
                if _may_share(result, source):
                    return result
            elif result is source._real:
                return source
            elif _may_share(result, source._real):
                source._family.is_lost |= not is_plain
                return MadeArray(result, source._family, retake) if is_plain else result
        if not is_plain or _tracing.current() is None:
            return result
        # Each iteration of a loop must get the array anew, so it belongs to the body's trace.
        return _traced_copy(result) if _core.is_in_nested_trace() else MadeArray(result, _Family())

    return adopted(function(*mapped(real, tuple(args)), **mapped(real, kwargs)), repeat)
