"""Functions that say how they are differentiated. Otherwise, each is just called."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from frit import _core
from frit._errors import ArgumentError
from frit._tensor import Tensor
from frit._tracing import nesting
from frit._transforms.calls import Function, Transformed, check_callable, named_after
from frit._transforms.trees import Body, Tree


def _call_checkpoint(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not _core.is_differentiating():
        return function(*args, **kwargs)
    body = Body("checkpoint", lambda _: function(*args, **kwargs), keeps_numbers=True)
    with nesting.storing_views():
        results = _core.checkpoint(body)
    return body.values.as_argument(results)


def checkpoint(func: Function) -> Function:
    """Gives a function whose backward pass computes its inner values again, to save memory."""
    check_callable("checkpoint", func)
    return named_after(func, Transformed(_call_checkpoint, func))


class _Arguments:
    """Those of one call, of which the rule is given some as they are."""

    def __init__(self, function: Function, nondiff: Sequence[int], args: Any, kwargs: Any) -> None:
        if inspect.isfunction(function) or kwargs:
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise ArgumentError(
                    "a function with a custom derivative takes no keyword-only arguments"
                )
            args = bound.args
        self._args, positions = args, sorted(map(int, nondiff))
        self._own = [position for position in range(len(args)) if position not in positions]
        self.fixed = [args[position] for position in positions]
        self.tree = Tree(tuple(args[position] for position in self._own), keeps_numbers=True)

    def filled(self, tensors: Sequence[Tensor]) -> list[Any]:
        own = dict(zip(self._own, self.tree.as_argument(tensors), strict=True))
        return list((dict(enumerate(self._args)) | own).values())


def _leaves_or_nones(structure: nesting.Structure, value: Any, mismatch: str) -> list[Any]:
    """None stands for zeros in the whole of a subtree."""
    if value is None:
        return [None] * len(structure.paths(""))
    if (structure.node is None) != (nesting.kind_of(value) is not None):
        raise ArgumentError(mismatch)
    if structure.node is None:
        return [value]
    items = nesting.items_of(value)
    if items.keys() != {key for key, _ in structure.children}:
        raise ArgumentError(mismatch)
    found = (_leaves_or_nones(child, items[key], mismatch) for key, child in structure.children)
    return [leaf for leaves in found for leaf in leaves]


def _as_rule(call: Function, wanted: Function, mismatch: str) -> Function:
    """`call` gives a value like the tree that `wanted` gives, and may have None for zeros."""

    def rule(parameters: list[Tensor]) -> tuple[list[Tensor | None], list[Tensor]]:
        with nesting.scope():
            tree = wanted()
            leaves = tree.chosen(_leaves_or_nones(tree.structure, call(parameters), mismatch))
            return [None if leaf is None else nesting.to_tensor(leaf) for leaf in leaves], []

    return rule


class _Custom(Transformed):
    """Its arguments are the function, the positions that are not differentiated, and the rules."""

    @classmethod
    def of(cls, call: Function, function: Function, nondiff_argnums: Sequence[int]) -> Any:
        check_callable("a custom derivative", function)
        return named_after(function, cls(call, function, tuple(nondiff_argnums), []))

    def _define(self, *rules: Function) -> None:
        for rule in rules:
            check_callable("a custom derivative", rule)
        self.args[2][:] = rules


def _check_defined(rules: Sequence[Function], function: Function, method: str) -> None:
    if not rules:
        name = getattr(function, "__name__", "a function")
        raise ArgumentError(f"{name} is differentiated before {method} has given it a rule")


class CustomVjp(_Custom):
    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(residuals, cotangent)` a tuple.

        That has a cotangent, or None, for each argument. Those that are not differentiated have no
        entry, and come first among the arguments of `bwd`.
        """
        self._define(fwd, bwd)


def _call_custom_vjp(
    function: Function,
    nondiff: Sequence[int],
    rules: Sequence[Function],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if not _core.is_differentiating():
        return function(*args, **kwargs)
    _check_defined(rules, function, "defvjp")
    given = _Arguments(function, nondiff, args, kwargs)
    forward = Body("custom_vjp", lambda own: rules[0](*given.filled(own)), has_aux=True)

    def backward(parameters: list[Tensor]) -> Any:
        count = len(forward.aux.tensors)
        residuals = forward.aux.as_argument(parameters[:count])
        return rules[1](*given.fixed, residuals, forward.values.as_result(parameters[count:]))

    mismatch = "custom_vjp: bwd must return a tuple with an entry like each differentiated argument"
    rule = _as_rule(backward, lambda: given.tree, mismatch)
    results = _core.custom_vjp(forward, rule, given.tree.tensors)
    return forward.values.as_argument(results)


def custom_vjp(func: Any = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Gives a function whose backward pass you then define with its method `defvjp`.

    nondiff_argnums: the positions of arguments that may be any objects, and have no derivative.
    """
    if func is None:
        return functools.partial(custom_vjp, nondiff_argnums=nondiff_argnums)
    return CustomVjp.of(_call_custom_vjp, func, nondiff_argnums)


class CustomJvp(_Custom):
    def defjvp(self, jvp: Function) -> Function:
        """`jvp(primals, tangents)` gives `(result, tangent)`, and is linear in the tangents.

        The arguments that are not differentiated come first.
        """
        self._define(jvp)
        return jvp


def _call_custom_jvp(
    function: Function,
    nondiff: Sequence[int],
    rules: Sequence[Function],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if not _core.is_differentiating():
        return function(*args, **kwargs)
    _check_defined(rules, function, "defjvp")
    given = _Arguments(function, nondiff, args, kwargs)
    tree, count = given.tree, len(given.tree.tensors)
    body = Body("custom_jvp", lambda own: function(*given.filled(own)))
    mismatch = "custom_jvp: the rule must return a pair: the result, and a tangent like it"

    def tangent(parameters: list[Tensor]) -> Any:
        own = map(nesting.from_tensor, parameters[count:], tree.kinds)
        tangents = tree.holding(own, [0.0] * len(tree.leaves))
        pair = rules[0](*given.fixed, tree.as_argument(parameters[:count]), tangents)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError(mismatch)
        return pair[1]

    results = _core.custom_jvp(body, _as_rule(tangent, lambda: body.values, mismatch), tree.tensors)
    return body.values.as_argument(results)


def custom_jvp(func: Any = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Gives a function whose derivative you then define with its method `defjvp`.

    nondiff_argnums: as for `custom_vjp`.
    """
    if func is None:
        return functools.partial(custom_jvp, nondiff_argnums=nondiff_argnums)
    return CustomJvp.of(_call_custom_jvp, func, nondiff_argnums)
