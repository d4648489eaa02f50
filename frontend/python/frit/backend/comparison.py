"""`frit.compare` for PyTorch's functions and modules."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

import frit
from frit import _core
from frit.backend.capture import compile_graph
from frit.backend.causes import find_cause


class Outcome:
    """What one call on copies of the arguments returned, wrote and raised."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        given = copy_arguments({"args": args, "kwargs": kwargs})
        state = function.state_dict() if isinstance(function, torch.nn.Module) else {}
        before = {name: tensor.clone() for name, tensor in tensors_in(state, "state").items()}
        self.error: Exception | None = None
        self.leaves: dict[str, Any] = {}
        seed = torch.get_rng_state()
        try:
            self.leaves = leaves_of(function(*given["args"], **given["kwargs"]), "result")
        except Exception as error:
            self.error = error
        self.is_random = not torch.equal(seed, torch.get_rng_state())
        torch.set_rng_state(seed)

        self.inputs = tensors_in(given["args"], "args") | tensors_in(given["kwargs"], "kwargs")
        originals = tensors_in(args, "args") | tensors_in(kwargs, "kwargs")
        self.written = {name for name in originals if differ(self.inputs[name], originals[name])}
        for name, tensor in tensors_in(state, "state").items():
            self.inputs[name] = before[name]
            if differ(tensor, before[name]):
                self.written.add(name)
                self.inputs[name] = tensor.clone()
                tensor.copy_(before[name])


def leaves_of(tree: Any, root: str) -> dict[str, Any]:
    return {root + keystr(path): leaf for path, leaf in tree_flatten_with_path(tree)[0]}


def tensors_in(tree: Any, root: str) -> dict[str, torch.Tensor]:
    leaves = leaves_of(tree, root).items()
    return {name: leaf for name, leaf in leaves if isinstance(leaf, torch.Tensor)}


def differ(left: torch.Tensor, right: torch.Tensor) -> bool:
    return left.shape != right.shape or not torch.allclose(left, right, 0, 0, equal_nan=True)


def copy_arguments(arguments: Any) -> Any:
    """Keeps strides, and which tensors share memory."""
    copied: dict[int, Any] = {}

    def copy_tensor(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in copied:
            copied[id(tensor)] = copy.deepcopy(tensor.detach(), copied)
        return copied[id(tensor)].requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, copy_tensor, arguments)


def is_compiled(function: Callable[..., Any]) -> bool:
    is_module = isinstance(function, torch._dynamo.OptimizedModule)
    return is_module or hasattr(function, "_torchdynamo_orig_callable")


def through_frit(function: Callable[..., Any]) -> Callable[..., Any]:
    return function if is_compiled(function) else torch.compile(function, backend=compile_graph)


def compare(
    function: Callable[..., Any],
    /,
    *args: Any,
    atol: float | None = None,
    rtol: float | None = None,
    **kwargs: Any,
) -> frit.Report:
    """Compares a call through the backend with PyTorch's eager mode.

    `function` may come from `torch.compile`; any other is compiled with the default options. The
    arguments, and a module's parameters and buffers, are left as they were.
    """
    function = through_frit(function)
    with torch.compiler.set_stance("force_eager"):
        eager = Outcome(function, args, kwargs)
    report = report_on(eager, Outcome(function, args, kwargs), atol, rtol)
    if report.ok or eager.is_random:
        return report
    return report._with_cause_of(find_cause(lambda: Outcome(function, args, kwargs), (atol, rtol)))


def report_on(
    eager: Outcome, compiled: Outcome, atol: float | None, rtol: float | None
) -> frit.Report:
    if eager.error and compiled.error:
        return frit.Report([], [], str(eager.error))
    if error := eager.error or compiled.error:
        side = "eager" if eager.error else "compiled"
        return frit.Report([], [f"only the {side} call raised: {error}"])

    problems = []
    if eager.is_random:
        problems.append("the function draws random numbers, and frit's stream is not PyTorch's")
    if eager.leaves.keys() != compiled.leaves.keys():
        return frit.Report([], [f"eager gave {[*eager.leaves]}, compiled {[*compiled.leaves]}"])
    pairs = {name: (leaf, compiled.leaves[name]) for name, leaf in eager.leaves.items()}
    for name in sorted(eager.written | compiled.written):
        pairs[name] = eager.inputs[name], compiled.inputs[name]

    rows = []
    for name, pair in pairs.items():
        wanted, got = (torch.tensor(x) if isinstance(x, int | float | complex) else x for x in pair)
        if describe(wanted) != describe(got):
            problems.append(f"{name} is {describe(wanted)} in eager, but {describe(got)} compiled")
        elif isinstance(wanted, torch.Tensor):
            rows.append(_core.compare_values(name, wanted.cpu(), got.cpu(), atol, rtol))
    return frit.Report(rows, problems)


def describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}"
    return repr(value) if value is None or isinstance(value, str) else f"a {type(value).__name__}"
