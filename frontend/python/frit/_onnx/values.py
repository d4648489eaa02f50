"""What flows along the edges of a graph while it is interpreted."""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

import frit
from frit import _core
from frit._dtypes import as_dtype
from frit._onnx.dtypes import CODES

# ONNX computes shapes, axes and counts as tensors. Those of up to this many elements are followed
# while the graph is traced.
MOST_KNOWN = 64

# The values that have become known in the branch or the loop's body that is being traced.
_LEARNED: contextvars.ContextVar[list["Value"]] = contextvars.ContextVar("learned")


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor. Its elements may be known while tracing, as numbers or as symbolic sizes."""

    dtype: frit.dtype
    # The elements, if they are known. It is an array of objects if some of them are symbolic.
    array: Any = None
    _tensor: frit.Tensor | None = None
    # Works out the same value with its elements known, for an op that turns out to need them.
    recipe: Callable[[], "Value"] | None = None
    # For an f16 result of arithmetic, the same in f32, before it was rounded.
    unrounded: frit.Tensor | None = None
    # What the recipe gave.
    _worked_out: "Value | None" = None

    @staticmethod
    def of(tensor: frit.Tensor) -> "Value":
        return Value(tensor.dtype, None, tensor)

    @staticmethod
    def constant(array: Any) -> "Value":
        return Value(as_dtype(array.dtype), array)

    @staticmethod
    def of_numbers(numbers: Iterable[Any], shape: Sequence[int], dtype: frit.dtype) -> "Value":
        # NumPy would read a symbolic size if it were given the whole list.
        array = np.empty(math.prod(shape), object)
        for position, number in enumerate(numbers):
            array[position] = number
        value = Value(dtype, array.reshape(shape))
        return value if any(map(is_symbolic, array)) else value.fixed()

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a file's constants are copied. The copy makes its own tensor."""
        return Value, (self.dtype, self.array)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple((self._tensor if self.array is None else self.array).shape)  # type: ignore[union-attr]

    @property
    def is_constant(self) -> bool:
        return self.array is not None and self.array.dtype != object

    @property
    def is_small(self) -> bool:
        return not any(map(is_symbolic, self.shape)) and math.prod(self.shape) <= MOST_KNOWN

    def fixed(self) -> "Value":
        """The same with each symbolic size read, which ties the compiled code to its value."""
        if self.is_constant:
            return self
        numbers = [int(each) if is_symbolic(each) else each for each in self.array.flat]
        plain = onnx.helper.tensor_dtype_to_np_dtype(CODES[self.dtype])
        return Value(self.dtype, np.array(numbers).astype(plain).reshape(self.shape))

    def tensor(self) -> Any:
        if self._tensor is not None:
            return self._tensor
        if not self.is_constant:
            parts = [frit.full((), each, dtype=self.dtype) for each in self.array.flat]
            return frit.reshape(frit.stack(parts), self.shape)
        if self.array.size == 1 and self.dtype is not frit.uint64:
            # The passes simplify around a number, as they cannot around a weight.
            return frit.full(self.shape, self.array.item(), dtype=self.dtype)
        # Outside the trace, so that it is a weight and is not copied.
        device = _core.default_device()
        self._tensor = _core.eagerly(lambda: frit.as_tensor(self.array, device=device))
        return self._tensor

    def known(self) -> "Value":
        """The same with its elements known. Those that depend on data become new sizes."""
        if self.array is not None:
            return self
        if self._worked_out is not None:
            return self._worked_out
        is_count = self.is_small and not self.dtype.is_floating_point and self.dtype != frit.bool
        _LEARNED.get([]).append(self)
        if self.recipe is not None:
            try:
                self._worked_out = self.recipe()
                return self._worked_out
            except frit.TraceError:
                if not is_count:
                    raise
        if not is_count:
            raise frit.TraceError("it needs a value that depends on the data")
        counts = map(frit.as_size, frit.unbind(frit.flatten(self.tensor())))
        self.array = Value.of_numbers(counts, self.shape, self.dtype).array
        return self

    def numbers(self) -> list[Any]:
        return list(self.known().array.reshape(-1).tolist())


# A list is a sequence of tensors, and None is an absent operand or an empty optional.
Item = Value | list[Value] | None


@contextlib.contextmanager
def in_block() -> Iterator[None]:
    """Surrounds a traced branch or loop body. The sizes that it binds mean nothing after it."""
    token = _LEARNED.set([])
    try:
        yield
    finally:
        for value in _LEARNED.get():
            value.array = value._worked_out = None
        _LEARNED.reset(token)


def is_symbolic(number: object) -> bool:
    return isinstance(number, frit.Size)


def item_of(result: Any) -> Item:
    if isinstance(result, list):
        return [each if isinstance(each, Value) else Value.of(each) for each in result]
    return Value.of(result) if isinstance(result, frit.Tensor) else result


def tensors_of(item: Item) -> Any:
    if isinstance(item, list):
        return [each.tensor() for each in item]
    return None if item is None else item.tensor()
