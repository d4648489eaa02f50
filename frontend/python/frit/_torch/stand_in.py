"""The torch tensor that a traced function sees: it has no memory, and holds a traced tensor."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from frit import Tensor, TraceError, UnsupportedError, _core, _ops, _tracing
from frit._torch import gradients
from frit._torch.context import untraced
from frit._torch.symbols import IS_WRAPPING, is_symbolic, to_torch
from frit.backend import bridge

NO_MEMORY = "a tensor has no memory while frit.compile traces it"
OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


@cache
def torch_device(name: str) -> torch.device:
    # PyTorch calls AMD's GPUs "cuda" too.
    return torch.device(name.replace("hip", "cuda"))


def torch_dtype(traced: Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, traced.dtype.name)
    return dtype


class StandIn(torch.Tensor):  # type: ignore[misc]
    """PyTorch's C++ takes it for a tensor, and hands each op on it to `dispatch.py`."""

    _frit_library = "torch"
    _traced: Tensor
    # Whether PyTorch code made it in this trace. Only then may ops such as `t_` change its shape.
    _is_local: bool
    # Set if the real tensor requires a gradient.
    _trainable_name: str | None = None

    __torch_function__: Any = torch._C._disabled_torch_function_impl

    def __new__(cls, traced: Tensor, is_local: bool = False) -> "StandIn":
        sizes, strides = traced.shape, traced.stride()
        # PyTorch then asks for the layout whenever it needs it, so reading a size can guard it.
        policy = "sizes" if any(map(is_symbolic, (*sizes, *strides))) else None
        with untraced(), bridge.setting(IS_WRAPPING, True):
            stand_in: StandIn = torch.Tensor._make_wrapper_subclass(
                cls,
                [to_torch(size) for size in sizes],
                [to_torch(abs(stride)) for stride in strides],
                dtype=torch_dtype(traced),
                device=torch_device(traced.device),
                dispatch_sizes_strides_policy=policy,
            )
            # C++ that reads the elements directly would otherwise follow a null pointer.
            storage = stand_in.untyped_storage()
            torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, NO_MEMORY)
        attributes: Any = vars(stand_in)  # This is quicker than `__setattr__`.
        attributes.update(_traced=traced, _is_local=is_local)
        return stand_in

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    @classmethod
    def __torch_dispatch__(cls, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise TraceError(
            f"{op} was given a traced tensor after its trace, or on another thread; return the "
            "tensor from the compiled function instead of storing it"
        )

    def __getattr__(self, name: str) -> Any:
        """The methods of `frit.Tensor` that PyTorch's lack, and what the user put on the tensor."""
        if not name.startswith("_") and hasattr(Tensor, name) and not hasattr(torch.Tensor, name):
            is_op = name in _ops.FUNCTIONS
            return partial(_ops.FUNCTIONS[name], self) if is_op else getattr(self._traced, name)
        real = _tracing.real_behind(self)
        if name == "_is_param":  # What `isinstance` asks of a subclass.
            return isinstance(real, torch.nn.Parameter)
        if real is None or name.startswith(("__", "_frit", "_sym_")) or name.endswith("_capsule"):
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        return _tracing.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_users = name == "grad" or not hasattr(torch.Tensor, name)
        if not is_users or name.startswith("_") or _tracing.real_behind(self) is None:
            super().__setattr__(name, value)
        elif hasattr(Tensor, name):
            raise TraceError(f"an assignment to '{name}' of a tensor would hide a method of frit's")
        else:
            _tracing.assign_attribute(self, name, value)

    def __repr__(self, **_options: Any) -> str:
        return f"tensor({self._traced!r})"

    def _refuse_gradient(self) -> None:
        if self._trainable_name and gradients.autograd_is_on():
            raise UnsupportedError(
                f"{self._trainable_name} requires a gradient, which would be lost here. Use "
                'torch.compile(model, backend="frit") to train, or else detach it or run under '
                "torch.no_grad()"
            )

    @property
    def _frit_tensor(self) -> Tensor:
        self._refuse_gradient()
        return self._traced

    def _detached(self) -> "StandIn":
        return StandIn(gradients.detached(self._traced), is_local=True)

    def _rebind(self, other: "StandIn", cause: str) -> None:
        """Makes this the other tensor, as `unsqueeze_` and an assignment to `data` do."""
        if not self._is_local:
            raise TraceError(
                f"{cause} cannot be traced on a tensor that the function did not make: it would "
                "change the tensor's shape or memory, and only its elements can be written"
            )
        with untraced():
            torch._C.TensorBase.data.__set__(self, other)
        self._traced = other._traced


def from_numpy(stand_in: Any) -> Any:
    """PyTorch takes one of NumPy's scalars for a Python number."""
    if not getattr(type(stand_in), "_frit_is_scalar", False):
        return StandIn(stand_in._frit_tensor)
    number = stand_in._frit_number
    return StandIn(_tracing.as_operand(stand_in)) if number is None else to_torch(number)


def _with_numpy(name: str, with_array: Callable[[StandIn, Any], Any]) -> None:
    """Defines an operator, which has rules of its own if the other side is an array of NumPy's."""
    inherited = getattr(torch.Tensor, name)

    def method(self: StandIn, other: Any) -> Any:
        if getattr(type(other), "_frit_is_scalar", False):
            # PyTorch takes NumPy's bool for a float.
            return inherited(self, from_numpy(other * 1.0 if other.dtype == bool else other))
        return (with_array if isinstance(other, np.ndarray) else inherited)(self, other)

    setattr(StandIn, name, method)


def _by_numpy(apply: Callable[[Any, Any], Any], tensor: StandIn, array: Any) -> StandIn:
    """PyTorch leaves `tensor + array` to NumPy, and wraps the result."""
    result = apply(_tracing.stand_in(tensor._frit_tensor, "numpy"), array)
    return StandIn(_core.as_tensor(result), is_local=True)


def _decline(_tensor: StandIn, _array: Any) -> Any:
    """Then `tensor += array` writes nothing, and `tensor != array` compares identities."""
    return NotImplemented


def _refuse(_tensor: StandIn, _array: Any) -> Any:
    raise TypeError(
        "PyTorch does not support this operator between a NumPy array and a torch.Tensor; convert "
        "the array with torch.from_numpy"
    )


for _name in OPERATORS.split():
    _with_numpy(f"__{_name}__", partial(_by_numpy, getattr(operator, f"__{_name}__")))
    _with_numpy(f"__r{_name}__", _refuse)
    if hasattr(torch.Tensor, f"__i{_name}__"):
        _with_numpy(f"__i{_name}__", _decline)
for _name in ("lt", "le", "gt", "ge"):
    _with_numpy(f"__{_name}__", _refuse)
_with_numpy("__ne__", _decline)
# PyTorch defines `array / tensor` as this product.
_with_numpy("__rtruediv__", lambda tensor, array: tensor.reciprocal() * array)


def stand_in_for(tensor: torch.Tensor) -> StandIn:
    """A real tensor that turns up in a trace is a constant of it."""
    if isinstance(tensor, StandIn):
        return tensor
    with untraced():
        return StandIn(_core.as_tensor(tensor))


def real_values(traced: Tensor) -> torch.Tensor:
    """A copy of the elements. It raises unless they are known while the function is traced."""
    known = _tracing.known_values(traced) if _core.is_in_body() else traced
    with untraced():
        real: torch.Tensor = known.torch().clone()
    return real


# The commonest leaves. `isinstance` is slow on a tensor.
LEAF_TYPES = frozenset({StandIn, Tensor, bool, int, float, type(None)})


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts what PyTorch's arguments and results may hold. What is unchanged is not copied."""
    if type(value) in LEAF_TYPES:
        return convert(value)
    if isinstance(value, dict):
        if not value:
            return value
        items = map_leaves(convert, list(value.values()))
        is_same = all(map(operator.is_, items, value.values()))
        return value if is_same else dict(zip(value, items, strict=True))
    if isinstance(value, slice):
        return slice(*map_leaves(convert, [value.start, value.stop, value.step]))
    if not isinstance(value, list | tuple):
        return convert(value)
    items = [map_leaves(convert, item) for item in value]
    if all(map(operator.is_, items, value)):
        return value
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def leaves_of(value: Any) -> list[Any]:
    if type(value) in LEAF_TYPES:
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        return [value]
    return [leaf for item in value for leaf in leaves_of(item)]
