"""Branches and loops on real tensors, which stay those of their own libraries."""

import contextlib
import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frit import _control_flow, _core, _ops
from frit._compile import Compiled
from frit._control_flow.forms import (
    BRANCHES,
    OUTPUTS,
    Form,
    LeafType,
    Words,
    carry_and_y,
    check_one_element,
)
from frit._errors import TraceError, UnsupportedError
from frit._tracing import nesting
from frit._tracing.nesting import Kind


def _copy(leaf: Any) -> Any:
    kind = nesting.kind_of(leaf)
    if kind is Kind.NUMPY:
        return np.array(leaf, order="C", subok=True)
    return leaf.clone().contiguous() if kind in (Kind.TORCH, Kind.FRIT) else leaf


def _converted(leaf: Any, wanted: LeafType) -> Any:
    """The leaf itself, unless it is a Python number of another type."""
    if nesting.kind_of(leaf) is not Kind.NUMBER:
        return leaf
    if wanted.kind is Kind.FRIT:
        return _core.as_tensor(np.asarray(leaf)).to(wanted.dtype, copy=True)
    if wanted.kind is Kind.TORCH:
        torch = importlib.import_module("torch")
        return torch.tensor(leaf, dtype=getattr(torch, wanted.dtype.name))
    scalar = np.dtype(wanted.dtype.name).type(leaf)
    return scalar.item() if wanted.kind is Kind.NUMBER else scalar


def _is_true(flag: Any, what: str) -> bool:
    check_one_element(flag, what)
    return bool(flag)


class _Carry:
    """The loop's own copy of its carry."""

    def __init__(self, function: str, value: Any, xs: Any = None) -> None:
        self._form = Form(Words(function), value)
        self.library = max(self._form.library(), Form(OUTPUTS, xs).library())
        self._form.make_tensors(self.library, of_all_numbers=False)
        self._leaves = list(map(_converted, map(_copy, self._form.first_leaves), self._form.types))

    def get(self) -> Any:
        return self._form.structure.join(self._leaves)

    def set(self, value: Any) -> None:
        owned = set(map(id, self._leaves))
        leaves = []
        for leaf, wanted in zip(self._form.admit(value), self._form.types, strict=True):
            leaves.append(leaf if id(leaf) in owned else _converted(_copy(leaf), wanted))
            owned.discard(id(leaf))
        self._leaves = leaves

    def last(self) -> Any:
        self._form.make_tensors(self.library, of_all_numbers=True)
        return self._form.structure.join(map(_converted, self._leaves, self._form.types))


def cond(
    pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    branch = if_true if _is_true(pred, "cond: pred") else if_false
    results = []

    def run(_: int) -> bool:
        results.append(branch(*operands))
        return True

    _core.iterate([0], run)
    form = Form(BRANCHES, results[0])
    form.make_tensors(form.library(), of_all_numbers=False)
    return form.structure.join(map(_converted, map(_copy, form.first_leaves), form.types))


def while_loop(keep_going: Callable[[Any], Any], body: Callable[[Any], Any], first: Any) -> Any:
    carry = _Carry("while_loop", first)

    def step(_: int) -> bool:
        goes_on = _is_true(keep_going(carry.get()), "while_loop: the result of keep_going")
        if goes_on:
            carry.set(body(carry.get()))
        return goes_on

    _core.iterate(itertools.count(), step)
    return carry.last()


def _integer(bound: Any) -> int:
    check_one_element(bound, "fori_loop: a bound")
    return int(bound.item() if hasattr(bound, "item") else bound)


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], Any], first: Any) -> Any:
    carry, start = _Carry("fori_loop", first), _integer(lower)

    def step(done: int) -> bool:
        carry.set(body(start + done, carry.get()))
        return True

    _core.iterate(range(_integer(upper) - start), step)
    return carry.last()


def _stacked(rows: Sequence[Any], wanted: LeafType) -> Any:
    rows = [_converted(row, wanted) for row in rows]
    if wanted.kind is Kind.FRIT:
        return _ops.stack(list(map(nesting.to_tensor, rows)))
    if wanted.kind is Kind.TORCH:
        torch = importlib.import_module("torch")
        return torch.stack(list(map(torch.as_tensor, rows)))
    return np.stack(rows)


def scan(
    body: Callable[[Any, Any], Any], first: Any, xs: Any, length: int, reverse: bool
) -> tuple[Any, Any]:
    if length == 0:
        # Only a trace can tell the types of the ys. A body that cannot be traced gives none.
        with contextlib.suppress(TraceError, UnsupportedError, IndexError):
            empty: tuple[Any, Any] = Compiled(lambda: _control_flow.scan(body, first, xs, 0))()
            return empty
    carry = _Carry("scan", first, xs)
    inputs, structure = nesting.split(xs)
    forms: list[Form] = []
    ys: list[list[Any]] = [[]] * length

    def step(index: int) -> bool:
        after, y = carry_and_y(body(carry.get(), structure.join(_copy(x[index]) for x in inputs)))
        if not forms:
            forms.append(Form(OUTPUTS, y))
        ys[index] = list(map(_copy, forms[0].admit(y)))
        carry.set(after)
        return True

    _core.iterate(range(length)[:: -1 if reverse else 1], step)
    form = forms[0] if forms else Form(OUTPUTS, None)
    form.make_tensors(carry.library, of_all_numbers=True)
    return carry.last(), form.structure.join(map(_stacked, zip(*ys, strict=True), form.types))
