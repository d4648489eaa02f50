"""One call of an ATen op on stand-ins, and how it becomes frit's ops."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from frit import Tensor, UnsupportedError, _core
from frit._devices import as_device
from frit._torch import layouts
from frit._torch.context import untraced
from frit._torch.stand_in import StandIn, leaves_of, map_leaves, torch_device
from frit._torch.symbols import from_torch, pinned
from frit.backend import bridge
from frit.backend.aten import mapping
from frit.backend.aten.nodes import UNDECLARED_VIEWS
from frit.backend.lowering.halves import with_operands_rounded
from frit.backend.lowering.lowerings import LOWERINGS

aten = torch.ops.aten


@dataclasses.dataclass(frozen=True)
class Call:
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """Every argument, by its name in ATen's schema."""
        schema = mapping.schema_of(self.op)
        given = dict(zip((name for _, name, _ in schema), self.args, strict=False)) | self.kwargs
        return {name: given.get(name, default) for _, name, default in schema}

    @functools.cached_property
    def tensors(self) -> list[StandIn]:
        return [each for each in leaves_of([self.args, self.kwargs]) if isinstance(each, StandIn)]

    @property
    def device(self) -> torch.device:
        """The one that the op is told, or else that of the first operand that is not on the CPU."""
        devices = (each.device for each in self.tensors if not each.is_cpu)
        return self.kwargs.get("device") or next(devices, torch_device("cpu"))

    @functools.cached_property
    def is_view(self) -> bool:
        return self.op.is_view or self.op in (*UNDECLARED_VIEWS, aten.unsafe_chunk.default)

    def apply(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def converted(self, convert: Callable[[Any], Any]) -> "Call":
        return Call(self.op, map_leaves(convert, self.args), map_leaves(convert, self.kwargs))


def plain_number(value: Any) -> Any:
    return pinned(from_torch(value))


def factory_dtype(call: Call) -> torch.dtype:
    """The dtype of a factory's result, which is PyTorch's to choose if the call names none."""
    if dtype := call.arguments["dtype"]:
        return dtype
    if call.tensors and "self" in call.arguments:
        return call.tensors[0].dtype
    name = call.op.overloadpacket.__name__
    deciding = ("fill_value", "start", "end", "step") if name in ("full", "arange") else ()
    numbers = [from_torch(value) for key, value in call.arguments.items() if key in deciding]
    if numbers and all(isinstance(number, bool) for number in numbers) and name == "full":
        return torch.bool
    if numbers and all(isinstance(number, int | bridge.ops.Size) for number in numbers):
        return torch.int64
    default: torch.dtype = torch.get_default_dtype()
    operands = call.arguments.values()
    is_complex = any(isinstance(each, complex) for each in operands) or any(
        each.is_complex() for each in call.tensors
    )
    return default.to_complex() if is_complex and name != "scalar_tensor" else default


def predicted_results(call: Call) -> Any:
    """PyTorch's results as meta tensors. Its first use imports SymPy, so few ops ask."""

    def on_meta(read: Callable[[Any], Any], value: Any) -> Any:
        if not isinstance(value, StandIn):
            return torch.device("meta") if isinstance(value, torch.device) else read(value)
        sizes, strides = [*map(read, value.shape)], [*map(read, value.stride())]
        with untraced():
            return torch.empty_strided(sizes, strides, dtype=value.dtype, device="meta")

    def predict(read: Callable[[Any], Any]) -> Any:
        converted = call.converted(functools.partial(on_meta, read))
        with untraced():
            return converted.apply(call.op)

    dtypes = {each.dtype for each in call.tensors}
    is_pointwise = torch.Tag.pointwise in call.op.tags and len(call.op._schema.returns) == 1
    if is_pointwise and len(dtypes) == 1 and call.tensors[0].is_floating_point():
        return call.tensors[0]
    try:
        return predict(lambda number: number)
    except (AttributeError, RuntimeError):
        # Some meta kernels take no symbolic sizes, or only those of PyTorch's own engine.
        return predict(plain_number)


def frit_value(device: str, value: Any) -> Any:
    if isinstance(value, StandIn):
        traced = value._frit_tensor
        is_cpu_number = traced.ndim == 0 and traced.device == "cpu" != device
        return traced.to(device=device) if is_cpu_number else traced
    if isinstance(value, list | tuple):
        return [frit_value(device, item) for item in value]
    return bridge.dtype_for(value) if isinstance(value, torch.dtype) else from_torch(value)


def frit_arguments(call: Call, device: str) -> dict[str, Any]:
    """By the names that the backend's lowerings take."""
    given = dict(call.arguments)
    if "layout" in given and "dtype" in given:
        given["dtype"] = factory_dtype(call)
    if given.get("layout") not in (None, torch.strided) or given.get("pin_memory"):
        raise UnsupportedError("frit makes no tensors that are sparse or pinned")
    return {
        mapping.RENAMED_PARAMETERS.get(name, name): frit_value(device, value)
        for name, value in given.items()
        if name not in mapping.PLACEMENT
    }


def has_only_integers(call: Call) -> bool:
    """Whether the op computes on tensors, and none of those decides a floating dtype."""
    is_inexact = any(each.is_floating_point() or each.is_complex() for each in call.tensors)
    is_special = call.is_view or torch.Tag.dynamic_output_shape in call.op.tags
    return bool(call.tensors) and not (is_inexact or is_special)


@functools.lru_cache(maxsize=1024)
def is_among_lowerings(function: Callable[..., Any]) -> bool:
    return function in LOWERINGS.values()


def lower(call: Call, function: Callable[..., Any]) -> Any:
    """Runs one of the backend's implementations, and gives its results as PyTorch would."""
    device = as_device(call.device)
    arguments = frit_arguments(call, device)
    is_widened = getattr(function, "is_widened", False)
    if getattr(function, "sees_results", False):
        arguments["results"] = predicted_results(call)
    if getattr(function, "sees_layout", False):
        arguments["is_contiguous"] = call.tensors[0]._frit_tensor.is_contiguous()
    if torch.get_default_dtype() != torch.float32 and has_only_integers(call):
        node = torch.fx.Graph().call_function(call.op)
        node.meta["val"] = predicted_results(call)
        arguments = mapping.in_default_dtype(node, arguments)
    is_lowering = is_among_lowerings(function)
    results = _core.with_default_device(
        device, lambda: function(**with_operands_rounded(call.op, arguments))
    )
    if is_widened and isinstance(results, Tensor):
        results = mapping.rounded(results, predicted_results(call))
    elif is_widened:
        results = list(map(mapping.rounded, results, predicted_results(call)))
    if is_lowering:
        has_layout = getattr(function, "gives_layout", False)
        results = map_leaves(functools.partial(settled, call, has_layout=has_layout), results)
    return wrapped(call, results)


def settled(call: Call, result: Any, has_layout: bool = False) -> Any:
    """A lowering or a decomposition may give a view, and any strides, where ATen does not."""
    if call.is_view or not isinstance(result, Tensor):
        return result
    is_unpooling = call.op is aten.max_unpool2d.default and call.tensors[0].is_cpu
    if is_unpooling or ("batch_norm" in call.op.__name__ and result.ndim == call.tensors[0].dim()):
        return layouts.in_suggested_format(result.clone(), call.tensors[0]._frit_tensor)
    is_plain = all(each._frit_tensor.is_contiguous() for each in call.tensors)
    return result.clone().contiguous() if is_plain and not has_layout else result.clone()


def wrapped(call: Call, results: Any) -> Any:
    """Stand-ins for the results, in the layout that the call asks for."""

    def wrap(result: Any) -> Any:
        if not isinstance(result, Tensor):
            return result
        if call.is_view:
            return StandIn(result, is_local=True)
        if call.arguments.get("stride") and "size" in call.arguments and "layout" in call.arguments:
            result = layouts.with_strides(result, frit_value("", call.arguments["stride"]))
        elif order := call.arguments.get("physical_layout"):
            result = layouts.in_order(result, order)
        result = layouts.in_format(result, call.arguments.get("memory_format"))
        return StandIn(result, is_local=True)

    results = map_leaves(wrap, results)
    if isinstance(results, tuple | list):
        return tuple(results) if len(call.op._schema.returns) > 1 else list(results)
    return results
