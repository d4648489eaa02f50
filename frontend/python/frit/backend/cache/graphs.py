"""Turns an ATen graph into bytes and back, with the types of its values.

PyTorch's own pickler makes a fake tensor for every node, which takes nearly as long as tracing.
Here nodes of one type share one, so their storages say nothing about aliasing.
"""

import dataclasses
import io
import operator
import pickle
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.sym_node import SymNode
from torch.fx.node import map_aggregate

from frit.backend.aten.formulas import form_of
from frit.backend.cache.key import require

# A graph's constants are literals of the program, such as `torch.tensor([1, 2])`.
MOST_CONSTANT_BYTES = 1 << 15


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A node among the arguments of a later one."""

    position: int


@dataclasses.dataclass(frozen=True)
class Number:
    """A symbolic number, as a SymPy expression."""

    kind: type
    form: Any


@dataclasses.dataclass(frozen=True)
class TensorType:
    dtype: torch.dtype
    device: torch.device
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any
    storage_bytes: Any


@dataclasses.dataclass
class SavedGraph:
    # For each node: its op, target, name, arguments, value, and the place of its stack trace.
    nodes: list[tuple[Any, ...]]
    attributes: dict[str, Any]


class Pickler(pickle.Pickler):
    """Names ops, and refuses whatever could hold the user's data or source text."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch._ops.OpOverload):
            return find_op, (str(value),)
        if isinstance(value, torch._ops.HigherOrderOperator):
            return find_op, (f"higher_order.{value.name()}",)
        if isinstance(value, torch.Tensor):
            is_plain = type(value) is torch.Tensor and value.is_cpu
            require(is_plain and value.untyped_storage().nbytes() <= MOST_CONSTANT_BYTES, "data")
        require(not isinstance(value, fx.GraphModule), "a module has stack traces")
        return NotImplemented


def find_op(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def to_bytes(value: Any) -> bytes:
    file = io.BytesIO()
    with unset_fake_temporarily():
        Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    with unset_fake_temporarily():
        return pickle.loads(data)


def stack_traces_of(captured: fx.GraphModule) -> list[str | None]:
    """An entry refers to these by their places, so it holds no source text and no stale lines."""
    modules = (each for each in captured.modules() if isinstance(each, fx.GraphModule))
    return [node.stack_trace for module in modules for node in module.graph.nodes]


class Saver:
    """The graphs may use `symbols`, which the inputs bind, and no others."""

    def __init__(self, traces: Sequence[str | None], symbols: Collection[Any]) -> None:
        self.places = {trace: place for place, trace in enumerate(traces) if trace}
        self.symbols = set(symbols)
        self.types: dict[TensorType, TensorType] = {}

    def save(self, module: fx.GraphModule) -> SavedGraph:
        saved = SavedGraph([], {})
        earlier: dict[fx.Node, Earlier] = {}
        for node in module.graph.nodes:
            arguments = fx.map_arg((node.args, node.kwargs), earlier.__getitem__)
            value = map_aggregate(node.meta.get("val"), self.describe)
            place = self.places.get(node.stack_trace)
            saved.nodes.append((node.op, node.target, node.name, arguments, value, place))
            earlier[node] = Earlier(len(earlier))
            if node.op == "get_attr":
                named = fx.graph_module._get_attr(module, node.target)
                is_graph = isinstance(named, fx.GraphModule)
                saved.attributes[node.target] = self.save(named) if is_graph else named
        return saved

    def describe(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            form = form_of(value)
            require(form.free_symbols <= self.symbols, "a number depends on data")
            return Number(value.node.pytype, form)
        if not isinstance(value, torch.Tensor):
            return value
        is_plain = isinstance(value, FakeTensor) and value.layout == torch.strided
        require(is_plain and not (value.is_nested or value.is_conj() or value.is_neg()), "a layout")
        described = TensorType(
            value.dtype,
            value.device,
            tuple(map(self.describe, value.shape)),
            tuple(map(self.describe, value.stride())),
            self.describe(value.storage_offset()),
            self.describe(value.untyped_storage().nbytes()),
        )
        return self.types.setdefault(described, described)


class Loader:
    """Makes its symbolic numbers in the present compile, whose symbols have the same names."""

    def __init__(self, traces: Sequence[str | None], sizes: Sequence[torch.SymInt]) -> None:
        self.traces = traces
        self.mode = TracingContext.get().fake_mode
        self.examples = {size.node._expr: size.node.hint for size in sizes}
        self.made: dict[Any, Any] = {}

    def load(self, saved: SavedGraph) -> fx.GraphModule:
        graph, nodes = fx.Graph(), list[fx.Node]()

        def argument(given: Any) -> Any:
            return nodes[given.position] if isinstance(given, Earlier) else given

        for op, target, name, arguments, value, place in saved.nodes:
            node = graph.create_node(op, target, *map_aggregate(arguments, argument), name)
            if value is not None:
                node.meta["val"] = map_aggregate(value, self.value_for)
            if place is not None:
                node.stack_trace = self.traces[place]
            nodes.append(node)
        attributes = {
            name: self.load(named) if isinstance(named, SavedGraph) else named
            for name, named in saved.attributes.items()
        }
        return _LazyGraphModule(attributes, graph)

    def value_for(self, described: Any) -> Any:
        if not isinstance(described, Number | TensorType):
            return described
        if (made := self.made.get(described)) is None:
            make = self.number if isinstance(described, Number) else self.tensor
            made = self.made[described] = make(described)
        return made

    def number(self, described: Any) -> Any:
        example = described.kind(described.form.xreplace(self.examples))
        node = SymNode(described.form, self.mode.shape_env, described.kind, example)
        return {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}[described.kind](node)

    def tensor(self, described: Any) -> torch.Tensor:
        sizes, strides = (
            [*map(self.value_for, each)] for each in (described.sizes, described.strides)
        )
        elements = self.value_for(described.storage_bytes) // described.dtype.itemsize
        # Ops on meta tensors cost far less than ops under the fake mode.
        with unset_fake_temporarily(), self.mode.shape_env.suppress_guards():
            storage = torch.empty(elements, dtype=described.dtype, device="meta")
            meta = storage.as_strided(sizes, strides, self.value_for(described.offset))
        return FakeTensor(self.mode, meta, described.device)
