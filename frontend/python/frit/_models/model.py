"""`export` and `load`."""

import collections
import importlib.util
import os
import pathlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

from frit import _core
from frit._creation import Path
from frit._devices import DeviceLike, as_device
from frit._dtypes import dtype
from frit._errors import ArgumentError, UnsupportedError
from frit._models import kv_caches
from frit._models.saving import Tree, as_text, items_of, leaves_of
from frit._tracing import mirrors

# Makes a result of a call's tensors and numbers.
Builder = Callable[[list[Any], list[Any]], Any]


class Options(TypedDict, total=False):
    dynamic_axes: Mapping[int, Sequence[int]]
    threads: int
    max_variants: int
    raise_at_max_variants: bool
    freeze: bool


class InputType(NamedTuple):
    dtype: dtype
    # None stands for a size that may vary.
    sizes: tuple[int | None, ...]


class Record(dict[str, Any]):
    """A dict whose items are attributes too, as those of a dataclass or a ModelOutput were."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _builder_of(tree: Tree) -> Builder:
    _, kind, content = tree
    if kind == "tensor":
        return lambda tensors, _: tensors[content]
    if kind == "number":
        return lambda _, numbers: numbers[content]
    if kind == "constant":
        return lambda _tensors, _numbers: content
    names = [name for name, _, _ in content]
    items = [_builder_of(item) for item in content]
    join: Any = list if kind == "list" else tuple
    if kind == "dict":
        return lambda *flat: Record(zip(names, [item(*flat) for item in items], strict=True))
    if kind == "tuple" and any(names):
        join = collections.namedtuple("Results", names, rename=True)._make  # type: ignore[attr-defined]
    return lambda *flat: join([item(*flat) for item in items])


def onnx_module(name: str) -> Any:
    if importlib.util.find_spec("onnx") is None:
        raise UnsupportedError(
            "reading an ONNX file needs the onnx package: pip install frit[onnx]"
        )
    return importlib.import_module(f"frit._onnx.{name}")


class Model:
    """What `load` gives. It is called as the saved function was, and raises outside its guards.

    The leaves of a nested argument may also be given one by one, by position or by their names.
    """

    __module__ = "frit"

    def __init__(self, path: Path, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"load: has no option '{min(unknown)}'; it has {known}")
        settings: dict[str, Any] = {**options}
        settings["dynamic_axes"] = list(options.get("dynamic_axes", {}).items())
        is_onnx = _core.is_onnx_file(os.fspath(path))
        reader = onnx_module("model").OnnxModel if is_onnx else _core.Model
        self._options, self._device = options, "cpu"
        self._adopt(reader(os.fspath(path), **settings))

    def _adopt(self, model: _core.Model) -> None:
        self._model = model
        self._arguments = self._model.arguments()
        self._constants = self._model.constants()
        self._build = _builder_of(self._model.returns())

    @property
    def input_names(self) -> list[str]:
        """The names of the tensors and numbers that the model takes."""
        return self._model.input_names

    @property
    def output_names(self) -> list[str]:
        """The names of the tensors and numbers that it returns, as C++ and the command use them."""
        return self._model.output_names

    def input_type(self, name: str) -> InputType:
        """The dtype and the sizes that the input must have."""
        code, sizes = self._model.input_type(name)
        return InputType(dtype(code), tuple(None if each < 0 else each for each in sizes))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        caches: dict[str, Any] = {}
        inputs = self._inputs_of(args, kwargs, caches)
        mirrors.load(list(inputs.values()))
        results = self._model.call(inputs)
        mirrors.store(list(inputs.values()))
        nested = self._build(*results)
        return kv_caches.with_updated(caches, nested) if caches else nested

    def prepare(self, /, *args: Any, **kwargs: Any) -> None:
        """Compiles for arguments like these and packs the weights, without running."""
        self._model.prepare(self._inputs_of(args, kwargs))

    def info(self) -> str:
        """Describes the inputs, outputs, guards, weights and ops, as `frit info` does."""
        return self._model.info()

    def to(self, device: DeviceLike) -> "Model":
        """Moves the weights in place, as a PyTorch module's `to` does, and returns the model."""
        if (name := as_device(device)) != self._device:
            self._adopt(self._model.to(name))
            self._device = name
        return self

    def __getstate__(self) -> tuple[Any, ...]:
        """It holds the graph and the present weights, so it does not depend on the file."""
        if not isinstance(self._model, _core.Model):
            return self._model, self._options, self._device
        with tempfile.TemporaryDirectory() as folder:
            self._model.save(path := os.path.join(folder, "model.frit"))
            return pathlib.Path(path).read_bytes(), self._options, self._device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        content, options, device = state
        if not isinstance(content, bytes):
            self._options, self._device = options, device
            self._adopt(content)
            return
        with tempfile.NamedTemporaryFile() as file:
            file.write(content)
            file.flush()
            Model.__init__(self, file.name, **options)
        self.to(device)

    def dump(self, stage: str) -> str:
        """As for a compiled function. The stage "json" is the file's graph, and needs no call."""
        return self._model.dump(stage)

    def stats(self) -> _core.Stats:
        return self._model.stats()

    def _compare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], atol: float | None, rtol: float | None
    ) -> _core.Report:
        return self._model.compare(self._inputs_of(args, kwargs), atol, rtol)

    def _profile(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> _core.Profile:
        return self._model.profile(self._inputs_of(args, kwargs))

    def _inputs_of(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], caches: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """`caches` receives the arguments that are transformers' caches."""
        inputs: dict[str, Any] = {}

        def add(parameter: str, value: Any) -> None:
            if kv_caches.is_cache(value):
                if caches is not None:
                    caches[parameter] = value
                kv_caches.initialize(value, parameter, self, [*args, *kwargs.values()])
                value = kv_caches.state_of(value)
            for name, leaf in leaves_of(parameter, value):
                if name in inputs:
                    raise ArgumentError(f"input '{name}' is given twice")
                inputs[name] = leaf

        left = (name for name in self._arguments if name not in inputs)
        for value in args:
            if (name := next(left, None)) is None:
                raise ArgumentError(f"the model takes fewer than {len(args)} positional arguments")
            is_nested = items_of(value) or kv_caches.is_cache(value)
            add(name.partition(".")[0] if is_nested else name, value)
        for name, value in kwargs.items():
            add(name, value)
        for name in self._constants.keys() & inputs.keys():
            saved, given = self._constants[name], inputs.pop(name)
            if given is not saved and (saved is None or as_text(given) != saved):
                raise ArgumentError(f"the model was saved for '{name}' = {saved!r}, got {given!r}")
        return inputs


def load(path: Path, **options: Unpack[Options]) -> Model:
    """Reads an ONNX file, or what `export` or a compiled function's `save` wrote.

    The options are `compile`'s. Weights are frozen unless `freeze` is false, and the sizes that are
    symbolic in the file are so in the compiled code, unless `dynamic_axes` names others.
    """
    return Model(path, **options)


def export(
    model: Any,
    example_inputs: Any,
    path: Path,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: bool = False,
    dynamic_axes: Mapping[Any, Sequence[int]] | None = None,
    dynamic_shapes: Any = None,
    strict: bool = False,
    sources: bool = False,
) -> None:
    """Writes a PyTorch module, function or ExportedProgram as one file for `load`.

    example_inputs: a tuple of positional arguments, a mapping of keyword ones, or one tensor.
        For an ExportedProgram, None stands for its own.
    kwargs: keyword arguments, beside positional ones.
    strict: captures the model with Dynamo, as in `torch.export.export`.
    sources: keeps the file name, line and text of the code that made each op.

    Sizes are fixed, unless one of these frees them:
    dynamic: every size above 1 and every integer from 0, unless the model fixes it.
    dynamic_axes: some axes of each tensor, which goes by its name or its position among them.
    dynamic_shapes: as for `torch.export.export`.
    """
    keywords = dict(kwargs or {})
    if isinstance(example_inputs, Mapping):
        args, keywords = (), dict(**example_inputs, **keywords)
    elif example_inputs is None and hasattr(model, "example_inputs"):
        if model.example_inputs is None:
            raise ArgumentError("export: this program has no example inputs of its own; give some")
        args, keywords = model.example_inputs
    else:
        is_many = isinstance(example_inputs, tuple | list)
        args = tuple(example_inputs) if is_many else (example_inputs,)
    if dynamic + (dynamic_axes is not None) + (dynamic_shapes is not None) > 1:
        raise ArgumentError("export: give only one of dynamic, dynamic_axes and dynamic_shapes")
    _core.check_model_path(os.fspath(path))
    exporting = importlib.import_module("frit.backend.export.exporting")
    settings = exporting.Settings(dynamic, dynamic_axes, dynamic_shapes, strict, sources)
    exporting.export(model, args, keywords, path, settings)


def export_decoder(
    model: Any,
    path: Path,
    *,
    encoder_path: Path | None = None,
    batches: bool = False,
    all_logits: bool = False,
    sources: bool = False,
) -> None:
    """Writes a transformers language model as one file that takes any number of new tokens, and
    writes their keys and values into the caller's cache.

    encoder_path: where to write the encoder, which an encoder-decoder model needs.
    batches: takes any number of sequences and a mask of their padding, in place of one sequence.
    all_logits: returns the logits of every new token, in place of the last one's.
    sources: as for `export`.
    """
    for each in filter(None, (path, encoder_path)):
        _core.check_model_path(os.fspath(each))
    decoders = importlib.import_module("frit.backend.export.decoders")
    decoders.export_decoder(model, path, encoder_path, batches, all_logits, sources)
