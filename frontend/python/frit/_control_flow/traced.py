"""Branches and loops in a trace. The library traces each callable once, on frit's tensors."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from frit import _core
from frit._control_flow import effects
from frit._control_flow.forms import (
    BRANCHES,
    OUTPUTS,
    Form,
    Words,
    carry_and_y,
    check_one_element,
)
from frit._tensor import Tensor
from frit._tracing import nesting
from frit._tracing.nesting import Kind
from frit._tracing.symbolic import Size

_Result = TypeVar("_Result")


class _Widened(Exception):
    """A type has changed, as when a Python number becomes a tensor, so the trace starts again."""


def _until_settled(trace: Callable[[], _Result]) -> _Result:
    """This ends, because a type can widen only a few times."""
    while True:
        with contextlib.suppress(_Widened), nesting.storing_views():
            return trace()


@contextlib.contextmanager
def _block(function: str, code: Callable[..., Any]) -> Iterator[None]:
    with nesting.scope(), effects.refused(function, code):
        yield


def _tensors(form: Form, leaves: Sequence[Any]) -> list[Tensor]:
    pairs = zip(leaves, form.types, strict=True)
    return [nesting.to_tensor(leaf).to(wanted.dtype) for leaf, wanted in pairs]


def _admitted(form: Form, value: Any) -> list[Tensor]:
    before = list(form.types)
    leaves = form.admit(value)
    if any(old is not new for old, new in zip(before, form.types, strict=True)):
        raise _Widened
    return _tensors(form, leaves)


def _value(form: Form, tensors: Sequence[Tensor]) -> Any:
    return nesting.Tree(form.structure, [each.kind for each in form.types]).join(tensors)


def _flag(value: Any, what: str) -> Tensor:
    check_one_element(value, what)
    return nesting.to_tensor(value)


class _Carry:
    def __init__(self, function: str, value: Any, xs: Any = None) -> None:
        self.form = Form(Words(function), value)
        self.library = max(self.form.library(), Form(OUTPUTS, xs).library())
        self.form.make_tensors(self.library, of_all_numbers=False)

    def first(self) -> list[Tensor]:
        return _tensors(self.form, self.form.first_leaves)

    def last(self, tensors: Sequence[Tensor]) -> Any:
        self.form.make_tensors(self.library, of_all_numbers=True)
        return _value(self.form, tensors)


def cond(
    pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    flag = _flag(pred, "cond: pred")
    forms: list[Form] = []

    def run(branch: Callable[..., Any]) -> list[Tensor]:
        with _block("cond", branch):
            results = branch(*operands)
            if not forms:
                forms.append(Form(BRANCHES, results))
                forms[0].make_tensors(forms[0].library(), of_all_numbers=False)
            return _admitted(forms[0], results)

    tensors = _until_settled(lambda: _core.cond(flag, lambda: run(if_true), lambda: run(if_false)))
    return _value(forms[0], tensors)


def while_loop(keep_going: Callable[[Any], Any], body: Callable[[Any], Any], first: Any) -> Any:
    carry = _Carry("while_loop", first)

    def test(tensors: list[Tensor]) -> Tensor:
        with _block("while_loop", keep_going):
            flag = keep_going(_value(carry.form, tensors))
            return _flag(flag, "while_loop: the result of keep_going")

    def step(tensors: list[Tensor]) -> list[Tensor]:
        with _block("while_loop", body):
            return _admitted(carry.form, body(_value(carry.form, tensors)))

    return carry.last(_until_settled(lambda: _core.while_loop(test, step, carry.first())))


def _bound(bound: Any) -> Any:
    """A plain or symbolic integer if it is one, and otherwise a tensor."""
    number = getattr(bound, "_frit_number", bound)
    return number if type(number) in (int, Size) else nesting.to_tensor(bound)


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], Any], first: Any) -> Any:
    carry, bounds = _Carry("fori_loop", first), (_bound(lower), _bound(upper))

    def step(index: Tensor, tensors: list[Tensor]) -> list[Tensor]:
        with _block("fori_loop", body):
            after = body(nesting.from_tensor(index, Kind.NUMBER), _value(carry.form, tensors))
            return _admitted(carry.form, after)

    return carry.last(_until_settled(lambda: _core.fori_loop(*bounds, step, carry.first())))


def scan(
    body: Callable[[Any, Any], Any], first: Any, xs: Any, length: int, reverse: bool
) -> tuple[Any, Any]:
    carry = _Carry("scan", first, xs)
    inputs, tree = nesting.flatten(xs)
    row_kinds = [
        Kind.NUMPY_SCALAR if kind is Kind.NUMPY and x.ndim == 1 else kind
        for x, kind in zip(inputs, tree.kinds, strict=True)
    ]
    outputs: list[nesting.Tree] = []

    def step(tensors: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with _block("scan", body):
            x = nesting.Tree(tree.structure, row_kinds).join(rows)
            after, y = carry_and_y(body(_value(carry.form, tensors), x))
            ys, y_tree = nesting.flatten(y)
            outputs.append(y_tree)
            return _admitted(carry.form, after), ys

    last, ys = _until_settled(lambda: _core.scan(step, carry.first(), inputs, length, reverse))
    kinds = [max(kind or carry.library, Kind.NUMPY) for kind in outputs[-1].kinds]
    return carry.last(last), nesting.Tree(outputs[-1].structure, kinds).join(ys)
