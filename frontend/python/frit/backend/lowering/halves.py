"""Follows a release of PyTorch that takes f64 to a half through f32, where frit rounds once."""

import ctypes
from typing import Any

import torch

from frit import Scalar, Tensor
from frit.backend import bridge, releases
from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import COMPLEX, F32, F64, HALVES

NARROWER = {F64: F32, COMPLEX[1]: COMPLEX[0]}

# These convert their operands to their `dtype` or, if they have none, to that of their input.
CONVERTING = {
    *("_to_copy", "convert_element_type", "copy", "constant_pad_nd"),
    *("fill", "full", "full_like", "new_full", "scalar_tensor", "masked_fill", "index_fill"),
    *("scatter", "diagonal_scatter", "select_scatter", "slice_scatter"),
    *("cumprod", "cumsum", "log_softmax", "mean", "nansum", "prod", "softmax", "sum"),
}

# These promote their operands, as the pointwise ops do.
SEARCHING = {"bucketize", "isin", "searchsorted"}

# The parameters that hold an element, and those that do in some ops alone.
ELEMENTS = {"input", "other", "src", "value", "fill_value", "s", "min", "max", "exponent"}
OWN_ELEMENTS = {"add": {"alpha"}, "sub": {"alpha"}, "rsub": {"alpha"}, "isin": {"test_element"}}

# Those of `hardtanh`, which takes only plain floats.
BOUNDS = {"min_val", "max_val"}


def before_cast(dtype: Any, value: Value) -> Value:
    """A tensor or a number, as it must be for frit to convert it to `dtype` as PyTorch does."""
    if dtype not in HALVES or not releases.rounds_to_halves_twice():
        return value
    if isinstance(value, Tensor):
        return ops.to(value, NARROWER[value.dtype]) if value.dtype in NARROWER else value
    if isinstance(value, Scalar):
        return bridge.as_number(ops.to(ops.full([], value, dtype=F32), F64))
    return ctypes.c_float(value).value if isinstance(value, float) else value


def with_operands_rounded(op: torch._ops.OpOverload, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an ATen call, with `before_cast` applied to those that become halves."""
    if not releases.rounds_to_halves_twice():
        return arguments
    if (dtype := operand_dtype(op, arguments)) not in HALVES:
        return arguments
    names = ELEMENTS | OWN_ELEMENTS.get(op.overloadpacket.__name__, set())
    elements = {name: value for name, value in arguments.items() if name in names}
    elements |= {name: float(value) for name, value in arguments.items() if name in BOUNDS}
    return arguments | {name: before_cast(dtype, value) for name, value in elements.items()}


def operand_dtype(op: torch._ops.OpOverload, arguments: dict[str, Any]) -> Any:
    """The dtype to which the op converts its operands. It may be None if that is not a half."""
    if op.overloadpacket.__name__ in CONVERTING:
        dtype = arguments.get("dtype")
        return arguments["input"].dtype if dtype is None else dtype
    if torch.Tag.pointwise not in op.tags and op.overloadpacket.__name__ not in SEARCHING:
        return None
    tensors = (each for each in arguments.values() if isinstance(each, Tensor))
    inexact = [each for each in tensors if each.dtype in (*HALVES, F32, F64, *COMPLEX)]
    dtypes = {each.dtype for each in inexact if each.ndim > 0} or {each.dtype for each in inexact}
    return dtypes.pop() if len(dtypes) == 1 else None
