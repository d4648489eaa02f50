"""frit's symbolic numbers as PyTorch's.

The user's code sees `frit.Size` and `frit.Scalar`. PyTorch's own code knows only `torch.SymInt` and
its kin, each of which hands all its work to a node. These nodes do that work on frit's numbers.
"""

import contextvars
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from frit import _core
from frit._tracing.symbolic import Size, sym_max, sym_min

# Set while PyTorch makes a tensor with no memory. Whether that is empty then makes no difference.
IS_WRAPPING = contextvars.ContextVar("is_wrapping", default=False)


def is_symbolic(value: object) -> bool:
    return isinstance(value, _core.Number)


def to_torch(number: Any) -> Any:
    if not is_symbolic(number):
        return number
    symbol: Any = torch.SymInt if isinstance(number, Size) else torch.SymFloat
    return symbol(NumberNode(number))


def from_torch(number: Any) -> Any:
    if isinstance(number, torch.SymBool):
        return bool(number)
    if isinstance(number, torch.SymInt | torch.SymFloat):
        node: Any = number.node
        return node.value
    return number


def pinned(number: Any) -> Any:
    """Reads a symbolic number, which ties the compiled code to its value."""
    if not is_symbolic(number):
        return number
    return int(number) if isinstance(number, Size) else float(number)


class Integer(int, torch.SymInt):  # type: ignore[misc]
    """The class that a `frit.Size` claims, so that PyTorch's parser takes it for a symbolic size.

    A `__torch_function__` would not do: the parser would take the `n` of `zeros(n, 3)` for a list.
    """


class Node:
    """What PyTorch asks of every node. The `where` of a method is the file and line that asks."""

    # PyTorch's helpers look for its own symbolic engine here, and do without it.
    shape_env = expr = hint = _hint = constant = None

    def wrap_int(self, value: int) -> "NumberNode":
        return NumberNode(value)

    def wrap_float(self, value: float) -> "NumberNode":
        return NumberNode(value)

    def wrap_bool(self, value: bool) -> "ConditionNode":
        return ConditionNode(lambda: value, is_settled=True)

    def is_int(self) -> bool:
        return False

    is_float = is_bool = is_nested_int = is_constant = is_int

    def has_hint(self) -> bool:
        return True

    def clone(self) -> "Node":
        return self


class ConditionNode(Node):
    """A condition on symbolic numbers. It records its guard only once PyTorch needs the outcome."""

    def __init__(self, decide: Callable[[], Any], is_settled: bool) -> None:
        self.decide = decide
        # Whether the outcome is the same on every call.
        self.is_settled = is_settled

    def is_bool(self) -> bool:
        return True

    def is_constant(self) -> bool:
        return self.is_settled

    def bool_(self, *_where: Any) -> bool:
        return bool(self.decide())

    guard_bool = guard_size_oblivious = expect_true = bool_

    def guard_or_false(self, *_where: Any) -> bool:
        return (self.is_settled or not IS_WRAPPING.get()) and self.bool_()

    def guard_or_true(self, *_where: Any) -> bool:
        return not self.sym_not().guard_or_false()

    def statically_known_true(self, *_where: Any) -> bool:
        return self.is_settled and self.bool_()

    def sym_not(self) -> "ConditionNode":
        return ConditionNode(lambda: not self.decide(), self.is_settled)

    def sym_and(self, other: "ConditionNode") -> "ConditionNode":
        return self.sym_not().sym_or(other.sym_not()).sym_not()

    def sym_or(self, other: "ConditionNode") -> "ConditionNode":
        for one, rest in ((self, other), (other, self)):
            if one.is_settled:
                return one if one.decide() else rest
        return ConditionNode(lambda: self.decide() or other.decide(), is_settled=False)

    def eq(self, other: "ConditionNode") -> "ConditionNode":
        return self.wrap_bool(self.bool_() == other.bool_())

    def ne(self, other: "ConditionNode") -> "ConditionNode":
        return self.eq(other).sym_not()

    def sym_ite(self, if_true: Node, if_false: Node) -> Node:
        return if_true if self.decide() else if_false

    def _graph_repr(self) -> str:
        return "<condition>"

    str = _graph_repr


def _arithmetic(apply: Callable[..., Any]) -> Callable[..., "NumberNode"]:
    return lambda *nodes: NumberNode(apply(*(node.value for node in nodes)))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., ConditionNode]:
    def condition(left: "NumberNode", right: "NumberNode") -> ConditionNode:
        sides = left.value, right.value
        if left.is_int() and right.is_int():
            sides = left.value - right.value, 0
        return ConditionNode(lambda: compare(*sides), not any(map(is_symbolic, sides)))

    return condition


class NumberNode(Node):
    """An integer or a float, which may be symbolic."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def is_int(self) -> bool:
        return isinstance(self.value, Size | int)

    def is_float(self) -> bool:
        return not self.is_int()

    def is_constant(self) -> bool:
        return self.maybe_as_int() is not None

    def maybe_as_int(self) -> int | None:
        return self.value if type(self.value) is int else None

    def int_(self, *_where: Any) -> int:
        return int(self.value)

    guard_int = int_

    def guard_float(self, *_where: Any) -> float:
        return float(self.value)

    def bool_(self) -> bool:
        return bool(self.value)

    def is_integer(self) -> ConditionNode:
        return self.wrap_bool(float(self.value).is_integer())

    def round(self, digits: int | None = None) -> "NumberNode":
        return NumberNode(round(self.value, digits))

    def sym_sum(self, terms: list["NumberNode"]) -> "NumberNode":
        return NumberNode(sum(term.value for term in terms))

    add = _arithmetic(operator.add)
    sub = _arithmetic(operator.sub)
    mul = _arithmetic(operator.mul)
    mod = _arithmetic(operator.mod)
    neg = _arithmetic(operator.neg)
    pos = _arithmetic(operator.pos)
    abs = _arithmetic(operator.abs)
    lshift = _arithmetic(operator.lshift)
    rshift = _arithmetic(operator.rshift)
    floordiv = int_floordiv = _arithmetic(operator.floordiv)
    truediv = int_truediv = float_truediv = _arithmetic(operator.truediv)
    pow = pow_by_natural = float_pow = _arithmetic(operator.pow)
    floor = _arithmetic(math.floor)
    ceil = _arithmetic(math.ceil)
    trunc = _arithmetic(int)
    sym_float = _arithmetic(lambda value: value * 1.0)
    sym_sqrt = _arithmetic(math.sqrt)
    sym_min = _arithmetic(sym_min)
    sym_max = _arithmetic(sym_max)
    eq = _comparison(operator.eq)
    ne = _comparison(operator.ne)
    lt = _comparison(operator.lt)
    le = _comparison(operator.le)
    gt = _comparison(operator.gt)
    ge = _comparison(operator.ge)

    def _graph_repr(self) -> str:
        return repr(self.value)

    str = _graph_repr
