"""Finds the nodes that frit cannot run, by tracing each op on stand-ins for its operands."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit import Tensor, UnsupportedError
from frit.backend import bridge
from frit.backend.aten.control_flow import inner_calls, is_control_flow
from frit.backend.aten.fallback import reason_from
from frit.backend.aten.mapping import implementation, lower
from frit.backend.aten.nodes import (
    aten,
    dense_order,
    device_of,
    has_data_dependent_size,
    is_item,
    is_operator,
    is_write,
    symbolic_form,
    tensors_of,
    value_of,
)

# Stands for a number that only the data will tell. It is not 0 or 1, which are special sizes.
SOME_NUMBER = 4

# These take the elements of their input in the order in which they are stored.
READ_STORAGE = (aten.as_strided_scatter.default, aten.resize.default)


def find_refusals(nodes: Iterable[fx.Node]) -> dict[fx.Node, str]:
    """Gives the reason for each node that is refused."""
    reasons: dict[Hashable, str | None] = {}
    refusals = {}
    forms: dict[Any, int] = {}

    def try_each() -> None:
        for node in nodes:
            key = call_key(node, forms)
            if key not in reasons:
                reasons[key] = refusal(node)
            if reason := reasons[key]:
                refusals[node] = reason

    bridge.trace_only(try_each)
    return refusals


def call_key(node: fx.Node, forms: dict[Any, int]) -> Hashable:
    """A key that is equal for calls that are supported alike, such as those of repeated layers.

    It numbers symbolic sizes in `forms`, because their text can take minutes to print.
    """
    if node.target in READ_STORAGE or is_control_flow(node):
        return (node,)

    def shortened(value: Any) -> Any:
        form = symbolic_form(value)
        return value if form is None else f"size {forms.setdefault(form, len(forms))}"

    def describe(source: fx.Node) -> Any:
        value = value_of(source)
        if isinstance(value, torch.Tensor):
            return value.dtype, value.device, value.layout, list(map(shortened, value.shape))
        return shortened(value)

    arguments = fx.map_arg((node.args, node.kwargs), describe)
    return node.target, repr(arguments), tuple(used_results(node))


def used_results(node: fx.Node) -> list[int]:
    return [user.args[1] for user in node.users if is_item(user)]


def refusal(node: fx.Node) -> str | None:
    try:
        check(node)
    except Exception as error:  # Whatever went wrong in translating the op, PyTorch can run it.
        return reason_from(error)
    return None


def check(node: fx.Node) -> None:
    if is_control_flow(node):
        for inner in inner_calls(node):
            if reason := "it is a write" if is_write(inner) else refusal(inner):
                raise UnsupportedError(f"its graph has {inner.target}: {reason}")
    elif not is_operator(node) or not (is_write(node) or implementation(node.target)):
        raise UnsupportedError("frit has no such op")
    device = device_of(node)
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"frit does not take tensors on {device}")
    for source in (*node.all_input_nodes, node):
        for tensor in tensors_of(source):
            is_cpu_number = source is not node and tensor.device.type == "cpu" and tensor.dim() == 0
            if tensor.device != device and not is_cpu_number:
                raise UnsupportedError(f"frit does not mix {tensor.device} and {device}")
            if tensor.layout != torch.strided or tensor.is_nested:
                raise UnsupportedError(f"frit does not take {tensor.layout} or nested tensors")
            bridge.dtype_for(tensor.dtype)
    if node.target in READ_STORAGE and not fills_storage(node.args[0]):
        raise UnsupportedError("frit does not take an input that is not contiguous")
    if is_write(node) or has_data_dependent_size(node):
        return
    results, expected = lower(node, stand_in), value_of(node)
    if isinstance(expected, torch.Tensor):
        check_result(results, expected)
    elif isinstance(results, Tensor) or len(results) != len(expected):
        raise UnsupportedError("frit's op has other results")
    else:
        for position in used_results(node):
            check_result(results[position], expected[position])


def fills_storage(node: fx.Node) -> bool:
    value = value_of(node)
    is_whole = statically_known_true(
        value.untyped_storage().nbytes() == value.numel() * value.itemsize
    )
    return is_whole and dense_order(value) == list(range(value.dim()))


def check_result(result: Any, expected: torch.Tensor | None) -> None:
    if expected is None:
        return
    wanted = (bridge.dtype_for(expected.dtype), [example(size) for size in expected.shape])
    if not isinstance(result, Tensor):
        raise UnsupportedError("frit's op has other results")
    if (got := (result.dtype, list(result.shape))) != wanted:
        raise UnsupportedError(f"frit would give {got[0]}{got[1]} for {wanted[0]}{wanted[1]}")


def stand_in(node: fx.Node) -> Any:
    value = value_of(node)
    if isinstance(value, torch.Tensor):
        sizes = [example(size) for size in value.shape]
        return bridge.ops.empty(sizes, dtype=bridge.dtype_for(value.dtype))
    if not isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        raise UnsupportedError(f"frit does not take a {type(value).__name__}")
    return example(value)


def example(number: Any) -> Any:
    """The value of a symbolic number in the traced call. Reading it adds no guard."""
    if isinstance(number, int | float):
        return number
    if number.node.hint is not None:
        return number.node.hint
    shape_env = number.node.shape_env
    is_renamed = hasattr(shape_env, "backed_var_to_val")
    known = shape_env.backed_var_to_val if is_renamed else shape_env.var_to_val
    form = number.node.expr
    return number.node.pytype(
        form.subs({symbol: known.get(symbol, SOME_NUMBER) for symbol in form.free_symbols})
    )
