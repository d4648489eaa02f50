"""The operators, methods and attributes of traced arrays and scalars."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from frit import _core, _tracing
from frit._errors import TraceError
from frit._numbers import Size, float_in
from frit._numpy import (
    array_api,
    creation,
    dispatch,
    elementwise,
    indexing,
    loops,
    picking,
    products,
    python_numbers,
    shapes,
    sorting,
    ufuncs,
)
from frit._numpy.dispatch import ADAPTERS, Function, refusal
from frit._numpy.dtypes import FLOAT64, Untraceable, fits, is_symbolic, weak_type
from frit._numpy.flat import Flat
from frit._numpy.made import are_real
from frit._numpy.memory import holds
from frit._numpy.values import (
    HOW_TO_STORE,
    Traced,
    TracedArray,
    TracedScalar,
    array_of,
    known,
    known_if_any,
)
from frit._numpy.weak_scalars import is_weak
from frit._table import is_tensor
from frit._tensor import Tensor

# Operators.

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), ufuncs.COMPARISONS, strict=True))
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

# These ufuncs keep integer scalars symbolic, so that their results can serve as sizes.
_ON_SIZES = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
}
_ON_FLOATS: dict[Any, Any] = {
    np.add: _core.add,
    np.subtract: _core.subtract,
    np.multiply: _core.multiply,
    np.divide: _core.divide,
}
_DECIDING: dict[Any, Any] = {ufunc: getattr(operator, name) for name, ufunc in _COMPARISONS.items()}
# No sum or product of two smaller integers overflows.
_SMALL = 2**31

# The whole powers for which `**` calls another ufunc, by the kinds of dtype where that shows.
_SHORTCUTS: dict[str, list[tuple[int, np.ufunc]]] = {
    "b": [(2, np.square)],
    "c": [(2, np.square), (-1, np.reciprocal)],
}


def _number_in(value: Any) -> Any:
    if isinstance(value, TracedScalar):
        return value._frit_number if value.dtype.kind in "iu" else None
    return value if type(value) in (int, Size) else None


def _is_small(number: Any) -> bool:
    if type(number) is Size:
        # A guard that compared the number itself could overflow.
        return bool(number // _SMALL == 0)
    return number is not None and abs(number) < _SMALL


def _on_numbers(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """The result if it needs no tensor, and otherwise None."""
    numbers = _number_in(left), _number_in(right)
    if ufunc not in (*_ON_SIZES, *ufuncs.COMPARISONS) or not all(map(_is_small, numbers)):
        return None
    if ufunc in _DECIDING:
        return np.bool_(_DECIDING[ufunc](*numbers))
    dtype = np.result_type(*(0 if weak_type(each) else each.dtype for each in (left, right)))
    if dtype.kind not in "iu":
        return None
    if ufunc in (np.floor_divide, np.remainder) and numbers[1] == 0:
        return None
    result = _ON_SIZES[ufunc](*numbers)
    is_exact = all(fits(number, dtype) for number in (*numbers, result))
    return TracedScalar(dtype, number=result) if is_exact else None


def _floats_in(left: Any, right: Any) -> list[Any] | None:
    """The numbers that the operands hold, if one is symbolic and NumPy computes in float64."""
    numbers = [float_in(left), float_in(right)]
    if any(each is None for each in numbers) or not any(map(is_symbolic, numbers)):
        return None
    dtype = np.result_type(
        *(weak() if (weak := weak_type(each)) else each.dtype for each in (left, right))
    )
    return numbers if dtype == FLOAT64 and ufuncs.ignores_errors() else None


def _on_floats(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """Keeps a float64 a number, so that `math` and a branch on it cost no compile. Or None."""
    is_known = ufunc in _ON_FLOATS or ufunc in _DECIDING
    if not is_known or (numbers := _floats_in(left, right)) is None:
        return None
    if ufunc in _ON_FLOATS:
        return TracedScalar(FLOAT64, number=_ON_FLOATS[ufunc](*numbers))
    outcome = ufunc(left, right)
    outcome._decide = functools.partial(_DECIDING[ufunc], *numbers)
    return outcome


def _power(base: Any, exponent: Any, **options: Any) -> Any:
    """The operator has shortcuts that the ufunc lacks, and between scalars it has none."""
    if are_real((base, exponent)):
        real = operator.ipow if options else operator.pow
        return dispatch.call("numpy.power", None, real, (base, exponent), {})
    loop = None
    if isinstance(base, TracedArray):
        for whole, ufunc in _SHORTCUTS.get(base.dtype.kind, ()):
            if weak_type(exponent) is int and exponent == whole:
                return ufuncs.apply_ufunc(ufunc, "__call__", [base], options)
        loop = loops.power_or_root if weak_type(exponent) is float else None
    elif all(is_weak(each) or isinstance(each, np.generic) for each in (base, exponent)):
        loop = loops.plain_power
    if loop is None:
        return np.power(base, exponent, **options)
    adapter = functools.partial(ufuncs.call, np.power, loop)
    return dispatch.call("numpy.power", adapter, np.power, (base, exponent), options)


def _defers_to(other: Any) -> bool:
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return not is_tensor(other) and getattr(other, "__array_priority__", 0) > 0


def _apply(ufunc: np.ufunc, this: Traced, other: Any, is_reflected: bool) -> Any:
    left, right = (other, this) if is_reflected else (this, other)
    if _defers_to(other):
        return NotImplemented
    if ufunc in (np.equal, np.not_equal) and (other is None or isinstance(other, str)):
        outcome = np.bool_(ufunc is np.not_equal)
        return np.full_like(this, outcome, bool) if this.ndim else outcome
    if isinstance(this, TracedScalar):
        # `[0] * n` repeats the list.
        if ufunc is np.multiply and isinstance(other, list | tuple | str):
            return NotImplemented
        for compute in (_on_numbers, _on_floats):
            if (result := compute(ufunc, left, right)) is not None:
                return result
    return _power(left, right) if ufunc is np.power else ufunc(left, right)


def _binary(ufunc: np.ufunc, is_reflected: bool = False) -> Function:
    return lambda self, other: _apply(ufunc, self, other, is_reflected)


def _in_place(ufunc: Function) -> Function:
    return lambda self, other: (_power if ufunc is np.power else ufunc)(self, other, out=(self,))


def _unary(ufunc: np.ufunc) -> Function:
    def apply(self: Any) -> Any:
        is_number = ufunc is np.negative and self.dtype == FLOAT64 and is_symbolic(float_in(self))
        return self * -1.0 if is_number else ufunc(self)

    return apply


def _define_operators() -> None:
    for name, ufunc in {**_ARITHMETIC, "divmod": np.divmod, "matmul": np.matmul}.items():
        owner = TracedArray if name == "matmul" else Traced
        setattr(owner, f"__{name}__", _binary(ufunc))
        setattr(owner, f"__r{name}__", _binary(ufunc, is_reflected=True))
        if name != "divmod":
            setattr(TracedArray, f"__i{name}__", _in_place(ufunc))
    for name, ufunc in _COMPARISONS.items():
        setattr(Traced, f"__{name}__", _binary(ufunc))
    for name, ufunc in _UNARY.items():
        setattr(Traced, f"__{name}__", _unary(ufunc))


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
    return dispatch.call("indexing", indexing.get_item, operator.getitem, (self, key), {})


def _set_item(self: Traced, key: Any, value: Any) -> None:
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
    _define_operators()
    tables = ((Traced, _OF_BOTH), (TracedArray, _OF_ARRAYS), (TracedScalar, _OF_SCALARS))
    for owner, table in tables:
        for name, member in table.items():
            setattr(owner, name, member)


_define_all()
