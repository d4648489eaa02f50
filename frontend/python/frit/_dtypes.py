"""Element types, and their counterparts in NumPy and PyTorch."""

import builtins
import enum
from typing import Any, TypeAlias

import numpy as np

from frit._errors import DTypeError

__all__ = [
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "dtype",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

# A dtype of frit, NumPy or PyTorch, or one of Python's number types.
DTypeLike: TypeAlias = Any


class dtype(enum.Enum):
    """The type of a tensor's elements. It equals NumPy's and PyTorch's dtypes of the same name."""

    bool = 0
    uint8 = 1
    int8 = 2
    int16 = 3
    int32 = 4
    int64 = 5
    float16 = 6
    bfloat16 = 7
    float32 = 8
    float64 = 9
    complex64 = 10
    complex128 = 11
    uint16 = 12
    uint32 = 13
    uint64 = 14

    def __init__(self, number: int) -> None:
        # `_core.Binder` knows one of frit's dtypes by this.
        self._frit_dtype_number = number

    @property
    def is_floating_point(self) -> builtins.bool:
        return "float" in self.name

    @property
    def is_complex(self) -> builtins.bool:
        return "complex" in self.name

    @property
    def itemsize(self) -> int:
        return 2 if self is dtype.bfloat16 else np.dtype(self.name).itemsize

    def __eq__(self, other: object) -> builtins.bool:
        return self.name == _name_of(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"frit.{self.name}"

    __str__ = __repr__


_OF_PYTHON = {builtins.bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def _name_of(given: object) -> str | None:
    if isinstance(given, dtype | np.dtype):
        return given.name
    if isinstance(given, type):
        return np.dtype(given).name if issubclass(given, np.generic) else _OF_PYTHON.get(given)
    if type(given).__module__ == "torch" and type(given).__name__ == "dtype":
        return str(given).removeprefix("torch.")
    return None


def is_dtype(given: object) -> builtins.bool:
    return _name_of(given) is not None


def as_dtype(given: DTypeLike) -> dtype:
    name = _name_of(given)
    if name is None or name not in dtype.__members__:
        raise DTypeError(f"frit has no dtype for {given!r}")
    return dtype[name]


bool = dtype.bool
uint8 = dtype.uint8
uint16 = dtype.uint16
uint32 = dtype.uint32
uint64 = dtype.uint64
int8 = dtype.int8
int16 = dtype.int16
int32 = dtype.int32
int64 = dtype.int64
float16 = dtype.float16
bfloat16 = dtype.bfloat16
float32 = dtype.float32
float64 = dtype.float64
complex64 = dtype.complex64
complex128 = dtype.complex128
