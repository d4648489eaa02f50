"""The stand-ins for arrays and scalars, and how adapters read, make and write them.

A stand-in passes `isinstance` for what it stands for, so code here asks for `Traced` first.
"""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from frit import _core, _ops, _tracing
from frit._calls.producers import is_frit_tensor_or_stand_in
from frit._errors import TraceError
from frit._numpy.stand_ins.dtypes import (
    DType,
    Untraceable,
    as_dtype,
    cast,
    constant,
    dtype_of,
    is_symbolic,
    require_fit,
    weak_type,
)
from frit._numpy.stand_ins.memory import CERTAIN, Claim, Memory, all_of, holds
from frit._tensor import Tensor
from frit._tracing.symbolic import Size, value_of

# NumPy takes these, and their subclasses, for the rows of an array.
SEQUENCES = (list, tuple, collections.deque)
_RECORDS_PER_FIELD = 4

HOW_TO_STORE = (
    "An array that another library made, or still holds, cannot meet traced values; use a copy "
    "that np.array makes of it"
)


class Traced:
    """What arrays and scalars have in common. `protocols/` adds NumPy's methods and operators."""

    __slots__ = ("__weakref__", "_dtype", "_shape")
    _frit_library = "numpy"
    _dtype: DType
    _shape: tuple[Any, ...]

    @property
    def _real(self) -> Any:
        """The values of a `MadeArray` that has not been promoted, and otherwise None."""
        return None

    @property
    def _frit_tensor(self) -> Tensor:
        raise NotImplementedError

    def _promote(self) -> None:
        """Makes a `MadeArray` a traced one, unless other code holds its memory."""

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)


class TracedArray(Traced):
    __slots__ = ("_is_writeable", "_memory", "_range", "_row_major", "_tensor")

    def __init__(
        self, tensor: Tensor, memory: Memory, row_major: Claim, is_writeable: bool | None = True
    ) -> None:
        self._tensor, self._dtype, self._shape = tensor, dtype_of(tensor), tensor.shape
        self._memory = memory
        # The claim that the strides fall from the first axis to the last, in NumPy and in frit.
        self._row_major = CERTAIN if tensor.ndim < 2 else row_major
        # None where NumPy may permit a write that frit cannot follow.
        self._is_writeable = is_writeable
        # For a result of `arange`: its first element, and how many nodes the trace then had.
        self._range: tuple[Any, int] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def _frit_tensor(self) -> Tensor:
        return self._tensor


class TracedScalar(Traced):
    """A value that nothing writes. One that came from a number keeps it, and needs no tensor."""

    __slots__ = ("_decide", "_depth", "_frit_number", "_tensor")
    _frit_is_scalar = True

    def __init__(self, dtype: DType, tensor: Tensor | None = None, number: Any = None) -> None:
        self._dtype, self._shape, self._tensor, self._frit_number = dtype, (), tensor, number
        # Set for a comparison of numbers. It gives the outcome, and guards only that.
        self._decide: Callable[[], bool] | None = None
        # For a symbolic integer: how deeply products and quotients nest in its formula.
        self._depth = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._dtype.type

    @property
    def _frit_tensor(self) -> Tensor:
        if self._tensor is not None:
            return self._tensor
        tensor = constant(self._frit_number, self._dtype)
        # The scalar may outlive a nested trace.
        self._tensor = None if _core.is_in_nested_trace() else tensor
        return tensor


# Making results.


def adopted(tensor: Tensor) -> TracedArray:
    """The array for a tensor that no adapter made, such as an argument."""
    return TracedArray(tensor, Memory(), tensor)


def _row_major(value: object) -> Claim:
    if isinstance(value, TracedArray):
        return value._row_major
    if type(value) is np.ndarray:
        return CERTAIN if value.ndim < 2 or value.flags.c_contiguous else None
    return None if isinstance(value, Tensor) else CERTAIN


def is_row_major(value: object) -> bool:
    return holds(_row_major(value))


def may_overlap(array: TracedArray, value: object) -> bool:
    return isinstance(value, TracedArray) and array._memory.may_overlap(value._memory)


def new_array(tensor: Tensor, *sources: object, row_major: Claim = CERTAIN) -> TracedArray:
    """For a tensor in new memory, which is contiguous if the sources are in row-major order."""
    claim = CERTAIN if tensor.ndim < 2 else all_of(row_major, *map(_row_major, sources))
    return TracedArray(tensor, Memory(claim), claim)


def new_scalar(tensor: Tensor) -> TracedScalar:
    return TracedScalar(dtype_of(tensor), tensor)


def new_result(tensor: Tensor, *sources: object) -> Any:
    """As for ufuncs and reductions, rank 0 gives a scalar."""
    return new_array(tensor, *sources) if tensor.ndim else new_scalar(tensor)


def view(
    array: TracedArray, tensor: Tensor, *, keeps_order: bool = True, is_writeable: bool = True
) -> TracedArray:
    row_major = array._row_major if keeps_order else None
    return TracedArray(tensor, array._memory, row_major, is_writeable and array._is_writeable)


def view_or_copy(array: TracedArray, tensor: Tensor) -> TracedArray:
    """For the result of an op that copies only where the strides make it."""
    memory = array._memory
    if memory.layout is not CERTAIN:
        memory = memory.relative(memory.layout)
    return TracedArray(tensor, memory, array._row_major, array._is_writeable or None)


def row_major_copy(tensor: Tensor) -> Tensor:
    return tensor.clone() if tensor.ndim < 2 else tensor.new_empty(tensor.shape).copy_(tensor)


# Writing.


def require_writeable(target: Any) -> None:
    """NumPy refuses a read-only array even where there is nothing to write."""
    if not (target._is_writeable if isinstance(target, TracedArray) else target.flags.writeable):
        raise Untraceable("it writes to an array that may be read-only; call copy() first")


def write(target: object, change: Callable[[Tensor], object]) -> None:
    if isinstance(target, TracedArray):
        target._promote()
    if not isinstance(target, TracedArray) or target._real is not None:
        raise Untraceable(f"it writes traced values to a real array. {HOW_TO_STORE}")
    require_writeable(target)
    target._memory.check_write()
    change(target._frit_tensor)


def stored(out: object, result: Traced) -> Any:
    """For the `out` of a function that is not a ufunc, each of which casts in its own way."""
    if out is None:
        return result
    if isinstance(out, TracedArray) and (out.shape, out.dtype) != (result.shape, result.dtype):
        raise Untraceable("out must have the result's shape and dtype")
    write(out, lambda tensor: tensor.copy_(result._frit_tensor))
    return out


# Reading operands.


def holds_traced(value: object) -> bool:
    if issubclass(type(value), SEQUENCES):
        return any(map(holds_traced, value))  # type: ignore[call-overload]
    return isinstance(value, Traced) or is_symbolic(value)


def operand(value: Any) -> Any:
    """A stand-in, a weak number, or a real array, whichever NumPy would take the value for."""
    if isinstance(value, Traced):
        return value if value._real is None else value._real
    if weak_type(value) is not None:
        return value
    if is_frit_tensor_or_stand_in(value):
        return adopted(_core.as_tensor(value))
    if holds_traced(value):
        return from_sequence(value, None)
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        raise Untraceable(f"a {type(value).__name__} has rules of its own")
    array = np.asarray(value)
    as_dtype(array.dtype)
    return array


def _own_dtype(value: Any) -> DType:
    if weak_type(value) is None:
        return as_dtype(value.dtype)
    return as_dtype(weak_type(value) if is_symbolic(value) else np.asarray(value).dtype)


def tensor_of(value: Any, dtype: DType | None = None) -> Tensor:
    """The values of any operand, to be read and not kept. A number must fit the dtype."""
    value = operand(value)
    if isinstance(value, Traced):
        tensor = value._frit_tensor
        return tensor if dtype is None or dtype is value._dtype else cast(tensor, dtype)
    dtype = _own_dtype(value) if dtype is None else dtype
    if weak_type(value) is not None or value.ndim == 0:
        return constant(value, dtype)
    return _core.as_tensor(value.astype(as_dtype(dtype), copy=False))


def element_of(value: Any, dtype: DType) -> Tensor:
    """As `tensor_of`, with NumPy's check of a scalar that is stored as one signed integer."""
    if dtype.kind == "i" and isinstance(value, TracedScalar):
        if not np.can_cast(value.dtype, dtype):
            require_fit(value._frit_tensor, dtype)
    elif isinstance(value, Traced) or is_symbolic(value):
        pass
    elif isinstance(value, SEQUENCES) and holds_traced(value):
        value = from_sequence(value, dtype)
    elif isinstance(value, list | tuple | range):
        value = np.array(value, dtype)
    elif isinstance(value, np.generic):
        value = np.array([value], dtype).reshape(())
    return tensor_of(value, dtype)


def _dtypes_in(item: Any) -> Iterator[DType]:
    if isinstance(item, SEQUENCES):
        for each in item:
            yield from _dtypes_in(each)
    else:
        value = operand(item)
        yield value._dtype if isinstance(value, Traced) else _own_dtype(value)


def _is_table(items: Any) -> bool:
    """Whether they are many short records, as a loop gives that appends `(t, x, y)`."""
    if not all(isinstance(item, SEQUENCES) for item in items):
        return False
    widths = set(map(len, items))
    return len(widths) == 1 and 0 < _RECORDS_PER_FIELD * widths.pop() <= len(items)


def _stacked(items: Any, dtype: DType) -> Tensor:
    """Runs of one dtype are cast after they are stacked, so that a rolled loop can collect them."""

    def stacked_as(item: Any) -> DType:
        is_safe = isinstance(item, Traced) and np.can_cast(item._dtype, dtype)
        return item._dtype if is_safe else dtype

    runs = [
        cast(_ops.stack([element_of(item, own) for item in run]), dtype)
        for own, run in itertools.groupby(items, stacked_as)
    ]
    return runs[0] if len(runs) == 1 else _ops.cat(runs)


def from_sequence(items: Any, dtype: DType | None) -> TracedArray:
    """`np.array` of a list or tuple that holds traced values."""
    if dtype is None:
        # Promotion is not associative, and NumPy takes the items in order.
        dtype = as_dtype(functools.reduce(np.promote_types, _dtypes_in(items)))
    if _is_table(items):
        # A rolled loop can collect a column, but not a stack for each of its iterations.
        columns = [element_of(column, dtype) for column in zip(*items, strict=True)]
        return new_array(_ops.stack(columns, 1))
    return new_array(_stacked(items, dtype))


def array_of(value: Any) -> TracedArray:
    """`np.asarray`, of a value that may be viewed or kept."""
    if isinstance(value, Traced):
        value._promote()
    value = operand(value)
    if isinstance(value, TracedArray):
        return value
    copy = tensor_of(value).clone()
    if type(value) is np.ndarray and value.ndim > 0:
        # A write would not reach the real array.
        return TracedArray(copy, Memory(None), _row_major(value), is_writeable=None)
    return new_array(copy)


def ndarray(value: Any) -> Any:
    """`array_of`, for code that uses methods and operators, which the type checker cannot see."""
    return array_of(value)


def integer(value: Any) -> Any:
    """`operator.index`, except that a symbolic integer stays so."""
    if (
        isinstance(value, TracedScalar)
        and value.dtype.kind in "iu"
        and value._frit_number is not None
    ):
        return value._frit_number
    return value if type(value) is Size else operator.index(value)


def integers(values: Any) -> list[Any]:
    """The integers of a parameter such as `shape`, which takes one or a sequence."""
    is_sequence = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) > 0
    return [integer(each) for each in values] if is_sequence else [integer(values)]


def miniature(value: Any) -> Any:
    """A real value of the same dtype and rank with one element, on which NumPy shows its rules."""
    if value is None:
        return None
    value = operand(value)
    if (weak := weak_type(value)) is not None:
        return weak(1)
    if hasattr(type(value), "_frit_is_weak"):
        return value.dtype.type(1).item()
    return np.ones((1,) * value.ndim, value.dtype)


def known(value: Traced) -> Any:
    """The real, read-only value of a stand-in that depends on no array among the arguments."""
    if value._real is not None:
        return value.lend()  # type: ignore[attr-defined]
    if isinstance(value, TracedScalar) and value._frit_number is not None:
        return value.dtype.type(value_of(value._frit_number))
    array = _tracing.known_values(value._frit_tensor).numpy()
    return array[()] if isinstance(value, TracedScalar) else array


def known_if_any(value: Traced) -> Any:
    try:
        return known(value)
    except TraceError:
        return None
