"""Prepares the convolutions that PyTorch runs on a GPU, so that the work around them fuses.

Tensor cores take images with their channels last, and cuDNN transposes any other layout on the way
in and on the way out. Each copy that is added here fuses with a neighbour, and so costs nothing.
"""

import torch
from torch import fx

from frit.backend.aten.libraries import calls_so_far, is_library_call
from frit.backend.aten.nodes import add_call, aten, dense_order, is_view, is_write, value_of
from frit.backend.rewrites.activations import (
    CHANNELS_LAST,
    channels_last_nodes,
    copy_of,
    has_planes,
    uses_tensor_cores,
)

# How many of each op's first arguments are images.
IMAGES = {aten.convolution.default: 1, aten.convolution_backward.default: 2}


def prepare_convolutions(graph: fx.Graph) -> None:
    calls = [node for node in graph.nodes if node.target in IMAGES and is_library_call(node)]
    for call in calls:
        if call.target is aten.convolution.default:
            split_bias(call)
    moved = [call for call in calls if can_move(call)]
    if not moved:
        return
    for call in moved:
        restore_results(call)
    for call in moved:
        for position in range(IMAGES[call.target]):
            call.update_arg(position, channels_last(call.args[position], call))
    carry_across_calls(graph)


def split_bias(call: fx.Node) -> None:
    """PyTorch adds the bias to cuDNN's rounded result too, but in a kernel of its own."""
    bias, groups = call.args[2], call.args[-1]
    if bias is None or groups != 1 or value_of(bias).dtype != value_of(call).dtype:
        return
    users = list(call.users)
    with call.graph.inserting_before(call.next):
        for _ in range(value_of(call).dim() - 2):
            bias = add_call(call, aten.unsqueeze.default, bias, -1)
        total = add_call(call, aten.add.Tensor, call, bias)
    total.meta["val"] = value_of(call)
    call.update_arg(2, None)
    for user in users:
        user.replace_input_with(call, total)


def results_of(call: fx.Node) -> list[fx.Node]:
    """The results whose layout follows that of the images."""
    if call.target is aten.convolution.default:
        return [call]
    return [item for item in call.users if item.args[1] < 2 and value_of(item) is not None]


def can_move(call: fx.Node) -> bool:
    images = call.args[: IMAGES[call.target]]
    return (
        uses_tensor_cores(call)
        and has_planes(images[-1])
        and all(is_row_major(value_of(result)) for result in results_of(call))
    )


def is_row_major(value: torch.Tensor) -> bool:
    return dense_order(value) == list(range(value.dim()))


def restore_results(call: fx.Node) -> None:
    """The rest of the graph goes on seeing eager's strides."""
    for result in results_of(call):
        users, traced = list(result.users), value_of(result)
        result.meta["val"] = traced.clone(memory_format=CHANNELS_LAST[traced.dim()])
        with call.graph.inserting_after(result):
            restored = copy_of(result, torch.contiguous_format)
        restored.meta["val"] = traced
        for user in users:
            user.replace_input_with(result, restored)


def is_channels_last(node: fx.Node) -> bool:
    return is_row_major(value_of(node).movedim(1, -1))


def channels_last(image: fx.Node, reader: fx.Node) -> fx.Node:
    """A node ahead of `reader` with the image's values, and its channels last."""
    if is_channels_last(image):
        return image
    if image.target is aten.clone.default and is_channels_last(image.args[0]):
        return image.args[0]
    for user in image.users:
        if user.target is aten.clone.default and user < reader and is_channels_last(user):
            return user
    is_computed = image.op == "call_function" and not is_view(image)
    with image.graph.inserting_before(image.next if is_computed else reader):
        return copy_of(image, CHANNELS_LAST[value_of(image).dim()])


def carry_across_calls(graph: fx.Graph) -> None:
    """An image that outlives a library call, as that of a skip connection does, is stored."""
    counts, images = calls_so_far(graph), channels_last_nodes(graph)
    for image in counts:
        if image not in images or not has_planes(image) or not is_row_major(value_of(image)):
            continue
        for user in [user for user in image.users if user in counts]:
            # Views and results must go on aliasing the image.
            is_aliased = user.op == "output" or is_view(user) or is_write(user)
            if is_aliased or is_library_call(user) or counts[user] == counts[image]:
                continue
            stored = channels_last(image, user)
            if stored is not user:
                with graph.inserting_before(user):
                    user.replace_input_with(image, copy_of(stored, torch.contiguous_format))
    for node in reversed(graph.find_nodes(op="call_function", target=aten.clone.default)):
        if not node.users:
            graph.erase_node(node)
