"""What a traced function gets in place of NumPy's functions and seeded generators."""

import functools
import sys
from typing import Any

import numpy as np

from frit._numpy.dispatch import ADAPTERS, VIEWING, Function, call, call_function
from frit._numpy.stand_ins.made import are_real
from frit._numpy.stand_ins.values import holds_traced
from frit._tensor import Tensor
from frit._tracing.sources import is_library_frame

# These have no adapter, and take no arrays. They are replaced so that their results can be written.
_MAKERS = """bartlett blackman diag_indices fromiter geomspace hamming hanning indices kaiser
    mask_indices tri tril_indices triu_indices"""
MAKERS = {getattr(np, name) for name in _MAKERS.split()}


class _Replacement:
    """A function of NumPy's that also sees the calls which NumPy's own dispatch misses.

    Those have symbolic numbers or lists for operands, or are of `np.asarray`, `np.zeros` and so on.
    """

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        given = (*args, *kwargs.values())
        if function in VIEWING and given and type(given[0]) is np.ndarray:
            # A view of a real array must be real.
            return function(*args, **kwargs)
        is_ours = holds_traced(given) or are_real(given) or function is np.fromfunction
        if not is_ours or any(isinstance(each, Tensor) for each in given):
            return function(*args, **kwargs)
        return call_function(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


_replaced = functools.cache(_Replacement)


def replacement(function: Any) -> Any:
    return _replaced(function) if function in ADAPTERS or function in MAKERS else function


def _attribute_of_generator(self: Any, name: str) -> Any:
    value = object.__getattribute__(self, name)
    if name.startswith("_") or not callable(value) or is_library_frame(sys._getframe(1)):
        return value
    return lambda *args, **kwargs: call(f"numpy.random's {name}", None, value, args, kwargs)


@functools.cache
def _seeded_class(kind: type) -> type:
    return type(kind.__name__, (kind,), {"__getattribute__": _attribute_of_generator})


def seeded(generator: Any) -> Any:
    """For a generator that the function has seeded, whose draws are constants of the trace."""
    if not type(generator).__module__.startswith("numpy.random"):
        return generator
    if type(generator) is np.random.Generator:
        return _seeded_class(np.random.Generator)(generator.bit_generator)
    if type(generator) is np.random.RandomState:
        return _seeded_class(np.random.RandomState)(generator._bit_generator)
    return generator
