"""frit's exceptions. Each is also the built-in one that Python code would expect."""

import contextlib
import contextvars
from collections.abc import Iterator

__all__ = [
    "ArgumentError",
    "DTypeError",
    "DeviceError",
    "DivisionError",
    "Error",
    "FileError",
    "FormatError",
    "InternalError",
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

for _class in (Error, *BY_KIND):
    _class.__module__ = "frit"
