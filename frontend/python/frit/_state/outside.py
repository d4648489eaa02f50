"""State that lies outside the user's objects: generators, clocks, files and the environment.

The library functions that reach it are replaced as the traced function reads them. A draw is made
for real on every call, before the kernels run, so seeds give the plain function's numbers.
"""

from __future__ import annotations

import builtins
import contextvars
import functools
import importlib
import os
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _core, _math, _numbers, _tracing
from frit._errors import TraceError
from frit._state import containers, functions, kinds, unfollowed
from frit._state.guards import Draw, Place

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# By module. Each call of one of these is a draw.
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
# Each reads the file that its first argument names.
_READERS = {
    "io": {"open"},
    "_io": {"open"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile"},
    "frit._creation": {"load_npy", "load_safetensors"},
}
# Each makes a generator, which the system seeds if the caller does not.
_GENERATOR_MAKERS = {
    "numpy.random": {"default_rng", "RandomState", "PCG64", "MT19937", "Philox", "SFC64"},
    "random": {"Random", "SystemRandom"},
}
# These may draw from NumPy's global generator, in code that runs as it is.
_DRAWING_LIBRARIES = ("scipy.stats", "pandas")
_NUMBER_TYPES: dict[type, type] = {_numbers.Size: int, _numbers.Scalar: float}
# These are written in Python, but a copy of one would not do its job.
_NOT_COPIED = (
    *(threading.Condition, threading.Semaphore, threading.Barrier),
    *(weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet),
)


def _is_among(value: Any, table: dict[str, set[str]]) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return False
    return name in table.get("numpy.random" if module.startswith("numpy.random") else module, ())


def is_generator(value: object) -> bool:
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and isinstance(value, numpy_random.Generator | numpy_random.RandomState):
        return True
    return isinstance(value, random.Random)


def _known(value: Any) -> Any:
    """An argument of a function that runs for real. The code is tied to its value."""
    if type(value) in (tuple, list):
        return type(value)(map(_known, value))
    if isinstance(value, np.ndarray | np.generic):
        array = np.array(value)
        return array if isinstance(value, np.ndarray) else array[()]
    return _numbers.value_of(value)


def _file_version(path: Any) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _numpy_state() -> object:
    if sys.modules.keys().isdisjoint(_DRAWING_LIBRARIES):
        return None
    return pickle.dumps(np.random.get_state(legacy=False))


class _Generator:
    """Stands for a random generator, which a call finds at a place."""

    def __init__(self, outside: Outside, real: Any, place: Place) -> None:
        self._outside, self._real, self._place = outside, real, place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, method: str) -> Any:
        name = f"{self._place.name}.{method}"
        if method in ("shuffle", "spawn") or not callable(getattr(self._real, method)):
            return unfollowed.stand_in(getattr(self._real, method), name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("out") is not None:
                raise TraceError(f"{name} cannot be traced with out=; assign its result instead")
            call = _bound(
                lambda generator, *a, **k: getattr(generator, method)(*a, **k), args, kwargs
            )
            return self._outside.draw(call, name, self._real, self._place)

        return draw


def _bound(function: Callable[..., Any], args: Any, kwargs: Any) -> Callable[[Any], Any]:
    known_args = _known(args)
    known_kwargs = {key: _known(value) for key, value in kwargs.items()}
    return lambda source: function(source, *known_args, **known_kwargs)


class _TypeOf(type):
    """Makes `type(n)` give `int` for a symbolic integer, and `dict` for a lazy dict."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1:
            return type(*args, **kwargs)
        kind = type(args[0])
        return cls if kind is type else _NUMBER_TYPES.get(kind) or containers.plain_type(kind)

    def __getitem__(cls, item: Any) -> Any:
        return types.GenericAlias(type, item)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, type)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)


class _Type(type, metaclass=_TypeOf):
    pass


class Outside:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        # By their positions among the call's tensors, and among its scalars.
        self.drawn_tensors: dict[int, str] = {}
        self.drawn_scalars: dict[int, str] = {}
        self._numpy_state = _numpy_state()
        self._calls_a_drawing_library = False
        self._replaced: dict[int, tuple[Any, Any]] = {}
        self.builtins = vars(builtins) | {
            "type": _Type,
            "__import__": functools.partial(self._import, __import__),
            "eval": functools.partial(self._evaluate, eval, "eval"),
            "exec": functools.partial(self._evaluate, exec, "exec"),
            "open": self.replacement(open),
            "input": self.replacement(input),
        }

    def guard(self, read: Callable[[], Any], name: str) -> Any:
        value = read()
        guards = self.tracer.guards
        place = guards.fetch(guards.constant(read, name), "call", _call, name)
        guards.check(place, "equal", value)
        return value

    def draw(
        self, make: Callable[[Any], Any], name: str, source: Any = None, place: Place | None = None
    ) -> Any:
        """Every call runs `make` on the value at `place`. Gives a stand-in for its result."""
        tracer = self.tracer
        self._check_numpys_generator()
        value = make(source)
        self._numpy_state = _numpy_state()
        draw = Draw(0 if place is None else place.register, make)
        tracer.guards.draws.append(draw)
        if type(value) is float:
            stand_in, draw.scalar = tracer.add_number(
                value, "real", tracer.guards.constant(value, name)
            )
            self.drawn_scalars[draw.scalar] = name
            return stand_in
        if is_scalar := isinstance(value, np.number | np.bool_):
            value = np.asarray(value)
            draw.make = lambda source: np.asarray(make(source))
        if hasattr(type(value), "__dlpack__"):
            _, library = _tracing.real_tensor(value)
            where = tracer.guards.constant(value, name)
            stand_in, draw.tensor = tracer.add_tensor(value, library, where)
            self.drawn_tensors[draw.tensor] = name
            return stand_in[()] if is_scalar else stand_in
        if value is None or name.endswith("seed"):
            return value
        raise TraceError(
            f"{name} gives a {type(value).__name__}, which the compiled code cannot take anew on "
            "every call; draw an array or a float, or draw it outside and pass it in"
        )

    def _check_numpys_generator(self) -> None:
        if self._calls_a_drawing_library and self._numpy_state not in (None, _numpy_state()):
            raise TraceError(
                "a library drew from NumPy's global generator while the function was traced, and "
                "every call would get those numbers; draw them outside and pass them in"
            )

    def refuse_unseen_draws(self) -> None:
        """Raises if the compiled code would be tied to the numbers that the trace drew."""
        self._check_numpys_generator()
        for position, name in self.drawn_scalars.items():
            if self.tracer.trace.is_pinned(position):
                raise TraceError(
                    f"the function needs the value that {name} gives, which differs on every "
                    "call; use it only in arithmetic, or get it outside and pass it in"
                )

    def library_attribute(self, module: types.ModuleType, name: str) -> Any:
        value = getattr(module, name)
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
        if str(getattr(real, "__module__", "")).startswith(_DRAWING_LIBRARIES):
            self._calls_a_drawing_library = True
        if is_generator(owner := getattr(real, "__self__", None)):
            return getattr(self.tracer.follow_constant(owner, "random"), name)
        if _is_among(real, _DRAWS):
            return lambda *a, **k: self.draw(_bound(lambda _, *a, **k: real(*a, **k), a, k), name)
        if _is_among(real, _REFUSED):
            return unfollowed.stand_in(real, name)
        if _is_among(real, _READERS):
            return functools.partial(self._read_file, real)
        if _is_among(real, _GENERATOR_MAKERS):
            return self._generator_maker(real)
        if real is importlib.import_module:
            return functools.partial(self._import, real)
        if real is os.getenv:
            return lambda *args, **kwargs: self.library_attribute(os, "environ").get(
                *args, **kwargs
            )
        if isinstance(real, types.BuiltinFunctionType) and real in _math.REPLACEMENTS:
            return _math.REPLACEMENTS[real]
        if isinstance(real, Hashable) and str(getattr(real, "__module__", "")).startswith("numpy"):
            return _tracing.adapter("numpy").REPLACEMENTS.get(real, real)
        if isinstance(real, types.BuiltinFunctionType) and real.__module__ == "torch":
            return _tracing.adapter("torch").REPLACEMENTS.get(real, real)
        return real

    def _generator_maker(self, real: Any) -> Any:
        def make(*args: Any, **kwargs: Any) -> Any:
            seeds = [each for each in (*args, *kwargs.values()) if each is not None]
            if seeds and type(seeds[0]) is _Generator:
                return seeds[0]
            if seeds and real is not random.SystemRandom:
                return real(*_known(args), **{key: _known(each) for key, each in kwargs.items()})
            if not is_generator(example := real()):
                raise TraceError(f"{real.__name__} needs a seed here; or use default_rng()")
            name = f"{real.__name__}()"
            place = self.tracer.guards.fetch(
                self.tracer.guards.constant(real, name), "call", _call, name
            )
            return _Generator(self, example, place)

        if not isinstance(real, type):
            return make
        # `isinstance` must still work with it.
        methods = {
            "__call__": lambda _, *args, **kwargs: make(*args, **kwargs),
            "__instancecheck__": lambda _, value: isinstance(value, real),
        }
        return type("maker", (type,), methods)(real.__name__, (), {})

    def _read_file(self, read: Callable[..., Any], path: Any, /, *args: Any, **kwargs: Any) -> Any:
        mode = (args[0] if args else kwargs.get("mode", "r")) if read is open else "r"
        if isinstance(path, str | os.PathLike) and "r" in mode:
            self.guard(functools.partial(_file_version, path), f"the file {path}")
        return read(path, *args, **kwargs)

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


def _call(function: Callable[[], Any]) -> Any:
    return function()


def _reading(tracer: Tracer, real: Any, place: Place, read: Callable[..., Any]) -> Any:
    """A function whose every call, in the compiled function, is made again by the guards."""

    def reading(*args: Any, **kwargs: Any) -> Any:
        known_args = tracer.real_key(args)
        known_kwargs = {key: tracer.real_key(value) for key, value in kwargs.items()}

        def call(source: Any) -> Any:
            return read(source, *known_args, **known_kwargs)

        return tracer.follow(
            call(real), tracer.guards.fetch(place, "call", call, f"{place.name}()")
        )

    return reading


def _follow_cache(tracer: Tracer, real: Any, place: Place) -> Any:
    """A function under `functools.lru_cache`, whose cache must hold no traced value."""

    def call_untraced(cached: Any, *args: Any, **kwargs: Any) -> Any:
        if not _core.is_in_body():
            return cached(*args, **kwargs)
        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(cached, *args, **kwargs).result()

    tracer.guards.check(place, "is", real)
    return _reading(tracer, real, place, call_untraced)


def follow(tracer: Tracer, value: Any, place: Place) -> Any:
    kind, guards = type(value), tracer.guards
    if is_generator(value):
        guards.check(place, "type", kind)
        return tracer.remember(value, _Generator(tracer.outside, value, place), place)
    if value is os.environ:
        guards.check(place, "is", value)
        methods = {
            name: _reading(tracer, value, place, getattr(kind, name))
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
    if _is_users_callable(value) or tracer.outside.replacement(value) is value:
        return NotImplemented
    guards.check(place, "equal", value)
    return tracer.outside.replacement(value)


def _is_users_callable(value: Any) -> bool:
    """Asking such a value for its name could run the user's code."""
    return not kinds.is_library_class(type(value)) and kinds.native_base(type(value)) is not type(
        value
    )


class _ContextVariable:
    """The function may set it for a while, as transformers' models do, if it resets it."""

    def __init__(self, tracer: Tracer, real: Any, place: Place) -> None:
        self.real, self.place = real, place
        self._read = _reading(tracer, real, place, type(real).get)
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
        return _reading(tracer, value, place, _call)
    if isinstance(value, contextvars.ContextVar):
        return _ContextVariable(tracer, value, place)
    # Signals, like printing, happen only while tracing.
    is_set = _reading(tracer, value, place, type(value).is_set)
    return types.SimpleNamespace(is_set=is_set, set=value.set, wait=value.wait)
