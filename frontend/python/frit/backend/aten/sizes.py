"""Symbolic sizes. Python computes each, unless a region can derive it with no risk of overflow."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import fx

from frit.backend.aten.formulas import FUNCTIONS, form_of
from frit.backend.aten.nodes import aten, symbolic_form, tensors_of, value_of

LAYOUT_QUERIES = (
    aten.sym_size.int,
    aten.sym_numel.default,
    aten.sym_stride.int,
    aten.sym_storage_offset.default,
)

# SymPy's functions, on Python's own numbers.
IN_PYTHON: dict[str, Callable[..., Any]] = FUNCTIONS | {"Max": max, "Min": min}

# frit's size algebra has these. It works in 64 bits, which only the growing ones can pass.
GROWING = ("Add", "Mul", "Pow", "PowByNatural")
BOUNDED = ("FloorDiv", "CleanDiv", "Mod", "PythonMod", "Max", "Min")
LARGEST_OFFSET = 1 << 32

ROUNDINGS = ("CeilToInt", "FloorToInt", "TruncToInt", "RoundToInt")


class Symbols:
    """Computes sizes in a graph, from the nodes that already give their parts."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.nodes: dict[Any, fx.Node] = {}

    def add(self, value: Any, node: fx.Node) -> None:
        if isinstance(value, torch.SymInt | torch.SymFloat):
            self.nodes.setdefault(form_of(value), node)

    def compute(self, size: int | torch.SymInt) -> fx.Node | int | None:
        """Inserts the arithmetic for a size. Gives None if a part of it is unknown."""
        form = symbolic_form(size)
        if form is None:
            return int(size)
        node: fx.Node | None = self.insert(form)
        if node is not None:
            node.meta.setdefault("val", size)
        return node

    def insert(self, form: Any) -> Any:
        if form.is_Integer or form.is_Float:
            return int(form) if form.is_Integer else float(form)
        if form in self.nodes:
            return self.nodes[form]
        function = IN_PYTHON.get(type(form).__name__)
        if function is None or is_reciprocal(form):
            return None
        operands = tuple(map(self.insert, form.args))
        return None if None in operands else self.graph.call_function(function, operands)


def is_reciprocal(form: Any) -> bool:
    """SymPy keeps such a power exact, and Python would make a float of it."""
    return bool(form.is_Pow and not form.exp.is_nonnegative)


def can_derive(form: Any, known: Collection[Any], extents: Collection[Any]) -> bool:
    """Whether frit's algebra gives a size from the `known` ones, and it surely fits in 64 bits.

    `extents` are sizes of tensors, which fit. So does what is near one.
    """

    def is_exact(part: Any) -> bool:
        name = type(part).__name__
        if part in known or part.is_Integer:
            return part in known or bool(abs(part) < LARGEST_OFFSET)
        if name in BOUNDED:
            return all(is_exact(operand) and fits(operand) for operand in part.args)
        if name.startswith("Pow") and not (part.args[1].is_Integer and part.args[1] >= 0):
            return False
        return name in GROWING and all(map(is_exact, part.args))

    def fits(part: Any) -> bool:
        rest = part.as_coeff_Add()[1]
        is_bounded = type(rest).__name__ in BOUNDED and not has_plain_integer(rest)
        return part in known or part in extents or rest == 0 or rest in extents or is_bounded

    def has_plain_integer(part: Any) -> bool:
        """An integer argument may be anywhere in its range, so not even 1 can be added to it."""
        return any(symbol not in extents for symbol in part.free_symbols)

    return is_exact(form) and fits(form)


def derive(form: Any, known: Mapping[Any, Any]) -> Any:
    """The value of a size for which `can_derive` holds."""
    if form.is_Integer or form in known:
        return int(form) if form.is_Integer else known[form]
    return FUNCTIONS[type(form).__name__](*(derive(operand, known) for operand in form.args))


def roundings_behind(node: fx.Node) -> int:
    """How many times over the sizes of a node's results were rounded from floats, at most."""
    forms = (symbolic_form(size) for tensor in tensors_of(node) for size in tensor.shape)
    return max((depth_of_roundings(form) for form in forms if form is not None), default=0)


@functools.lru_cache(maxsize=4096)
def depth_of_roundings(form: Any) -> int:
    inner = max(map(depth_of_roundings, form.args), default=0)
    return inner + (type(form).__name__ in ROUNDINGS)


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
