"""Where the user's code calls PyTorch: converts numbers, and answers what no ATen op would see."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from frit import Tensor, TraceError, UnsupportedError, _core, _tracing
from frit._torch.context import count_of_modes, is_autocast_on, setting, untraced, users_line
from frit._torch.indexing import has_position, is_mask, select_positions
from frit._torch.stand_in import (
    StandIn,
    from_numpy,
    leaves_of,
    map_leaves,
    real_values,
    stand_in_for,
)
from frit._torch.symbols import from_torch, to_torch
from frit._tracing import mirrors

# Each takes the function's arguments. One that returns NotImplemented leaves the call to PyTorch.
Override = Callable[..., Any]
OVERRIDES: dict[Any, Override] = {}

SYMBOLS = (torch.SymInt, torch.SymFloat)


class FunctionMode(TorchFunctionMode):  # type: ignore[misc]
    """Sees each call of a function, method or property. PyTorch leaves it while it handles one."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        crossing = Crossing()
        args, kwargs = map_leaves(crossing.inward, (args, kwargs or {}))
        if kwargs.get("requires_grad"):
            refuse_gradients()
        if isinstance(function, torch._ops.HigherOrderOperator):
            raise UnsupportedError(f"{function} cannot be traced; see frit.cond and frit.scan")
        if "device" not in kwargs and not any(map(torch.is_tensor, leaves_of(args))):
            setting(count_of_modes)
        _core.set_source(users_line())
        try:
            # Below autograd, PyTorch hands over composite ops whole.
            with torch._C._AutoDispatchBelowADInplaceOrView():
                return crossing.outward(call(function, args, kwargs))
        finally:
            _core.set_source(None)


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    override = OVERRIDES.get(function)
    if override and (result := override(*args, **kwargs)) is not NotImplemented:
        return result
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        # Where one integer stands for a list, the parser of `torch.ops` takes no symbolic one.
        args = [int(each) if isinstance(each, torch.SymInt) else each for each in args]
    return function(*args, **kwargs)


class Crossing:
    """Takes one call's arguments into PyTorch's terms, and its results back into the user's."""

    def __init__(self) -> None:
        # What the user gave, by the id of its stand-in. An op that writes returns its operand.
        self.given: dict[int, Any] = {}
        self.gives_frit_tensors = False

    def inward(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            self.gives_frit_tensors = True
            return self.remember(StandIn(value), value)
        if getattr(type(value), "_frit_library", None) == "numpy":
            return from_numpy(value)
        return to_torch(value)

    def remember(self, stand_in: StandIn, given: Any) -> StandIn:
        self.given[id(stand_in)] = given
        return stand_in

    def outward(self, results: Any) -> Any:
        return map_leaves(self.leaf_outward, results)

    def leaf_outward(self, value: Any) -> Any:
        if isinstance(value, StandIn) and self.gives_frit_tensors:
            tensor = self.given.get(id(value), value._frit_tensor)
            # A frit tensor has no lazy flags, so outside a trace this is a copy too.
            is_flipped = id(value) not in self.given and mirrors.flips_of(tensor)
            return tensor.clone() if is_flipped else tensor
        return from_torch(value)


def overrides(*functions: Any) -> Callable[[Override], Override]:
    def register(override: Override) -> Override:
        OVERRIDES.update(dict.fromkeys(functions, override))
        return override

    return register


def getter(name: str) -> Any:
    return getattr(torch.Tensor, name).__get__


def setter(name: str) -> Any:
    return getattr(torch.Tensor, name).__set__


# Gradients.


@overrides(torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
@overrides(torch.Tensor.register_hook, torch.Tensor.retain_grad, setter("grad"))
def refuse_gradients(*_args: Any, **_kwargs: Any) -> Any:
    raise UnsupportedError(
        'frit.compile cannot trace gradients. Use torch.compile(model, backend="frit") to train'
    )


@overrides(torch.Tensor.requires_grad_, setter("requires_grad"))
def set_requires_grad(tensor: Any, requires_grad: bool = True) -> Any:
    if requires_grad or not stand_in_for(tensor)._is_local:
        refuse_gradients()
    return NotImplemented


def follow_attribute(name: str) -> None:
    @overrides(getter(name))
    def follow(tensor: Any) -> Any:
        has_real = _tracing.real_behind(tensor) is not None
        return _tracing.attribute(tensor, name) if has_real else NotImplemented


for _name in ("grad", "grad_fn", "is_leaf", "requires_grad"):
    follow_attribute(_name)


# Memory.

NEED_MEMORY = """
    __dlpack__ __reduce_ex__ _is_view apply_ data_ptr is_set_to is_shared map2_ map_ share_memory_
    storage storage_offset untyped_storage
"""


def refuse_on_stand_ins(name: str, function: Any) -> None:
    @overrides(function)
    def refuse(*args: Any, **_kwargs: Any) -> Any:
        if any(isinstance(each, StandIn) for each in args):
            raise TraceError(f"Tensor.{name} cannot be traced: a traced tensor has no memory yet")
        return NotImplemented


for _name in NEED_MEMORY.split():
    refuse_on_stand_ins(_name, getattr(torch.Tensor, _name))
for _name in ("_base", "_version"):
    refuse_on_stand_ins(_name, getter(_name))


@overrides(torch.Tensor.is_conj, torch.is_conj)
def is_conj(input: Any) -> Any:
    is_flipped = isinstance(input, StandIn) and "conj" in mirrors.flips_of(input._traced)
    return is_flipped or NotImplemented


@overrides(getter("data"))
def get_data(tensor: Any) -> Any:
    return stand_in_for(tensor)._detached()


@overrides(setter("data"))
def set_data(tensor: Any, data: Any) -> None:
    tensor, data = stand_in_for(tensor), stand_in_for(data)
    # `weight.data -= step` ends by assigning the tensor to itself.
    if data._traced is not tensor._traced:
        tensor._rebind(data, "an assignment to Tensor.data")


@overrides(torch.Tensor.__deepcopy__)
def deep_copy(tensor: Any, _memo: Any) -> Any:
    return tensor.clone()


# Values.


def read_with(method: Callable[..., Any]) -> None:
    @overrides(method)
    def read(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        real = real_values(tensor._frit_tensor) if isinstance(tensor, StandIn) else tensor
        with untraced():
            values = method(real, *args, **kwargs)
        if isinstance(values, np.ndarray) and real is not tensor:
            values.flags.writeable = False  # A write would not reach the tensor.
        return values


read_with(torch.Tensor.tolist)
read_with(torch.Tensor.__array__)


@overrides(torch.Tensor.numpy)
def to_numpy(tensor: Any, force: bool = False) -> Any:
    traced = stand_in_for(tensor.cpu() if force else tensor)._frit_tensor
    return _tracing.stand_in(traced, "numpy") if _core.sees_stand_ins() else traced.numpy()


@overrides(torch.Tensor.__repr__)
def describe(tensor: Any, **options: Any) -> Any:
    with untraced():
        return (StandIn if isinstance(tensor, StandIn) else torch.Tensor).__repr__(
            tensor, **options
        )


@overrides(torch.Tensor.__format__)
def format_tensor(tensor: Any, specification: str) -> Any:
    return format(tensor.item(), specification) if specification else describe(tensor)


# Tensors from Python's data. PyTorch would read each number, and so tie the code to it.


def stacked(data: Any, **options: Any) -> Any:
    if isinstance(data, list | tuple):
        return torch.stack([stacked(item, **options) for item in data])
    if isinstance(data, torch.Tensor):
        return data.reshape(()).to(**options, copy=True)
    return torch.full((), data, **options)


def example_of(leaf: Any) -> Any:
    if isinstance(leaf, StandIn):
        return torch.zeros((), dtype=leaf.dtype)
    return 0 if isinstance(leaf, torch.SymInt) else 0.0 if isinstance(leaf, SYMBOLS) else leaf


@overrides(torch.tensor, torch.as_tensor, torch.asarray)
def from_data(data: Any = None, *args: Any, **options: Any) -> Any:
    if isinstance(data, torch.Tensor) or args:
        return NotImplemented
    if not any(isinstance(leaf, (StandIn, *SYMBOLS)) for leaf in leaves_of(data)):
        return NotImplemented
    with untraced():
        like = torch.as_tensor(map_leaves(example_of, data), dtype=options.get("dtype"))
    return stacked(data, dtype=like.dtype, device=options.get("device"))


@overrides(torch.Tensor.new_tensor)
def new_tensor(tensor: Any, data: Any, **options: Any) -> Any:
    given = {name: value for name, value in options.items() if value is not None}
    return from_data(data, **{"dtype": tensor.dtype, "device": tensor.device} | given)


# Indexing.


@overrides(torch.Tensor.__getitem__)
def get_item(tensor: Any, key: Any) -> Any:
    if has_position(key):
        tensor, key = select_positions(tensor, key)
    return tensor[key]


@overrides(torch.Tensor.__setitem__)
def set_item(tensor: Any, key: Any, value: Any) -> None:
    if has_position(key):
        tensor, key = select_positions(tensor, key)
        # With an empty key, PyTorch would read the value's memory.
        key = key or ...
    if isinstance(value, SYMBOLS):
        value = stacked(value, dtype=tensor.dtype, device=tensor.device)
    if is_mask(key) and torch.is_tensor(value) and 0 < value.dim() <= tensor.dim() - key.dim() + 1:
        # PyTorch would first ask whether the count of the values is 1.
        tensor.index_put_((key,), value)
    else:
        tensor[key] = value


# No mode sees these functions. A traced function that names one gets its replacement.


def from_array(array: Any) -> Any:
    is_traced = getattr(type(array), "_frit_library", None) == "numpy"
    return from_numpy(array) if is_traced else torch.from_numpy(array)


def guarded_by(read: Callable[[], Any], function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        setting(read)
        return function(*args, **kwargs)

    return guarded


REPLACEMENTS: dict[Any, Any] = {
    torch.from_numpy: from_array,
    torch.is_autocast_enabled: guarded_by(is_autocast_on, torch.is_autocast_enabled),
    **{
        read: guarded_by(read, read)
        for read in (
            torch.get_default_dtype,
            torch.is_grad_enabled,
            torch.is_inference_mode_enabled,
        )
    },
}
