"""Objects that are read by calling them: caches, weak references, context variables and events."""

from __future__ import annotations

import contextvars
import functools
import operator
import os
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from frit import _core
from frit._errors import TraceError
from frit._state import unfollowed
from frit._state.guards import Place

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# Classes that are written in Python, but whose instances cannot be replaced by copies.
_NOT_COPIED = (
    *(threading.Condition, threading.Semaphore, threading.Barrier),
    *(weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet),
)


def reading(tracer: Tracer, real: Any, place: Place, read: Callable[..., Any]) -> Any:
    """A function whose every call, in the compiled function, is made again by the guards."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        known_args = tracer.real_key(args)
        known_kwargs = {key: tracer.real_key(value) for key, value in kwargs.items()}

        def call(source: Any) -> Any:
            return read(source, *known_args, **known_kwargs)

        return tracer.follow(
            call(real), tracer.guards.fetch(place, "call", call, f"{place.name}()")
        )

    return guarded


def _follow_cache(tracer: Tracer, real: Any, place: Place) -> Any:
    """A function under `functools.lru_cache`, whose cache must hold no traced value."""

    def call_untraced(cached: Any, *args: Any, **kwargs: Any) -> Any:
        if not _core.is_in_body():
            return cached(*args, **kwargs)
        # Imported here, since it would add milliseconds to `import frit`.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(cached, *args, **kwargs).result()

    tracer.guards.check(place, "is", real)
    return reading(tracer, real, place, call_untraced)


class _ContextVariable:
    """The function may set it for a while, as transformers' models do, if it resets it."""

    def __init__(self, tracer: Tracer, real: Any, place: Place) -> None:
        self.real, self.place = real, place
        self._read = reading(tracer, real, place, type(real).get)
        self._values: list[Any] = []
        tracer.holders.append(self)

    def get(self, *default: Any) -> Any:
        return self._values[-1] if self._values else self._read(*default)

    def set(self, value: Any) -> object:
        self._values.append(value)
        return types.SimpleNamespace(depth=len(self._values) - 1)

    def reset(self, token: Any) -> None:
        del self._values[token.depth :]

    def writes(self) -> Iterator[Any]:
        if self._values:
            raise TraceError(f"{self.place.name} is set and not reset, which cannot be traced")
        return iter(())


def _follow_reference(tracer: Tracer, value: Any, place: Place) -> Any:
    if isinstance(value, weakref.ref):
        return reading(tracer, value, place, operator.call)
    if isinstance(value, contextvars.ContextVar):
        return _ContextVariable(tracer, value, place)
    # Signals, like printing, happen only while tracing.
    is_set = reading(tracer, value, place, type(value).is_set)
    return types.SimpleNamespace(is_set=is_set, set=value.set, wait=value.wait)


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    kind, guards = type(value), tracer.guards
    if value is os.environ:
        guards.check(place, "is", value)
        methods = {
            name: reading(tracer, value, place, getattr(kind, name))
            for name in ("get", "__getitem__", "__contains__")
        }
        return type("environ", (), {name: staticmethod(each) for name, each in methods.items()})()
    if isinstance(value, functools._lru_cache_wrapper):
        return _follow_cache(tracer, value, place)
    if kind in (weakref.ref, contextvars.ContextVar, threading.Event):
        guards.check(place, "type", kind)
        return tracer.remember(value, _follow_reference(tracer, value, place), place)
    if isinstance(value, _NOT_COPIED):
        guards.check(place, "type", kind)
        return tracer.remember(value, unfollowed.stand_in(value, place.name), place)
    return NotImplemented
