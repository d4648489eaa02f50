"""Functions that make, copy, convert and fill arrays."""

import math
from typing import Any

import numpy as np

from frit import _core, _ops
from frit._errors import TraceError
from frit._numpy.dispatch import Function, call, implements
from frit._numpy.functions.indexing import set_item
from frit._numpy.functions.shapes import like_operand
from frit._numpy.stand_ins.dtypes import Untraceable, as_dtype, bitcast, cast, frit_dtype, weak_type
from frit._numpy.stand_ins.values import (
    SEQUENCES,
    TracedArray,
    TracedScalar,
    array_of,
    element_of,
    from_sequence,
    holds_traced,
    integer,
    integers,
    miniature,
    new_array,
    new_result,
    new_scalar,
    operand,
    row_major_copy,
    tensor_of,
    view,
    view_or_copy,
    write,
)
from frit._numpy.stand_ins.weak_scalars import before_weak_cast
from frit._tensor import Tensor
from frit._tracing import mirrors
from frit._tracing.symbolic import float_in


def _copy_in_order(tensor: Tensor, order: Any, source: Any) -> TracedArray:
    if order == "C":
        return new_array(row_major_copy(tensor))
    if order == "F":
        transposed = new_array(row_major_copy(tensor.T))
        return view(transposed, transposed._frit_tensor.T, keeps_order=False)
    if order not in (None, "K", "A"):
        raise Untraceable("order must be 'C', 'F', 'A' or 'K'")
    return new_array(tensor.clone(), source)


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> TracedArray:
    return _copy_in_order(tensor_of(a), order, a)


@implements(np.array, views=True)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> TracedArray:
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(object, SEQUENCES) and holds_traced(object):
        source = from_sequence(object, dtype)
    elif isinstance(object, SEQUENCES):
        source = new_array(tensor_of(np.array(object, dtype)).clone())
    elif weak_type(object) is not None:
        source = new_array(tensor_of(object, dtype))
    else:
        source = array_of(object)
    is_cast = dtype is not None and dtype != source.dtype
    has_order = order in (None, "K", "A")
    if copy is False and (is_cast or source is not object or not has_order):
        raise Untraceable("copy=False may not be met")
    result = source
    if copy or is_cast:
        result = _copy_in_order(tensor_of(source, dtype), order, source)
    elif order == "C":
        result = view_or_copy(source, source._frit_tensor.contiguous())
    elif order == "F":
        result = view_or_copy(source, source._frit_tensor.T.contiguous())
        result = view(result, result._frit_tensor.T, keeps_order=False)
    elif not has_order:
        raise Untraceable("order must be 'C', 'F', 'A' or 'K'")
    if result.ndim >= ndmin:
        return result
    return view(result, result._frit_tensor[(None,) * (ndmin - result.ndim)])


@implements(np.asarray, np.asanyarray, views=True)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> TracedArray:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, views=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, views=True)
def asfortranarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def astype(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: Any = True
) -> Any:
    if not np.can_cast(a.dtype, as_dtype(dtype), casting):
        raise Untraceable("the casting rule forbids the dtype")
    return like_operand(a, array(a, as_dtype(dtype), copy=True if copy else None, order=order))


implements(np.astype, views=True)(lambda x, dtype, /, *, copy=True: astype(x, dtype, copy=copy))


def view_as(a: Any, dtype: Any = None) -> Any:
    """`ndarray.view`."""
    source = array_of(a)
    dtype = source.dtype if dtype is None or dtype is np.ndarray else as_dtype(dtype)
    if dtype == source.dtype:
        return like_operand(a, view(source, source._frit_tensor))
    if isinstance(a, TracedScalar):
        return new_scalar(bitcast(a._frit_tensor, dtype))
    return view(source, mirrors.reinterpret(source._frit_tensor, frit_dtype(dtype)))


@implements(np.real, views=True)
def real(val: Any) -> Any:
    if not hasattr(operand(val), "dtype") or operand(val).dtype.kind != "c":
        return val if weak_type(val) or isinstance(val, TracedScalar) else array_of(val)
    source = array_of(val)
    return like_operand(val, view(source, source._frit_tensor.real))


@implements(np.imag, views=True)
def imag(val: Any) -> Any:
    if (weak := weak_type(val)) is not None:
        return weak(0)
    source = array_of(val)
    if source.dtype.kind == "c":
        return like_operand(val, view(source, source._frit_tensor.imag))
    zeros = new_array(_ops.zeros_like(source._frit_tensor), source)
    return like_operand(val, view(zeros, zeros._frit_tensor, is_writeable=False))


def _fill_value(value: Any, dtype: Any) -> Tensor:
    """A Python float is cast as an array would be, with no check of its range."""
    value = value if dtype is None else before_weak_cast(value, as_dtype(dtype))
    value = array_of(value) if weak_type(value) is float else value
    return tensor_of(value, None if dtype is None else as_dtype(dtype))


def _filled(shape: Any, value: Tensor, order: Any, source: Any = None) -> TracedArray:
    sizes = integers(shape)
    if any(size < 0 for size in sizes):
        raise Untraceable("a size is negative")
    while value.ndim > len(sizes) and value.shape[0] == 1:
        value = value.select(0, 0)
    if order in ("C", "F"):
        return _copy_in_order(value.expand(sizes), order, None)
    if order not in (None, "K", "A"):
        raise Untraceable("order must be 'C', 'F', 'A' or 'K'")
    if not isinstance(source, TracedArray) or source.shape != tuple(sizes):
        return new_array(row_major_copy(value.expand(sizes)), source)
    return new_array(_ops.empty_like(source._frit_tensor, dtype=value.dtype).copy_(value), source)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
    return _filled(shape, _fill_value(fill_value, dtype), order)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> TracedArray:
    source = array_of(a)
    value = _fill_value(fill_value, source.dtype if dtype is None else dtype)
    return _filled(source.shape if shape is None else shape, value, order, source)


def _like(value: int) -> Function:
    def adapter(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> TracedArray:
        return full_like(a, value, dtype, order, shape=shape)

    return adapter


def _of(value: int) -> Function:
    def adapter(shape: Any, dtype: Any = None, order: Any = "C") -> TracedArray:
        return full(shape, value, float if dtype is None else dtype, order)

    return adapter


implements(np.zeros_like, np.empty_like)(_like(0))
implements(np.ones_like)(_like(1))
implements(np.zeros, np.empty)(_of(0))
implements(np.ones)(_of(1))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> TracedArray:
    rows, columns = integer(N), integer(N if M is None else M)
    if rows < 0 or columns < 0:
        raise Untraceable("a size is negative")
    is_one = _ops.arange(rows).unsqueeze(1) + integer(k) == _ops.arange(columns)
    return new_array(cast(is_one, as_dtype(dtype)))


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    own = np.linspace(miniature(start), miniature(stop), 2).dtype
    first, last = (new_result(tensor_of(each, own).clone()) for each in (start, stop))
    count, span = integer(num), last - first
    if count < 0:
        raise Untraceable("the count is negative")
    intervals = count - 1 if endpoint else count
    numbers = astype(arange(count), own)[(..., *[None] * span.ndim)]
    step = span / intervals if intervals > 0 else math.nan
    if intervals > 0:
        points = np.where(np.any(step == 0), numbers / intervals * span, numbers * step) + first
    else:
        points = numbers * span + first
    if endpoint and count > 1:
        points[-1, ...] = last
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if as_dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


@implements(np.arange)
def arange(*bounds: Any, dtype: Any = None) -> TracedArray:
    """Only for integers, where it keeps a size symbolic."""
    if any(weak_type(each) is not int for each in bounds):
        raise TraceError("its length must not depend on an array; np.linspace takes traced ends")
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if type(step) is not int or step < 1 or (dtype is not None and as_dtype(dtype).itemsize < 8):
        raise TraceError("only an integer start and stop may be traced")
    result = new_array(_ops.arange(start, stop if stop >= start else start, step))
    if dtype is not None and as_dtype(dtype) != result.dtype:
        return array(result, dtype)
    result._range = (start, _core.Trace.node_count()) if step == 1 else None
    return result


def constructor(kind: Any) -> Function:
    """Stands for a call of a scalar type, such as `np.float32`."""

    def convert(value: Any) -> Any:
        if kind is np.float64 and (number := float_in(value)) is not None:
            return TracedScalar(np.dtype(kind), number=number)
        if np.dtype(kind).kind in "iu" and array_of(value).ndim == 0:
            raise Untraceable("NumPy checks the range of one integer; use astype")
        result = array(value, kind)
        return result if result.ndim else new_scalar(result._frit_tensor)

    def construct(*args: Any) -> Any:
        if len(args) != 1 or not holds_traced(args):
            return kind(*args)
        return call(f"numpy.{kind.__name__}", convert, kind, args, {})

    return construct


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    sample = miniature(src)
    np.copyto(np.empty(np.shape(sample), dst.dtype), sample, casting)
    values, mask = tensor_of(before_weak_cast(src, dst.dtype), dst.dtype), tensor_of(where)
    if isinstance(dst, TracedArray) and where is True:
        set_item(dst, ..., new_array(values))
    else:
        write(dst, lambda tensor: tensor.copy_(_ops.where(mask, values, tensor)))


def fill(a: Any, value: Any) -> None:
    values = element_of(value, a.dtype)
    write(a, lambda tensor: tensor.fill_(values))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    values = tensor_of(val, a.dtype)
    if a.ndim != 2 or (values.ndim > 0 and values.shape not in ((1,), (min(a.shape),))):
        raise Untraceable("it needs a matrix, and one value or one for each element")
    write(a, lambda tensor: tensor.diagonal().copy_(values))
