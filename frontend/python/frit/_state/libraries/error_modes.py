"""Guards on `np.errstate`, since compiled code cannot raise NumPy's floating-point errors."""

import contextvars
import functools
from typing import Any

import numpy as np
from numpy._core import umath

from frit._state.guards import Guards

# NumPy keeps its settings in an immutable object here. `np.geterr` takes as long as a whole call.
_SETTINGS: contextvars.ContextVar[object] = vars(umath)["_extobj_contextvar"]


def reported_errors() -> frozenset[str]:
    """The errors for which NumPy does more than warn and go on."""
    return _reported_under(_SETTINGS.get())


@functools.lru_cache(maxsize=8)
def _reported_under(_settings: object) -> frozenset[str]:
    modes = np.geterr().items()
    return frozenset(error for error, mode in modes if mode not in ("ignore", "warn", "print"))


class ErrorModes(dict[Any, frozenset[str]]):
    """Maps NumPy's present settings to `reported_errors`, and caches those of the trace."""

    def __init__(self) -> None:
        super().__init__({_SETTINGS.get(): reported_errors()})
        self._is_guarded = False

    def __missing__(self, _settings: object) -> frozenset[str]:
        return reported_errors()

    def guard(self, guards: Guards) -> None:
        if not self._is_guarded:
            self._is_guarded = True
            place = guards.constant(_SETTINGS, "np.errstate")
            for function in (contextvars.ContextVar.get, self.__getitem__):
                place = guards.fetch(place, "call", function, place.name)
            guards.check(place, "equal", *self.values())
