"""Reverse and forward mode, and the Jacobians that are made of them."""

from collections.abc import Sequence
from typing import Any

from frit import _core
from frit._compile import Compiled
from frit._errors import ArgumentError, UnsupportedError
from frit._state.unwrapped import plain
from frit._tensor import Tensor
from frit._tracing import nesting
from frit._tracing.nesting import Kind
from frit._tracing.symbolic import Size
from frit._transforms.calls import Function, call_compiled, check_callable, in_trace, transformed
from frit._transforms.trees import Body, Tree, in_kind

Argnums = int | Sequence[int]
Args = Sequence[Any]
Kwargs = dict[str, Any]


def _positions(name: str, argnums: Any, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not given or not all(isinstance(each, int | Size) for each in given):
        raise ArgumentError(f"{name}: argnums must be an int or a tuple of them, got {argnums!r}")
    positions = list(map(int, given))
    if not all(-count <= each < count for each in positions):
        raise ArgumentError(
            f"{name}: argnums is {argnums}, but there are {count} positional arguments"
        )
    if len({each % count for each in positions}) < len(positions):
        raise ArgumentError(f"{name}: argnums names an argument twice: {argnums}")
    return positions


def _partial(
    name: str, function: Function, argnums: Argnums, has_aux: bool, args: Args, kwargs: Kwargs
) -> tuple[Tree, Body]:
    """The arguments that are differentiated, and the function of their tensors alone."""
    positions = _positions(name, argnums, len(args))
    are_several = isinstance(argnums, tuple | list)
    chosen = tuple(args[position] for position in positions)
    primals = Tree(chosen if are_several else chosen[0])

    def call(parameters: list[Tensor]) -> Any:
        given, replaced = primals.as_argument(parameters), list(args)
        for position, value in zip(positions, given if are_several else [given], strict=True):
            replaced[position] = value
        return function(*replaced, **kwargs)

    return primals, Body(name, call, has_aux=has_aux)


def _of_all(name: str, function: Function, primals: Args, has_aux: bool) -> tuple[Tree, Body]:
    return _partial(name, function, tuple(range(len(primals))), has_aux, primals, {})


# Gradients.


def _value_and_grad(
    function: Function, argnums: Argnums, has_aux: bool, args: Args, kwargs: Kwargs
) -> tuple[Any, Any]:
    primals, body = _partial("grad", function, argnums, has_aux, args, kwargs)
    with nesting.storing_views():
        values, aux, gradients = _core.grad(body, primals.tensors)
    library = max(primals.library(), body.values.library())
    value = body.with_aux(aux, body.values.as_result(values, library))
    return value, primals.as_result(gradients, library)


def _grad_and_value(*arguments: Any) -> Any:
    return _value_and_grad(*arguments)[::-1]


def _grad(function: Function, argnums: Argnums, has_aux: bool, args: Args, kwargs: Kwargs) -> Any:
    value, gradient = _value_and_grad(function, argnums, has_aux, args, kwargs)
    return (gradient, value[1]) if has_aux else gradient


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Gives the gradient of a function that returns one real number, as a function.

    argnums: the position of the argument to differentiate, or a tuple of several.
    has_aux: `func` returns `(result, aux)`, and the new function `(gradient, aux)`.
    """
    return transformed("grad", _grad, func, argnums, bool(has_aux))


def value_and_grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the function gives `(value, gradient)`. With aux, `value` is a pair."""
    return transformed("value_and_grad", _value_and_grad, func, argnums, bool(has_aux))


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `value_and_grad`, in PyTorch's order."""
    return transformed("grad_and_value", _grad_and_value, func, argnums, bool(has_aux))


# Products with the Jacobian.


class Pullback:
    """Takes a cotangent for the function's result, and gives one for each of its arguments."""

    def __init__(self, backward: _core.Pullback, primals: Tree, values: Tree) -> None:
        self._backward, self._primals, self._values = backward, primals, values

    def __call__(
        self, cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        mismatch = "vjp: the cotangents must be in the same containers as the function's result"
        gradients = self._backward(self._values.tensors_of(cotangents, mismatch))
        if _core.is_tracing():
            return self._primals.as_result(gradients)
        return self._primals.holding(map(_in_library, gradients, self._primals.kinds))


def _in_library(tensor: Tensor, kind: Kind) -> Any:
    if kind is Kind.FRIT:
        return tensor
    real = plain.in_library(tensor, "torch" if kind is Kind.TORCH else "numpy")
    return real[()] if kind <= Kind.NUMPY_SCALAR else real


def _vjp(function: Function, primals: Args, has_aux: bool) -> Any:
    tree, body = _of_all("vjp", function, primals, has_aux)
    with nesting.storing_views():
        values, aux, backward = _core.vjp(body, tree.tensors)
    pullback = Pullback(backward, tree, body.values)
    return body.with_aux(aux, body.values.as_result(values, tree.library()), pullback)


def _vjp_outside_a_trace(function: Function, primals: Args, has_aux: bool) -> Any:
    """The pullback outlives the trace, so it takes the real values of the tensors that it saved.

    Its graph must have no symbols, and so this compiles anew each time.
    """
    pullbacks: list[Pullback] = []

    def run(function: Function, primals: Args) -> Any:
        result, pullback, *aux = _vjp(function, primals, has_aux)
        pullbacks.append(pullback)
        return result, aux, pullback._backward.saved

    result, aux, saved = call_compiled(Compiled(run), function, primals)
    pullbacks[-1]._backward.saved = list(map(_core.as_tensor, saved))
    return result, pullbacks[-1], *aux


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """Gives `(func(*primals), pullback)`, and then the aux if there is any.

    `pullback(cotangent)` gives a tuple with the gradient of each primal.
    """
    check_callable("vjp", func)
    return (_vjp if _core.is_tracing() else _vjp_outside_a_trace)(func, primals, bool(has_aux))


def _jvp(function: Function, primals: Args, tangents: Args, has_aux: bool) -> Any:
    tree, body = _of_all("jvp", function, primals, has_aux)
    given = tree.tensors_of(
        tangents, "jvp: the tangents must be in the same containers as the primals"
    )
    with nesting.storing_views():
        values, aux, pushed = _core.jvp(body, tree.tensors, given)
    return body.with_aux(
        aux, *(body.values.as_result(each, tree.library()) for each in (values, pushed))
    )


def jvp(
    func: Function, primals: Args, tangents: Args, *, strict: bool = False, has_aux: bool = False
) -> Any:
    """Gives `func(*primals)` and its derivative along the tangents, and then any aux."""
    check_callable("jvp", func)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError(
            "jvp: primals and tangents must be tuples, with an item for each argument"
        )
    if strict:
        raise UnsupportedError("jvp: strict is not supported; an independent result gets zeros")
    return in_trace(_jvp, func, tuple(primals), tuple(tangents), bool(has_aux))


# Jacobians.


def _jacobian(
    function: Function,
    name: str,
    argnums: Argnums,
    has_aux: bool,
    chunk_size: int | None,
    args: Args,
    kwargs: Kwargs,
) -> Any:
    primals, body = _partial(name, function, argnums, has_aux, args, kwargs)
    chunk_size = None if chunk_size is None else int(chunk_size)
    with nesting.storing_views():
        _, aux, blocks = _core.jacobian(body, primals.tensors, name == "jacrev", chunk_size)
    remaining = iter(blocks)
    rows = [
        primals.holding([in_kind(next(remaining), max(kind, own)) for own in primals.kinds])
        for kind in body.values.kinds
    ]
    return body.with_aux(aux, body.values.holding(rows))


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """Gives the Jacobian as a function, by reverse mode, which suits few results.

    Each block has the shape of a result, followed by that of an argument.
    chunk_size: computes this many rows at a time, which needs less memory.
    """
    return transformed("jacrev", _jacobian, func, "jacrev", argnums, bool(has_aux), chunk_size)


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """The same by forward mode, which suits few arguments. Its columns share their random draws."""
    if randomness not in ("error", "same"):
        raise UnsupportedError(f"jacfwd: randomness must be 'error' or 'same', got {randomness!r}")
    return transformed("jacfwd", _jacobian, func, "jacfwd", argnums, bool(has_aux), None)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """Gives the second derivatives as a function."""
    return jacfwd(jacrev(func, argnums), argnums)
