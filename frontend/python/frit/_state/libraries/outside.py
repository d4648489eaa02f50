"""The library functions that reach outside the user's objects: to generators, clocks and files.

Each is replaced as the traced function reads it.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import operator
import os
import pathlib
import sys
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _tracing
from frit._state import containers, functions, kinds, references, unfollowed
from frit._state.guards import Place
from frit._state.libraries import callees, draws, files
from frit._tracing import symbolic, symbolic_math

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# The functions that give a new value on each call, by module. A call of one is a draw.
_DRAWS = {
    "time": {"time", "monotonic", "perf_counter", "process_time"},
    "numpy.random": {"seed", "sample", "ranf"},
    "torch.random": {"manual_seed", "seed"},
    "frit._creation": {"manual_seed"},
}
_REFUSED = {
    "builtins": {"input"},
    "posix": {"urandom", "getrandom"},
    "secrets": {"token_bytes", "token_hex", "token_urlsafe", "randbelow"},
    "time": {"time_ns", "monotonic_ns", "perf_counter_ns"},
    "uuid": {"uuid1", "uuid4"},
}
# The functions whose results are state. The guards call them again on every call.
_QUERIES = {
    "_thread": {"get_ident", "get_native_id"},
    "genericpath": {"exists", "isdir", "isfile"},
    "posix": {"getcwd", "getpid"},
}
# The functions of these modules tell a symbolic number from a plain one, and reject it.
_NEEDING_NUMBERS = ("json", "statistics")
# The functions that read the clock, each with the number of arguments at which it does.
_CALENDAR = {"asctime": 0, "ctime": 0, "gmtime": 0, "localtime": 0, "strftime": 1}
# The functions that read the file that their first argument names.
_READERS = {
    "io": {"open"},
    "_io": {"open"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile"},
    "frit._files": {"load_npy", "load_npz", "load_safetensors"},
}
# The functions that make a generator, which the system seeds if the caller does not.
_GENERATOR_MAKERS = {
    "numpy.random": {"default_rng", "RandomState", "PCG64", "MT19937", "Philox", "SFC64"},
    "random": {"Random", "SystemRandom"},
}


def _is_among(value: Any, table: dict[str, set[str]]) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return False
    return name in table.get("numpy.random" if module.startswith("numpy.random") else module, ())


def _with_plain_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {symbolic.value_of(key): _with_plain_numbers(item) for key, item in value.items()}
    if isinstance(value, (tuple, types.GeneratorType, *kinds.SEQUENCES)):
        return [_with_plain_numbers(item) for item in value]
    return symbolic.value_of(value)


def _class_like(real: type, call: Callable[..., Any], **attributes: Any) -> type:
    """Stands for a class whose calls or attributes are replaced. `isinstance` still works."""
    methods = {
        "__call__": lambda _, *args, **kwargs: call(*args, **kwargs),
        "__instancecheck__": lambda _, value: isinstance(value, real),
        "__subclasscheck__": lambda _, kind: issubclass(kind, real),
        "__getattr__": lambda _, name: getattr(real, name),
        "__eq__": lambda self, other: other is self or other is real,
        "__hash__": lambda _: hash(real),
    }
    kind: type = type("replaced", (type,), methods)(real.__name__, (), attributes)
    return kind


def _without_clock(real: Any) -> Any:
    """Stands for a class or function of the calendar, and refuses to tell the present time."""
    name = real.__name__
    if isinstance(real, type):
        readers = [each for each in ("now", "today", "utcnow") if hasattr(real, each)]
        refused = {
            each: unfollowed.stand_in(getattr(real, each), f"{name}.{each}") for each in readers
        }
        return _class_like(real, real, **refused)

    def convert(*args: Any) -> Any:
        is_now = len(args) == _CALENDAR[name] or (args and args[-1] is None)
        return (unfollowed.stand_in(real, f"time.{name}") if is_now else real)(*args)

    return convert


class Outside:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._replaced: dict[int, tuple[Any, Any]] = {}
        self.builtins = callees.Builtins(vars(builtins))
        self.builtins |= {
            "type": callees.Type,
            "id": self._identity,
            "__import__": functools.partial(self._import, __import__),
            "eval": functools.partial(self._evaluate, eval, "eval"),
            "exec": functools.partial(self._evaluate, exec, "exec"),
            "open": self.replacement(open),
            "input": self.replacement(input),
        }

    def guard(self, read: Callable[[], Any], name: str) -> Any:
        value = read()
        self.tracer.guards.check(self.tracer.guards.result_of(read, name), "equal", value)
        return value

    def library_attribute(self, module: types.ModuleType, name: str, frame: types.FrameType) -> Any:
        value = getattr(module, name)
        if module is np and _is_number_type(value) and callees.is_calling(frame):
            return _tracing.adapter("numpy").constructor(value)
        if module is np and name in (indexers := _tracing.adapter("numpy").INDEXERS):
            return indexers[name]
        if isinstance(value, types.ModuleType):
            return functions.follow_module(self.tracer, value)
        if value is os.environ or value is sys.argv or value is sys.modules:
            return self.tracer.follow_constant(value, f"{module.__name__}.{name}")
        return self.replacement(value)

    def replacement(self, value: Any) -> Any:
        """What the function calls in place of a library's function. Most stay as they are."""
        if not callable(value):
            return value
        if id(value) not in self._replaced:
            self._replaced[id(value)] = value, self._replace(value)
        return self._replaced[id(value)][1]

    def _replace(self, real: Any) -> Any:
        name = str(getattr(real, "__name__", ""))
        if str(getattr(real, "__module__", "")).startswith(draws.DRAWING_LIBRARIES):
            self.tracer.draws.calls_a_drawing_library = True
        if draws.is_generator(owner := getattr(real, "__self__", None)):
            return getattr(self.tracer.follow_constant(owner, "random"), name)
        if _is_among(real, _DRAWS):
            return self.tracer.draws.function(real)
        if _is_among(real, _REFUSED):
            return unfollowed.stand_in(real, name)
        if _is_among(real, _READERS):
            return files.reading(real, takes_mode=real is open)
        if real is pathlib.Path:
            return _class_like(
                real, files.WatchedPath, cwd=files.WatchedPath.cwd, home=files.WatchedPath.home
            )
        if _is_among(real, _GENERATOR_MAKERS):
            make = self.tracer.draws.generator_maker(real)
            return _class_like(real, make) if isinstance(real, type) else make
        if _is_among(real, _QUERIES):
            place = self.tracer.guards.constant(real, name)
            return references.reading(self.tracer, real, place, operator.call)
        if _is_among(real, {"datetime": {"date", "datetime"}, "time": set(_CALENDAR)}):
            return _without_clock(real)
        if isinstance(real, types.FunctionType) and real.__module__ in _NEEDING_NUMBERS:
            return lambda *args, **kwargs: real(*_with_plain_numbers(args), **kwargs)
        if getattr(real, "__module__", None) == "_heapq":
            return containers.loading_all(real)  # It reads a list's storage directly.
        if real is importlib.import_module:
            return functools.partial(self._import, real)
        if real is os.getenv:
            return self.tracer.follow_constant(os.environ, "os.environ").get
        if isinstance(real, types.BuiltinFunctionType) and real in symbolic_math.REPLACEMENTS:
            return symbolic_math.REPLACEMENTS[real]
        if isinstance(real, Hashable) and str(getattr(real, "__module__", "")).startswith("numpy"):
            return _tracing.adapter("numpy").replacement(real)
        module = real.__globals__.get("__name__", "") if type(real) is types.FunctionType else ""
        if module.startswith("torch._higher_order_ops."):
            return _tracing.adapter("torch").CONTROL_FLOW.get(real.__name__, real)
        if isinstance(real, types.BuiltinFunctionType) and real.__module__ == "torch":
            return _tracing.adapter("torch").REPLACEMENTS.get(real, real)
        return real

    def _identity(self, value: Any, /) -> Any:
        """`id`, which a dict may hold from outside the function or from an earlier call."""
        tracer = self.tracer
        if (origin := tracer.origin(value)) is None:
            return id(value)
        place = tracer.guards.fetch(origin.place, "call", id, f"id({origin.place.name})")
        return tracer.follow(id(origin.real), place)

    def _import(self, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        module = load(*args, **kwargs)
        _tracing.enter_torch_modes()
        return functions.follow_module(self.tracer, module)

    def _evaluate(self, run: Callable[..., Any], mode: str, source: Any, *namespaces: Any) -> Any:
        caller = sys._getframe(1)
        namespaces = namespaces or (caller.f_globals, caller.f_locals)
        if not isinstance(source, types.CodeType):
            source = compile(source.strip() if mode == "eval" else source, "<string>", mode)
        functions.load_names(namespaces[0], source)
        return run(source, *namespaces)


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    if draws.is_generator(value):
        tracer.guards.check(place, "type", type(value))
        return tracer.remember(value, draws.Generator(tracer.draws, value, place), place)
    if type(value) is pathlib.PosixPath:
        tracer.guards.check(place, "equal", value)
        return files.WatchedPath(value)
    if _is_users_callable(value) or tracer.outside.replacement(value) is value:
        return NotImplemented
    tracer.guards.check(place, "equal", value)
    return tracer.outside.replacement(value)


def _is_number_type(value: Any) -> bool:
    return type(value) is type and issubclass(value, np.number | np.bool_)


def _is_users_callable(value: Any) -> bool:
    """Asking such a value for its name could run the user's code."""
    kind = type(value)
    return not kinds.is_library_class(kind) and kinds.native_base(kind) is not kind
