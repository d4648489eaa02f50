"""PyTorch's higher-order ops for control flow, as frit's own branches and loops."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

import frit
from frit import Tensor, UnsupportedError
from frit.backend import bridge
from frit.backend.aten.nodes import aten, is_item, is_operator, is_random, tensors_of

Lower = Callable[[fx.Node, Callable[[fx.Node], Any]], Any]
Graph = Callable[..., list[Any]]

_SIZES: dict[Any, Callable[..., Any]] = {
    aten.sym_size.int: lambda tensor, axis: tensor.shape[axis],
    aten.sym_numel.default: lambda tensor: tensor.numel(),
    aten._assert_tensor_metadata.default: lambda *_, **__: None,
    torch.sym_max: frit.sym_max,
    torch.sym_min: frit.sym_min,
}


def _cond(pred: Any, if_true: Graph, if_false: Graph, operands: Sequence[Any]) -> Any:
    if not isinstance(pred, Tensor):
        return (if_true if pred else if_false)(*operands)
    return frit.cond(pred, if_true, if_false, tuple(operands))


def _while_loop(
    keep_going: Graph, body: Graph, carry: Sequence[Any], captured: Sequence[Any]
) -> Any:
    if not all(isinstance(each, Tensor) for each in carry):
        raise UnsupportedError("its carry holds a number that is not a tensor")
    return frit.while_loop(
        lambda given: keep_going(*given, *captured)[0],
        lambda given: body(*given, *captured),
        list(carry),
    )


def _scan(body: Graph, carry: Sequence[Any], xs: Sequence[Any], captured: Sequence[Any]) -> Any:
    def step(given: Any, rows: Any) -> tuple[Any, Any]:
        results = body(*given, *rows, *captured)
        return results[: len(carry)], results[len(carry) :]

    last, ys = frit.scan(step, list(carry), list(xs))
    return [*last, *ys]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda body, xs, captured: _scan(body, [], xs, captured),
}


def is_control_flow(node: fx.Node) -> bool:
    is_higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
    return is_higher_order and node.target.name() in _FUNCTIONS


def module_of(node: fx.Node) -> fx.GraphModule | None:
    """The graph that a node names, if it names one."""
    if node.op != "get_attr":
        return None
    named = fx.graph_module._get_attr(node.graph.owning_module, node.target)
    return named if isinstance(named, fx.GraphModule) else None


def _is_on_tensors(node: fx.Node) -> bool:
    """Whether it is a call that `mapping.lower` must serve, and not one on sizes and lists."""
    if node.op != "call_function" or is_item(node) or node.target in _SIZES:
        return False
    return is_operator(node) or any(map(tensors_of, (*node.all_input_nodes, node)))


def inner_calls(node: fx.Node) -> Iterator[fx.Node]:
    """The calls on tensors in the graphs of a branch or a loop."""
    if node.kwargs:
        raise UnsupportedError(f"frit does not take its {min(node.kwargs)}")
    for module in filter(None, map(module_of, node.all_input_nodes)):
        for inner in filter(_is_on_tensors, module.graph.nodes):
            if is_random(inner):
                raise UnsupportedError("frit cannot give PyTorch's random numbers to its graphs")
            yield inner


def _as_function(module: fx.GraphModule, lower: Lower) -> Graph:
    def run(*inputs: Any) -> list[Any]:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            if _is_on_tensors(node):
                bridge.locate_at(node)
                values[node] = lower(node, values.__getitem__)
            elif node.op == "call_function":
                args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
                values[node] = _SIZES.get(node.target, node.target)(*args, **kwargs)
            elif node.op == "get_attr" and module_of(node) is None:
                values[node] = bridge.from_torch(fx.graph_module._get_attr(module, node.target))
        results = fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
        return list(results) if isinstance(results, list | tuple) else [results]

    return run


def lower_control_flow(node: fx.Node, value_for: Callable[[fx.Node], Any], lower: Lower) -> Any:
    """`lower` applies the op of one node of its graphs."""

    def argument(source: fx.Node) -> Any:
        module = module_of(source)
        return value_for(source) if module is None else _as_function(module, lower)

    return _FUNCTIONS[node.target.name()](*fx.map_arg(node.args, argument))
