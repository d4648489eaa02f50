"""The functions for which NumPy's own Python code is traced.

That code runs with stand-ins for its globals, so that its `asarray` and `empty` reach the adapters.
A function belongs here only if it never branches on the values of its main operands.
"""

import builtins
import contextvars
import functools
import inspect
import types
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from frit import _core
from frit._numpy.dispatch import ADAPTERS, Function, call, implements
from frit._numpy.replacements import replacement
from frit._numpy.stand_ins.values import TracedArray, ndarray, new_array, tensor_of
from frit._state.libraries.callees import Type
from frit._tracing.sources import users_line

_BUILTINS = vars(builtins) | {"type": Type}
_IS_IN_NUMPY = contextvars.ContextVar("whether NumPy's own code is being traced", default=False)


class _Converter:
    """Stands for NumPy's private `_array_converter`, which is written in C."""

    def __init__(self, *values: Any) -> None:
        self._arrays = tuple(map(replacement(np.asarray), values))

    def __getitem__(self, position: int) -> Any:
        return self._arrays[position]

    def as_arrays(self, subok: bool = True) -> tuple[Any, ...]:
        return self._arrays

    def wrap(self, array: Any, to_scalar: Any = None) -> Any:
        return array


class _Module:
    def __init__(self, real: types.ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return _stand_in(name, getattr(self._real, name))


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(__name__=real["__name__"], __builtins__=_BUILTINS)
        self._real = real

    def __missing__(self, name: str) -> Any:
        return _stand_in(name, self._real[name])


def _decline(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise TypeError("frit has no such ufunc")


def _stand_in(name: str, value: Any) -> Any:
    if name == "_array_converter":
        return _Converter
    if name == "_concatenate":  # This is `concatenate` without its dispatch.
        return np.concatenate
    if name == "_unwrap":  # Newer NumPy tries this ufunc before its code in Python.
        return _decline
    if isinstance(value, types.ModuleType):
        return _Module(value) if value.__name__.partition(".")[0] == "numpy" else value
    if not callable(value) or not isinstance(value, Hashable):
        return value
    if (replaced := replacement(value)) is not value:
        return replaced
    is_helper = type(value) is types.FunctionType and value.__module__.startswith("numpy")
    return _rebound(value) if is_helper else value


@functools.cache
def _rebound(function: Any) -> Function:
    real = inspect.unwrap(function)
    copy = types.FunctionType(
        real.__code__, _Globals(real.__globals__), None, real.__defaults__, real.__closure__
    )
    copy.__kwdefaults__ = real.__kwdefaults__
    return copy


def borrow(function: Function) -> Function:
    """An adapter that traces the function's code. Its ops name the line that called it."""

    def adapter(*args: Any, **kwargs: Any) -> Any:
        if _IS_IN_NUMPY.get():
            return _rebound(function)(*args, **kwargs)
        token = _IS_IN_NUMPY.set(True)
        _core.set_source(users_line())
        try:
            return _rebound(function)(*args, **kwargs)
        finally:
            _core.set_source(None)
            _IS_IN_NUMPY.reset(token)

    return adapter


def on_a_copy(function: Function) -> Function:
    """As `borrow`, for code that asks how its first operand is laid out."""

    def adapter(arr: Any, *args: Any, **kwargs: Any) -> TracedArray:
        return new_array(tensor_of(borrow(function)(ndarray(arr).copy(), *args, **kwargs)), arr)

    return adapter


class _Indexer:
    """Stands for `np.r_` and its like, which are indexed rather than called."""

    def __init__(self, name: str) -> None:
        self._name, self._real = f"numpy.{name}", getattr(np, name)

    def __getitem__(self, key: Any) -> Any:
        get = type(self._real).__getitem__
        return call(self._name, borrow(get), get, (self._real, key), {})


INDEXERS = {name: _Indexer(name) for name in ("c_", "mgrid", "ogrid", "r_")}


_VIEWS = "atleast_3d diff dsplit ix_ rollaxis unstack"
_OTHERS = """apply_along_axis apply_over_axes block corrcoef cov cumulative_prod cumulative_sum
    diag_indices_from diagflat ediff1d fix fromfunction iscomplex isneginf isposinf isreal logspace
    nancumprod nancumsum nanprod polyadd polyder polysub polyval resize sinc trapezoid
    tril_indices_from triu_indices_from unwrap vander"""
_OF_LINALG = "cross diagonal matmul matrix_transpose outer tensordot trace vecdot vector_norm"
_FAMILIES = {
    "cheb": chebyshev,
    "herm": hermite,
    "herme": hermite_e,
    "lag": laguerre,
    "leg": legendre,
    "poly": polynomial,
}
SERIES = [
    getattr(module, prefix + job)
    for prefix, module in _FAMILIES.items()
    for job in ("val", "vander")
]


def _borrow_all() -> None:
    for name in (*_VIEWS.split(), *_OTHERS.split()):
        # Some of these are newer than NumPy 2.0.
        if (function := getattr(np, name, None)) is not None:
            implements(function, views=name in _VIEWS.split())(borrow(function))
    for function in (getattr(np.linalg, name) for name in _OF_LINALG.split()):
        is_view = function in (np.linalg.diagonal, np.linalg.matrix_transpose)
        implements(function, views=is_view)(borrow(function))
    ADAPTERS.update({function: borrow(function) for function in SERIES})
    ADAPTERS.update({function: on_a_copy(function) for function in (np.delete, np.insert)})


_borrow_all()
