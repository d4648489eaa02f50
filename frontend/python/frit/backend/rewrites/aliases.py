"""Uses a written input itself, where PyTorch's graph uses the value that is copied to it."""

from collections.abc import Iterator
from typing import Any

from torch import fx
from torch._functorch._aot_autograd.schemas import OutputType

from frit.backend.aten.libraries import calls_so_far
from frit.backend.aten.nodes import aten, is_same_stride, is_view, is_write, value_of

ALIASES = (OutputType.is_input, OutputType.alias_of_input)

# These give their first operand with a part replaced.
UPDATES = (
    *(aten.slice_scatter, aten.select_scatter, aten.diagonal_scatter, aten.index_put),
    *(aten.index_copy, aten.index_add, aten.index_fill, aten.scatter, aten.scatter_add),
)


def rebased(node: fx.Node, bases: dict[fx.Node, fx.Node]) -> fx.Node | None:
    """The same view of another base, if the node is one of the old bases or a view of one."""
    if node in bases:
        return bases[node]
    base = rebased(node.args[0], bases) if is_view(node) else None
    if base is None:
        return None
    return node.graph.node_copy(node, lambda each: base if each is node.args[0] else each)


def return_written_inputs(graph: fx.Graph, metadata: Any) -> None:
    """AOTAutograd takes such a result from the input anyway, so a copy of it would be wasted."""
    targets = {node.args[1]: node.args[0] for node in graph.nodes if is_write(node)}
    output = graph.output_node()
    results = list(output.args[0])
    first = len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices
    for position, info in enumerate(metadata.output_info, first):
        if info.output_type in ALIASES:
            with graph.inserting_before(output):
                results[position] = rebased(results[position], targets) or results[position]
    output.args = (tuple(results),)
    for node in reversed(graph.nodes):
        if is_view(node) and not node.users:
            graph.erase_node(node)


def write_before_library_calls(graph: fx.Graph) -> None:
    """Updates an input, such as a cache of keys, at once and in place.

    PyTorch writes it at the end of the graph. All of the updated value would then have to be
    copied, to pass it from one region to a later one.
    """
    counts = calls_so_far(graph)
    for write in filter(is_write, counts):
        target = write.args[0]
        for update in updates_behind(write):
            later = [
                (view, reader)
                for view, reader in readers_of(update)
                if counts[reader] > counts[update]
            ]
            if later and can_overwrite(target, update):
                write_at_once(write, update, later)


def updates_behind(write: fx.Node) -> list[fx.Node]:
    """The updates that lead from an input to its last value. Empty if anything else does."""
    target, value = write.args[:2]
    updates: list[fx.Node] = []
    while getattr(value.target, "overloadpacket", None) in UPDATES:
        updates.insert(0, value)
        value = value.args[0]
    return updates if value is target and target.op == "placeholder" else []


def readers_of(node: fx.Node) -> Iterator[tuple[fx.Node, fx.Node]]:
    """The calls that take a node or a view of it, each after what it takes."""
    for user in node.users:
        if is_view(user):
            yield from readers_of(user)
        elif user.op != "output":
            yield node, user


def has_view_of_storage(node: fx.Node) -> bool:
    views = [user for user in node.users if is_view(user)]
    return any(
        view.target is aten.as_strided.default or has_view_of_storage(view) for view in views
    )


def can_overwrite(target: fx.Node, update: fx.Node) -> bool:
    def needs_old_value(reader: fx.Node) -> bool:
        return reader > update and not (is_write(reader) and reader.args[0] is target)

    strides = zip(value_of(target).stride(), value_of(update).stride(), strict=True)
    return (
        all(is_same_stride(*pair) for pair in strides)
        and not has_view_of_storage(update)
        and not any(needs_old_value(reader) for _, reader in readers_of(target))
    )


def write_at_once(write: fx.Node, update: fx.Node, later: list[tuple[fx.Node, fx.Node]]) -> None:
    graph, target = write.graph, write.args[0]
    with graph.inserting_after(update):
        graph.node_copy(write).update_arg(1, update)
    for view, reader in later:
        if reader is write:
            graph.erase_node(write)
            continue
        with graph.inserting_before(reader):
            reader.replace_input_with(view, rebased(view, {update: target}))
