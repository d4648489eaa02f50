"""An ONNX file as a compiled function. It offers what `frit.Model` asks of `_core.Model`."""

import collections
import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import frit
from frit import _core
from frit._models import saving
from frit._onnx.dtypes import dtype_for
from frit._onnx.graph import File
from frit._onnx.interpreter import Scope, refuse_missing_ops
from frit._onnx.values import Item, Value, tensors_of


class NeedsElements(Exception):
    """An input is a shape, an axis or a count, so its elements must be passed as numbers."""


class OnnxModel:
    def __init__(
        self, source: str | os.PathLike[str] | File, device: str = "cpu", **options: Any
    ) -> None:
        self.file = source if isinstance(source, File) else File(source)
        self.device = device
        self.options: dict[str, Any] = {"freeze": True} | options
        self.input_names, self.output_names = self.file.graph.inputs, self.file.graph.outputs
        # The shape of a sequence or an optional is not checked.
        self.types = {
            name: self.file.input_types[name].tensor_type
            for name in self.input_names
            if self.file.input_types[name].HasField("tensor_type")
        }
        self.dtypes = {name: dtype_for(each.elem_type) for name, each in self.types.items()}
        refuse_missing_ops(self.file)
        marks = options.get("dynamic_axes") or self.symbolic_axes()
        settings: dict[str, Any] = {**self.options, "dynamic_axes": marks}
        self.function = _core.Function(self.interpret, **settings)
        self.spelled_out: frozenset[str] = frozenset()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(OnnxModel, **self.options), (self.file, self.device)

    def to(self, device: str) -> "OnnxModel":
        file = copy.deepcopy(self.file)
        for generator in file.generators.values():
            generator.state = generator.state.to(device)
        return OnnxModel(file, device, **self.options)

    def input_type(self, name: str) -> tuple[int, list[int]]:
        if name not in self.types:
            raise frit.ArgumentError(f"the model has no input '{name}' that is a tensor")
        sizes = declared_sizes(self.types[name])
        return self.dtypes[name].value, [size if type(size) is int else -1 for size in sizes]

    def info(self) -> str:
        def section(title: str, rows: Mapping[str, Any]) -> str:
            width = max(map(len, rows), default=0)
            lines = [f"  {name:{width}}  {text}".rstrip() for name, text in rows.items()]
            return "\n".join([title, *lines, ""]) if rows else ""

        inputs = dict.fromkeys(self.input_names, "a sequence or an optional")
        for name, each in self.types.items():
            sizes = ", ".join(str(size) or "?" for size in declared_sizes(each))
            inputs[name] = f"{self.dtypes[name].name}[{sizes}]"
        weights = collections.Counter[str]()
        for value in self.file.graph.constants.values():
            weights[value.dtype.name] += value.array.nbytes
        ops = collections.Counter(node.op for node in self.file.graph.all_nodes())
        return (
            section("inputs", inputs)
            + section("outputs", dict.fromkeys(self.output_names, ""))
            + section("weights", {name: f"{size:,} bytes" for name, size in weights.items()})
            + section("ops", dict(sorted(ops.items())))
        )

    def symbolic_axes(self) -> list[tuple[int, list[int]]]:
        """By position among the tensors, which is unknown after a sequence or an optional."""
        marks = []
        for position, name in enumerate(self.input_names):
            if name not in self.types:
                break
            sizes = declared_sizes(self.types[name])
            marks.append((position, [at for at, size in enumerate(sizes) if type(size) is str]))
        return marks

    def arguments(self) -> list[str]:
        return self.input_names

    def constants(self) -> dict[str, Any]:
        return {}

    def returns(self) -> saving.Tree:
        leaves = [(name, "tensor", at) for at, name in enumerate(self.output_names)]
        return leaves[0] if len(leaves) == 1 else ("", "tuple", leaves)

    def call(self, inputs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        return list(self.attempt(self.function.call, inputs)), []

    def prepare(self, inputs: dict[str, Any]) -> None:
        self.attempt(self.function.prepare_to_serve, inputs)

    def compare(self, inputs: dict[str, Any], atol: float | None, rtol: float | None) -> Any:
        self.prepare(inputs)
        return self.function._compare(self.arguments_for(inputs), {}, atol, rtol)

    def profile(self, inputs: dict[str, Any]) -> Any:
        return _core.profile_calls(lambda: self.call(inputs), False)[0]

    def dump(self, stage: str) -> str:
        return self.function.dump(stage)

    def stats(self) -> Any:
        return self.function.stats()

    def attempt(self, use: Callable[[tuple[Any, ...]], Any], inputs: dict[str, Any]) -> Any:
        while True:
            try:
                return use(self.arguments_for(inputs))
            except NeedsElements as needed:
                self.spelled_out |= set(needed.args)

    def arguments_for(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        """The model's inputs, and then for each its elements or None."""
        left, given = dict(inputs), []
        for name in self.input_names:
            if name in left:
                given.append(left.pop(name))
            elif name in self.types:
                raise frit.ArgumentError(f"input '{name}' is missing")
            else:  # A sequence arrives as its leaves.
                leaves = [key for key in left if key.rpartition(".")[0] == name]
                given.append([left.pop(key) for key in leaves] or None)
        if left:
            known = ", ".join(self.input_names)
            raise frit.ArgumentError(f"the model has no input '{min(left)}'; it has {known:.400}")
        pairs = list(zip(self.input_names, given, strict=True))
        for name, each in pairs:
            self.check(name, each)
        elements = [
            frit.flatten(frit.as_tensor(each)).tolist() if name in self.spelled_out else None
            for name, each in pairs
        ]
        return (*given, elements)

    def check(self, name: str, given: Any) -> None:
        if name not in self.types:
            return
        if not hasattr(given, "shape"):
            raise frit.ArgumentError(f"input '{name}' must be a tensor, got {type(given).__name__}")
        sizes = declared_sizes(self.types[name])
        fits = len(sizes) == len(given.shape) and all(
            type(size) is str or size == own for size, own in zip(sizes, given.shape, strict=True)
        )
        if self.types[name].HasField("shape") and not fits:
            raise frit.ShapeError(
                f"input '{name}' must have shape {sizes}, got {list(given.shape)}"
            )

    def interpret(self, *arguments: Any) -> tuple[Any, ...]:
        results: tuple[Any, ...] = _core.with_default_device(
            self.device, lambda: self.run_graph(*arguments)
        )
        return results

    def run_graph(self, *arguments: Any) -> tuple[Any, ...]:
        *given, elements = arguments
        inputs = list(map(self.input_item, self.input_names, given, elements))
        results = Scope(self.file).run(self.file.graph, inputs)
        # The caller may write a result, so none is a view of a weight, an input or another result.
        return tuple(map(copied, map(tensors_of, results)))

    def input_item(self, name: str, given: Any, elements: Sequence[Any] | None) -> Item:
        if not isinstance(given, frit.Tensor):
            if name in self.types:  # One of NumPy's scalars.
                return self.input_item(name, frit.tensor(given, self.dtypes[name]), elements)
            return None if given is None else list(map(Value.of, given))
        if given.dtype is not self.dtypes.get(name, given.dtype):
            raise frit.DTypeError(f"input '{name}' must be {self.dtypes[name]}, got {given.dtype}")
        value = Value.of(given)
        if elements is not None:
            numbers = [float(each) if given.dtype.is_floating_point else each for each in elements]
            return Value.of_numbers(numbers, list(map(int, given.shape)), given.dtype)
        if value.is_small:
            value.recipe = functools.partial(ask_for_elements, name)
        return value


def ask_for_elements(name: str) -> Value:
    raise NeedsElements(name)


def copied(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(copied, result))
    return None if result is None else frit.contiguous(frit.clone(result))


def declared_sizes(tensor_type: Any) -> list[int | str]:
    """A size that is not fixed has its name, which may be empty."""
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param
        for each in tensor_type.shape.dim
    ]
