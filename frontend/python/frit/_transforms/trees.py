"""Containers as flat lists of tensors, which is what the library's transforms take and give."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from frit import _core, _tracing
from frit._errors import ArgumentError
from frit._tensor import Tensor
from frit._tracing import nesting
from frit._tracing.nesting import Kind
from frit._tracing.symbolic import Size

_PLAIN_NUMBERS = (bool, int, float, complex, Size)


def in_kind(tensor: Tensor, kind: Kind) -> Any:
    """A number has no axes, and a derivative by one is an ordinary tensor."""
    if kind <= Kind.NUMPY_SCALAR:
        kind = Kind.NUMPY if tensor.ndim else Kind.NUMPY_SCALAR
    return nesting.from_tensor(tensor, kind)


class Tree:
    """A value taken apart. With `keeps_numbers`, its plain numbers stay in their places."""

    def __init__(self, value: Any, *, keeps_numbers: bool = False) -> None:
        self.leaves, self.structure = nesting.split(value)
        self._positions = [
            position
            for position, leaf in enumerate(self.leaves)
            if not (keeps_numbers and type(leaf) in _PLAIN_NUMBERS)
        ]
        own = self.chosen(self.leaves)
        self.kinds = [nesting.kind_of(leaf) or Kind.NUMBER for leaf in own]
        self.tensors = list(map(nesting.to_tensor, own))
        self._dtypes = [tensor.dtype for tensor in self.tensors]

    def chosen(self, per_leaf: Sequence[Any]) -> list[Any]:
        """Of an item for each leaf, those for the tensors."""
        return [per_leaf[position] for position in self._positions]

    def holding(self, items: Iterable[Any], leaves: Sequence[Any] | None = None) -> Any:
        """The value, with these in the places of its tensors."""
        filled = list(self.leaves if leaves is None else leaves)
        for position, item in zip(self._positions, items, strict=True):
            filled[position] = item
        return self.structure.join(filled)

    def as_argument(self, tensors: Sequence[Tensor]) -> Any:
        return self.holding(map(nesting.from_tensor, tensors, self.kinds))

    def as_result(self, tensors: Sequence[Tensor], library: Kind = Kind.NUMBER) -> Any:
        """Numbers become tensors of the library."""
        library = library if library > Kind.NUMPY else Kind.NUMBER
        return self.holding(map(in_kind, tensors, (kind or library for kind in self.kinds)))

    def tensors_of(self, value: Any, mismatch: str) -> list[Tensor]:
        """Those of another value with this structure. A number takes the dtype of its tensor."""
        if (leaves := self.structure.leaves_of(value)) is None:
            raise ArgumentError(mismatch)
        return [
            nesting.to_tensor(leaf).to(dtype)
            if nesting.kind_of(leaf) is Kind.NUMBER
            else nesting.to_tensor(leaf)
            for leaf, dtype in zip(self.chosen(leaves), self._dtypes, strict=True)
        ]

    def library(self) -> Kind:
        return max(self.kinds, default=Kind.NUMBER)


def per_leaf(prefix: Any, structure: nesting.Structure, mismatch: str) -> list[Any]:
    """Spreads each integer or None in `prefix` over the leaves of the subtree in its place."""
    if prefix is None or isinstance(prefix, int | Size):
        return [None if prefix is None else int(prefix)] * len(structure.paths(""))
    items = nesting.items_of(prefix)
    if structure.node is None or items.keys() != {key for key, _ in structure.children}:
        raise ArgumentError(mismatch)
    return [
        each for key, child in structure.children for each in per_leaf(items[key], child, mismatch)
    ]


def _pytorch_rules() -> contextlib.AbstractContextManager[None]:
    if "torch" in sys.modules and _tracing.current() is not None and _core.is_differentiating():
        rules: contextlib.AbstractContextManager[None] = _tracing.adapter("torch").differentiating()
        return rules
    return contextlib.nullcontext()


class Body:
    """Calls the user's code on a list of tensors, in a nested trace, and keeps what it returned."""

    values: Tree
    aux: Tree

    def __init__(
        self,
        name: str,
        call: Callable[[list[Tensor]], Any],
        *,
        has_aux: bool = False,
        keeps_numbers: bool = False,
    ) -> None:
        self._name, self._call = name, call
        self._has_aux, self._keeps_numbers = has_aux, keeps_numbers

    def __call__(self, parameters: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with nesting.scope(), _pytorch_rules():
            values, aux = self._call(parameters), None
            if self._has_aux:
                if not isinstance(values, tuple | list) or len(values) != 2:
                    raise ArgumentError(
                        f"{self._name}: the function must return a pair: its result, and what is "
                        "not differentiated"
                    )
                values, aux = values
            self.values = Tree(values, keeps_numbers=self._keeps_numbers)
            self.aux = Tree(aux, keeps_numbers=True)
            return self.values.tensors, self.aux.tensors

    def with_aux(self, aux: Sequence[Tensor], *results: Any) -> Any:
        """One result alone or several in a tuple, and after them the aux if there is any."""
        if self._has_aux:
            return (*results, self.aux.as_result(aux))
        return results if len(results) > 1 else results[0]
