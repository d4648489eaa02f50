"""The stand-in for a Python int or float that changes as a loop runs, such as its index."""

from typing import Any

import numpy as np

from frit._numpy.dtypes import cast, dtype_of, require_fit, weak_type
from frit._numpy.values import TracedScalar, new_scalar
from frit._tensor import Tensor

_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"


class WeakScalar(TracedScalar):
    """An int64 or a float64 whose dtype, like a Python number's, gives way to an array's."""

    __slots__ = ()
    _frit_is_weak = True

    @classmethod
    def of(cls, tensor: Tensor) -> "WeakScalar":
        return cls(dtype_of(tensor), tensor)


def _is_weak(value: object) -> bool:
    return type(value) in (WeakScalar, bool) or weak_type(value) is not None


def promoted(operands: list[Any], is_comparison: bool = False) -> list[Any]:
    """Casts each `WeakScalar` to the dtype that the other operands would give a Python number."""
    if WeakScalar not in map(type, operands) or all(map(_is_weak, operands)):
        return operands
    dtypes = [each.dtype for each in operands if not _is_weak(each)]

    def strong(scalar: WeakScalar) -> TracedScalar:
        dtype = np.result_type(*dtypes, scalar.dtype.type(0).item())
        if dtype.kind in "iu" and dtype != scalar.dtype:
            if is_comparison:
                return scalar
            require_fit(scalar._frit_tensor, dtype)
        return new_scalar(cast(scalar._frit_tensor, dtype))

    return [strong(each) if type(each) is WeakScalar else each for each in operands]


def _staying_weak(name: str) -> Any:
    def apply(self: WeakScalar, *others: Any) -> Any:
        result = getattr(TracedScalar, name)(self, *others)
        is_number = type(result) is TracedScalar and result.dtype in (np.int64, np.float64)
        return (
            WeakScalar.of(result._frit_tensor)
            if is_number and all(map(_is_weak, others))
            else result
        )

    return apply


for _name in (*_BINARY.split(), *(f"r{each}" for each in _BINARY.split()), "neg", "pos", "abs"):
    setattr(WeakScalar, f"__{_name}__", _staying_weak(f"__{_name}__"))
