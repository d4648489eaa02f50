"""Random numbers and clocks, which differ on every call.

A draw is made for real on every call, before the kernels run, so seeds give the plain function's
numbers.
"""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from frit import _tracing
from frit._calls.producers import is_producer
from frit._errors import TraceError
from frit._state import unfollowed
from frit._state.guards import Draw, Place
from frit._state.libraries import distributions
from frit._tracing import symbolic

if TYPE_CHECKING:
    from frit._state.tracer import Tracer

# These may draw from NumPy's global generator, in code that runs as it is.
DRAWING_LIBRARIES = ("scipy.stats", "pandas")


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
    return symbolic.value_of(value)


def _numpy_state() -> object:
    if sys.modules.keys().isdisjoint(DRAWING_LIBRARIES):
        return None
    return pickle.dumps(np.random.get_state(legacy=False))


class Generator:
    """Stands for a random generator, which a call finds at a place."""

    def __init__(self, draws: Draws, real: Any, place: Place) -> None:
        self._draws, self._real, self._place = draws, real, place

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
            if (result := distributions.from_standard(self, method, args, kwargs)) is not None:
                return result
            call = _bound(
                lambda generator, *a, **k: getattr(generator, method)(*a, **k), args, kwargs
            )
            return self._draws.draw(call, name, self._real, self._place)

        return draw


def _bound(function: Callable[..., Any], args: Any, kwargs: Any) -> Callable[[Any], Any]:
    known_args = _known(args)
    known_kwargs = {key: _known(value) for key, value in kwargs.items()}
    return lambda source: function(source, *known_args, **known_kwargs)


class Draws:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        # The names of the draws, by their positions among the call's tensors and its scalars.
        self.drawn_tensors: dict[int, str] = {}
        self.drawn_scalars: dict[int, str] = {}
        self.calls_a_drawing_library = False
        self._numpy_state = _numpy_state()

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
        if is_producer(value):
            _, library = _tracing.real_tensor(value)
            where = tracer.guards.constant(value, name)
            stand_in, draw.tensor = tracer.add_tensor(value, library, where)
            self.drawn_tensors[draw.tensor] = name
            # A draw is new memory, and not a view of an input.
            stand_in = _tracing.stand_in(stand_in._frit_tensor.clone(), library)
            return stand_in[()] if is_scalar else stand_in
        if value is None or name.endswith("seed"):
            return value
        raise TraceError(
            f"{name} gives a {type(value).__name__}, which the compiled code cannot take anew on "
            "every call; draw an array or a float, or draw it outside and pass it in"
        )

    def _check_numpys_generator(self) -> None:
        if self.calls_a_drawing_library and self._numpy_state not in (None, _numpy_state()):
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

    def function(self, real: Any) -> Callable[..., Any]:
        """Stands for a function whose every call is a draw."""
        return lambda *args, **kwargs: self.draw(
            _bound(lambda _, *a, **k: real(*a, **k), args, kwargs), real.__name__
        )

    def generator_maker(self, real: Any) -> Callable[..., Any]:
        """Stands for what makes a generator, which the system seeds if the caller does not."""

        def make(*args: Any, **kwargs: Any) -> Any:
            seeds = [each for each in (*args, *kwargs.values()) if each is not None]
            if seeds and type(seeds[0]) is Generator:
                return seeds[0]
            if seeds and real is not random.SystemRandom:
                known_kwargs = {key: _known(each) for key, each in kwargs.items()}
                return _tracing.adapter("numpy").seeded(real(*_known(args), **known_kwargs))
            if not is_generator(example := real()):
                raise TraceError(f"{real.__name__} needs a seed here; or use default_rng()")
            name = f"{real.__name__}()"
            place = self.tracer.guards.result_of(real, name)
            return Generator(self, example, place)

        return make
