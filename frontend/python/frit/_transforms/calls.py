"""A transform needs a trace, so outside one it is compiled."""

import dataclasses
import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from frit import _core
from frit._compile import Compiled
from frit._errors import ArgumentError
from frit._tracing import nesting

Function = Callable[..., Any]


class Transformed(functools.partial[Any]):
    """What a transform gives. As a partial function, a trace follows the state that it reaches."""

    _frit_is_transformed = True

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def check_callable(name: str, function: object) -> None:
    if not callable(function):
        raise ArgumentError(f"{name}: expected a function, got {type(function).__name__}")


def named_after(function: Function, wrapper: Transformed) -> Transformed:
    functools.update_wrapper(wrapper, function, updated=())
    return wrapper


def transformed(name: str, apply: Function, function: Function, *settings: Any) -> Transformed:
    """Its calls go to `apply(function, *settings, args, kwargs)`, in a trace."""
    check_callable(name, function)
    return named_after(function, Transformed(_call, apply, function, settings))


def _call(apply: Function, function: Function, settings: Any, /, *args: Any, **kwargs: Any) -> Any:
    return in_trace(apply, function, *settings, args, kwargs)


def in_trace(apply: Function, function: Function, *arguments: Any) -> Any:
    if _core.is_tracing():
        return apply(function, *arguments)
    return call_compiled(_compiled(apply, _identity(function)), function, *arguments)


def call_compiled(compiled: Compiled, *arguments: Any) -> Any:
    """Under `compare`, a compiled function only runs its body, which then sees frit's tensors.

    Code that is written for another library's needs that library's stand-ins, and so a compile.
    """
    if _core.inlines_calls() and not _has_frit_tensors(arguments):
        return _core.run_compiled(lambda: compiled(*arguments))
    return compiled(*arguments)


def _has_frit_tensors(value: Any) -> bool:
    if isinstance(value, tuple | list | dict) or dataclasses.is_dataclass(type(value)):
        return any(map(_has_frit_tensors, nesting.items_of(value).values()))
    return isinstance(value, _core.TensorBase)


def _identity(function: Any) -> Any:
    """What the functions that may share compiled code have in common. Guards tell them apart."""
    if type(function) is Transformed and function.func is _call:
        return function.args[0], _identity(function.args[1])
    if isinstance(function, functools.partial):
        return _identity(function.func)
    return getattr(getattr(function, "__func__", function), "__code__", type(function))


@functools.lru_cache(maxsize=256)
def _compiled(apply: Function, _identity: object) -> Compiled:
    # There is no eager form to fall back on.
    return Compiled(apply, max_variants=2**31 - 1)
