"""Branches, loops, sequences and optionals. A trace fixes the length of a sequence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import frit
from frit._onnx.graph import Graph
from frit._onnx.ops.table import Numbers, Tensor, lowers, ops
from frit._onnx.values import Item, Value, in_block, tensors_of

# A loop that is known to be this short is unrolled, so its tensors may change their shapes.
MOST_UNROLLED = 8


def run_block(scope: Any, graph: Graph, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
    """Runs a graph as a branch or as the body of a compiled loop."""
    with in_block():
        return tuple(map(tensors_of, scope.run(graph, inputs)))


@lowers("If")
def branch(condition: Value, *, then_branch: Graph, else_branch: Graph, scope: Any) -> Tensor:
    def traced(graph: Graph) -> Any:
        return lambda: run_block(scope, graph, [])

    if condition.array is None:
        try:
            flag = condition.tensor().reshape([])
            return tuple(ops.cond(flag, traced(then_branch), traced(else_branch), ()))
        except frit.Error:
            # Branches whose results differ in type can still be chosen while tracing.
            if condition.recipe is None:
                raise
    return tuple(scope.run(then_branch if condition.numbers()[0] else else_branch, []))


@lowers("Loop")
def loop(
    count: Value | None, going: Value | None = None, *carry: Item, body: Graph, scope: Any
) -> Tensor:
    is_counted = going is None or (
        going.is_constant and bool(going.array.all()) and passes_condition(body)
    )
    is_short = count is not None and count.is_constant and count.array.item() <= MOST_UNROLLED
    if (is_counted and is_short) or not all(isinstance(each, Value) for each in carry):
        return unrolled(scope, body, count, going, carry)
    start = tuple(map(tensors_of, carry))
    true = Value.constant(np.array(True))
    if is_counted and count is not None:

        def step(state: Any, number: Tensor) -> Any:
            results = run_block(scope, body, [number, true, *state])[1:]
            return results[: len(carry)], results[len(carry) :]

        steps = ops.arange(frit.sym_max(count.numbers()[0], 0))
        last, stacked = ops.scan(step, start, steps)
        return (*last, *stacked)
    if len(body.outputs) > 1 + len(carry):
        return unrolled(scope, body, count, going, carry)

    def goes_on(state: Any) -> Tensor:
        return state[1] if count is None else state[1] & (state[0] < count.tensor().reshape([]))

    def advance(state: Any) -> Any:
        flag, *rest = run_block(scope, body, state)
        return state[0] + 1, flag.reshape([]), *rest

    first = ops.zeros([], dtype=frit.int64), (going or true).tensor().reshape([])
    return tuple(ops.while_loop(goes_on, advance, (*first, *start))[2:])


def passes_condition(body: Graph) -> bool:
    """Whether the condition that the body gives is the one that it took, or is true."""
    name = body.outputs[0]
    for node in reversed(body.nodes):
        if name in node.proto.output and node.op == "Identity":
            name = node.proto.input[0]
        elif name in node.proto.output:
            return node.op == "Constant" and bool(node.attributes["value"].array.all())
    return name == body.inputs[1] or (
        name in body.constants and bool(body.constants[name].array.all())
    )


def unrolled(
    scope: Any, body: Graph, count: Value | None, going: Any, carry: Sequence[Item]
) -> tuple[Any, ...]:
    """The count and each step's condition must be known, and the trace is tied to them."""
    most_steps = 100_000
    limit = most_steps + 1 if count is None else int(count.numbers()[0])
    flag = going or Value.constant(np.array(True))
    collected: list[list[Tensor]] = [[] for _ in body.outputs[1 + len(carry) :]]
    for number in range(limit):
        if going is not None and not flag.numbers()[0]:
            break
        if number == most_steps:
            raise frit.ResourceError(f"it would have to be unrolled more than {most_steps} times")
        flag, *results = scope.run(body, [Value.constant(np.array(number)), flag, *carry])
        carry = results[: len(carry)]
        for items, item in zip(collected, results[len(carry) :], strict=True):
            items.append(item.tensor())
    if not all(collected):
        raise frit.UnsupportedError("a loop of no steps gives no type for what it collects")
    return (*carry, *map(ops.stack, collected))


@lowers("Scan")
def scan(
    *operands: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Numbers | None = None,
    scan_input_directions: Numbers | None = None,
    scan_output_axes: Numbers | None = None,
    scan_output_directions: Numbers | None = None,
    opset: int,
    scope: Any,
) -> Tensor:
    if opset < 9:
        raise frit.UnsupportedError("frit has only the Scan of opset 9 and later")
    carried = len(operands) - num_scan_inputs

    def turned(x: Tensor, at: int, directions: Numbers | None) -> Tensor:
        return ops.flip(x, [0]) if directions and directions[at] else x

    def step(state: Any, slices: Any) -> Any:
        results = run_block(scope, body, [*state, *slices])
        return results[:carried], results[carried:]

    inputs = tuple(
        turned(
            ops.movedim(x, [scan_input_axes[at] if scan_input_axes else 0], [0]),
            at,
            scan_input_directions,
        )
        for at, x in enumerate(operands[carried:])
    )
    last, stacked = ops.scan(step, operands[:carried], inputs)
    outputs = (
        ops.movedim(
            turned(y, at, scan_output_directions),
            [0],
            [scan_output_axes[at] if scan_output_axes else 0],
        )
        for at, y in enumerate(stacked)
    )
    return (*last, *outputs)


# Sequences.


@lowers("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> Tensor:
    return []


@lowers("SequenceConstruct")
def sequence_construct(*items: Value) -> Tensor:
    return list(items)


@lowers("SequenceLength")
def sequence_length(items: Tensor) -> Value:
    return Value.constant(np.array(len(items)))


@lowers("SequenceAt")
def sequence_at(items: Tensor, position: Numbers) -> Tensor:
    return items[int(position[0])]


@lowers("SequenceInsert")
def sequence_insert(items: Tensor, item: Tensor, position: Numbers | None = None) -> Tensor:
    at = int(position[0]) if position else len(items)
    if not -len(items) <= at <= len(items):
        raise frit.OutOfRangeError(f"position {at} is outside a sequence of {len(items)}")
    return [*items[:at], item, *items[at:]]


@lowers("SequenceErase")
def sequence_erase(items: Tensor, position: Numbers | None = None) -> Tensor:
    del items[int(position[0]) if position else -1]
    return items


@lowers("SequenceMap")
def sequence_map(first: Tensor, *others: Tensor, body: Graph, scope: Any) -> Tensor:
    results = [
        scope.run(body, [each[at] if isinstance(each, list) else each for each in (first, *others)])
        for at in range(len(first))
    ]
    return tuple([each[at] for each in results] for at in range(len(body.outputs)))


@lowers("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensor:
    if split is None:
        return list(ops.split(x, 1, axis) if keepdims else ops.unbind(x, axis))
    if not split.shape:
        return list(ops.split(x, split.numbers()[0], axis))
    return list(ops.split_with_sizes(x, split.numbers(), axis))


@lowers("ConcatFromSequence")
def concat_from_sequence(items: Tensor, *, axis: int, new_axis: int = 0) -> Tensor:
    return (ops.stack if new_axis else ops.cat)(items, axis)


# Optionals.


@lowers("Optional", "OptionalGetElement")
def optional(item: Item = None, *, type: Any = None) -> Item:
    return item


@lowers("OptionalHasElement")
def optional_has_element(item: Item = None) -> Value:
    return Value.constant(np.array(item is not None))
