"""What one call of a PyTorch function did, and how two calls differ."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

import frit
from frit import _core
from frit.backend import bridge
from frit.backend.diagnosis.reachable import Snapshot, differ, elements_of, leaves_in

Tolerance = tuple[float | None, float | None]


class Outcome:
    """What a call on copies of the arguments returned, wrote and raised, and its gradients.

    The snapshot is of all else that the call reaches, which is then put back.
    """

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, before: Snapshot
    ) -> None:
        self.error: Exception | None = None
        self.backward_error: Exception | None = None
        self.results: dict[str, Any] = {}
        self.gradients: dict[str, torch.Tensor] = {}
        self.before = before
        given = copy_arguments({"args": args, "kwargs": kwargs})
        roots = {**given, "self": function}
        try:
            self.run(lambda: function(*given["args"], **given["kwargs"]), leaves_in(roots))
            self.is_random = not torch.equal(before.random_state, torch.get_rng_state())
            after = leaves_in(roots)
            self.changes = {
                name: kept(after.get(name))
                for name in before.leaves | after
                if not is_same(before.value_of(name), after.get(name))
            }
        finally:
            before.restore()

    def run(self, call: Callable[[], Any], inputs: dict[str, Any]) -> None:
        sources = differentiable(inputs)
        # A backward pass would use up the graph behind such a tensor, which is the caller's.
        has_history = any(
            name.startswith("state") and not tensor.is_leaf for name, tensor in sources.items()
        )
        try:
            flat = tree_flatten_with_path(call())[0]
        except Exception as error:
            self.error = error
            return
        results = {"result" + keystr(path): leaf for path, leaf in flat}
        self.results = {name: kept(leaf) for name, leaf in results.items()}
        try:
            self.gradients = {} if has_history else gradients_of(differentiable(results), sources)
        except Exception as error:
            self.backward_error = error

    def final_value(self, name: str) -> Any:
        return self.changes[name] if name in self.changes else self.before.value_of(name)


def kept(value: Any) -> Any:
    """A copy, where putting the state back could change the original."""
    elements = elements_of(value)
    return value if elements is None else elements.clone()


def is_same(before: Any, after: Any) -> bool:
    if isinstance(before, torch.Tensor) and (elements := elements_of(after)) is not None:
        return not differ(before, elements)
    if isinstance(before, torch.Tensor | np.ndarray) or isinstance(
        after, torch.Tensor | np.ndarray
    ):
        return before is after or (type(before) is type(after) and elements_of(before) is None)
    return before is after or (type(before) is type(after) and bool(before == after))


def copy_arguments(arguments: Any) -> Any:
    """Keeps strides, which tensors share memory, and which of them autograd lets be written."""
    memo: dict[int, Any] = {}
    copies: dict[int, torch.Tensor] = {}

    def copy_tensor(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in copies:
            copied = copy.deepcopy(tensor.detach(), memo).requires_grad_(tensor.requires_grad)
            if tensor.requires_grad and not tensor.is_leaf:
                copied = copied.clone()
            elif tensor.requires_grad and tensor.grad is not None:
                copied.grad = tensor.grad.clone()
            copies[id(tensor)] = copied
        return copies[id(tensor)]

    return tree_map_only(torch.Tensor, copy_tensor, arguments)


def differentiable(leaves: dict[str, Any]) -> dict[str, torch.Tensor]:
    """The tensors that require a gradient, each under its first name."""
    found: dict[int, tuple[str, torch.Tensor]] = {}
    for name, leaf in leaves.items():
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad:
            found.setdefault(id(leaf), (name, leaf))
    return dict(found.values())


def gradients_of(
    results: dict[str, torch.Tensor], sources: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """The gradients of a randomly weighted sum, since a plain sum has none through a softmax."""
    if not (results and sources and torch.is_grad_enabled()):
        return {}
    weights = [weights_for(result, seed) for seed, result in enumerate(results.values())]
    # The search for a cause follows the regions that run on this thread.
    with torch.autograd.set_multithreading_enabled(False):
        found = torch.autograd.grad(
            [*results.values()], [*sources.values()], weights, materialize_grads=True
        )
    return {f"grad of {name}": each.to_dense() for name, each in zip(sources, found, strict=True)}


def weights_for(result: torch.Tensor, seed: int) -> torch.Tensor:
    """Random weights of norm about 1, so that gradients have the scale that tolerances assume."""
    generator = torch.Generator().manual_seed(seed)
    dtype = torch.complex64 if result.is_complex() else torch.float32
    drawn = torch.randn(result.shape, generator=generator, dtype=dtype, device="cpu")
    return (drawn / math.sqrt(max(result.numel(), 1))).to(result)


def report_on(
    eager: Outcome,
    compiled: Outcome,
    tolerance: Tolerance,
    allowances: Mapping[str, float] | None = None,
) -> frit.Report:
    """`allowances` are the absolute tolerances of some rows, by name."""
    if eager.error and compiled.error:
        return frit.Report([], [], str(eager.error))
    if error := eager.error or compiled.error:
        side = "eager" if eager.error else "compiled"
        return frit.Report([], [f"only the {side} call raised: {error}"])
    if eager.results.keys() != compiled.results.keys():
        return frit.Report([], [f"eager gave {[*eager.results]}, compiled {[*compiled.results]}"])

    problems = []
    if eager.is_random:
        problems.append("the function draws random numbers, and frit's stream is not PyTorch's")
    if compiled.backward_error and not eager.backward_error:
        problems.append(f"only the compiled backward pass raised: {compiled.backward_error}")
    elif not eager.backward_error and eager.gradients.keys() != compiled.gradients.keys():
        problems.append(f"only the {'eager' if eager.gradients else 'compiled'} call has gradients")

    pairs = {name: (leaf, compiled.results[name]) for name, leaf in eager.results.items()}
    for name in sorted(eager.changes | compiled.changes):
        pairs[name] = eager.final_value(name), compiled.final_value(name)
    for name in filter(compiled.gradients.__contains__, eager.gradients):
        pairs[name] = eager.gradients[name], compiled.gradients[name]

    rows = []
    for name, pair in pairs.items():
        wanted, got = map(as_comparable, pair)
        if describe(wanted) != describe(got):
            problems.append(f"{name} is {describe(wanted)} in eager, but {describe(got)} compiled")
        elif isinstance(wanted, torch.Tensor):
            precision = precision_of(eager) if name in eager.gradients else None
            atol = (allowances or {}).get(name, tolerance[0])
            rows.append(_core.compare_values(name, wanted, got, atol, tolerance[1], precision))
    return frit.Report(rows, problems)


def precision_of(outcome: Outcome) -> int | None:
    """The coarsest dtype of the results. Under autocast, gradients have passed through that."""
    tensors = filter(torch.is_tensor, outcome.results.values())
    dtypes = [each.dtype for each in tensors if each.is_floating_point()]
    known = filter(bridge.DTYPES.__contains__, dtypes)
    coarsest = max(known, key=lambda dtype: torch.finfo(dtype).eps, default=None)
    return None if coarsest is None else bridge.DTYPES[coarsest].value


def as_comparable(value: Any) -> Any:
    if isinstance(value, int) and abs(value) >= 1 << 63:
        return str(value)
    if isinstance(value, int | float | complex | np.number | np.bool_):
        return torch.tensor(value)
    return value.detach().to_dense().cpu() if isinstance(value, torch.Tensor) else value


def describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}"
    return repr(value) if value is None or isinstance(value, str) else f"a {type(value).__name__}"
