"""The tensor that a compiled function sees: the ops as methods, operators and indexing."""

import builtins
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from frit import _core, _dtypes, _ops, _tracing
from frit._calls import numpy_interop, subscripts
from frit._calls.table import is_tensor
from frit._devices import DeviceLike, as_device, dlpack_device
from frit._errors import ArgumentError, OutOfRangeError, ShapeError
from frit._tracing import mirrors

_Operator = Callable[["Tensor", Any], "Tensor"]
_DTYPES = {each.value: each for each in _dtypes.dtype}
_NUMBERS = (int, float, complex, np.number, np.bool_, _core.Number)


def _operator(op: str, reflected: bool = False) -> _Operator:
    def apply(self: "Tensor", other: Any) -> Any:
        if not (isinstance(other, _NUMBERS) or is_tensor(other)):
            return NotImplemented
        function = _ops.FUNCTIONS[op]
        return function(other, self) if reflected else function(self, other)

    return apply


def _operators(op: str) -> tuple[_Operator, _Operator, _Operator]:
    return _operator(op), _operator(op, reflected=True), _operator(f"{op}_")


def _cast(dtype: _dtypes.dtype) -> Callable[["Tensor"], "Tensor"]:
    return lambda self: self.to(dtype)


def _factory(op: str) -> Callable[..., "Tensor"]:
    def make(self: "Tensor", *args: Any, dtype: _dtypes.DTypeLike = None, **kwargs: Any) -> Any:
        kwargs["device"] = kwargs.get("device") or self.device
        return _ops.FUNCTIONS[op](*args, dtype=self.dtype if dtype is None else dtype, **kwargs)

    return make


class Tensor(_ops.OpMethods):
    """A strided view of memory or, while a function is traced, a value of its graph."""

    __slots__ = ()
    __module__ = "frit"
    __array_priority__ = 1000
    __array_ufunc__ = numpy_interop.array_ufunc
    __array_function__ = numpy_interop.array_function

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _tracing.adapter("torch").torch_function(function, types, args, kwargs)

    @property
    def device(self) -> str:
        return _core.device_of(self)

    @property
    def dtype(self) -> _dtypes.dtype:
        return _DTYPES[self._dtype]

    @property
    def names(self) -> tuple[str | None, ...]:
        return tuple(name or None for name in self._names)

    def with_names(self, *names: str | None) -> "Tensor":
        """A view with one name, or None, for each axis. Giving none removes all names."""
        return self._with_names([name or "" for name in names])

    def dim(self) -> builtins.int:
        return self.ndim

    def size(self, dim: builtins.int | str | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._position_of(dim)]

    def stride(self, dim: builtins.int | str | None = None) -> Any:
        return self._strides if dim is None else self._strides[self._position_of(dim)]

    def _position_of(self, dim: builtins.int | str) -> builtins.int:
        if isinstance(dim, str) and dim in self.names:
            return self.names.index(dim)
        if isinstance(dim, str) or not -self.ndim <= dim < self.ndim:
            raise OutOfRangeError(f"a tensor of shape {self.shape} has no axis {dim!r}")
        return dim

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    def is_complex(self) -> builtins.bool:
        return self.dtype.is_complex

    @property
    def T(self) -> "Tensor":
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> "Tensor":
        return self.transpose(-2, -1)

    @property
    def real(self) -> "Tensor":
        return _ops.real(self)

    @property
    def imag(self) -> "Tensor":
        return _ops.imag(self)

    def to(self, *targets: Any, copy: builtins.bool = False, **named: Any) -> "Tensor":
        """Takes a dtype, a device, or a tensor that has both."""
        device: DeviceLike = named.pop("device", None)
        dtype = named.pop("dtype", None)
        if named:
            raise ArgumentError(f"to: has no parameter named '{next(iter(named))}'")
        for target in targets:
            if is_tensor(target):
                dtype, device = target.dtype, getattr(target, "device", "cpu")
            elif _dtypes.is_dtype(target):
                dtype = target
            else:
                device = target
        dtype = self.dtype if dtype is None else dtype
        if device is None or (name := as_device(device)) == self.device:
            return _ops.to(self, dtype, copy=copy)
        mirrors.load(self)
        return _ops.to(_core.to_device(self, name), dtype)

    def cpu(self) -> "Tensor":
        return self.to(device="cpu")

    def cuda(self, index: builtins.int = 0) -> "Tensor":
        return self.to(device=f"cuda:{index}")

    def type_as(self, other: Any) -> "Tensor":
        return self.to(other.dtype)

    def view_as(self, other: Any) -> "Tensor":
        return self.view(tuple(other.shape))

    def reshape_as(self, other: Any) -> "Tensor":
        return self.reshape(tuple(other.shape))

    def where(self, condition: Any, other: Any) -> Any:
        return _ops.where(condition, self, other)

    def zero_(self) -> Self:
        self.fill_(0)
        return self

    new_empty = _factory("empty")
    new_zeros = _factory("zeros")
    new_ones = _factory("ones")
    new_full = _factory("full")

    def __getitem__(self, key: Any) -> "Tensor":
        return subscripts.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        subscripts.set_item(self, key, value)

    def __len__(self) -> builtins.int:
        if self.ndim == 0:
            raise ArgumentError("a tensor of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Tensor"]:
        if self.ndim == 0:
            raise ArgumentError("cannot iterate over a tensor of rank 0")
        return iter(self.unbind())

    def __contains__(self, element: Any) -> builtins.bool:
        return bool(self.eq(element).any())

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __eq__: Any = _operator("eq")
    __ne__: Any = _operator("ne")
    __hash__ = object.__hash__

    def __neg__(self) -> "Tensor":
        return self.neg()

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> "Tensor":
        return self.abs()

    def __invert__(self) -> "Tensor":
        return self.bitwise_not()

    # What follows reads values, and so raises while a function is traced.

    def _readable(self) -> Any:
        here = self if self.device == "cpu" else self.cpu()
        return (here.to(_dtypes.float32) if self.dtype is _dtypes.bfloat16 else here).numpy()

    def tolist(self) -> Any:
        return self._readable().tolist()

    def item(self) -> Any:
        values = self._readable()
        if values.size != 1:
            raise ShapeError(f"item: needs exactly one element, got shape {self.shape}")
        return values.item()

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __complex__(self) -> builtins.complex:
        return complex(self.item())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Any:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: builtins.int | None = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        """The consumer's stream, by default the default one, waits for frit's queued work."""
        source = self.clone() if copy else self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or tuple(dl_device) != dlpack_device("cpu"):
                raise BufferError(f"a tensor on {self.device} cannot be shared with {dl_device}")
            source = self.cpu()
        if max_version is not None and max_version[0] >= 1:
            capsule = source._versioned_capsule(source is not self)
        else:
            capsule = source._capsule()
        _core.order_for_consumer(source, stream or 0)
        return capsule

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return dlpack_device(self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._readable(), self.dtype, self.names, self.device)

    bool = _cast(_dtypes.bool)
    byte = _cast(_dtypes.uint8)
    char = _cast(_dtypes.int8)
    short = _cast(_dtypes.int16)
    int = _cast(_dtypes.int32)
    long = _cast(_dtypes.int64)
    half = _cast(_dtypes.float16)
    bfloat16 = _cast(_dtypes.bfloat16)
    float = _cast(_dtypes.float32)
    double = _cast(_dtypes.float64)
    cfloat = _cast(_dtypes.complex64)
    cdouble = _cast(_dtypes.complex128)


def _restore(
    values: Any, dtype: _dtypes.dtype, names: tuple[str | None, ...], device: str
) -> Tensor:
    return _core.as_tensor(values).to(dtype, copy=True).to(device=device).with_names(*names)
