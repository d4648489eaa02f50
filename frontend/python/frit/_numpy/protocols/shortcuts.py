"""Short paths for the bulk of a long loop's trace: plain indexing, and arithmetic on floats.

Each takes only the cases in which NumPy's rules and frit's agree, and gives None for the rest,
which then take the general path. That path also words any error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _core
from frit._errors import Error
from frit._numpy.functions.ufuncs import ignores_errors
from frit._numpy.stand_ins.dtypes import FLOAT32, FLOAT64, DType, converted
from frit._numpy.stand_ins.made import MadeArray
from frit._numpy.stand_ins.values import TracedArray, TracedScalar, new_array, view
from frit._tensor import Tensor
from frit._tracing import mirrors
from frit._tracing.symbolic import Scalar

Shortcut = Callable[[Any, Any], Any]

_OPS = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "div"}
_NO_KEYWORDS: dict[str, Any] = {}
_EXACT_INTEGERS = range(-(2**53), 2**53)
_clone = _core.Binder("clone").call


def _tensor_in(value: Any) -> Tensor | None:
    """That of a plain stand-in, unless the stand-in holds a number or real values."""
    kind = type(value)
    is_traced = (
        kind is TracedArray
        or (kind is TracedScalar and value._frit_number is None)
        or (kind is MadeArray and value._values is None)
    )
    return value._tensor if is_traced else None


def _operand(value: Any, dtype: DType) -> Any:
    """A tensor or a number, if NumPy would take the value for one of this dtype."""
    kind = type(value)
    if (tensor := _tensor_in(value)) is not None:
        return tensor if value._dtype is dtype else None
    if dtype is FLOAT64 and (kind is float or kind is Scalar):
        return value
    is_number = kind is float or kind is dtype.type or (kind is int and value in _EXACT_INTEGERS)
    return converted(float(value), dtype) if is_number and dtype.kind == "f" else None


def _view(array: Any, key: Any) -> Tensor | None:
    tensor = _tensor_in(array)
    items = key if type(key) is tuple else (key,)
    if tensor is None or not 0 < len(items) <= len(array._shape) or mirrors.are_in_use():
        return None
    try:
        return _core.plain_view(tensor, items)
    except Error:
        return None


def get_item(array: Any, key: Any) -> Any:
    if (tensor := _view(array, key)) is None:
        return None
    if tensor.ndim > 0:
        return view(array, tensor)
    return TracedScalar(array._dtype, _clone((tensor,), _NO_KEYWORDS))


def set_item(array: Any, key: Any, value: Any) -> bool:
    """Says whether it has made the assignment."""
    values = _operand(value, array._dtype)
    if values is None or not array._is_writeable or array._memory.relatives is not None:
        return False
    if (target := _view(array, key)) is None:
        return False
    if type(values) is Tensor and values.ndim > 0 and values.shape != target.shape:
        return False
    _core.call("copy_", [target, values])
    return True


def arithmetic(ufunc: np.ufunc, is_reflected: bool) -> Shortcut | None:
    if ufunc not in _OPS:
        return None
    op = _core.Binder(_OPS[ufunc]).call

    def apply(this: Any, other: Any) -> Any:
        dtype = this._dtype
        if (dtype is not FLOAT64 and dtype is not FLOAT32) or (own := _tensor_in(this)) is None:
            return None
        second = _operand(other, dtype)
        if second is None or mirrors.are_in_use() or not ignores_errors():
            return None
        try:
            result = op((second, own) if is_reflected else (own, second), _NO_KEYWORDS)
        except Error:
            return None
        return new_array(result, this, other) if result.ndim else TracedScalar(dtype, result)

    return apply
