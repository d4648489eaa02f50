"""Calls of ufuncs and of their methods. NumPy itself chooses the dtypes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from frit import _ops, _tracing
from frit._calls import numpy_interop
from frit._calls.table import is_tensor
from frit._numpy import dispatch
from frit._numpy.functions import indexing, reductions
from frit._numpy.loops import special_loops
from frit._numpy.loops.numpy_loops import LOOPS, TAKING_NUMBERS, Loop
from frit._numpy.stand_ins.dtypes import (
    BOOL,
    INT64,
    DType,
    Untraceable,
    as_dtype,
    cast,
    constant,
    converted,
    fits,
    is_symbolic,
    require,
    weak_type,
)
from frit._numpy.stand_ins.made import MadeArray
from frit._numpy.stand_ins.values import (
    Traced,
    TracedArray,
    TracedScalar,
    array_of,
    miniature,
    ndarray,
    new_array,
    new_result,
    operand,
    tensor_of,
    view,
    write,
)
from frit._numpy.stand_ins.weak_scalars import before_weak_cast, promoted
from frit._state.libraries.error_modes import reported_errors
from frit._tensor import Tensor

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_USUAL_OPERANDS = frozenset({TracedArray, MadeArray, TracedScalar, np.ndarray, int, float})


def _resolve(
    ufunc: np.ufunc, operands: list[Any], outs: Sequence[Any], dtype: Any, casting: Any
) -> tuple[DType, ...]:
    given = [weak_type(each) or each.dtype for each in operands]
    if ufunc in COMPARISONS and all(each is int for each in given):
        given = [INT64, INT64]
    given += [None if out is None else out.dtype for out in outs]
    if dtype is None:
        return ufunc.resolve_dtypes(tuple(given), casting=casting)
    signature = (None,) * ufunc.nin + (as_dtype(dtype),) * ufunc.nout
    return ufunc.resolve_dtypes(tuple(given), signature=signature, casting=casting)


def _beyond_the_dtype(ufunc: np.ufunc, operands: list[Any]) -> Tensor | None:
    """A comparison with a Python integer outside the array's dtype has a constant outcome."""
    for position, number in enumerate(operands):
        other = operands[1 - position]
        is_pair = weak_type(number) is int and weak_type(other) is None
        if is_pair and other.dtype.kind in "iu" and not fits(number, other.dtype):
            sides = [1 if number > 0 else -1, 0]
            outcome = ufunc(sides[position], sides[1 - position])
            return _ops.full_like(tensor_of(other), bool(outcome), dtype=BOOL)
    return None


def _number_or_tensor(value: Any, dtype: DType) -> Any:
    if isinstance(value, Traced) or is_symbolic(value) or getattr(value, "ndim", 0) > 0:
        return tensor_of(value, dtype)
    # A number alone would not say that it is unsigned.
    return constant(value, dtype) if dtype == np.uint64 else converted(value, dtype)


def _run(ufunc: np.ufunc, loop: Loop, operands: list[Any], dtypes: Sequence[DType]) -> Any:
    if ufunc in COMPARISONS and (outcome := _beyond_the_dtype(ufunc, operands)) is not None:
        return outcome
    for each, dtype in zip(operands, dtypes, strict=False):
        # On its way to a bool, NumPy reads a Python integer as an int64.
        if dtype == BOOL and weak_type(each) is int and not fits(each, INT64):
            raise OverflowError("Python int too large to convert to C long")
    operands = list(map(before_weak_cast, operands, dtypes))
    if ufunc in TAKING_NUMBERS and dtypes[0] == dtypes[1]:
        return loop(tensor_of(operands[0], dtypes[0]), _number_or_tensor(operands[1], dtypes[1]))
    return loop(*map(tensor_of, operands, dtypes))


def ignores_errors() -> bool:
    """Whether NumPy goes on after an overflow or a division by zero, as compiled code does."""
    if (values := _tracing.current()) is not None:
        values.error_modes.guard(values.tracer.guards)
    return not reported_errors()


def _store(out: Any, result: Tensor, mask: Tensor | None) -> Any:
    def change(tensor: Tensor) -> None:
        values = cast(result, out.dtype)
        tensor.copy_(values if mask is None else _ops.where(mask, values, tensor))

    write(out, change)
    return out


def call(
    ufunc: np.ufunc,
    loop: Loop,
    /,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    axis: Any = None,
) -> Any:
    if axis is not None:
        if ufunc is not np.vecdot:
            raise Untraceable("of the ufuncs, only vecdot takes an axis")
        inputs = tuple(np.moveaxis(ndarray(each), axis, -1) for each in inputs)
    operands = promoted([operand(each) for each in inputs], ufunc in COMPARISONS)
    outs = out or (None,) * ufunc.nout
    dtypes = _resolve(ufunc, operands, outs, dtype, casting)
    if not ignores_errors():
        raise Untraceable("compiled code does not report what numpy.errstate asks for")
    results = _run(ufunc, loop, operands, [as_dtype(each) for each in dtypes])
    if out is None and where is True and ufunc.nout == 1:
        return new_result(results, *operands)
    results = results if ufunc.nout > 1 else (results,)
    mask = None if where is True else tensor_of(where)
    if mask is not None and (mask.dtype != BOOL or any(each is None for each in outs)):
        raise Untraceable("where must be of bools, and needs out")
    if ufunc.signature is not None and out is not None and out[0].shape != results[0].shape:
        raise Untraceable("out must have the result's shape")
    given = [
        new_result(result, *operands) if target is None else _store(target, result, mask)
        for target, result in zip(outs, results, strict=True)
    ]
    return tuple(given) if ufunc.nout > 1 else given[0]


def _outer(ufunc: np.ufunc, left: Any, right: Any, /, **options: Any) -> Any:
    if ufunc.signature is not None:
        raise Untraceable("it is not elementwise")
    left, right = array_of(left), array_of(right)
    column = view(left, left._frit_tensor[(..., *[None] * right.ndim)])
    return call(ufunc, LOOPS[ufunc], column, right, **options)


# The names that frit's scatters have for ufuncs.
_COMBINERS = {np.add: "sum", np.multiply: "prod", np.maximum: "amax", np.minimum: "amin"}


def _at(ufunc: np.ufunc, target: Any, key: Any, values: Any) -> None:
    if ufunc not in (*_COMBINERS, np.subtract):
        raise Untraceable("only add, subtract, multiply, maximum and minimum have `at`")
    values = array_of(values)
    wide = ufunc.resolve_dtypes((target.dtype, values.dtype, None))[-1]
    are_sums = ufunc in (np.add, np.subtract)
    is_alike = wide.kind == target.dtype.kind or {wide.kind, target.dtype.kind} <= {"i", "u"}
    if not is_alike or (not are_sums and wide.kind in "iu" and wide != target.dtype):
        raise Untraceable("each result would be cast to another dtype; cast the values first")
    terms = tensor_of(values, target.dtype)
    if are_sums:
        indexing.accumulate(target, key, new_array(-terms if ufunc is np.subtract else terms))
        return
    places = tensor_of(indexing.get_item(indexing.flat_positions(target.shape), key))
    operands = 0, places.reshape(-1), terms.expand(places.shape).reshape(-1), _COMBINERS[ufunc]
    write(target, lambda x: x.copy_(x.reshape(-1).scatter_reduce(*operands).reshape(x.shape)))


def _reduce_at(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None
) -> TracedArray:
    """Each segment starts as its first element, and the later ones are scattered into it."""
    starts = indexing.integer_indices(indices)
    if ufunc not in _COMBINERS or starts.ndim != 1 or starts.shape[0] == 0:
        raise Untraceable("only add, multiply, maximum and minimum have `reduceat`")
    dtype = ufunc.reduceat(miniature(array), [0], axis, dtype).dtype
    rows = tensor_of(array, dtype).movedim(axis, 0)
    require((starts[1:] >= starts[:-1]), "frit cannot trace reduceat unless its indices ascend")
    positions = _ops.arange(rows.shape[0])
    owners = _ops.searchsorted(starts, positions)
    is_later = (owners > 0) & (owners == _ops.searchsorted(starts, positions, right=True))
    # The spare first row takes the elements that belong to no segment, or start one.
    firsts = rows.index_select(0, _ops.cat([starts[:1], starts]))
    owners = (owners * is_later)[(..., *[None] * (rows.ndim - 1))].expand(rows.shape)
    result = firsts.scatter_reduce(0, owners, rows, _COMBINERS[ufunc])[1:]
    return new_array(result.movedim(0, axis).clone(), row_major=None)


def _checked_at(ufunc: np.ufunc, target: Any, *args: Any) -> None:
    """NumPy's `at` writes even to a read-only array, such as the known values of a traced one."""
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError("output array is read-only")
    ufunc.at(target, *args)


_METHODS: dict[str, dispatch.Function] = {
    "accumulate": reductions.accumulate,
    "at": _at,
    "outer": _outer,
    "reduce": reductions.reduce,
    "reduceat": _reduce_at,
}


def _is_foreign(value: object) -> bool:
    """Whether it is a tensor that follows PyTorch's rules."""
    if isinstance(value, Traced | np.ndarray):
        return False
    return is_tensor(value)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = (*inputs, *kwargs.get("out", ()))
    if not _USUAL_OPERANDS.issuperset(map(type, given)):
        if any(map(_is_foreign, given)):
            return numpy_interop.array_ufunc(None, ufunc, method, *inputs, **kwargs)
        if any(dispatch.has_own_rules(type(each), "__array_ufunc__") for each in given):
            return NotImplemented
    name, adapter = f"numpy.{ufunc.__name__}", None
    if method != "__call__":
        name += f".{method}"
        if method in _METHODS and ufunc in LOOPS:
            adapter = functools.partial(_METHODS[method], ufunc)
    elif ufunc in LOOPS:
        adapter = functools.partial(call, ufunc, LOOPS[ufunc])
    elif special_loops.is_of_scipy(ufunc):
        name, loop = f"scipy.special.{ufunc.__name__}", special_loops.loop_for(ufunc)
        adapter = None if loop is None else functools.partial(call, ufunc, loop)
    real = functools.partial(_checked_at, ufunc) if method == "at" else getattr(ufunc, method)
    return dispatch.call(name, adapter, real, inputs, kwargs)
