"""Branches and loops that a compiled function does not unroll.

| Module | Holds |
|---|---|
| `forms` | the types that a carry keeps, and the errors if it does not |
| `eager` | the plain loops, which run outside a compiled function |
| `traced` | the calls into the library, which traces each callable once |
| `effects` | the check that such a callable does nothing but compute |
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from frit import _core
from frit._control_flow import eager, traced
from frit._errors import ArgumentError, DTypeError, ShapeError
from frit._tracing import nesting

__all__ = ["cond", "fori_loop", "scan", "while_loop"]

Carry = TypeVar("Carry")


def _runner() -> ModuleType:
    return traced if _core.is_tracing() else eager


def _check_callables(function: str, **given: object) -> None:
    for name, value in given.items():
        if not callable(value):
            raise ArgumentError(f"{function}: {name} must be callable, got {type(value).__name__}")


def cond(
    pred: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    operands: Any = (),
    *more: Any,
) -> Any:
    """`if_true(*operands) if pred else if_false(*operands)`, where `pred` has one element.

    The branches must give results of the same types. The operands may also be given one by one.
    """
    _check_callables("cond", if_true=if_true, if_false=if_false)
    given = operands if type(operands) in (tuple, list) and not more else (operands, *more)
    return _runner().cond(pred, if_true, if_false, given)


def while_loop(
    keep_going: Callable[[Carry], Any], body: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    """`while keep_going(carry): carry = body(carry)`, on a copy of the carry.

    The body must keep the carry's containers, dtypes and shapes.
    """
    _check_callables("while_loop", keep_going=keep_going, body=body)
    last: Carry = _runner().while_loop(keep_going, body, carry)
    return last


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Carry], Carry], carry: Carry) -> Carry:
    """`for i in range(lower, upper): carry = body(i, carry)`, on a copy of the carry.

    The bounds may be tensors of one element.
    """
    _check_callables("fori_loop", body=body)
    for bound in (lower, upper):
        if nesting.kind_of(bound) is None or "int" not in nesting.dtype_of(bound).name:
            raise DTypeError("fori_loop: the bounds must be integers")
    last: Carry = _runner().fori_loop(lower, upper, body, carry)
    return last


def scan(
    body: Callable[[Carry, Any], tuple[Carry, Any]],
    carry: Carry,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Carry, Any]:
    """`carry, ys[i] = body(carry, xs[i])` for each row of `xs`. Gives the last carry and the ys.

    length: the number of steps, which is needed only if `xs` holds no tensor.
    reverse: goes from the last row to the first. The ys keep the order of the rows.
    """
    _check_callables("scan", body=body)
    for x in nesting.split(xs)[0]:
        if not getattr(x, "ndim", 0):
            raise ShapeError("scan: each of xs needs an axis to go along, but one has rank 0")
        rows = nesting.to_tensor(x).shape[0] if _core.is_tracing() else x.shape[0]
        if length is not None and length != rows:
            raise ShapeError(f"scan: the lengths differ: {length} and {rows}")
        length = rows
    if length is None or length < 0:
        raise ArgumentError("scan: needs a tensor in xs, or a length that is not negative")
    results: tuple[Carry, Any] = _runner().scan(body, carry, xs, length, bool(reverse))
    return results
