"""`frit.compare` for PyTorch's functions and modules."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import frit
from frit.backend.capture import compile_graph
from frit.backend.diagnosis.causes import Search
from frit.backend.diagnosis.outcomes import Outcome, report_on
from frit.backend.diagnosis.reachable import Snapshot

# Inputs are moved by this share of themselves, enough to cross more kinks than f32's rounding does.
NUDGE = 1e-4
# A gradient whose error is more than this share of its norm is never put down to rounding.
MOST_KINK_ERROR = 0.02


def is_compiled(function: Callable[..., Any]) -> bool:
    is_module = isinstance(function, torch._dynamo.OptimizedModule)
    return is_module or hasattr(function, "_torchdynamo_orig_callable")


@functools.cache
def compiler() -> Any:
    """Its graphs count against no limit of the user's, in the versions of PyTorch that allow it."""
    can_isolate = "isolate_recompiles" in inspect.signature(torch.compile).parameters
    settings = {"isolate_recompiles": True} if can_isolate else {}
    return torch._dynamo.optimize(compile_graph, **settings)


@contextlib.contextmanager
def through_frit(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Past its limits Dynamo runs a function eagerly, and there would be nothing to look at."""
    if is_compiled(function):
        yield function
        return
    unlimited = dict.fromkeys(("recompile_limit", "accumulated_recompile_limit"), sys.maxsize)
    with torch._dynamo.config.patch(unlimited):
        yield compiler()(function)


def nudged(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32 or tensor.layout != torch.strided:
        return tensor
    noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0), device="cpu")
    moved = tensor.detach() * (1 + NUDGE * noise).to(tensor)
    return moved.requires_grad_(tensor.requires_grad)


def allowances_for_kinks(
    report: frit.Report, eager: Outcome, compiled: Outcome, nearby: Outcome
) -> dict[str, float]:
    """Rounding moves a few of a large network's activations across the kinks of its ReLUs, and then
    gradients jump. They may differ as much as eager's own do between inputs that are as close."""
    allowances = {}
    for row in report.rows:
        if row.mismatches and row.name in nearby.gradients:
            wanted = eager.gradients[row.name]
            error = (compiled.gradients[row.name] - wanted).norm()
            if error <= MOST_KINK_ERROR * wanted.norm():
                jump = float((nearby.gradients[row.name] - wanted).abs().max())
                allowances[row.name] = max(2 * jump, row.absolute_tolerance)
    return allowances


def compare(
    function: Callable[..., Any],
    /,
    *args: Any,
    atol: float | None = None,
    rtol: float | None = None,
    **kwargs: Any,
) -> frit.Report:
    """Compares a call through the backend, and its gradients, with PyTorch's eager mode.

    `function` may come from `torch.compile`; any other is compiled with the default options. The
    arguments, and the state that the function reaches, are left as they were.
    """
    with through_frit(function) as compiled_function:
        before = Snapshot({"args": args, "kwargs": kwargs, "self": function})
        run = functools.partial(Outcome, compiled_function, args, kwargs, before)
        with torch.compiler.set_stance("force_eager"):
            eager = run()
        compiled = run()
        report = report_on(eager, compiled, (atol, rtol))
        if eager.is_random:
            return report
        if atol is None and any(
            row.mismatches and row.name in eager.gradients for row in report.rows
        ):
            with torch.compiler.set_stance("force_eager"):
                moved = tree_map_only(torch.Tensor, nudged, (args, kwargs))
                nearby = Outcome(compiled_function, moved[0], moved[1], before)
            allowances = allowances_for_kinks(report, eager, compiled, nearby)
            report = report_on(eager, compiled, (atol, rtol), allowances)
        if report.ok:
            return report
        return report._with_cause_of(Search(run, compiled, (atol, rtol)).find_cause())
