"""ATen ops that write: each is its functional form, and a copy into the destination."""

import functools
from typing import Any

import torch

from frit import DTypeError, ShapeError, TraceError, UnsupportedError, _ops
from frit._torch.calls import Call
from frit._torch.stand_in import StandIn, leaves_of
from frit.backend.lowering.halves import before_cast

aten = torch.ops.aten


def write(destination: StandIn, source: Any) -> None:
    """Copies a traced tensor or a number, as `copy_` does."""
    traced = destination._frit_tensor
    _ops.copy_(traced, before_cast(traced.dtype, source))


def store(op: Any, destination: StandIn, result: StandIn) -> None:
    if not torch.can_cast(result.dtype, destination.dtype):
        raise DTypeError(
            f"{op}: a result of {result.dtype} cannot be stored in {destination.dtype}"
        )
    sizes = destination._frit_tensor.shape, result._frit_tensor.shape
    if sizes[0] != sizes[1]:
        raise ShapeError(f"{op}: a result of shape {sizes[1]} cannot be stored in shape {sizes[0]}")
    write(destination, result._frit_tensor)


def is_written(parameter: Any) -> bool:
    return parameter.alias_info is not None and bool(parameter.alias_info.is_write)


def has_out(op: Any) -> bool:
    return any(each.is_out for each in op._schema.arguments)


def signature(parameters: Any) -> list[tuple[str, str]]:
    """What an op and its functional form agree in. An `out` tensor stands for the options."""
    options = ("dtype", "layout", "device", "pin_memory")
    kept = (each for each in parameters if not each.is_out and each.name not in options)
    return [(each.name, str(each.type)) for each in kept]


@functools.cache
def functional_form(op: Any) -> Any:
    """The op that takes the same arguments and writes nothing, or None."""
    if op.namespace != "aten":
        return None
    name = op.overloadpacket.__name__
    plain = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    wanted = signature(op._schema.arguments)
    packets = (getattr(aten, each, None) for each in (plain, f"{plain}_functional"))
    for packet in filter(None, packets):
        for candidate in (getattr(packet, overload) for overload in packet.overloads()):
            schema = candidate._schema
            if not schema.is_mutable and signature(schema.arguments) == wanted:
                return candidate
    return None


def run_functional_form(call: Call, **changes: Any) -> Any:
    functional = functional_form(call.op)
    if functional is None:
        raise UnsupportedError("frit has no such op")
    names = [each.name for each in functional._schema.arguments]
    kwargs = {key: value for key, value in (call.kwargs | changes).items() if key in names}
    return functional(*call.args, **kwargs)


def run_with_out(call: Call, outs: list[Any]) -> Any:
    """An `out` tensor of another shape is resized, and a factory or a sum takes its dtype."""
    first = leaves_of(outs)[0]
    options = {"device": first.device}
    if call.arguments.get("dtype") is None:
        options["dtype"] = first.dtype
    results = leaves_of(run_functional_form(call, **options))
    for out, result in zip(leaves_of(outs), results, strict=True):
        if out._frit_tensor.shape != result._frit_tensor.shape:
            if out._frit_tensor.numel() != 0:
                raise TraceError(f"{call.op} cannot be traced with an `out` of another shape")
            out._rebind(torch.empty_like(result, dtype=out.dtype), f"{call.op} with an empty `out`")
        store(call.op, out, result)
    if not call.op._schema.returns:
        return None
    return outs[0] if len(outs) == 1 else tuple(outs)


def run_mutable(call: Call) -> Any:
    parameters = list(filter(is_written, call.op._schema.arguments))
    written = [call.arguments[each.name] for each in parameters]
    if all(each.is_out for each in parameters):
        return run_with_out(call, written)
    if [each.name for each in parameters] != ["self"] or not isinstance(written[0], StandIn):
        raise UnsupportedError("frit has no such op")
    result = run_functional_form(call)
    if torch.Tag.inplace_view in call.op.tags:
        written[0]._rebind(result, str(call.op))
    else:
        store(call.op, written[0], result)
    return written[0]
