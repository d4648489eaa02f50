"""The ops with which models compute shapes, on arrays that hold symbolic sizes.

Each takes the node's attributes and arrays of objects. Any other op gives a traced tensor.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import frit
from frit._onnx.dtypes import dtype_for
from frit._onnx.graph import Node
from frit._onnx.values import Value


def _each(apply: Callable[..., Any]) -> Callable[..., Any]:
    def applied(_attributes: Any, *arrays: Any) -> Any:
        arrays = np.broadcast_arrays(*arrays)
        result = np.empty(arrays[0].shape, object)
        for index in np.ndindex(result.shape):
            result[index] = apply(*(array[index] for array in arrays))
        return result

    return applied


def _truncated_quotient(left: Any, right: Any) -> Any:
    if right < 0:
        left, right = -left, -right
    return left // right if left >= 0 else -(-left // right)


def _axes(attributes: Any, given: Any) -> Any:
    axes = attributes.get("axes") if given is None else given.tolist()
    return None if axes is None else tuple(np.ravel(axes).astype(int))


def _gather(attributes: Any, data: Any, indices: Any) -> Any:
    axis = attributes.get("axis", 0) % data.ndim
    taken = np.take(data, [int(each) for each in indices.flat], axis)
    return taken.reshape(data.shape[:axis] + indices.shape + data.shape[axis + 1 :])


def _slice(attributes: Any, data: Any, *bounds: Any) -> Any:
    given: tuple[Any, ...] = (*bounds, None, None, None, None)
    starts, ends, axes, steps = given[:4]
    if starts is None:
        starts, ends, axes = attributes["starts"], attributes["ends"], attributes.get("axes")
    index = [slice(None)] * data.ndim
    for at, start in enumerate(starts):
        step = 1 if steps is None else int(steps[at])
        index[at if axes is None else int(axes[at])] = slice(int(start), int(ends[at]), step)
    return data[tuple(index)]


def _reshape(_attributes: Any, data: Any, shape: Any) -> Any:
    return data.reshape([int(size) or data.shape[axis] for axis, size in enumerate(shape)])


def _reduce(combine: Callable[[Any], Any]) -> Callable[..., Any]:
    def reduced(attributes: Any, data: Any, _axes: Any = None) -> Any:
        if data.ndim != 1 or attributes.get("noop_with_empty_axes"):
            return None
        result = np.empty((1,), object)
        result[0] = combine(list(data))
        return result if attributes.get("keepdims", 1) else result.reshape(())

    return reduced


def _folding(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return _each(lambda *numbers: functools.reduce(combine, numbers))


# Each gives an array of objects, or None if it cannot follow this call.
RULES: dict[str, Callable[..., Any]] = {
    "Abs": _each(lambda number: frit.sym_max(number, -number)),
    "Add": _each(operator.add),
    "Cast": lambda attributes, data: data,
    "Concat": lambda attributes, *pieces: np.concatenate(pieces, attributes["axis"]),
    "Div": _each(_truncated_quotient),
    "Equal": _each(operator.eq),
    "Gather": _gather,
    "Greater": _each(operator.gt),
    "GreaterOrEqual": _each(operator.ge),
    "Less": _each(operator.lt),
    "LessOrEqual": _each(operator.le),
    "Max": _folding(frit.sym_max),
    "Min": _folding(frit.sym_min),
    "Mod": lambda attributes, *pair: (
        None if attributes.get("fmod") else _each(operator.mod)({}, *pair)
    ),
    "Mul": _each(operator.mul),
    "Neg": _each(operator.neg),
    "ReduceProd": _reduce(math.prod),
    "ReduceSum": _reduce(sum),
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda attributes, data, axes=None: np.squeeze(data, _axes(attributes, axes)),
    "Sub": _each(operator.sub),
    "Transpose": lambda attributes, data: np.transpose(data, attributes.get("perm")),
    "Unsqueeze": lambda attributes, data, axes=None: np.expand_dims(data, _axes(attributes, axes)),
    "Where": _each(lambda condition, left, right: left if condition else right),
}

_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def follow(node: Node, operands: list[Value | None]) -> Value | None:
    """The result of a node whose operands are known, if it is still made of sizes."""
    if node.op not in RULES:
        return None
    typed = operands[1 if node.op == "Where" else 0]
    assert typed is not None
    dtype = dtype_for(node.attributes["to"]) if node.op == "Cast" else typed.dtype
    if dtype not in (frit.int64, frit.int32) or typed.dtype not in (frit.int64, frit.int32):
        return None
    arrays = [None if each is None else each.array.astype(object) for each in operands]
    result = RULES[node.op](node.attributes, *arrays)
    if result is None:
        return None
    return Value.of_numbers(
        result.flat, result.shape, frit.bool if node.op in _COMPARISONS else dtype
    )
