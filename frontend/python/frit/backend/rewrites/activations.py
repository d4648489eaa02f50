"""Changes what the forward pass saves for the backward one, and in which layout."""

import operator

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit.backend.aten.nodes import aten, dense_order, device_of, is_tensor, value_of

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
CONVOLUTIONS = aten.convolution.default, aten.convolution_backward.default

# Beside the pointwise ops, the results of these are laid out as their operands are.
KEEP_LAYOUT = {
    operator.getitem,
    aten._to_copy.default,
    aten.detach.default,
    aten.convolution.default,
    aten.avg_pool2d.default,
    aten.max_pool2d_with_indices.default,
}


def forget_log_probabilities(joint: fx.Graph) -> None:
    """Lets the backward pass of a cross-entropy start from the logits, if those are smaller."""
    for node in joint.find_nodes(op="call_function", target=aten.nll_loss_backward.default):
        source = node.args[1]
        given = value_of(source)
        if not all(isinstance(size, int) for size in given.shape) or not given.is_contiguous():
            continue
        # This op takes them only for their shape, so zeros serve as well.
        options = {"dtype": given.dtype, "device": given.device}
        with joint.inserting_before(node):
            zeros = joint.call_function(aten.full.default, (list(given.shape), 0), options)
        zeros.meta = node.meta | {"val": torch.zeros_like(given)}
        node.update_arg(1, zeros)
        # Autograd saves an op's result through `detach`, which the partitioner never repeats.
        for detached in joint.find_nodes(op="call_function", target=aten.detach.default):
            if detached.args[0] is source and joint.output_node() not in detached.users:
                detached.replace_all_uses_with(source)
                joint.erase_node(detached)


def save_channels_last(forward: fx.Graph, backward: fx.Graph, result_count: int) -> None:
    """Saves images in the layout in which convolutions make and read them.

    Only the backward graph reads a saved activation, so it need not have eager's strides. The
    outputs of `forward` are the function's results, and then what `backward` takes.
    """
    output = forward.output_node()
    results, saved = output.args[0][:result_count], list(output.args[0][result_count:])
    inputs = {node.name: node for node in backward.find_nodes(op="placeholder")}
    returned = {undetached(node) for node in results if isinstance(node, fx.Node)}
    images = channels_last_nodes(forward) - returned
    for position, node in enumerate(saved):
        if not isinstance(node, fx.Node) or undetached(node) not in images or not has_planes(node):
            continue
        given = inputs.get(node.name)
        if given is None or not given.users:
            continue
        with forward.inserting_after(node):
            saved[position] = copy_of(node, CHANNELS_LAST[value_of(node).dim()])
        users = list(given.users)
        given.meta = given.meta | {"val": value_of(saved[position])}
        # A region that runs this copy stores it only if PyTorch or another region reads it.
        with backward.inserting_before(min(users)):
            restored = copy_of(given, torch.contiguous_format)
        for user in users:
            user.replace_input_with(given, restored)
    output.args = ((*results, *saved),)


def undetached(node: fx.Node) -> fx.Node:
    return undetached(node.args[0]) if node.target is aten.detach.default else node


def channels_last_nodes(graph: fx.Graph) -> set[fx.Node]:
    found: set[fx.Node] = set()
    for node in graph.nodes:
        is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        follows = is_pointwise or node.target in KEEP_LAYOUT
        is_source = is_matmul_like(node) or uses_tensor_cores(node)
        if is_source or (follows and not found.isdisjoint(node.all_input_nodes)):
            found.add(node)
    return found


def is_matmul_like(node: fx.Node) -> bool:
    """Whether it is a convolution on the CPU, and not a depthwise one, which is plain loops."""
    if node.target is not aten.convolution.default or device_of(node).type != "cpu":
        return False
    weight, groups = node.args[1], node.args[-1]
    return groups == 1 or not is_one(value_of(weight).size(1))


def uses_tensor_cores(node: fx.Node) -> bool:
    """Whether it is a convolution on a GPU, or its gradient, that may."""
    if node.target not in CONVOLUTIONS or device_of(node).type != "cuda":
        return False
    dtype = value_of(node.args[0]).dtype
    if dtype == torch.float32:
        return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")
    return dtype in (torch.float16, torch.bfloat16)


def has_planes(node: fx.Node) -> bool:
    """Whether it is a row-major image with more than one position."""
    if not is_tensor(node) or value_of(node).dim() not in CHANNELS_LAST:
        return False
    image = value_of(node)
    axes = [axis for axis in dense_order(image) or [] if not is_one(image.size(axis))]
    return 1 in axes[:-1] and axes == sorted(axes)


def is_one(size: int | torch.SymInt) -> bool:
    return bool(statically_known_true(size == 1))


def copy_of(source: fx.Node, layout: torch.memory_format) -> fx.Node:
    copy = source.graph.call_function(aten.clone.default, (source,), {"memory_format": layout})
    copy.meta["val"] = value_of(source).clone(memory_format=layout)
    return copy
