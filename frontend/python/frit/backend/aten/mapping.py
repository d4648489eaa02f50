"""From an ATen call to frit ops.

An op runs frit's op of the same name, with arguments matched by name, unless `lowering/` has a
function for it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from frit import Scalar, Tensor, UnsupportedError
from frit.backend import bridge
from frit.backend.aten.control_flow import is_control_flow, lower_control_flow
from frit.backend.aten.nodes import KEY, aten, is_operator, tensors_of, value_of

# Importing a family of lowerings registers them.
from frit.backend.lowering import foreach, layers, linalg, quantization, special  # noqa: F401
from frit.backend.lowering.halves import with_operands_rounded
from frit.backend.lowering.lowerings import COMPLEX, F32, F64, HALVES, LOWERINGS, REDUCTIONS

RENAMED_OPS = {
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d",
    "_adaptive_avg_pool2d_backward": "adaptive_avg_pool2d_backward",
    "_adaptive_avg_pool3d": "adaptive_avg_pool3d",
    "_adaptive_avg_pool3d_backward": "adaptive_avg_pool3d_backward",
    "_conj": "conj",
    "_conj_physical": "conj",
    "_neg_view": "neg",
    "_to_copy": "to",
    "adaptive_max_pool2d": "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d": "adaptive_max_pool3d_with_indices",
    "clamp_max": "clamp",
    "clamp_min": "clamp",
    "lift_fresh": "alias",
    "lift_fresh_copy": "clone",
    "linalg_vector_norm": "vector_norm",
    "prims::convert_element_type": "to",
    **{f"reflection_pad{rank}d_backward": "reflection_pad_backward" for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d_backward": "replication_pad_backward" for rank in (1, 2, 3)},
    "special_erfcx": "erfcx",
    "special_i0e": "i0e",
    "special_i1": "i1",
    "special_i1e": "i1e",
    "special_modified_bessel_i0": "i0",
    "special_modified_bessel_i1": "i1",
    "special_ndtri": "ndtri",
    "true_divide": "div",
}
RENAMED_PARAMETERS = {"self": "input", "a": "input"}

# Inside a region, a value need not have the storage that PyTorch would give it.
SEE_STORAGE = {"as_strided", "as_strided_copy"}

# These compare an integer tensor with a float in the default dtype, though they give no float.
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isin", "searchsorted", "bucketize"}

# These say where and how a result is stored, which its value in the trace settles.
PLACEMENT = {"device", "implicit", "layout", "memory_format", "non_blocking", "pin_memory"}


def name_of(op: torch._ops.OpOverload) -> str:
    """Such as "max.dim", "relu" or "prims::iota"."""
    return str(op.name()).removeprefix("aten::")


@functools.cache
def implementation(op: torch._ops.OpOverload) -> Callable[..., Any] | None:
    """A function that takes ATen's arguments as keywords."""
    overload = name_of(op)
    name = overload.partition(".")[0]
    if op._schema.is_mutable or name in SEE_STORAGE:
        return None
    if lowering := LOWERINGS.get(overload) or LOWERINGS.get(name):
        return lowering
    row = RENAMED_OPS.get(name, name)
    if bridge.parameters_of(row):
        return functools.partial(call_row, op, row)
    # The backward pass of a scan has such ops as `split_copy`, which no decomposition reaches.
    if torch.Tag.view_copy not in op.tags or not name.endswith("_copy"):
        return None
    viewing = implementation(getattr(getattr(aten, name.removesuffix("_copy")), op._overloadname))
    return viewing and functools.partial(copy_of_view, viewing)


def copy_of_view(viewing: Callable[..., Any], /, **arguments: Any) -> Any:
    def copy(view: Tensor) -> Any:
        return bridge.ops.contiguous(bridge.ops.clone(view))

    views = viewing(**arguments)
    return copy(views) if isinstance(views, Tensor) else list(map(copy, views))


def call_row(op: torch._ops.OpOverload, row: str, /, **given: Any) -> Any:
    defaults = {name: default for name, _, default in schema_of(op)}
    parameters = bridge.parameters_of(row)
    arguments = {}
    for name, value in given.items():
        if name not in parameters:
            if value is not None and not is_default(value, defaults[name]):
                raise UnsupportedError(f"frit's {row} has no parameter {name}")
        elif name == "alpha" and type(value) is int and value == 1 == defaults[name]:
            continue  # The passes know a plain sum, as in attention's bias.
        elif name == "reduction":
            arguments[name] = REDUCTIONS[value]
        elif value is not None or parameters[name].accepts_none:
            arguments[name] = value
    return bridge.call(row, arguments)


def is_default(value: Any, default: Any) -> bool:
    return isinstance(value, bool | int | float | str | list) and bool(value == default)


@functools.cache
def schema_of(op: torch._ops.OpOverload) -> list[tuple[str, str, Any]]:
    """Each parameter's name in frit, its name in ATen, and its default. PyTorch's own is slow."""
    return [
        (RENAMED_PARAMETERS.get(each.name, each.name), each.name, each.default_value)
        for each in op._schema.arguments
    ]


def arguments_of(node: fx.Node) -> dict[str, Any]:
    """The arguments of an ATen call by keyword, defaults included."""
    arguments = {
        name: node.args[position] if position < len(node.args) else node.kwargs.get(given, default)
        for position, (name, given, default) in enumerate(schema_of(node.target))
    }
    if "layout" in arguments and "dtype" in arguments:
        arguments["dtype"] = value_of(node).dtype  # A factory's default is PyTorch's setting.
    return {name: value for name, value in arguments.items() if name not in PLACEMENT}


def lower(node: fx.Node, value_for: Callable[[fx.Node], Any]) -> Any:
    """Applies a node's op to frit values."""
    if is_control_flow(node):
        return lower_control_flow(node, value_for, lower)
    function = implementation(node.target) if is_operator(node) else None
    if function is None:
        raise UnsupportedError("frit has no such op")

    def convert(argument: Any) -> Any:
        if isinstance(argument, fx.Node):
            return value_for(argument)
        if isinstance(argument, list | tuple):
            return [convert(item) for item in argument]
        return bridge.dtype_for(argument) if isinstance(argument, torch.dtype) else argument

    arguments = {name: convert(value) for name, value in arguments_of(node).items()}
    if torch.get_default_dtype() != torch.float32:
        arguments = in_default_dtype(node, arguments)
    arguments = with_operands_rounded(node.target, arguments)
    if getattr(function, "sees_results", False):
        arguments["results"] = value_of(node)
    if getattr(function, "sees_layout", False):
        arguments["is_contiguous"] = value_of(node.all_input_nodes[0]).is_contiguous()
    if KEY in node.kwargs:
        with bridge.setting(bridge.KEY, value_for(node.kwargs[KEY])):
            results = function(**arguments)
    else:
        results = function(**arguments)
    if not getattr(function, "is_widened", False):
        return results
    expected = value_of(node)
    if isinstance(expected, torch.Tensor):
        return rounded(results, expected)
    return [rounded(*pair) for pair in zip(results, expected, strict=True)]


def in_default_dtype(node: fx.Node, arguments: dict[str, Any]) -> dict[str, Any]:
    """Converts the integers that eager would promote to the default dtype. frit's is always f32."""
    default = torch.get_default_dtype()
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    is_inexact = any(each.dtype in (*HALVES, F32, F64, *COMPLEX) for each in tensors.values())
    if is_inexact or arguments.get("dtype") is not None:
        return arguments
    if name_of(node.target).partition(".")[0] in COMPARISONS:
        promotes = any(isinstance(each, float | complex | Scalar) for each in arguments.values())
    else:
        promotes = any(result.dtype.to_real() == default for result in tensors_of(node))
    if not promotes:
        return arguments
    dtype = bridge.dtype_for(default)
    operands = (name for name in tensors if name not in ("condition", "sorter"))
    return arguments | {name: bridge.ops.to(tensors[name], dtype) for name in operands}


def rounded(result: Any, expected: torch.Tensor | None) -> Any:
    return None if expected is None else bridge.ops.to(result, bridge.dtype_for(expected.dtype))
