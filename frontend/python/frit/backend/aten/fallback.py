"""Runs in PyTorch what frit cannot, and times it for `profile`."""

import contextvars
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

import frit
from frit import _core
from frit.backend import bridge
from frit.backend.aten.mapping import lower
from frit.backend.aten.nodes import KEY, aten, device_of, is_operator, is_random, op_name, value_of

Values = dict[fx.Node, Any]

IS_PROFILING = contextvars.ContextVar("is_profiling", default=False)

# PyTorch's own bindings of the commonest library calls, which are quicker to call than the ops.
BINDINGS = {
    getattr(aten, name).default: getattr(torch, name)
    for name in ("mm", "bmm", "addmm", "baddbmm", "convolution")
}

# An op without effects is timed this often at most, or for this long.
MOST_TIMED_CALLS = 25
MOST_TIMED_SECONDS = 0.02


def warn(name: str, reason: str) -> None:
    warnings.warn(f"frit: {name} falls back to PyTorch: {reason}", stacklevel=3)


def reason_from(error: Exception) -> str:
    message = str(error).partition("\n")[0]
    return message if isinstance(error, frit.Error) else f"{type(error).__name__}: {message}"


def call_in_frit(node: fx.Node, values: Values) -> Any:
    """Runs one op in frit's eager mode, on PyTorch's tensors."""
    sources = node.all_input_nodes

    def body(*operands: Any) -> tuple[Any, ...]:
        results = lower(node, dict(zip(sources, operands, strict=True)).__getitem__)
        return tuple(results) if isinstance(results, list | tuple) else (results,)

    operands = [bridge.from_torch(values[source]) for source in sources]
    results = list(map(bridge.to_torch, bridge.run_on(device_of(node), body, operands)))
    return results[0] if isinstance(value_of(node), torch.Tensor) else results


def call_in_pytorch(node: fx.Node, values: Values) -> Any:
    if KEY in node.kwargs:  # The other pass may be compiled, and both must draw the same numbers.
        return call_in_frit(node, values)
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    return node.target(*args, **kwargs)


def run_nodes(
    nodes: Sequence[fx.Node],
    values: Values,
    results: Any,
    call: Callable[[fx.Node, Values], Any] = call_in_pytorch,
) -> Any:
    """Runs calls in turn, and gives the values of the nodes in `results`."""
    last_readers = {source: node for node in nodes for source in node.all_input_nodes}
    fx.map_arg(results, lambda node: last_readers.pop(node, None))
    for node in nodes:
        values[node] = call(node, values)
        for source in node.all_input_nodes:
            if last_readers.get(source) is node:
                del values[source]
    return fx.map_arg(results, values.__getitem__)


def graph_in_pytorch(module: fx.GraphModule, graph: fx.Graph, reason: str) -> Callable[..., Any]:
    """Runs all of a graph, whose constants the module holds."""
    warn("a whole graph", reason)
    placeholders = graph.find_nodes(op="placeholder")
    calls = [node for node in graph.nodes if node.op == "call_function"]
    attributes = {
        node: fx.graph_module._get_attr(module, node.target)
        for node in graph.find_nodes(op="get_attr")
    }

    def whole_graph(inputs: list[Any]) -> Any:
        values = attributes | dict(zip(placeholders, inputs, strict=True))
        inputs.clear()
        return run_nodes(calls, values, graph.output_node().args[0], timing(reason))

    return whole_graph


def timing(reason: str) -> Callable[[fx.Node, Values], Any]:
    """Gives `call_in_pytorch`, which makes a step of each op while a profile is taken."""

    def call(node: fx.Node, values: Values) -> Any:
        if not is_operator(node) or node.target.is_view:
            return call_in_pytorch(node, values)
        operands = [values[source] for source in node.all_input_nodes]
        return profile_call(node, reason, operands, lambda: call_in_pytorch(node, values))

    return call if IS_PROFILING.get() else call_in_pytorch


def timed(node: fx.Node, reason: str) -> Callable[..., Any]:
    """The node's function, as one that is a step of any profile that is being taken."""
    target = BINDINGS.get(node.target, node.target)

    def falls_back(*args: Any, **kwargs: Any) -> Any:
        if not IS_PROFILING.get():
            return target(*args, **kwargs)
        return profile_call(node, reason, (args, kwargs), lambda: target(*args, **kwargs))

    return falls_back


def is_repeatable(node: fx.Node) -> bool:
    """Only ATen's ops qualify, since other libraries' may have effects that they do not declare."""
    is_own = is_operator(node) and node.target.namespace in ("aten", "prims")
    return is_own and not node.target._schema.is_mutable and not is_random(node)


def profile_call(node: fx.Node, reason: str, operands: Any, run: Callable[[], Any]) -> Any:
    device, times = device_of(node), list[float]()

    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    most_calls = MOST_TIMED_CALLS if is_repeatable(node) else 1
    while len(times) < most_calls and sum(times) < MOST_TIMED_SECONDS:
        start = clock()
        results = run()
        times.append(clock() - start)

    largest = max(dense_tensors_in(results), key=torch.numel, default=None)
    _core.profile_fallback(
        op_name(node),
        "" if largest is None else bridge.type_text(largest),
        reason,
        bridge.source_of(node),
        statistics.median(times),
        sum(tensor.nbytes for tensor in dense_tensors_in((operands, results))),
        len(times),
    )
    return results


def dense_tensors_in(tree: Any) -> list[torch.Tensor]:
    tensors = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor))
    return [each for each in tensors if each.layout == torch.strided and not each.is_nested]
