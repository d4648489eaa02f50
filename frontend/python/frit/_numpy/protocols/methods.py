"""The methods and attributes of traced arrays and scalars."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from frit import _core, _tracing
from frit._errors import TraceError
from frit._numpy import dispatch
from frit._numpy.dispatch import ADAPTERS, Function, refusal
from frit._numpy.functions import (
    creation,
    elementwise,
    indexing,
    picking,
    products,
    shapes,
    sorting,
    ufuncs,
)
from frit._numpy.protocols import array_api, shortcuts
from frit._numpy.protocols.flat import Flat
from frit._numpy.stand_ins import python_numbers
from frit._numpy.stand_ins.dtypes import Untraceable
from frit._numpy.stand_ins.memory import holds
from frit._numpy.stand_ins.values import (
    HOW_TO_STORE,
    Traced,
    TracedArray,
    TracedScalar,
    array_of,
    known,
    known_if_any,
)
from frit._numpy.stand_ins.weak_scalars import is_weak
from frit._tensor import Tensor

# Methods.


def _gathering(adapter: Function) -> Function:
    """For `x.reshape(2, 3)` beside `x.reshape((2, 3))`."""

    def method(self: Traced, *sizes: Any, **options: Any) -> Any:
        return adapter(self, *(sizes if len(sizes) < 2 else [sizes]), **options)

    return method


def _conjugate(self: Any) -> Any:
    return np.conjugate(self) if self.dtype.kind == "c" else self


def _to_device(self: Any, device: Any, /) -> Any:
    if device != "cpu":
        raise Untraceable("NumPy has one device")
    return self


_OF_THE_SAME_NAME = """all any argmax argmin argpartition argsort cumprod cumsum diagonal max mean
    min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take var"""

METHODS: dict[str, Function] = {
    **{name: ADAPTERS[getattr(np, name)] for name in _OF_THE_SAME_NAME.split()},
    "astype": creation.astype,
    "clip": elementwise.clip_method,
    "compress": lambda self, condition, axis=None: np.compress(condition, self, axis),
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": lambda self, order="C": shapes.like_operand(self, creation.copy(self, order)),
    "choose": _gathering(picking.choose),
    "dot": products.dot,
    "fill": creation.fill,
    "flatten": shapes.flatten,
    "item": python_numbers.item,
    "partition": sorting.partition_in_place,
    "reshape": _gathering(shapes.reshape),
    "sort": sorting.sort_in_place,
    "to_device": _to_device,
    "trace": products.trace,
    "transpose": _gathering(shapes.transpose),
    "view": creation.view_as,
}

ATTRIBUTES: dict[str, Function] = {
    "T": shapes.transpose,
    "device": lambda self: "cpu",
    "imag": creation.imag,
    "itemsize": lambda self: self.dtype.itemsize,
    "mT": shapes.matrix_transpose,
    "nbytes": lambda self: math.prod(self.shape) * self.dtype.itemsize,
    "real": creation.real,
    "size": lambda self: math.prod(self.shape),
}

# The attributes that show or change an array's memory, which a stand-in lacks.
_ABOUT_MEMORY = ("base", "ctypes", "data", "flags", "resize", "setflags", "strides")


def _call_method(name: str, self: Traced, /, *args: Any, **kwargs: Any) -> Any:
    def real(array: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    return dispatch.call(f"ndarray.{name}", METHODS.get(name), real, (self, *args), kwargs)


class _Flags:
    def __init__(self, array: TracedArray) -> None:
        self._array = array

    def __getattr__(self, name: str) -> bool:
        flag, array = name.lower(), self._array
        if flag == "fnc":
            return not self.c_contiguous and self.f_contiguous
        if flag in ("c_contiguous", "contiguous", "f_contiguous") and holds(array._memory.layout):
            tensor = array._frit_tensor
            return (tensor.T if flag == "f_contiguous" else tensor).is_contiguous()
        raise refusal(f"ndarray.flags.{name}", "frit does not know how NumPy would set it")

    __getitem__ = __getattr__


def _get_attribute(self: Any, name: str) -> Any:
    """Python asks here for what the classes do not define."""
    if not name.startswith("_") and name in getattr(_tracing.real_behind(self), "__dict__", ()):
        return _tracing.attribute(self, name)
    if name.startswith("_") or not hasattr(self.__class__, name):
        if name.startswith("_") or hasattr(np.ndarray, name) or not hasattr(Tensor, name):
            kind = self.__class__.__name__
            raise AttributeError(f"'numpy.{kind}' object has no attribute '{name}'")
        _tracing.note_frit_method()
        return getattr(self._frit_tensor, name)
    if name in ("flags", "setflags", "strides") and self._real is not None:
        return getattr(self._real, name)
    if name in ("ctypes", "data") and self._real is not None:
        return getattr(self.lend(), name)
    if name == "flags":
        return _Flags(array_of(self))
    if name == "flat":
        return Flat(self)
    if name in _ABOUT_MEMORY:
        raise refusal(f"ndarray.{name}", "a traced array has no memory")
    if callable(getattr(self.__class__, name)):
        return functools.partial(_call_method, name, self)
    real = operator.attrgetter(name)
    return dispatch.call(f"ndarray.{name}", ATTRIBUTES.get(name), real, (self,), {})


def _assignable(name: str) -> property:
    def assign(self: Any, value: Any) -> None:
        if name == "real" or (name == "imag" and self.dtype.kind == "c"):
            getattr(self, name)[...] = value
        elif name == "flat":
            self.flat[:] = value
        elif self._real is not None:
            self.assign_attribute(name, value)
        else:
            raise refusal(f"an assignment to ndarray.{name}", "use reshape, astype or indexing")

    defined = getattr(Traced, name, None)
    return property(defined.fget if defined else lambda self: _get_attribute(self, name), assign)


# Protocols.


def _get_item(self: Traced, key: Any) -> Any:
    if (item := shortcuts.get_item(self, key)) is not None:
        return item
    return dispatch.call("indexing", indexing.get_item, operator.getitem, (self, key), {})


def _set_item(self: Traced, key: Any, value: Any) -> None:
    if shortcuts.set_item(self, key, value):
        return
    dispatch.call("an assignment", indexing.set_item, operator.setitem, (self, key, value), {})


def _length(self: Traced) -> int:
    if self.ndim == 0:
        raise TypeError("len() of unsized object")
    return int(self.shape[0])


def _iterate(self: Any) -> Iterator[Any]:
    if self.ndim == 0:
        raise TypeError("iteration over a 0-d array")
    return _rows(self)


def _rows(array: Any) -> Iterator[Any]:
    """The length is read only once the iteration starts."""
    for row in range(array.shape[0]):
        is_range = array._range and not _core.is_in_nested_trace()
        if is_range and not _core.Trace.is_written_since(array._tensor, array._range[1]):
            yield np.int64(int(array._range[0]) + row)  # As an index, this selects a real view.
        else:
            yield array[row]


_UNKNOWN = "the values are not known until the compiled code runs"
_FOR_A_BRANCH = "Use frit.cond for an `if`, frit.while_loop for a loop, or choose with np.where"
_FOR_A_NUMBER = "Keep it in NumPy's functions and indices, or return it and read it outside"
_FOR_AN_ARRAY = (
    "A library's function that needs real arrays must run outside the compiled function; much of "
    f"SciPy does not need them if SCIPY_ARRAY_API=1 is set. {HOW_TO_STORE}"
)


def _reading(
    function: Function, what: str = "a conversion to a number", advice: str = _FOR_A_NUMBER
) -> Function:
    """For what gives a Python value, and so needs the values to be known."""

    def method(self: Traced, *args: Any, **kwargs: Any) -> Any:
        try:
            values = known(self)
        except TraceError:
            raise refusal(what, f"{_UNKNOWN}. {advice}") from None
        return function(values, *args, **kwargs)

    return method


def _truth(self: Traced) -> bool:
    if isinstance(self, TracedScalar) and self._decide is not None:
        return self._decide()
    if math.prod(self.shape) != 1:
        return bool(np.empty([int(min(size, 2)) for size in self.shape]))
    return bool(_reading(bool, "a branch on a value", _FOR_A_BRANCH)(self))


def _as_real_array(function: Function) -> Function:
    return _reading(function, "a conversion to a real array", _FOR_AN_ARRAY)


def _index(self: Traced) -> int:
    if self.ndim > 0 or self.dtype.kind not in "iu":
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    return int(_reading(operator.index)(self))


def _round(self: Any, digits: Any = None) -> Any:
    if not hasattr(self.__class__, "__round__"):
        raise TypeError(f"type numpy.{self.__class__.__name__} doesn't define __round__ method")
    if digits is None:
        return python_numbers.to_int(np.rint(self) if self.dtype.kind == "f" else self)
    return round(known(self).item(), digits) if is_weak(self) else self.round(digits)


def _whole(rounding: np.ufunc) -> Function:
    return lambda self: python_numbers.to_int(rounding(self) if self.dtype.kind == "f" else self)


def _placeholder(self: Traced) -> str:
    return f"<traced {self.__class__.__name__} of {self.dtype}, shape {self.shape}>"


def _text(function: Function) -> Function:
    def method(self: Traced) -> str:
        values = known_if_any(self)
        return _placeholder(self) if values is None else str(function(values))

    return method


def _format(self: Traced, specification: str) -> str:
    return format(known(self), specification) if specification else str(self)


def _torch_function(*args: Any, **kwargs: Any) -> Any:
    _tracing.note_frit_method()
    return Tensor.__torch_function__(*args, **kwargs)


def _torch_function_of_float(self: Traced) -> Any:
    """PyTorch reads an integer by `__index__`. With this, it would take one for a list of sizes."""
    if self.dtype.kind != "f":
        raise AttributeError("__torch_function__")
    return _torch_function


_OF_BOTH: dict[str, Any] = {
    "__array__": _as_real_array(
        lambda values, dtype=None, copy=None: np.array(values, dtype, copy=copy)
    ),
    "__array_namespace__": lambda _, api_version=None: array_api.namespace(api_version),
    "__array_function__": dispatch.array_function,
    "__array_ufunc__": lambda _, ufunc, method, *inputs, **kwargs: ufuncs.apply_ufunc(
        ufunc, method, inputs, kwargs
    ),
    "__bool__": _truth,
    "__complex__": _reading(complex),
    "__copy__": lambda self: self.copy("K"),
    "__deepcopy__": lambda self, _memo: self.copy("K"),
    "__float__": _reading(float),
    "__format__": _format,
    "__getattr__": _get_attribute,
    "__getitem__": _get_item,
    "__index__": _index,
    "__int__": _reading(int),
    "__reduce_ex__": _reading(lambda values, protocol: values.__reduce_ex__(protocol)),
    "__repr__": lambda self: _placeholder(self) if self._real is None else repr(self._real),
    "__str__": _text(str),
}
_OF_ARRAYS: dict[str, Any] = {
    **{name: _assignable(name) for name in ("dtype", "flat", "imag", "real", "shape", "strides")},
    "__contains__": lambda self, value: bool((self == value).any()),
    "__dlpack__": _as_real_array(lambda values, **options: values.__dlpack__(**options)),
    "__dlpack_device__": lambda self: np.empty(0).__dlpack_device__(),
    "__hash__": None,
    "__iter__": _iterate,
    "__len__": _length,
    "__setitem__": _set_item,
    "__torch_function__": staticmethod(_torch_function),
}
_OF_SCALARS: dict[str, Any] = {
    "__torch_function__": property(_torch_function_of_float),
    "__ceil__": _whole(np.ceil),
    "__floor__": _whole(np.floor),
    "__hash__": _reading(hash),
    "__iter__": None,
    "__repr__": _text(repr),
    "__round__": _round,
    "__trunc__": _reading(math.trunc),
}


def _define_all() -> None:
    tables = ((Traced, _OF_BOTH), (TracedArray, _OF_ARRAYS), (TracedScalar, _OF_SCALARS))
    for owner, table in tables:
        for name, member in table.items():
            setattr(owner, name, member)


_define_all()
