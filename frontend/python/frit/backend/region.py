"""A run of ATen nodes as one frit function."""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import fx

from frit.backend import bridge
from frit.backend.bridge import Value, ops
from frit.backend.freezing import with_lasting_parameters
from frit.backend.mapping import lower
from frit.backend.nodes import (
    dense_order,
    device_of,
    is_item,
    is_random,
    is_tensor,
    is_write,
    symbolic_form,
    value_of,
)

SIZE_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: operator.mul,
    operator.neg: operator.neg,
    operator.floordiv: operator.floordiv,
    operator.mod: operator.mod,
    operator.pow: lambda base, exponent: math.prod([base] * exponent),
    torch.sym_max: ops.sym_max,
    torch.sym_min: ops.sym_min,
}


class Region:
    """Holds `nodes` in order. They read `sources`, and the rest of the graph reads `outputs`."""

    def __init__(
        self, nodes: Sequence[fx.Node], sources: Sequence[fx.Node], outputs: Sequence[fx.Node]
    ) -> None:
        self.nodes, self.outputs = nodes, outputs
        # Only views and sizes may be elsewhere, and those come before the nodes that read them.
        self.device = device_of(nodes[-1])
        self.tensors = [source for source in sources if is_tensor(source)]
        numbers = [source for source in sources if not is_tensor(source)]
        shown = {symbolic_form(size) for node in self.tensors for size in value_of(node).shape}
        shown.discard(None)
        # A size that a tensor shows needs no argument of its own.
        self.sizes = [node for node in numbers if symbolic_form(value_of(node)) in shown]
        self.inputs = self.tensors + [node for node in numbers if node not in self.sizes]

    def compile(self, parameters: Collection[fx.Node]) -> Callable[..., Any]:
        dynamic_axes = {
            position: [axis for axis, size in enumerate(shape) if symbolic_form(size) is not None]
            for position, shape in enumerate(value_of(node).shape for node in self.tensors)
        }
        numbers = len(self.inputs) - len(self.tensors)
        frozen = [at for at, node in enumerate(self.tensors) if node in parameters]
        run = bridge.compile_body(self.interpret, dynamic_axes, numbers, frozen)
        return self.seeded(with_lasting_parameters(run, frozen) if frozen else run)

    def eager(self) -> Callable[..., Any]:
        return self.seeded(bridge.eager_body(self.interpret))

    def seeded(self, run: Callable[..., Any]) -> Callable[..., Any]:
        if not any(map(is_random, self.nodes)):
            return run

        def draw(*inputs: Any) -> Any:
            ops.manual_seed(int(torch.empty((), dtype=torch.int64, device="cpu").random_()))
            return run(*inputs)

        return draw

    def interpret(self, *inputs: Value) -> tuple[Value, ...]:
        return bridge.run_on(self.device, self.interpret_on_device, inputs)

    def interpret_on_device(self, *inputs: Value) -> tuple[Value, ...]:
        values = dict(zip(self.inputs, inputs, strict=True))
        self.share_sizes(values)
        writes = []
        for node in self.nodes:
            if is_write(node):
                writes.append((values[node.args[0]], ops.clone(values[node.args[1]])))
            elif is_item(node):
                values[node] = values[node.args[0]][node.args[1]]
            elif node.target in SIZE_OPERATORS:
                operands = fx.map_arg(node.args, values.__getitem__)
                values[node] = SIZE_OPERATORS[node.target](*operands)
            else:
                bridge.locate_at(node)
                values[node] = lower(node, values.__getitem__)
        # A lowering may have given a view of an input, so all are read before any is written.
        results = tuple(fresh_copy(values[node], value_of(node)) for node in self.outputs)
        for destination, source in writes:
            ops.copy_(destination, source)
        return results

    def share_sizes(self, values: dict[fx.Node, Value]) -> None:
        """Gives frit one symbol for each of PyTorch's."""
        sizes: dict[Any, Any] = {}
        for node in self.tensors:
            for size, own in zip(value_of(node).shape, values[node].shape, strict=True):
                if (form := symbolic_form(size)) is None:
                    continue
                if form in sizes and sizes[form] != own:  # Comparing them records the equality.
                    raise RuntimeError(f"frit: the sizes {sizes[form]} and {own} must be equal")
                sizes.setdefault(form, own)
        for node in self.sizes:
            values[node] = sizes[symbolic_form(value_of(node))]


def fresh_copy(value: Value, expected: torch.Tensor) -> Value:
    """Has memory of its own and the strides that PyTorch expects. Compiling removes the copy."""
    order = dense_order(expected) or list(range(expected.dim()))
    packed = ops.contiguous(ops.clone(ops.permute(value, order)))
    return ops.permute(packed, [order.index(axis) for axis in range(len(order))])
