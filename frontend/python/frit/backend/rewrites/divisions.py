"""To divide by a number, PyTorch on a GPU multiplies by its reciprocal. frit rounds alike."""

from torch import fx

from frit.backend.aten.nodes import aten, is_tensor, value_of

DIVISIONS = aten.div.Tensor, aten.div.Scalar


def multiply_by_reciprocals(graph: fx.Graph) -> None:
    for node in graph.nodes:
        if node.target not in DIVISIONS or not is_tensor(node) or len(node.args) != 2:
            continue
        result, (dividend, divisor) = value_of(node), node.args
        is_number = isinstance(divisor, int | float) and divisor != 0
        if is_number and result.is_cuda and result.is_floating_point():
            node.target, node.args = aten.mul.Tensor, (dividend, 1 / divisor)
