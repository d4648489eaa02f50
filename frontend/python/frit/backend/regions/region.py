"""A run of ATen nodes as one frit function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from frit.backend import bridge
from frit.backend.aten import fallback
from frit.backend.aten.control_flow import module_of
from frit.backend.aten.mapping import lower
from frit.backend.aten.nodes import (
    dense_order,
    device_of,
    is_item,
    is_tensor,
    is_write,
    symbolic_form,
    tensors_of,
    value_of,
)
from frit.backend.aten.sizes import can_derive, derive
from frit.backend.bridge import Value, ops


class Region:
    """Holds `nodes` in order. They read `sources`, and the rest of the graph reads `outputs`."""

    def __init__(
        self, nodes: Sequence[fx.Node], sources: Sequence[fx.Node], outputs: Sequence[fx.Node]
    ) -> None:
        self.nodes, self.outputs = nodes, outputs
        # Only views may be elsewhere, and those come before the nodes that read them.
        self.device = device_of(nodes[-1])
        self.tensors = [source for source in sources if is_tensor(source)]
        self.shapes = [list(map(symbolic_form, value_of(node).shape)) for node in self.tensors]

        self.graphs = {node: module for node in sources if (module := module_of(node)) is not None}
        numbers = [node for node in sources if not is_tensor(node) and node not in self.graphs]
        forms = {
            node: value_of(node).node.expr
            for node in numbers
            if isinstance(value_of(node), torch.SymInt)
        }
        shown = {form for shape in self.shapes for form in shape if form is not None}
        self.symbols = {
            node: form for node, form in forms.items() if form.is_Symbol and form not in shown
        }
        known = shown | set(self.symbols.values())
        extents = shown | (extents_in(nodes) if forms else set())
        # These need no arguments of their own, and frit sees how they relate to the tensors' sizes.
        self.derived = {
            node: form
            for node, form in forms.items()
            if node not in self.symbols and can_derive(form, known, extents)
        }
        self.inputs = self.tensors + [node for node in numbers if node not in self.derived]

    def dynamic_axes(self) -> list[tuple[int, list[int]]]:
        """The symbolic axes of each tensor that has some, with its position."""
        marks = ([at for at, form in enumerate(shape) if form is not None] for shape in self.shapes)
        return [(position, axes) for position, axes in enumerate(marks) if axes]

    def run_in_pytorch(
        self,
        inputs: Sequence[Any],
        call: Callable[[fx.Node, fallback.Values], Any] = fallback.call_in_pytorch,
    ) -> Any:
        values = self.values_of(list(map(bridge.to_torch, inputs)))
        return fallback.run_nodes(self.nodes, values, list(self.outputs), call)

    def interpret(self, *inputs: Value) -> tuple[Value, ...]:
        return bridge.run_on(self.device, self.interpret_on_device, inputs)

    def interpret_on_device(self, *inputs: Value) -> tuple[Value, ...]:
        values = self.values_of(inputs)
        writes = []
        for node in self.nodes:
            if is_write(node):
                writes.append((values[node.args[0]], ops.clone(values[node.args[1]])))
            elif is_item(node):
                values[node] = values[node.args[0]][node.args[1]]
            else:
                bridge.locate_at(node)
                values[node] = lower(node, values.__getitem__)
        # A lowering may have given a view of an input, so all are read before any is written.
        results = tuple(fresh_copy(values[node], value_of(node)) for node in self.outputs)
        for destination, source in writes:
            ops.copy_(destination, source)
        return results

    def values_of(self, inputs: Sequence[Value]) -> dict[fx.Node, Value]:
        """The value of each source. frit gets one symbol for each of PyTorch's."""
        values = dict(zip(self.inputs, inputs, strict=True)) | self.graphs
        sizes = {form: values[node] for node, form in self.symbols.items()}
        for node, shape in zip(self.tensors, self.shapes, strict=True):
            for form, own in zip(shape, values[node].shape, strict=True):
                if form is None:
                    continue
                if form in sizes and sizes[form] != own:  # Comparing them records the equality.
                    raise RuntimeError(f"frit: the sizes {sizes[form]} and {own} must be equal")
                sizes.setdefault(form, own)
        return values | {node: derive(form, sizes) for node, form in self.derived.items()}


def extents_in(nodes: Sequence[fx.Node]) -> set[Any]:
    sizes = (size for node in nodes for tensor in tensors_of(node) for size in tensor.shape)
    return set(map(symbolic_form, sizes)) - {None}


def fresh_copy(value: Value, expected: torch.Tensor) -> Value:
    """A copy with the strides that PyTorch expects. Compiling removes it if it is needless."""
    order = dense_order(expected) or list(range(expected.dim()))
    packed = ops.contiguous(ops.clone(ops.permute(value, order)))
    return ops.permute(packed, [order.index(axis) for axis in range(len(order))])
