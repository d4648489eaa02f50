"""Reads an ONNX file into plain objects, with its weights as NumPy arrays."""

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import frit
from frit import _core
from frit._onnx.dtypes import NIBBLES, dtype_for
from frit._onnx.values import Value

OLDEST_OPSET = 7


@dataclasses.dataclass
class Node:
    # With its domain, unless that is ONNX's own: "Add", "com.microsoft.Gelu".
    op: str
    opset: int
    attributes: dict[str, Any]
    proto: onnx.NodeProto

    def __str__(self) -> str:
        name = self.proto.name or next(iter(self.proto.output), "")
        return f"{self.op} '{name}'"


@dataclasses.dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Value]
    nodes: list[Node]

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for attribute in node.attributes.values():
                if isinstance(attribute, Graph):
                    yield from attribute.all_nodes()


class Stream(frit.Generator):
    """Stands for a node's seed. It starts when the model is loaded, and advances with each call."""

    def __init__(self, seed: float) -> None:
        super().__init__(int(np.float64(seed).view(np.uint64)))
        self.seed = seed


def qualified(domain: str, name: str) -> str:
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


class File:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.mappings: dict[Path, Any] = {}
        self.generators: dict[tuple[Any, ...], frit.Generator] = {}
        try:
            model = onnx.load(self.path, format="protobuf", load_external_data=False)
        except OSError as error:
            raise frit.FileError(f"cannot read {self.path}: {error.strerror}") from None
        except DecodeError:
            raise frit.FormatError(
                f"{self.path}: this is an ONNX file that is damaged or cut short"
            ) from None
        if not model.graph.output:
            raise frit.FormatError(f"{self.path} holds no graph that has outputs")
        self.require_text(each.name for each in (*model.graph.input, *model.graph.output))
        self.functions = {qualified(each.domain, each.name): each for each in model.functions}
        self.opsets = opsets_of(model)
        self.graph = self.read_graph(model.graph, self.opsets, {})
        # Copies, so that the protocol buffer does not keep a second copy of the weights alive.
        self.input_types = {each.name: detached(each.type) for each in model.graph.input}
        self.functions = {name: detached(each) for name, each in self.functions.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"mappings": {}}  # The weights bring their own parts of those.

    def require_text(self, names: Iterable[Any]) -> None:
        if not all(isinstance(name, str) for name in names):
            raise frit.FormatError(f"{self.path} is damaged: it has a name that is not UTF-8")

    def read_graph(self, graph: Any, opsets: dict[str, int], given: Mapping[str, Any]) -> Graph:
        """`given` holds the attributes of the call, if the graph is in the body of a function."""
        if graph.sparse_initializer:
            raise frit.UnsupportedError("frit reads no sparse initializers")
        constants = {each.name: Value.constant(self.array_of(each)) for each in graph.initializer}
        nodes = [self.read_node(each, opsets, given) for each in graph.node]
        nibbles = {each.name for each in graph.initializer if each.data_type in NIBBLES}
        inputs = [each.name for each in graph.input if each.name not in constants]
        result = Graph(inputs, [each.name for each in graph.output], constants, nodes)
        for node in result.all_nodes() if nibbles else ():
            if not node.op.endswith("DequantizeLinear") and nibbles & set(node.proto.input):
                raise frit.UnsupportedError(f"{node}: frit can only dequantise 4-bit integers")
        return result

    def read_function(self, function: onnx.FunctionProto, call: Node) -> Graph:
        opsets = self.opsets | opsets_of(function)
        defaults = {
            each.name: self.attribute_of(each, opsets, {}) for each in function.attribute_proto
        }
        nodes = [self.read_node(each, opsets, defaults | call.attributes) for each in function.node]
        return Graph(list(function.input), list(function.output), {}, nodes)

    def read_node(self, node: Any, opsets: dict[str, int], given: Mapping[str, Any]) -> Node:
        self.require_text([node.op_type, node.domain, *(each.name for each in node.attribute)])
        domain = "" if node.domain == "ai.onnx" else node.domain
        if domain not in opsets:
            raise frit.FormatError(f"{self.path} names no opset for {node.op_type}")
        attributes = {
            each.name: self.attribute_of(each, opsets, given)
            for each in node.attribute
            if not each.ref_attr_name or each.ref_attr_name in given
        }
        if isinstance(seed := attributes.get("seed"), int | float):
            attributes["seed"] = self.generator_for(node, seed)
        return Node(qualified(domain, node.op_type), opsets[domain], attributes, detached(node))

    def generator_for(self, node: Any, seed: float) -> frit.Generator:
        if (key := (*node.output, seed)) not in self.generators:
            self.generators[key] = _core.eagerly(lambda: Stream(seed))
        return self.generators[key]

    def attribute_of(self, attribute: Any, opsets: dict[str, int], given: Mapping[str, Any]) -> Any:
        if attribute.ref_attr_name:
            return given[attribute.ref_attr_name]
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return self.read_graph(value, opsets, given)
        if isinstance(value, onnx.TensorProto):
            if value.data_type not in NIBBLES:
                return Value.constant(self.array_of(value))
            dtype_for(value.data_type)
        if attribute.type == attribute.STRINGS:
            return [each.decode(errors="replace") for each in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def array_of(self, tensor: onnx.TensorProto) -> Any:
        code = NIBBLES.get(tensor.data_type, tensor.data_type)
        dtype_for(code)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
        try:
            if any(size < 0 for size in tensor.dims):
                raise ValueError("a size is negative")
            if tensor.data_location == tensor.EXTERNAL:
                data = self.external_bytes(tensor)
                if code == tensor.data_type:
                    return data.view(dtype).reshape(tensor.dims)
                tensor = onnx.TensorProto(
                    dims=tensor.dims, data_type=tensor.data_type, raw_data=data.tobytes()
                )
            return onnx.numpy_helper.to_array(tensor).astype(dtype, copy=False)
        except (ValueError, TypeError, OverflowError) as error:
            raise frit.FormatError(f"{self.path}: tensor '{tensor.name}': {error}") from None

    def external_bytes(self, tensor: onnx.TensorProto) -> Any:
        """They are mapped, so processes share them."""
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        path = (self.path.parent / location).resolve()
        # In a hub's cache, the model and its data are both links into one other folder.
        is_named_inside = not os.path.isabs(location) and ".." not in Path(location).parts
        folders = self.path.parent.resolve(), self.path.resolve().parent
        if not is_named_inside or not any(map(path.is_relative_to, folders)):
            raise frit.FileError(
                f"{self.path} keeps '{tensor.name}' in '{location}', which is outside its folder"
            )
        if not path.is_file():
            raise frit.FileError(f"{self.path} keeps its weights in {path}, which is missing")
        code = NIBBLES.get(tensor.data_type, tensor.data_type)
        length = math.prod(tensor.dims) * dtype_for(code).itemsize
        length = length if code == tensor.data_type else (length + 1) // 2
        offset = int(fields.get("offset", 0))
        if int(fields.get("length", length)) != length:
            raise ValueError(f"it has {length} bytes, but {fields['length']} are stored")
        if not 0 <= offset <= path.stat().st_size - length:
            raise ValueError(f"it lies past the end of {path}")
        return self.mapped(path)[offset : offset + length] if length else np.empty(0, np.uint8)

    def mapped(self, path: Path) -> Any:
        if path not in self.mappings:
            self.mappings[path] = np.asarray(np.memmap(path, np.uint8, "r"))
        return self.mappings[path]


def opsets_of(owner: Any) -> dict[str, int]:
    opsets = {each.domain: each.version for each in owner.opset_import}
    if "ai.onnx" in opsets:
        opsets[""] = opsets.pop("ai.onnx")
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opsets.get("", newest) <= newest:
        raise frit.UnsupportedError(
            f"the model has opset {opsets['']}; frit reads those from {OLDEST_OPSET} to the newest "
            f"that the onnx package knows, which is {newest}"
        )
    return opsets


def detached(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
