"""Finds an `as_strided` that PyTorch's capture applies to other memory than eager does.

After `x.mul_(2)`, the captured graph holds the new value of `x` without gaps, even if `x` has some.
Strides that were meant for `x` would then pick the wrong elements.
"""

from collections.abc import Collection

from torch import fx

from frit.backend.aten.nodes import ancestors, aten, dense_order, is_view, value_of

BY_STRIDES = aten.as_strided.default, aten.as_strided_scatter.default


class LostGapsError(NotImplementedError):
    pass


def refuse_lost_gaps(graph: fx.Graph, written: Collection[int]) -> None:
    inputs = graph.find_nodes(op="placeholder")
    gapped = {inputs[at] for at in written if dense_order(value_of(inputs[at])) is None}
    for node in graph.nodes if gapped else ():
        if node.target not in BY_STRIDES:
            continue
        base = node.args[0]
        while is_view(base):
            base = base.args[0]
        is_packed = dense_order(value_of(base)) is not None
        if is_packed and not gapped.isdisjoint(ancestors([base], lambda _: True)):
            raise LostGapsError("it takes as_strided of an input that has gaps and was written")
