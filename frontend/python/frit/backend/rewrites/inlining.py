"""Replaces a call in an ATen graph by the ops that a Python function runs."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx
from torch.utils._pytree import tree_map

from frit.backend.aten.decompositions import decompositions
from frit.backend.aten.nodes import aten, dense_order, value_of
from frit.backend.aten.sizes import replace_node


def inline(node: fx.Node, function: Callable[..., Any]) -> None:
    """`function` takes the call's arguments, and returns a tuple as the call does."""
    graph, module = node.graph, node.graph.owning_module
    attributes = {
        source: fx.graph_module._get_attr(module, source.target)
        for source in node.all_input_nodes
        if source.op == "get_attr" and not isinstance(value_of(source), torch.Tensor)
    }
    sources = [source for source in node.all_input_nodes if source not in attributes]

    def run(*operands: Any) -> Any:
        values = attributes | dict(zip(sources, operands, strict=True))
        results = function(*fx.map_arg(node.args, values.__getitem__))
        return tree_map(with_type_of, results, tuple(value_of(node)))

    # The tracer tells tensors apart by their identity, which operands of one type may share.
    examples = [value_of(source) for source in sources]
    with detect_fake_mode(examples), enable_python_dispatcher(), torch.no_grad():
        examples = [each.detach() if torch.is_tensor(each) else each for each in examples]
        traced = make_fx(run, decompositions())(*examples)

    copies = dict(zip(traced.graph.find_nodes(op="placeholder"), sources, strict=True))
    with graph.inserting_before(node):
        results = graph.graph_copy(traced.graph, copies)
    added = [copy for original, copy in copies.items() if original.op != "placeholder"]
    for copy in added:
        copy.stack_trace = node.stack_trace
        # `vmap` promotes a Python number as it would a tensor.
        if copy.target is aten._to_copy.default and isinstance(copy.args[0], int | float):
            result = value_of(copy)
            copy.target = aten.scalar_tensor.default
            copy.kwargs = {"dtype": result.dtype, "device": result.device}
        elif copy.op == "get_attr":
            names = (f"_inlined_constant{number}" for number in itertools.count())
            name = next(name for name in names if not hasattr(module, name))
            setattr(module, name, getattr(traced, copy.target))
            copy.target = name
    replace_items(node, results)
    erase_unused([*added, *sources, *attributes])


def erase_unused(nodes: list[fx.Node]) -> None:
    """Erases those that nothing reads, and then whatever only they read."""
    while nodes:
        node = nodes.pop()
        if not (node.users or node._erased or node.is_impure()):
            nodes += node.all_input_nodes
            node.graph.erase_node(node)


def with_type_of(result: Any, expected: Any) -> Any:
    """Later views rely on the strides that PyTorch predicted."""
    if expected is None:
        return None
    with disable_proxy_modes_tracing():  # The tracer has not seen these sizes.
        order = dense_order(expected) or list(range(expected.dim()))
    packed = result.to(expected.dtype).permute(order).clone(memory_format=torch.contiguous_format)
    return packed.permute([order.index(axis) for axis in range(len(order))])


def replace_items(node: fx.Node, results: Any) -> None:
    if isinstance(results, tuple | list):
        for item in list(node.users):
            replace_items(item, results[item.args[1]])
        node.graph.erase_node(node)
    else:
        replace_node(node, results)
