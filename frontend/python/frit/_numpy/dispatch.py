"""How a call of NumPy reaches its adapter, and what happens where the adapter gives up.

NumPy itself runs a call whose operands are all real. An adapter handles the other calls that it
knows to be right, and raises anything on the rest. Real NumPy then decides. If it rejects the call
on blank arrays of the same shapes, that is the error. If the operands depend on no argument, it
computes the result. Otherwise the call is refused.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from frit import _core
from frit._errors import Error, TraceError
from frit._numpy.stand_ins.dtypes import NeedsMemory, Untraceable
from frit._numpy.stand_ins.made import are_real, call_real, mapped
from frit._numpy.stand_ins.values import (
    Traced,
    TracedArray,
    TracedScalar,
    known,
    tensor_of,
)
from frit._tracing.sources import users_line
from frit._tracing.symbolic import value_of

Function = Callable[..., Any]
_Adapter = TypeVar("_Adapter", bound=Function)

ADAPTERS: dict[Any, Function] = {}
# The functions that may give their first argument back, or a view of it.
VIEWING: set[Any] = set()

# What NumPy and the adapters raise for arguments that they do not take.
_MISUSE = (AttributeError, IndexError, OverflowError, TypeError, ValueError)

# NumPy's own mark for a parameter that was not given.
NO_VALUE = np._NoValue
_DEVICES = (None, "cpu")


def implements(*functions: Any, views: bool = False) -> Callable[[_Adapter], _Adapter]:
    def register(adapter: _Adapter) -> _Adapter:
        ADAPTERS.update(dict.fromkeys(functions, adapter))
        VIEWING.update(functions if views else ())
        return adapter

    return register


def _blank(value: Any) -> Any:
    if isinstance(value, TracedScalar):
        return value.dtype.type(0) if value._frit_number is None else known(value)
    if isinstance(value, TracedArray) and value._real is None:
        blank = np.zeros([value_of(size) for size in value.shape], value.dtype)
        blank.flags.writeable = value._is_writeable is not False
        return blank
    # NumPy may write to what it is given.
    return np.array(value, subok=True) if isinstance(value, np.ndarray) else value_of(value)


def _error_of_numpy(function: Function, args: Sequence[Any], kwargs: Any) -> Exception | None:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            function(*mapped(_blank, tuple(args)), **mapped(_blank, kwargs))
        except _MISUSE as error:
            if kwargs.keys() & {"dim", "keepdim"}:
                error.add_note("For PyTorch's rules on a NumPy array, call frit.as_tensor(x).")
            return error
        except (ArithmeticError, TraceError):
            pass  # These say nothing about the call: its blank values or a callback caused them.
    return None


def refusal(name: str, reason: object) -> TraceError:
    why = str(reason).partition("\n")[0]  # Another refusal has named the line already.
    return TraceError(f"frit cannot trace {name}: {why}\n  at {users_line()}")


def _on_known_values(
    name: str, reason: object, function: Function, args: Sequence[Any], kwargs: Any
) -> Any:
    arrays: list[tuple[TracedArray, Any]] = []

    def real(value: Any) -> Any:
        if not isinstance(value, Traced):
            return value_of(value)
        if value._real is not None:
            return value
        values = known(value)
        if isinstance(value, TracedArray):
            arrays.append((value, values))
        return values

    def guarded(result: Any) -> Any:
        """A view of the known values would miss later writes to the array."""
        for array, values in arrays if type(result) is np.ndarray else ():
            if np.may_share_memory(result, values):
                memory = array._memory.relative(None)
                return TracedArray(tensor_of(result).clone(), memory, None, array._is_writeable)
        return result

    try:
        args, kwargs = mapped(real, tuple(args)), mapped(real, kwargs)
    except TraceError:
        raise refusal(name, reason) from None
    repeat = functools.partial(_on_known_values, name, reason, function, args, kwargs)
    try:
        return mapped(guarded, call_real(function, args, kwargs, repeat))
    except ValueError as error:
        if "read-only" in str(error) or "readonly" in str(error):
            raise refusal(name, reason) from None
        raise


def _meaningful(kwargs: dict[str, Any]) -> dict[str, Any]:
    """`subok` concerns subclasses, and a traced array is of none. NumPy has one device."""
    return {
        key: each
        for key, each in kwargs.items()
        if each is not NO_VALUE and key != "subok" and (key != "device" or each not in _DEVICES)
    }


def call(
    name: str, adapter: Function | None, function: Function, args: Sequence[Any], kwargs: Any
) -> Any:
    """Does what `function` would do on real arrays."""
    if are_real(args) and are_real(kwargs.values()):
        repeat = functools.partial(call, name, adapter, function, args, kwargs)
        return call_real(function, args, kwargs, repeat)
    if adapter is None:
        reason = "it is not covered; use frit's ops, or call it outside the compiled function"
        return _on_known_values(name, reason, function, args, kwargs)
    try:
        return adapter(*args, **_meaningful(kwargs)) if kwargs else adapter(*args)
    except TraceError as error:
        # The adapter needed values, so blank arrays would mislead.
        return _on_known_values(name, error, function, args, kwargs)
    except (Untraceable, Error, *_MISUSE) as error:
        failure = error
    if (expected := _error_of_numpy(function, args, kwargs)) is not None:
        # frit's own error serves as well if it is of NumPy's class.
        is_ours_fit = isinstance(failure, Error) and isinstance(failure, type(expected))
        raise failure if is_ours_fit else expected
    why = str(failure)
    if isinstance(failure, NeedsMemory):
        raise refusal(name, why)
    if not isinstance(failure, Untraceable | Error):
        # Python names the adapter where a parameter is unknown.
        why = f"it is not in a form that frit takes ({why.rpartition('() ')[-1]})"
    return _on_known_values(name, why, function, args, kwargs)


def has_own_rules(kind: type, protocol: str) -> bool:
    """Whether operands of this type take NumPy's calls over, as frit's own tensors do."""
    if issubclass(kind, Traced | _core.Number):
        return False
    return getattr(kind, protocol, None) not in (None, getattr(np.ndarray, protocol))


def call_function(function: Function, args: Sequence[Any], kwargs: Any) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    return call(name, ADAPTERS.get(function), function, args, kwargs)


def array_function(_self: Any, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
    if any(has_own_rules(kind, "__array_function__") for kind in types):
        return NotImplemented
    return call_function(function, args, kwargs)
