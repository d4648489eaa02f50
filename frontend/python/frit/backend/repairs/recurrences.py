"""Recurrent layers as scans.

PyTorch would unroll each over its sequence, or else capture an op of oneDNN's, whose backward pass
then fails. Here one matmul projects all the inputs, and a loop takes the steps.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, fx
from torch._decomp import decomposition_table
from torch._higher_order_ops.scan import scan_op

# A weight, as the function that multiplies by it.
Weight = Callable[[Tensor], Tensor]
# Takes the states, one step's projected input, and the layer's other weights. Gives the states.
Cell = Callable[..., list[Tensor]]


def lstm(hidden: Tensor, cell: Tensor, input: Tensor, weight: Weight, *projection: Weight) -> Any:
    admit, keep, candidate, emit = (input + weight(hidden)).chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    hidden = emit.sigmoid() * cell.tanh()
    return [projection[0](hidden) if projection else hidden, cell]


def gru(hidden: Tensor, input: Tensor, weight: Weight, *bias: Tensor) -> Any:
    recurrent = weight(hidden) + bias[0] if bias else weight(hidden)
    resets, keeps, candidates = zip(input.chunk(3, 1), recurrent.chunk(3, 1), strict=True)
    candidate = torch.tanh(candidates[0] + torch.add(*resets).sigmoid() * candidates[1])
    return [(hidden - candidate) * torch.add(*keeps).sigmoid() + candidate]


CELLS: dict[str, Cell] = {
    "lstm": lstm,
    "gru": gru,
    "rnn_tanh": lambda hidden, input, weight: [torch.tanh(input + weight(hidden))],
    "rnn_relu": lambda hidden, input, weight: [torch.relu(input + weight(hidden))],
}


class Linear(torch.autograd.Function):  # type: ignore[misc]
    """`rows @ transposed`. A scan would save each step's own transpose of a weight."""

    @staticmethod
    def forward(context: Any, weight: Tensor, transposed: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(weight, rows)
        return rows @ transposed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, rows = context.saved_tensors
        return None, rows.T @ gradient, gradient @ weight


def run_direction(
    cell: Cell, steps: Tensor, states: list[Tensor], weights: Sequence[Tensor], has_biases: bool
) -> tuple[Tensor, list[Tensor]]:
    """Gives the output of each step, and the last states."""
    of_input, *matrices = weights
    biases = [matrices.pop(1), matrices.pop(1)] if has_biases else []
    # A GRU scales a part of its second bias. Any other can be added before the loop.
    late_biases = [biases.pop()] if biases and cell is gru else []
    inputs = F.linear(steps, of_input, functools.reduce(torch.add, biases) if biases else None)
    captured = list(late_biases)
    for matrix in matrices:
        captured += [matrix.detach(), matrix.T.clone(memory_format=torch.contiguous_format)]

    def step(*operands: Tensor) -> list[Tensor]:
        given, rest = operands[: -len(captured)], operands[-len(captured) :]
        bias, pairs = rest[: len(late_biases)], rest[len(late_biases) :]
        pairs_of_forms = zip(pairs[::2], pairs[1::2], strict=True)
        linears = [functools.partial(Linear.apply, *pair) for pair in pairs_of_forms]
        after = [state.to(steps.dtype) for state in cell(*given, *linears, *bias)]
        return [*after, after[0].clone()]

    first = [state.clone(memory_format=torch.contiguous_format) for state in states]
    *last, outputs = scan_op(step, first, [inputs], tuple(captured))
    return outputs, last


def run_layers(
    cell: Cell,
    dtype: torch.dtype,
    input: Tensor,
    first_states: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Tensor, ...]:
    """Takes the arguments of `torch.lstm`, after the dtype of its results."""
    given = [first_states] if isinstance(first_states, Tensor) else first_states
    steps = (input.transpose(0, 1) if is_batch_first else input).to(dtype)
    directions = 2 if is_bidirectional else 1
    count = len(parameters) // (layers * directions)
    last_states: list[list[Tensor]] = []
    for layer in range(layers):
        outputs = []
        for is_reversed in (False, True)[:directions]:
            number = len(last_states)
            weights = [each.to(dtype) for each in parameters[number * count : (number + 1) * count]]
            states = [state[number].to(dtype) for state in given]
            ordered = steps.flip(0) if is_reversed else steps
            output, last = run_direction(cell, ordered, states, weights, has_biases)
            outputs.append(output.flip(0) if is_reversed else output)
            last_states.append(last)
        steps = torch.cat(outputs, -1)
        if dropout and is_training and layer + 1 < layers:
            steps = F.dropout(steps, dropout)
    result = steps.transpose(0, 1) if is_batch_first else steps
    return result, *map(torch.stack, zip(*last_states, strict=True))


def as_scans(cell: Cell, dtype: torch.dtype | None = None) -> Callable[..., Any]:
    """Under autocast, the results have another `dtype` than the input."""

    def recurrent_layers(input: Tensor, *rest: Any) -> Any:
        return run_layers(cell, dtype or input.dtype, input, *rest)

    return recurrent_layers


def scan_recurrences(graph: fx.Graph) -> None:
    for name, cell in CELLS.items():
        for node in graph.find_nodes(op="call_function", target=getattr(torch, name)):
            # The overload for packed sequences has the weights in this place.
            if not node.kwargs and isinstance(node.args[3], bool):
                node.target = as_scans(cell, node.meta["example_value"][0].dtype)


@contextlib.contextmanager
def composites_as_scans() -> Iterator[None]:
    """Redefines the ops for `torch.export`, where PyTorch's own would fix a sequence's length."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    with contextlib.ExitStack() as stack:
        for name, cell in CELLS.items():
            op = getattr(torch.ops.aten, name).input
            stack.callback(op._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(op.py_kernels, {key: as_scans(cell)}))
            stack.enter_context(mock.patch.dict(decomposition_table, {op: as_scans(cell)}))
            op._dispatch_cache.clear()
        yield
