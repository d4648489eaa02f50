"""Lets a factorisation raise its own errors, so that no separate op has to end its region."""

import contextlib
from collections.abc import Iterator

import torch
from torch import fx
from torch._higher_order_ops import effects

from frit.backend.aten.nodes import aten, is_item, is_operator


@contextlib.contextmanager
def keeping_error_checks() -> Iterator[None]:
    """PyTorch 2.11 would capture the check as dead code, and a singular matrix would not raise."""
    check = aten._linalg_check_errors.default
    with contextlib.ExitStack() as stack:
        if effects._get_effect(check) is None:
            handle = effects._register_effectful_op(check, effects._EffectType.ORDERED)
            stack.callback(handle.destroy)
        yield


def fold_error_checks(graph: fx.Graph) -> None:
    """In an ATen graph, `inv` is `inv_ex` and then a check of its info, which is an effect."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        token, op, *operands = node.args
        if op is not aten._linalg_check_errors.default or not is_item(operands[0]):
            continue
        source = operands[0].args[0]
        parameters = source.target._schema.arguments if is_operator(source) else ()
        if any(each.name == "check_errors" for each in parameters):
            source.update_kwarg("check_errors", True)
            for item in list(node.users):
                item.replace_all_uses_with(token)
                graph.erase_node(item)
            graph.erase_node(node)
