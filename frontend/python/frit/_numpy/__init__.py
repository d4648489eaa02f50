"""What a traced function sees for a NumPy array or scalar: a stand-in that follows NumPy's rules.

| Module | Holds |
|---|---|
| `values`, `memory`, `dtypes` | the stand-ins, and the means to read, make and write them |
| `weak_scalars` | the stand-in for a Python number that changes as a loop runs |
| `dispatch` | the table of adapters, and what happens to a call that has none |
| `ufuncs`, `loops` | the calls of ufuncs, and a row for each |
| `creation`, `elementwise`, `indexing`, `products`, `reductions`, `shapes` | the adapters |
| `linalg`, `fft` | the adapters of those two modules |
| `composites` | the adapters that need only other adapters |
| `methods` | operators, methods and attributes |
"""

import importlib.util
from typing import Any

import numpy as np

from frit._dtypes import bfloat16
from frit._numpy import composites as composites
from frit._numpy import fft as fft
from frit._numpy import linalg as linalg
from frit._numpy import methods as methods
from frit._numpy.creation import constructor as constructor
from frit._numpy.dispatch import ADAPTERS, VIEWING, Function, call_function
from frit._numpy.dtypes import require as require
from frit._numpy.ufuncs import apply_ufunc as apply_ufunc
from frit._numpy.values import TracedArray, TracedScalar, adopted
from frit._numpy.values import array_of as array_of
from frit._numpy.values import holds_traced as holds_traced
from frit._numpy.weak_scalars import WeakScalar as WeakScalar
from frit._tensor import Tensor


def array(tensor: Tensor) -> TracedArray | Tensor:
    """NumPy has no bfloat16 of its own, so without a package for it the tensor stays frit's."""
    if tensor.dtype is bfloat16 and importlib.util.find_spec("ml_dtypes") is None:
        return tensor
    return adopted(tensor)


def scalar(number: Any, dtype: Any) -> TracedScalar:
    """The number is a Python number, a `frit.Size` or a `frit.Scalar`."""
    return TracedScalar(np.dtype(dtype), number=number)


class _Replacement:
    """A function of NumPy's that also sees the traced values which NumPy's own dispatch misses.

    Those are symbolic numbers, the items of lists, and the arguments of `np.asarray` and its like.
    """

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        given = (*args, *kwargs.values())
        if function is np.full:
            given = given[1:]
        elif function in VIEWING and given and not isinstance(given[0], str):
            # A view of a real array must be real.
            given = given[:1]
        if any(isinstance(each, Tensor) for each in given) or not holds_traced(given):
            return function(*args, **kwargs)
        return call_function(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


REPLACEMENTS: dict[Any, Any] = {function: _Replacement(function) for function in ADAPTERS}
