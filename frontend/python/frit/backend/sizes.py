"""Symbolic sizes, as nodes that compute them from the graph's own integers."""

from typing import Any

import torch
from torch import fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from frit.backend.nodes import aten, symbolic_form, value_of

LAYOUT_QUERIES = (
    aten.sym_size.int,
    aten.sym_numel.default,
    aten.sym_stride.int,
    aten.sym_storage_offset.default,
)


class Symbols:
    """The node that first gave each symbol."""

    def __init__(self, graph: fx.Graph) -> None:
        self.tracer = fx.proxy.GraphAppendingTracer(graph)
        self.proxies: dict[Any, fx.Proxy] = {}

    def add(self, value: Any, node: fx.Node) -> None:
        form = symbolic_form(value)
        if form is not None and form.is_Symbol:
            self.proxies.setdefault(form, fx.Proxy(node, self.tracer))

    def compute(self, size: int | torch.SymInt) -> fx.Node | int | None:
        """Inserts the arithmetic for a size. Gives None if one of its symbols is unknown."""
        form = symbolic_form(size)
        if form is None:
            return int(size)
        if not form.free_symbols <= self.proxies.keys():
            return None
        node = sympy_interp(PythonReferenceAnalysis, self.proxies, form).node
        node.meta.setdefault("val", size)
        return node


def replace_node(old: fx.Node, new: fx.Node | int) -> None:
    for user in list(old.users):
        given = (user.args, user.kwargs)
        user.args, user.kwargs = fx.map_arg(given, lambda node: new if node is old else node)
    old.graph.erase_node(old)


def resolve_layout_queries(graph: fx.Graph) -> None:
    """Answers `x.size(0)` and the like without `x`, which a fused kernel may never store."""
    symbols = Symbols(graph)
    for node in list(graph.nodes):
        answer = None
        if node.target in LAYOUT_QUERIES and "val" in node.meta:
            with graph.inserting_before(node):
                answer = symbols.compute(value_of(node))
        if answer is None:
            symbols.add(value_of(node), node)
        else:
            replace_node(node, answer)
