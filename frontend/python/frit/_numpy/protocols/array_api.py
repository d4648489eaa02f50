"""The namespace of the Python array API standard, which `x.__array_namespace__()` gives.

NumPy 2 follows the standard, so these are NumPy's names. Each function gives stand-ins even for
constants, because code for the standard refuses to mix arrays of two namespaces.
"""

import functools
import types
from typing import Any

import numpy as np

from frit._numpy.dispatch import Function
from frit._numpy.loops import special_loops
from frit._numpy.replacements import replacement
from frit._numpy.stand_ins.made import mapped
from frit._numpy.stand_ins.values import ndarray


def _stand_in(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biufc":
        return value
    return ndarray(value) if isinstance(value, np.ndarray) else ndarray(value)[()]


def _giving_stand_ins(function: Function) -> Function:
    return lambda *args, **kwargs: mapped(_stand_in, function(*args, **kwargs))


def _sort(function: Function) -> Function:
    """NumPy lacks `descending`, with which ties keep their order too."""

    def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
        if not descending:
            return function(x, axis, stable=stable)
        result = np.flip(function(np.flip(x, axis), axis, stable=stable), axis)
        return result if function is np.sort else x.shape[axis] - 1 - result

    return sort


def _clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """The standard keeps the dtype, where NumPy promotes it."""
    return ndarray(x).clip(min, max).astype(x.dtype)


_OWN: dict[Any, Function] = {np.argsort: _sort(np.argsort), np.clip: _clip, np.sort: _sort(np.sort)}


class _Namespace(types.ModuleType):
    def __init__(self, name: str, real: types.ModuleType) -> None:
        super().__init__(name)
        self._real = real

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and not name.startswith(("__array_", "__version__")):
            raise AttributeError(name)
        value = getattr(self._real, name)
        if isinstance(value, types.ModuleType):
            return _Namespace(f"{self.__name__}.{name}", value)
        if not callable(value) or isinstance(value, type):
            return value
        return _giving_stand_ins(_OWN.get(value) or replacement(value))


class _Special:
    """SciPy looks here for the special functions of a namespace."""

    def __getattr__(self, name: str) -> Function:
        ufunc = special_loops.ufunc_named(name)
        if not isinstance(ufunc, np.ufunc):
            raise AttributeError(name)
        return _giving_stand_ins(ufunc)


@functools.cache
def _namespace() -> types.ModuleType:
    module = _Namespace("frit.array_api", np)
    vars(module)["special"] = _Special()
    return module


def namespace(api_version: str | None) -> types.ModuleType:
    np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
    return _namespace()
