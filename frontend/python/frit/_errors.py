"""frit's exceptions. Each is also the built-in one that Python code would expect."""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

__all__ = [
    "ArgumentError",
    "DTypeError",
    "DeviceError",
    "DivisionError",
    "Error",
    "FileError",
    "FormatError",
    "InternalError",
    "LinAlgError",
    "OutOfRangeError",
    "ResourceError",
    "ShapeError",
    "TraceError",
    "UnsupportedError",
]


class Error(RuntimeError):
    """Everything that frit raises."""


class ArgumentError(Error, TypeError, ValueError):
    """A value that the function does not accept."""


class ShapeError(Error, ValueError):
    """Sizes or strides that do not fit together."""


class DTypeError(Error, TypeError):
    """An element type that the op does not take."""


class OutOfRangeError(Error, IndexError):
    """An axis or an element index out of range."""


class DivisionError(Error, ZeroDivisionError, OverflowError, ValueError):
    """Integer division by zero, or another value that a kernel cannot take."""

    def __new__(cls, *args: object) -> "DivisionError":
        # The library has one kind of error for all of these, whose message starts with the op.
        if cls is DivisionError and args and str(args[0]).startswith(("linalg", "cholesky")):
            torch_error = getattr(sys.modules.get("torch.linalg"), "LinAlgError", None)
            cls = LinAlgError if torch_error is None else _with_base(LinAlgError, torch_error)
        return super().__new__(cls, *args)


class LinAlgError(DivisionError, np.linalg.LinAlgError):
    """A singular or indefinite matrix. If PyTorch has been imported, this is its error too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return DivisionError, self.args


@functools.cache
def _with_base(own: type, base: type) -> Any:
    return type(own.__name__, (own, base), {"__module__": "frit"})


_REFUSALS: contextvars.ContextVar[list[Error]] = contextvars.ContextVar("frit's refusals")


@contextlib.contextmanager
def refusals() -> Iterator[list[Error]]:
    """Collects the refusals that are raised meanwhile, whether or not they are caught."""
    token = _REFUSALS.set([])
    try:
        yield _REFUSALS.get()
    finally:
        _REFUSALS.reset(token)


class _RefusalError(Error):
    """Raised for code that would run without frit."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        _REFUSALS.get([]).append(self)


class TraceError(_RefusalError):
    """Something that cannot be done to a traced value."""


class UnsupportedError(_RefusalError, NotImplementedError):
    """Valid, but not something that frit does."""


class FormatError(Error, ValueError):
    """A file that is malformed."""


class FileError(Error, OSError):
    """A file that cannot be read or written."""


class ResourceError(Error):
    """Memory ran out, or a stated limit was passed."""


class DeviceError(Error):
    """Mixed devices, or a GPU or its libraries missing or failing."""


class InternalError(Error):
    """A fault in frit."""


# In the order of the C++ Error::Kind.
BY_KIND = (
    ArgumentError,
    ShapeError,
    DTypeError,
    OutOfRangeError,
    DivisionError,
    TraceError,
    UnsupportedError,
    FormatError,
    FileError,
    ResourceError,
    DeviceError,
    InternalError,
)

for _class in (Error, LinAlgError, *BY_KIND):
    _class.__module__ = "frit"
