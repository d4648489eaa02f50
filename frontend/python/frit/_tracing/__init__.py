"""What the stand-ins for NumPy's and PyTorch's tensors may ask of the trace that is under way.

A stand-in's class names its library in `_frit_library`, and it holds a traced tensor in
`_frit_tensor`. One for a NumPy scalar has `_frit_is_scalar` too, and holds in `_frit_number` the
plain or symbolic number that it was made of, or None.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _core, _dtypes
from frit._calls.producers import is_producer
from frit._errors import TraceError, UnsupportedError

if TYPE_CHECKING:
    from frit._state.values import Values
    from frit._tensor import Tensor

_ACTIVE: contextvars.ContextVar[Values] = contextvars.ContextVar("frit's trace")
# A subclass of an array that overrides one of these has arithmetic of its own.
_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__mul__")


@contextlib.contextmanager
def serving(values: Values) -> Iterator[None]:
    token = _ACTIVE.set(values)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def current() -> Values | None:
    return _ACTIVE.get(None) if _core.sees_stand_ins() else None


def adapter(library: str) -> Any:
    """The package of stand-ins for "numpy" or "torch", which is imported when first needed."""
    return importlib.import_module(f"frit._{library}")


def run(body: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Every frame of a traced function is above this one."""
    with _ACTIVE.get().torch_modes:
        enter_torch_modes()
        try:
            return body(*args, **kwargs)
        except ValueError as error:
            # NumPy wraps the refusal of `real_array[0] = traced_scalar` in an error of its own.
            if type(error) is ValueError and type(error.__cause__) is TraceError:
                raise error.__cause__.with_traceback(error.__traceback__) from None
            raise


def enter_torch_modes() -> None:
    """Traces PyTorch's calls from now on, if the program has imported it by now."""
    values = _ACTIVE.get()
    if "torch" in sys.modules and not values.traces_torch:
        values.traces_torch = True
        values.torch_modes.enter_context(adapter("torch").tracing())


def untraced() -> contextlib.AbstractContextManager[Any]:
    """Lets frit look at a real torch tensor in the midst of a trace."""
    return adapter("torch").untraced() if "torch" in sys.modules else contextlib.nullcontext()


def real_tensor(value: Any) -> tuple[Tensor, str]:
    """A real tensor that no trace gets to know of, and the name of its library."""
    with untraced():
        return _core.describe_tensor(value)


def stand_in(tensor: Tensor, library: str) -> Any:
    if library == "numpy":
        return adapter(library).array(tensor)
    return adapter(library).tensor(tensor) if library == "torch" else tensor


def typed_number(number: Any, code: str) -> Any:
    """NumPy's scalar of that type, or in a trace its stand-in."""
    dtype = np.dtype(code)
    return adapter("numpy").scalar(number, dtype) if _core.sees_stand_ins() else dtype.type(number)


def as_stand_in(value: Any) -> Any:
    """Brings a real tensor or NumPy scalar into the trace, and leaves anything else as it is."""
    if isinstance(value, np.signedinteger):
        return adapter("numpy").scalar(int(value), value.dtype)
    if isinstance(value, np.generic):
        return stand_in(_core.as_tensor(np.asarray(value)), "numpy")[()]
    if is_producer(value):
        library = "torch" if hasattr(type(value), "requires_grad") else "numpy"
        return stand_in(_core.as_tensor(value), library)
    return value


def as_operand(scalar: Any) -> Tensor:
    """frit's ops promote a NumPy scalar as they do a Python number."""
    tensor = scalar._frit_tensor
    if tensor.dtype.is_complex:
        return _core.as_number(tensor.to(_dtypes.complex128))
    if tensor.dtype.is_floating_point:
        return _core.as_number(tensor.to(_dtypes.float64))
    if tensor.dtype is _dtypes.uint64:
        return _core.as_tensor(tensor)
    return _core.as_number(tensor if tensor.dtype is _dtypes.bool else tensor.to(_dtypes.int64))


def refuse_subclass(array: Any) -> None:
    """Such as `np.matrix`, or an array with units, which a stand-in would take for a plain one."""
    kind = type(array)
    if isinstance(array, np.ndarray) and any(
        getattr(kind, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC
    ):
        raise UnsupportedError(
            f"a {kind.__name__} has arithmetic of its own, which frit cannot trace; pass "
            "np.asarray of it"
        )
    if hasattr(kind, "requires_grad"):
        adapter("torch").refuse_subclass(kind)


def is_plain_mapping(value: object) -> bool:
    return type(value) in (dict, collections.OrderedDict, collections.defaultdict)


def constant(real: Any) -> Tensor:
    """The present values of a real tensor that the function has made."""
    return _ACTIVE.get().constant(real)


def note_shared(real: Any) -> None:
    """Says that a tensor is meant to share the memory of an array that the function has made."""
    if (values := current()) is not None:
        values.note_shared(real)


def known_values(tensor: Tensor) -> Tensor:
    """The values of a traced tensor that depends on no tensor argument, to which code is tied.

    The result is real and read-only, so its `numpy()` works even while a function is traced.
    """
    if (values := current()) is None:
        raise TraceError(f"cannot read the values of {tensor!r} while a function is traced")
    return values.known_values(tensor)


def real_behind(stand_in: Any) -> Any:
    """The argument or state that a stand-in was made for, or None."""
    origin = None if (values := current()) is None else values.tracer.origin(stand_in)
    return None if origin is None else origin.real


def attribute(stand_in: Any, name: str) -> Any:
    """Follows an attribute of the real tensor behind a stand-in, such as its `grad`."""
    return _ACTIVE.get().attribute(stand_in, name)


def assign_attribute(stand_in: Any, name: str, value: Any) -> None:
    """Makes every call assign an attribute of the real tensor behind a stand-in."""
    _ACTIVE.get().assign_attribute(stand_in, name, value)


def guard(read: Callable[[], Any]) -> Any:
    """Ties the compiled code to what `read` returns, and returns that."""
    if (values := current()) is None:
        return read()
    name = getattr(getattr(read, "func", read), "__name__", "a setting")
    return values.tracer.outside.guard(read, f"{name}()")


def draw(make: Callable[[], Any]) -> Any:
    """A stand-in for the random tensor that `make` draws anew on every call."""
    return _ACTIVE.get().tracer.draws.draw(lambda _: make(), "a random op")


def note_frit_method() -> None:
    """Says that the function calls a method of frit's on a NumPy array."""
    if (values := current()) is not None:
        values.tracer.history.uses_frit_methods = True
