"""Questions about the nodes of an ATen graph."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

# The keyword under which the backend gives a random op the node of its key.
KEY = "frit_key"

# These alias their input, although their schemas do not say so.
UNDECLARED_VIEWS = (
    aten._unsafe_view.default,
    aten.unsafe_split.Tensor,
    aten.unsafe_split_with_sizes.default,
)

SIZED_BY_DATA = (
    *(aten.nonzero.default, aten.masked_select.default, aten._unique2.default),
    *(aten.unique_dim.default, aten.unique_consecutive.default),
)

# The ops that may copy between devices, with the position of their source.
TRANSFERS = {
    aten._to_copy.default: 0,
    aten.copy.default: 1,
    aten.copy_.default: 1,
    torch.ops.prims.device_put.default: 0,
}


def statically_known_true(condition: Any) -> bool:
    # This imports SymPy, which is slow, and which `frit.compile` does without.
    from torch.fx.experimental import symbolic_shapes

    return bool(symbolic_shapes.statically_known_true(condition))


def value_of(node: fx.Node) -> Any:
    """What the node gave in the trace: fake tensors or symbolic numbers."""
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def device_of(node: fx.Node) -> torch.device:
    """Where a call runs: the first device among its results and operands that is not the CPU."""
    devices = (
        each.device for source in (node, *node.all_input_nodes) for each in tensors_of(source)
    )
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def is_transfer(node: fx.Node) -> bool:
    """Whether it copies a tensor from one device to another."""
    if node.target not in TRANSFERS:
        return False
    source = node.args[TRANSFERS[node.target]]
    return isinstance(source, fx.Node) and any(
        each.device != value_of(node).device for each in tensors_of(source)
    )


def is_tensor(node: fx.Node) -> bool:
    return isinstance(value_of(node), torch.Tensor)


def is_integer(value: Any) -> bool:
    return isinstance(value, int | torch.SymInt) and not isinstance(value, bool)


def symbolic_form(size: Any) -> Any:
    """The SymPy expression of a size, or None if it is constant."""
    if isinstance(size, torch.SymInt) and not (form := size.node.expr).is_number:
        return form
    return None


def is_operator(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def op_name(node: fx.Node) -> str:
    """Looks through the wrappers that PyTorch puts around ops with effects."""
    wrapped = (given for given in node.args if isinstance(given, torch._ops.OpOverload))
    return str(next(wrapped, node.target))


def is_item(node: fx.Node) -> bool:
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    if is_item(node):
        return is_view(node.args[0])
    return is_operator(node) and (node.target.is_view or node.target in UNDECLARED_VIEWS)


def is_write(node: fx.Node) -> bool:
    return node.target is aten.copy_.default


def is_random(node: fx.Node) -> bool:
    if not is_operator(node) or torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    # Attention has the tag even where it drops nothing.
    parameters = node.target._schema.arguments
    given = {each.name: each.default_value for each in parameters}
    given |= dict(zip(given, node.args, strict=False)) | node.kwargs
    return bool(given.get("dropout_p") != 0)


def has_data_dependent_size(node: fx.Node) -> bool:
    if node.target in SIZED_BY_DATA:
        return True  # Even where PyTorch knows the size, as it does for an empty input.
    return bool(node.meta.get("unbacked_bindings")) and bool(tensors_of(node))


def copy_of(graph: fx.Graph) -> fx.Graph:
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def dense_order(value: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, if the tensor has no gaps and no overlap."""
    order = [axis for axis in range(value.dim()) if statically_known_true(value.size(axis) == 1)]
    rest = [axis for axis in reversed(range(value.dim())) if axis not in order]
    if statically_known_true(value.numel() == 0):
        return list(range(value.dim()))
    inner: list[int] = []
    step = 1
    while rest:
        fitting = (axis for axis in rest if is_same_stride(value.stride(axis), step))
        if (axis := next(fitting, None)) is None:
            return None
        rest.remove(axis)
        inner.insert(0, axis)
        step = step * value.size(axis)
    return list(range(value.dim())) if inner == sorted(inner) else order + inner


def is_same_stride(stride: Any, step: Any) -> bool:
    if statically_known_true(stride == step):
        return True
    # Strides are products of max(1, size), which differ from these only in an empty tensor.
    form = symbolic_form(stride)
    if form is None or symbolic_form(step) is None:
        return False
    plain = form.replace(is_at_least_one, lambda part: math.prod(part.args))
    return bool(plain.expand() == symbolic_form(step).expand())


def is_at_least_one(form: Any) -> bool:
    return form.func.__name__ == "Max" and len(form.args) == 2 and 1 in form.args


def add_call(origin: fx.Node, op: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """Inserts a call that does a part of the work of `origin`."""
    node = origin.graph.call_function(op, args, kwargs)
    node.meta["val"] = op(*fx.map_arg(args, value_of), **kwargs)
    node.stack_trace = origin.stack_trace
    return node


def ancestors(start: Iterable[fx.Node], passes: Callable[[fx.Node], bool]) -> set[fx.Node]:
    """The given nodes, and those that they reach through the inputs of nodes that pass."""
    found = set(start)
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        if passes(node):
            unseen = [source for source in node.all_input_nodes if source not in found]
            found.update(unseen)
            waiting.extend(unseen)
    return found
