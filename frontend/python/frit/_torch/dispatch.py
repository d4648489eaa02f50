"""Runs each ATen op on stand-ins, in the first way that can serve it."""

import functools
from typing import Any, Self

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from frit import ArgumentError, DTypeError, Error, TraceError, UnsupportedError, _core, _tracing
from frit._torch import draws, gradients, layouts
from frit._torch.calls import Call, lower, plain_number, settled, wrapped
from frit._torch.context import is_autocast_on, setting, untraced
from frit._torch.special_ops import HANDLERS, IS_DECOMPOSING, check_numbers
from frit._torch.stand_in import NO_MEMORY, StandIn, map_leaves, real_values, stand_in_for
from frit._torch.writes import functional_form, has_out, run_mutable
from frit.backend import bridge
from frit.backend.aten import mapping
from frit.backend.aten.decompositions import decompositions
from frit.backend.repairs import resizing

aten = torch.ops.aten

# Python's operators call these, which PyTorch does not tag as pointwise.
UNTAGGED_OPERATORS = (aten.matmul, aten.floor_divide_, aten.__irshift__)

# The tag of the ops whose results' sizes depend on values.
SIZED_BY_VALUES = torch.Tag.dynamic_output_shape

# What a kernel says, before it does anything, if it takes only plain sizes.
NOT_SYMBOLIC = "SymIntArrayRef expected to contain only concrete integers"


class UntraceableError(UnsupportedError):
    """Names the op that frit lacks, which the ops that are defined by it then leave as it is."""


class OpMode(TorchDispatchMode):  # type: ignore[misc]
    """Sees every ATen op, factories included. PyTorch leaves it while it handles one."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # To skip Dynamo, PyTorch would import it, which takes a second.

    # The base class also sets flags that all threads share, which two traces would spoil.
    def __enter__(self) -> Self:
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_failure: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if query := layouts.QUERIES.get(op):
            return query(args[0]._traced, *args[1:], **(kwargs or {}))
        if op.namespace == "profiler":
            return op(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunction(), self:
            if op is aten.lift_fresh.default:
                return lift(args[0])
            call = Call(op, args, kwargs or {}).converted(bring_in)
            if op is not aten.detach.default:
                for operand in call.tensors:
                    operand._refuse_gradient()
            if gradients.stops_gradients():
                call = call.converted(detach)
            try:
                return run(call)
            except UntraceableError:
                raise
            except UnsupportedError as error:
                raise UntraceableError(
                    f"{op} cannot be traced: {error}. PyTorch runs what frit lacks under "
                    'torch.compile(..., backend="frit")'
                ) from None
            except (ArgumentError, DTypeError) as error:
                # These are TypeErrors, which an operator would turn into NotImplemented.
                if torch.Tag.pointwise in op.tags or op.overloadpacket in UNTAGGED_OPERATORS:
                    raise Error(*error.args) from None
                raise


def bring_in(value: Any) -> Any:
    return stand_in_for(value) if isinstance(value, torch.Tensor) else value


def detach(value: Any) -> Any:
    return value._detached() if isinstance(value, StandIn) else value


def lift(real: torch.Tensor) -> StandIn:
    """PyTorch has made a real tensor of Python's data, or over the memory of a NumPy array."""
    setting(torch.get_default_dtype)
    stand_in = stand_in_for(real)
    if isinstance(real, StandIn):
        return stand_in
    if real.untyped_storage().resizable():
        return StandIn(stand_in._frit_tensor.clone(), is_local=True)
    _tracing.note_shared(real)
    return stand_in


@functools.cache
def has_kernel(op: Any, key: DispatchKey) -> bool:
    if not torch._C._dispatch_has_kernel(op.name()):
        return False  # The dispatcher does not know TorchScript's ops.
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def is_composite(op: Any) -> bool:
    """Whether PyTorch defines it by other ops, as it does `linear` and `dropout`."""
    return has_kernel(op, DispatchKey.CompositeImplicitAutograd)


def run(call: Call) -> Any:
    op = call.op
    if not (call.is_view or any(each.is_floating_point() for each in call.tensors)):
        setting(torch.get_default_dtype)
    if (result := run_under_autocast(call)) is not NotImplemented:
        return result
    if op in HANDLERS and (result := HANDLERS[op](call)) is not NotImplemented:
        return result
    if has_out(op) and functional_form(op):
        return run_mutable(call)
    if is_composite(op):
        return run_composite(call)
    if op.namespace == "aten" and op.__name__.startswith("_foreach_"):
        # This kernel applies the plain op to each tensor in turn.
        return op._op_dk(DispatchKey.CompositeExplicitAutograd, *call.args, **call.kwargs)
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    if is_random and draws.is_drawn_whole(call):
        return draws.run_random(call)
    if op in draws.FROM_SIMPLER_DRAWS:
        return call.apply(draws.FROM_SIMPLER_DRAWS[op])
    if op._schema.is_mutable and op not in decompositions():
        return run_mutable(call)
    if is_random and call.arguments.get("dropout_p") != 0:
        raise UnsupportedError("frit cannot draw from a distribution that depends on a tensor")
    return run_functional(call)


def run_under_autocast(call: Call) -> Any:
    """Autocast has cast the operands of ops that it knows. In other composites it casts parts."""
    keys = (DispatchKey.AutocastCPU, DispatchKey.AutocastCUDA)
    is_known = any(has_kernel(call.op, key) for key in keys)
    if is_known or is_composite(call.op):
        setting(is_autocast_on)
    if not is_composite(call.op) or has_kernel(call.op, keys[call.device.type != "cpu"]):
        return NotImplemented
    with torch._C._RestorePythonTLSSnapshot(), torch._C._AutoDispatchBelowADInplaceOrView():
        is_cast = is_autocast_on() and not call.is_view
        return run_composite(call) if is_cast else NotImplemented


def run_composite(call: Call) -> Any:
    key = DispatchKey.CompositeImplicitAutograd
    # PyTorch's second definition of a resizing, in Python, goes on to gathers.
    if key in call.op.py_kernels and "upsample" in call.op.__name__:
        check_numbers(call)
        return call.apply(decomposition_of(call.op))
    try:
        return call.op._op_dk(key, *call.args, **call.kwargs)
    except RuntimeError as error:
        if NO_MEMORY in str(error):
            raise UnsupportedError("PyTorch's definition of it reads elements directly") from None
        if NOT_SYMBOLIC not in str(error):
            raise
    plain = call.converted(plain_number)
    return call.op._op_dk(key, *plain.args, **plain.kwargs)


def run_functional(call: Call) -> Any:
    try:
        check_numbers(call)
        if function := mapping.implementation(call.op):
            return lower(call, function)
        if decomposition := decomposition_of(call.op):
            return decompose(call, decomposition)
        raise UnsupportedError("frit has no such op")
    except TraceError:
        if SIZED_BY_VALUES not in call.op.tags:
            raise
        return run_on_known_values(call)
    except UnsupportedError as refusal:
        # A custom op may do anything, such as draw or count its calls.
        if call.is_view or call.op.namespace != "aten":
            raise
        try:
            return run_on_known_values(call)
        except TraceError:
            raise refusal from None


def decomposition_of(op: Any) -> Any:
    """The backend's, or else one that PyTorch's capture would apply before the backend's."""
    if op.namespace == "prims" and not op.is_view:
        return getattr(op, "impl_aten", None)
    found = decompositions().get(op) or op.py_kernels.get(DispatchKey.CompositeImplicitAutograd)
    return resizing.repaired(found) if found and op.overloadpacket in resizing.LINEAR_OPS else found


def decompose(call: Call, decomposition: Any) -> Any:
    with bridge.setting(IS_DECOMPOSING, True):
        results = call.apply(decomposition)
    if results is NotImplemented:
        raise UnsupportedError("frit has no such op")

    def settle(result: Any) -> Any:
        return settled(call, result._frit_tensor) if isinstance(result, StandIn) else result

    return wrapped(call, map_leaves(settle, results))


def run_on_known_values(call: Call) -> Any:
    """Lets PyTorch compute the results now, if no operand depends on an argument."""

    def real(value: Any) -> Any:
        is_tensor = isinstance(value, StandIn)
        return real_values(value._frit_tensor) if is_tensor else plain_number(value)

    def constant(result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return result
        return StandIn(_core.as_tensor(result).clone(), is_local=True)

    known = call.converted(real)
    with untraced():
        return map_leaves(constant, known.apply(call.op))
