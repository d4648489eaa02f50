"""What NumPy's functions do with a frit tensor: run frit's op, or raise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _core, _ops
from frit._errors import TraceError

_UFUNCS_OF_THE_SAME_NAME = """add bitwise_and bitwise_or bitwise_xor ceil copysign cos cosh exp exp2
    expm1 floor floor_divide fmod isfinite isinf isnan log log10 log1p log2 logical_and logical_not
    logical_or logical_xor matmul maximum minimum reciprocal remainder sign sin sinh sqrt square tan
    tanh trunc"""
_UFUNCS = {name: name for name in _UFUNCS_OF_THE_SAME_NAME.split()} | {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "divide": "div",
    "equal": "eq",
    "greater": "gt",
    "greater_equal": "ge",
    "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
    "subtract": "sub",
}


def _reduction(op: str) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: _ops.FUNCTIONS[op](a, axis, keepdim=keepdims)


def _spread(op: str) -> Callable[..., Any]:
    def spread(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
        return _ops.FUNCTIONS[op](a, axis, correction=ddof, keepdim=keepdims)

    return spread


# These keep NumPy's parameters and defaults. Any parameter that is left out here is a TypeError.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        op: _reduction(op)
        for op in ("all", "amax", "amin", "any", "argmax", "argmin", "mean", "prod", "sum")
    },
    "max": _reduction("amax"),
    "min": _reduction("amin"),
    "std": _spread("std"),
    "var": _spread("var"),
    "broadcast_to": lambda array, shape: array.broadcast_to(shape),
    "clip": lambda a, a_min, a_max: _ops.clamp(a, a_min, a_max),
    "concatenate": lambda arrays, axis=0: _ops.cat(arrays, axis),
    "ndim": lambda a: a.ndim,
    "ones_like": lambda a, dtype=None: _ops.ones_like(a, dtype=dtype),
    "reshape": lambda a, shape: a.reshape(shape),
    "shape": lambda a: a.shape,
    "stack": lambda arrays, axis=0: _ops.stack(arrays, axis),
    "swapaxes": lambda a, axis1, axis2: a.transpose(axis1, axis2),
    "transpose": lambda a, axes=None: a.T if axes is None else a.permute(axes),
    "where": lambda condition, x, y: _ops.where(condition, x, y),
    "zeros_like": lambda a, dtype=None: _ops.zeros_like(a, dtype=dtype),
}


def _as_arrays(value: Any) -> Any:
    if isinstance(value, _core.TensorBase):
        return value.numpy()
    if type(value) in (list, tuple):
        return type(value)(map(_as_arrays, value))
    if isinstance(value, dict):
        return {key: _as_arrays(item) for key, item in value.items()}
    return value


def _leave_to_numpy(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if _core.is_in_body():
        raise TraceError(f"numpy.{name} cannot be traced in this form; use frit's ops instead")
    return function(*_as_arrays(args), **_as_arrays(kwargs))


def array_ufunc(_self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    op = _UFUNCS.get(ufunc.__name__)
    if op is None or method != "__call__" or kwargs.keys() - {"out"}:
        return _leave_to_numpy(ufunc.__name__, getattr(ufunc, method), inputs, kwargs)
    if "out" not in kwargs:
        return _ops.FUNCTIONS[op](*inputs)
    (target,) = kwargs["out"]
    if target is inputs[0] and f"{op}_" in _ops.FUNCTIONS:
        _ops.FUNCTIONS[f"{op}_"](*inputs)
    else:
        _ops.copy_(target, _ops.FUNCTIONS[op](*inputs))
    return target


def array_function(
    _self: Any, function: Callable[..., Any], _types: Any, args: Any, kwargs: Any
) -> Any:
    ours = _FUNCTIONS.get(function.__name__) if function.__module__ == "numpy" else None
    if ours is None:
        return _leave_to_numpy(function.__name__, function, args, kwargs)
    return ours(*args, **kwargs)
