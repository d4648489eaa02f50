"""What the stand-ins for NumPy's and PyTorch's tensors may ask of the trace that is under way.

A stand-in's class names its library in `_frit_library`, and it holds a traced tensor in
`_frit_tensor`. One for a NumPy scalar has `_frit_is_scalar` too, and holds in `_frit_number` the
plain or symbolic number that it was made of, or None.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _core, _dtypes
from frit._errors import TraceError

if TYPE_CHECKING:
    from frit._tensor import Tensor


def adapter(library: str) -> Any:
    """The package of stand-ins for "numpy" or "torch", which is imported when first needed."""
    return importlib.import_module(f"frit._{library}")


def stand_in(tensor: Tensor, library: str) -> Any:
    if library == "numpy":
        return adapter(library).array(tensor)
    return adapter(library).tensor(tensor) if library == "torch" else tensor


def typed_number(number: Any, code: str) -> Any:
    """NumPy's scalar of that type, or in a trace its stand-in."""
    dtype = np.dtype(code)
    return adapter("numpy").scalar(number, dtype) if _core.is_in_body() else dtype.type(number)


def as_stand_in(value: Any) -> Any:
    """Brings a real tensor or NumPy scalar into the trace, and leaves anything else as it is."""
    if isinstance(value, np.generic):
        return stand_in(_core.as_tensor(np.asarray(value)), "numpy")[()]
    if hasattr(type(value), "__dlpack__"):
        library = "torch" if hasattr(value, "requires_grad") else "numpy"
        return stand_in(_core.as_tensor(value), library)
    return value


def as_operand(scalar: Any) -> Tensor:
    """frit's ops promote a NumPy scalar as they do a Python number."""
    tensor = scalar._frit_tensor
    if tensor.dtype.is_complex:
        return _core.as_number(tensor.to(_dtypes.complex128))
    if tensor.dtype.is_floating_point:
        return _core.as_number(tensor.to(_dtypes.float64))
    return _core.as_number(tensor if tensor.dtype is _dtypes.bool else tensor.to(_dtypes.int64))


def constant(_real: Any, tensor: Tensor) -> Tensor:
    """The present values of a real tensor that the function has made."""
    copy: Tensor = _core.snapshot(tensor).clone()
    return copy


def known_values(tensor: Tensor) -> Tensor:
    """The values of a traced tensor that depends on no tensor argument, to which code is tied.

    The result is real and read-only, so its `numpy()` works even while a function is traced.
    """
    raise TraceError(f"cannot read the values of {tensor!r} while a function is traced")


def guard(read: Callable[[], Any]) -> Any:
    """Ties the compiled code to what `read` returns, and returns that."""
    return read()


def draw(make: Callable[[], Any]) -> Any:
    """A stand-in for the random tensor that `make` draws anew on every call."""
    return as_stand_in(make())


def note_frit_method() -> None:
    """Says that the function calls a method of frit's on a NumPy array."""


def run(body: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    with adapter("torch").tracing() if "torch" in sys.modules else contextlib.nullcontext():
        return body(*args, **(kwargs or {}))
