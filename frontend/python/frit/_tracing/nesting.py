"""What it takes to trace a callable into a graph of its own, in the midst of another trace.

`split` and `flatten` take containers apart, and `scope` surrounds the call of the user's code.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from frit import _core, _dtypes, _ops, _tracing
from frit._calls.table import is_tensor
from frit._errors import ArgumentError
from frit._state import containers
from frit._tensor import Tensor
from frit._tracing import mirrors, trees
from frit._tracing.symbolic import Scalar, Size

_NUMBER_DTYPES = {
    bool: _dtypes.bool,
    int: _dtypes.int64,
    Size: _dtypes.int64,
    float: _dtypes.float64,
    Scalar: _dtypes.float64,
    complex: _dtypes.complex128,
}


class Kind(enum.IntEnum):
    """Whose rules a leaf follows. An op on two kinds gives the greater."""

    NUMBER = 0
    NUMPY_SCALAR = 1
    NUMPY = 2
    TORCH = 3
    FRIT = 4


def kind_of(leaf: Any) -> Kind | None:
    """None for what is neither a tensor nor a number."""
    own = type(leaf)
    if own in _NUMBER_DTYPES or hasattr(own, "_frit_is_weak"):
        return Kind.NUMBER
    if issubclass(own, _core.TensorBase):
        return Kind.FRIT
    if hasattr(own, "_frit_is_scalar") or issubclass(own, np.number | np.bool_):
        return Kind.NUMPY_SCALAR
    if is_tensor(leaf):
        return Kind.TORCH if hasattr(own, "requires_grad") else Kind.NUMPY
    return None


def dtype_of(leaf: Any) -> _dtypes.dtype:
    own = _NUMBER_DTYPES.get(type(leaf))
    return _dtypes.as_dtype(leaf.dtype) if own is None else own


def to_tensor(leaf: Any) -> Tensor:
    """frit's tensor for a leaf, with its present values."""
    if type(leaf) in _NUMBER_DTYPES and type(leaf) is not complex:
        tensor: Tensor = _ops.full((), leaf, dtype=dtype_of(leaf))
        return tensor
    mirrors.load(leaf)
    return _core.as_tensor(leaf if is_tensor(leaf) else np.asarray(leaf))


def from_tensor(tensor: Tensor, kind: Kind) -> Any:
    """The stand-in of that kind for a traced tensor."""
    if kind is Kind.FRIT or not _core.sees_stand_ins():
        return tensor
    if kind is Kind.NUMBER:
        return _tracing.adapter("numpy").WeakScalar.of(tensor)
    stand_in = _tracing.stand_in(tensor, "torch" if kind is Kind.TORCH else "numpy")
    return stand_in[()] if kind is Kind.NUMPY_SCALAR else stand_in


@dataclass(frozen=True)
class Structure:
    """The containers of a value, without its leaves."""

    # What `frit._tracing.trees` gives for a container or a constant, and None for a leaf.
    node: Any = None
    # By their keys, positions or names.
    children: tuple[tuple[Any, Structure], ...] = ()

    def join(self, leaves: Iterable[Any]) -> Any:
        remaining = iter(leaves)
        if self.node is None:
            return next(remaining)
        return self.node.join([child.join(remaining) for _, child in self.children])

    def paths(self, name: str) -> list[str]:
        """Such as "carry[0]['h']", for each leaf."""
        if self.node is None:
            return [name]
        spell = "{}.{}" if isinstance(self.node, trees._Record) else "{}[{!r}]"
        return [
            each for key, child in self.children for each in child.paths(spell.format(name, key))
        ]

    def leaves_of(self, value: Any) -> list[Any] | None:
        """None unless it has this structure. Dicts may be in any order, and lists may be tuples."""
        if self.node is None:
            return None if kind_of(value) is None else [value]
        if kind_of(value) is not None:
            return None
        node, items = _parts(value)
        is_alike = type(node) is type(self.node) if self.children else node == self.node
        if not (is_alike or (_is_sequence(node) and _is_sequence(self.node))):
            return None
        if items.keys() != {key for key, _ in self.children}:
            return None
        found = [child.leaves_of(items[key]) for key, child in self.children]
        return None if None in found else [leaf for leaves in found for leaf in leaves or ()]


def _is_sequence(node: Any) -> bool:
    return isinstance(node, trees._Sequence)


def _parts(value: Any) -> tuple[Any, dict[Any, Any]]:
    kind = containers.plain_type(type(value))
    if kind is list:
        return trees._Sequence(list), dict(enumerate(value))
    if kind is not type(value) and kind in (dict, collections.OrderedDict):
        value = kind(value.items())
    if value is None:
        return trees._Constant(None, None), {}
    is_container = isinstance(value, tuple | dict) or dataclasses.is_dataclass(kind)
    if not is_container and not trees.is_plain(value):
        raise ArgumentError(
            "expected tensors and numbers, or tuples, lists, dicts or dataclasses of them; got a "
            f"{kind.__name__}"
        )
    node, children = trees.split(value)
    if isinstance(value, dict):
        return node, dict(value.items())
    return node, dict(zip(getattr(node, "names", range(len(children))), children, strict=True))


def items_of(container: Any) -> dict[Any, Any]:
    """By their keys, positions or names."""
    return _parts(container)[1]


def split(value: Any) -> tuple[list[Any], Structure]:
    """The tensors and numbers in a value, and the rest of it."""
    leaves: list[Any] = []

    def visit(part: Any) -> Structure:
        if kind_of(part) is not None:
            leaves.append(part)
            return Structure()
        node, items = _parts(part)
        return Structure(node, tuple((key, visit(item)) for key, item in items.items()))

    return leaves, visit(value)


@dataclass(frozen=True)
class Tree:
    """A structure, and the kind of each of its leaves."""

    structure: Structure
    kinds: list[Kind]

    def join(self, tensors: Iterable[Tensor]) -> Any:
        return self.structure.join(map(from_tensor, tensors, self.kinds))


def flatten(value: Any) -> tuple[list[Tensor], Tree]:
    """As `split`, but with frit's tensors for the leaves. It is for use in a trace."""
    leaves, structure = split(value)
    kinds = [kind for leaf in leaves if (kind := kind_of(leaf)) is not None]
    return list(map(to_tensor, leaves)), Tree(structure, kinds)


def scope() -> contextlib.AbstractContextManager[None]:
    """Surrounds the user's code, and the flattening of its results, inside a nested trace."""
    values = _tracing.current()
    return contextlib.nullcontext() if values is None else values.nested()


@contextlib.contextmanager
def storing_views() -> Iterator[None]:
    """Surrounds an op with nested traces, which may write the tensors that they capture."""
    yield
    if (values := _tracing.current()) is not None:
        mirrors.store([mirror.copy for mirror in values.mirrors.by_memory.values()])
