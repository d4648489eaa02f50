"""Runs a graph's nodes on frit's ops, which a trace records."""

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

import frit
from frit import _core
from frit._onnx import sizes
from frit._onnx.dtypes import CODES
from frit._onnx.graph import File, Graph, Node, Stream
from frit._onnx.ops import LOWERINGS
from frit._onnx.values import MOST_KNOWN, Item, Value, item_of, tensors_of

# Functions may call each other this deeply, which stops one that calls itself.
MOST_NESTED_CALLS = 32

# These are traced even if their operands are known: they draw, or the passes look for them.
NEVER_FOLDED = (
    *("RandomNormal", "RandomUniform", "Multinomial", "Dropout"),
    *("QuantizeLinear", "DequantizeLinear", "If", "Loop", "Scan"),
)
# The size of these ops' results depends on the values of their operands.
GROWING = {"ConstantOfShape", "Expand", "OneHot", "Pad", "Range", "Resize", "Tile"}
# From one of these to the next, f16 stays in f32, as it does in ONNX Runtime on a CPU. Models
# rely on that: the squares in a written-out layer norm would overflow f16.
UNROUNDED = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Tanh"),
    *("Sigmoid", "Softmax", "ReduceMax", "ReduceMean", "ReduceSum", "MatMul", "Where"),
}


def schema_of(node: Node) -> Any:
    """ONNX's definition of the op, if that is in terms of other ops."""
    domain = node.op.rpartition(".")[0]
    if not onnx.defs.has(node.proto.op_type, node.opset, domain):
        return None
    schema = onnx.defs.get_schema(node.proto.op_type, node.opset, domain)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def refuse_missing_ops(file: File) -> None:
    missing: set[str] = set()
    graphs, seen = [file.graph], set()
    while graphs:
        for node in graphs.pop().all_nodes():
            if node.op in file.functions:
                if node.op not in seen:
                    seen.add(node.op)
                    graphs.append(file.read_function(file.functions[node.op], node))
            elif node.op not in LOWERINGS and schema_of(node) is None:
                missing.add(node.op)
    if missing:
        raise frit.UnsupportedError(
            f"{file.path} has ops that frit lacks: {', '.join(sorted(missing))}"
        )


@dataclasses.dataclass
class Scope:
    """The values of one run of a graph, and of the graphs around it."""

    file: File
    items: collections.ChainMap[str, Item] = dataclasses.field(default_factory=collections.ChainMap)
    calls: int = 0

    def run(self, graph: Graph, inputs: Sequence[Any]) -> list[Item]:
        """Runs a graph that may read this scope's values. The inputs may be tensors or items."""
        if len(inputs) != len(graph.inputs):
            raise frit.FormatError(f"a graph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        given: dict[str, Item] = dict(zip(graph.inputs, map(item_of, inputs), strict=True))
        inner = Scope(self.file, self.items.new_child(graph.constants | given), self.calls)
        for node in graph.nodes:
            operands = [inner.look_up(name) for name in node.proto.input]
            _core.set_source(str(node))
            results = inner.evaluate_naming(node, operands)
            inner.items.update(zip(node.proto.output, results, strict=False))
        return [inner.look_up(name) for name in graph.outputs]

    def look_up(self, name: str) -> Item:
        if name and name not in self.items:
            raise frit.FormatError(f"{self.file.path} uses '{name}' before it is defined")
        return self.items[name] if name else None

    def evaluate_naming(self, node: Node, operands: list[Item]) -> Sequence[Item]:
        try:
            return self.evaluate(node, operands)
        except frit.Error as error:
            raise type(error)(f"{node}: {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise frit.FormatError(f"{node} has operands or attributes that do not fit") from error

    def evaluate(self, node: Node, operands: list[Item]) -> Sequence[Item]:
        if node.op in self.file.functions:
            return self.call(self.file.functions[node.op], node, operands)
        if node.op not in LOWERINGS:
            return self.call(*expansion_of(self.file, node, operands), operands)
        given = [each for each in operands if each is not None]
        values = [each for each in given if isinstance(each, Value) and each.is_small]
        may_fold = len(values) == len(given) > 0 and not node.op.startswith(NEVER_FOLDED)
        if may_fold and all(each.array is not None for each in values):
            if not all(each.is_constant for each in values):
                if followed := sizes.follow(node, operands):  # type: ignore[arg-type]
                    return [followed]
            elif node.op not in GROWING or is_short(values):
                return self.fold(node, operands)
        results = self.lower(node, operands)
        for position, result in enumerate(results if may_fold else ()):
            if isinstance(result, Value) and result not in values:
                result.recipe = functools.partial(self.work_out, node, operands, position)
        return results

    def lower(self, node: Node, operands: list[Any]) -> list[Item]:
        lowering = LOWERINGS[node.op]
        first = 1 if node.op == "Where" else 0  # The operand that gives the result its dtype.
        if node.op not in UNROUNDED or operands[first].dtype is not frit.float16:
            return lowering.apply(self, node, operands)
        (result,) = lowering.apply(self, node, [each and unrounded(each) for each in operands])
        wide = tensors_of(result)
        return [Value(frit.float16, None, wide.to(frit.float16), unrounded=wide)]

    def fold(self, node: Node, operands: Sequence[Item]) -> list[Item]:
        def computed(item: Item) -> Any:
            if isinstance(item, list):
                return list(map(computed, item))
            return item if item is None or item.array is not None else constant_of(item.tensor())

        def run() -> list[Item]:
            return list(map(computed, LOWERINGS[node.op].apply(self, node, operands)))

        results: list[Item] = _core.eagerly(run)
        return results

    def work_out(self, node: Node, operands: list[Any], position: int) -> Any:
        known = [each and each.known() for each in operands]
        has_sizes = not all(each is None or each.is_constant for each in known)
        if has_sizes and (followed := sizes.follow(node, known)):
            return followed
        return self.fold(node, [each and each.fixed() for each in known])[position]

    def call(self, function: Any, node: Node, operands: list[Item]) -> list[Item]:
        if self.calls == MOST_NESTED_CALLS:
            raise frit.FormatError(f"functions call each other more than {self.calls} deep")
        graph = self.file.read_function(function, node)
        absent = [None] * (len(graph.inputs) - len(operands))
        graph.outputs = [
            name if used else ""
            for name, used in zip(graph.outputs, node.proto.output, strict=False)
        ]
        return Scope(self.file, calls=self.calls + 1).run(graph, [*operands, *absent])


def unrounded(value: Value) -> Value:
    if value.dtype is not frit.float16:
        return value
    if value.is_constant and value.is_small:
        return Value.constant(value.array.astype(np.float32))
    return Value.of(value.tensor().to(frit.float32) if value.unrounded is None else value.unrounded)


def is_short(values: Sequence[Value]) -> bool:
    sizes = [abs(number) for each in values for number in each.array.astype(float).flat]
    return bool(math.prod(max(size, 1) for size in sizes) <= MOST_KNOWN)


def constant_of(tensor: frit.Tensor) -> Value:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(CODES[tensor.dtype])
    return Value(tensor.dtype, np.array(tensor.tolist(), dtype).reshape(tensor.shape))


def expansion_of(file: File, node: Node, operands: Sequence[Item]) -> tuple[Any, Node]:
    """ONNX's own function for an op, and the node with its default attributes filled in."""
    schema = schema_of(node)
    if schema is None:
        raise frit.UnsupportedError("frit lacks this op")
    defaults = {
        name: file.attribute_of(each.default_value, {}, {})
        for name, each in schema.attributes.items()
        if each.default_value.name
    }
    node = dataclasses.replace(node, attributes=defaults | node.attributes)
    if schema.has_function:
        body = schema.get_function_with_opset_version(schema.function_opset_versions[-1])
    else:
        body = schema.get_context_dependent_function_with_opset_version(
            schema.context_dependent_function_opset_versions[-1],
            with_values(node.proto, node.attributes).SerializeToString(),
            [type_of(each).SerializeToString() for each in operands],
        )
    return onnx.FunctionProto.FromString(body), node


def with_values(proto: Any, attributes: Mapping[str, Any]) -> Any:
    """The node, with the values that its references to a function's attributes stand for."""
    copy = onnx.helper.make_node(proto.op_type, proto.input, proto.output, domain=proto.domain)
    for each in proto.attribute:
        if not each.ref_attr_name:
            copy.attribute.append(each)
        elif each.name in attributes:
            value = attributes[each.name]
            value = value.seed if isinstance(value, Stream) else value
            copy.attribute.append(onnx.helper.make_attribute(each.name, value, None, each.type))
    return copy


def type_of(item: Item) -> Any:
    if not isinstance(item, Value):
        return onnx.TypeProto()
    shape = [size if type(size) is int else None for size in item.shape]
    return onnx.helper.make_tensor_type_proto(CODES[item.dtype], shape)
