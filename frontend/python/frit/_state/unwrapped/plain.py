"""Runs the unwrapped function, past `max_variants` and for `compare`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from frit import _core
from frit._tensor import Tensor


class _ArrayWithMethods(np.ndarray[Any, Any]):
    """A real array, which also has the methods of frit's that a traced one has."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "mask":
            raise AttributeError(name)
        return getattr(_core.as_tensor(self.view(np.ndarray)), name)


def _map_leaves(convert: Callable[[Any], Any], tree: Any) -> Any:
    """A container none of whose leaves change is not copied, so that writes to it are kept."""
    if type(tree) is dict:
        items = _map_leaves(convert, values := list(tree.values()))
        return tree if items is values else dict(zip(tree, items, strict=True))
    if type(tree) is not list and not isinstance(tree, tuple):
        return convert(tree)
    items = [_map_leaves(convert, item) for item in tree]
    if all(new is old for new, old in zip(items, tree, strict=True)):
        return tree
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    needs_methods: bool,
) -> Any:
    if not needs_methods:
        return function(*args, **kwargs)

    def with_methods(leaf: Any) -> Any:
        return leaf.view(_ArrayWithMethods) if type(leaf) is np.ndarray else leaf

    def without(leaf: Any) -> Any:
        return leaf.view(np.ndarray) if type(leaf) is _ArrayWithMethods else leaf

    args, kwargs = _map_leaves(with_methods, (args, kwargs))
    return _map_leaves(without, function(*args, **kwargs))


def in_library(result: Any, library: str) -> Any:
    """Gives frit's tensors the library of the arguments, as a compiled call does."""

    def convert(leaf: Any) -> Any:
        if type(leaf) is not Tensor or (library == "numpy" and leaf.device != "cpu"):
            return leaf
        return leaf.numpy() if library == "numpy" else leaf.torch()

    return result if library == "frit" else _map_leaves(convert, result)
