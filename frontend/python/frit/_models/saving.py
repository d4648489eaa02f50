"""How a saved function names the leaves of its arguments, and nests its results."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from frit import _core
from frit._creation import Path
from frit._dtypes import as_dtype, is_dtype
from frit._errors import ArgumentError
from frit._tensor import Tensor
from frit._tracing import trees

# A name, a kind, and the items or the leaf.
Tree = tuple[str, str, Any]


def items_of(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and items of a container."""
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, slice):
        return [("start", value.start), ("stop", value.stop), ("step", value.step)]
    if dataclasses.is_dataclass(type(value)):
        return [(name, getattr(value, name)) for name in trees.field_names(value)]
    return None


def leaves_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Under names such as "cache.0.keys". An empty container is a leaf."""
    if items := items_of(value):
        for key, item in items:
            yield from leaves_of(f"{name}.{key}", item)
    else:
        yield name, value


def as_text(value: Any) -> str | None:
    """What stands in a file for a constant that is neither a number nor None, if anything can."""
    if type(value) is str:
        return value
    if items_of(value) == []:
        return "()"
    if is_dtype(value):
        return as_dtype(value).name
    return repr(value) if trees.is_plain(value) else None


def named_arguments(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """In the order of the parameters. Those in `*args` are args0, args1 and so on."""
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return {f"arg{position}": value for position, value in enumerate(args)} | dict(kwargs)
    pairs: list[tuple[str, Any]] = []
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            pairs += [(f"{name}{position}", item) for position, item in enumerate(value)]
        else:
            pairs += value.items() if kind is inspect.Parameter.VAR_KEYWORD else [(name, value)]
    if len(dict(pairs)) < len(pairs):
        raise ArgumentError("save: each argument needs a name of its own")
    return dict(pairs)


def _is_stored(leaf: object) -> bool:
    return leaf is None or type(leaf) in (Tensor, int, bool, str)


def tree_of(name: str, value: Any) -> Tree:
    if _is_stored(value):
        return name, "leaf", value
    items = items_of(value)
    if items is None or isinstance(value, slice):
        raise ArgumentError(f"save: a file cannot return a {type(value).__name__}")
    if isinstance(value, tuple | list):
        fields = [tree_of(key if isinstance(key, str) else "", item) for key, item in items]
        return name, "tuple" if isinstance(value, tuple) else "list", fields
    if not all(type(key) is str for key, _ in items):
        raise ArgumentError("save: a file cannot return a dict whose keys are not strings")
    return name, "dict", [tree_of(key, item) for key, item in items]


def save(
    saver: _core.Saver,
    path: Path,
    arguments: Mapping[str, Any],
    results: Any,
    weights: dict[str, Tensor] | None = None,
    isolated_writes: bool = False,
    sources: bool = False,
    guard_sources: Sequence[str] = (),
) -> None:
    """Takes the outlines of `Function._outline`. Other objects, such as `self`, are no inputs."""
    inputs = []
    for parameter, value in arguments.items():
        for name, leaf in leaves_of(parameter, value):
            if _is_stored(leaf):
                inputs.append((name, leaf))
            elif (text := as_text(leaf)) is not None:
                inputs.append((name, text))
    returns = tree_of("", results)
    saver.save(
        os.fspath(path), inputs, returns, weights or {}, isolated_writes, sources, guard_sources
    )
