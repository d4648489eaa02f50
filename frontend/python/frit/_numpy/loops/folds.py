"""`reduce` and `accumulate` for the ufuncs that frit has no reduction or scan of."""

import functools
import itertools
import math

import numpy as np

from frit import _ops
from frit._numpy.loops.numpy_loops import LOOPS
from frit._numpy.stand_ins.dtypes import Untraceable, constant, dtype_of
from frit._tensor import Tensor

# These are associative and commutative, so they take a logarithmic number of steps.
_REORDERABLE = """bitwise_and bitwise_or bitwise_xor fmax fmin gcd hypot logaddexp logaddexp2
    logical_and logical_or logical_xor"""


def _is_reorderable(ufunc: np.ufunc) -> bool:
    return ufunc.__name__ in _REORDERABLE.split()


def _identity(ufunc: np.ufunc, like: Tensor) -> Tensor | None:
    if ufunc.identity is None:
        return None
    # The identity of `bitwise_and` is -1 even for unsigned integers.
    return constant(np.array(ufunc.identity).astype(dtype_of(like)), dtype_of(like))


def reduce(
    ufunc: np.ufunc, x: Tensor, axes: tuple[int, ...], keep: bool, first: Tensor | None
) -> Tensor:
    loop, rest = LOOPS[ufunc], [axis for axis in range(x.ndim) if axis not in axes]
    count = int(math.prod(x.shape[axis] for axis in axes))
    rows = x.permute([*axes, *rest]).reshape([count, *(x.shape[axis] for axis in rest)])
    first = _identity(ufunc, x) if first is None else first
    while _is_reorderable(ufunc) and (half := rows.shape[0] // 2) > 0:
        rows = _ops.cat([loop(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    terms = [*([] if first is None else [first.expand(rows.shape[1:])]), *rows.unbind(0)]
    if not terms:
        raise Untraceable("there is nothing to reduce")
    result: Tensor = functools.reduce(loop, terms).clone()
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return result.reshape(kept) if keep else result


def accumulate(ufunc: np.ufunc, x: Tensor, axis: int) -> Tensor:
    loop, count = LOOPS[ufunc], int(x.shape[axis])
    if count > 1 and not _is_reorderable(ufunc):
        steps: Tensor = _ops.stack(list(itertools.accumulate(x.unbind(axis), loop)), axis)
        return steps
    # After each step, an element covers twice as many of those before it.
    x, reach = x.clone(), 1
    while reach < count:
        later = loop(x.slice(axis, 0, -reach), x.slice(axis, reach))
        x, reach = _ops.cat([x.slice(axis, 0, reach), later], axis), 2 * reach
    return x
