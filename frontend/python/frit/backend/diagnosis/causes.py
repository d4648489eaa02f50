"""Finds where a call through the backend first differs from PyTorch's eager mode.

One run with every region in PyTorch collects the suspects: the regions whose compiled code differs
from frit's eager, and the ops that differ from PyTorch's on the same operands. A suspect is blamed
only if the outcome changes when frit runs it and nothing else.
"""

import dataclasses
import enum
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map

import frit
from frit import _core
from frit.backend import bridge
from frit.backend.aten.fallback import Values, call_in_frit, call_in_pytorch
from frit.backend.aten.mapping import name_of
from frit.backend.aten.nodes import is_operator, is_random, is_view, is_write, value_of
from frit.backend.aten.support import used_results
from frit.backend.diagnosis.outcomes import Outcome, Tolerance, report_on
from frit.backend.regions.launcher import INTERCEPTOR, Launcher

Cause = frit.Report.Cause

# The search tries no more suspects after this long.
MOST_SECONDS = 120

# PyTorch does not say which of several equal elements these choose. Each gives values and indices.
FREE_TIES = {"topk", "sort", "kthvalue", "median", "nanmedian", "mode", "max", "min"}

IN_CAPTURE = (
    "The call differs just as much when PyTorch runs each of frit's regions. So the difference is"
    " in what Dynamo captured, or in how PyTorch decomposed it."
)
NOT_FOUND = (
    "No compiled region differs from frit's eager, and no op in one differs from PyTorch's, in a"
    " way that reaches the results by itself. Most likely, rounding adds up."
)


class Rank(enum.IntEnum):
    """The order in which suspects are tried."""

    FAULT = enum.auto()
    TIE = enum.auto()
    ROUNDING = enum.auto()


@dataclasses.dataclass
class Suspect:
    rank: Rank
    # Only its cause counts, and the graph that it can save.
    report: frit.Report


class Search:
    def __init__(self, run: Callable[[], Outcome], compiled: Outcome, tolerance: Tolerance) -> None:
        self.run, self.compiled, self.tolerance = run, compiled, tolerance
        self.suspects: dict[Launcher | fx.Node, Suspect] = {}
        self.deadline = time.monotonic() + MOST_SECONDS
        self.why_stopped = ""

    def find_cause(self) -> frit.Report:
        """Only the cause of the report counts."""
        with bridge.setting(INTERCEPTOR, self.inspect_region):
            in_pytorch = self.run()
        if report_on(in_pytorch, self.compiled, self.tolerance).ok:
            return report_of(Cause("whole_program", explanation=IN_CAPTURE))
        for part, suspect in sorted(self.suspects.items(), key=lambda entry: entry[1].rank):
            if not report_on(in_pytorch, self.run_with_only(part), self.tolerance).ok:
                return suspect.report
            if not self.has_time():
                break
        stopped = self.why_stopped and f"The search stopped: {self.why_stopped}"
        return report_of(Cause("whole_program", explanation=stopped or NOT_FOUND))

    def has_time(self) -> bool:
        if time.monotonic() > self.deadline:
            self.why_stopped = f"it has had its {MOST_SECONDS} seconds."
        return time.monotonic() <= self.deadline

    def run_with_only(self, part: Launcher | fx.Node) -> Outcome:
        """frit runs one region or one op, and PyTorch the rest."""

        def call(node: fx.Node, values: Values) -> Any:
            wanted = call_in_pytorch(node, values)
            if node is part:
                for theirs, ours in paired(node, wanted, call_in_frit(node, values)).values():
                    theirs.copy_(ours)  # PyTorch's strides stay, because views may follow.
            return wanted

        def intercept(launcher: Launcher, inputs: Sequence[Any]) -> Any:
            if launcher is part:
                return launcher.run(inputs)
            return launcher.region.run_in_pytorch(inputs, call)

        with bridge.setting(INTERCEPTOR, intercept):
            return self.run()

    def inspect_region(self, launcher: Launcher, inputs: Sequence[Any]) -> Any:
        if launcher not in self.suspects and not launcher.failures and self.has_time():
            given = (each.detach() if torch.is_tensor(each) else each for each in inputs)
            try:
                report = launcher.function._compare(tuple(given), {}, *self.tolerance)
            except Exception as error:  # The report is worth more than its cause.
                self.why_stopped = str(error)
            else:
                self.add_region(launcher, inputs, report)
        return launcher.region.run_in_pytorch(inputs, self.inspect_op)

    def add_region(self, launcher: Launcher, inputs: Sequence[Any], report: frit.Report) -> None:
        if (cause := report.cause) is None:
            return
        if cause.kind == "stale_weight":
            name = self.name_of_weight(inputs[int(cause.node.removeprefix("arg"))].torch())
            text = cause.explanation.replace(f"'{cause.node}'", name)
            text = text.replace("reset()", "torch.compiler.reset()")
            report = report_of(Cause(cause.kind, node=name, explanation=text))
        rank = Rank.ROUNDING if cause.kind == "rounding" else Rank.FAULT
        self.suspects[launcher] = Suspect(rank, report)

    def name_of_weight(self, weight: torch.Tensor) -> str:
        for name, leaf in self.compiled.before.leaves.items():
            if torch.is_tensor(leaf) and leaf.data_ptr() == weight.data_ptr():
                return name.removeprefix("state[").removesuffix("]")
        return f"of shape {list(weight.shape)}"

    def inspect_op(self, node: fx.Node, values: Values) -> Any:
        wanted = call_in_pytorch(node, values)
        if node not in self.suspects and has_defined_values(node) and self.has_time():
            try:
                suspect = suspect_op(node, values, wanted)
            except frit.Error as error:
                text = f"frit's op raises, and PyTorch's does not: {error}"
                suspect = Suspect(Rank.FAULT, report_of(cause_at(node, "op", text)))
            if suspect is not None:
                self.suspects[node] = suspect
        return wanted


def report_of(cause: Cause) -> frit.Report:
    return frit.Report([], [], cause=cause)


def has_defined_values(node: fx.Node) -> bool:
    is_op = is_operator(node) and not is_write(node) and not is_view(node)
    return is_op and not is_random(node) and "empty" not in name_of(node.target)


def paired(node: fx.Node, wanted: Any, actual: Any) -> dict[int, tuple[Any, Any]]:
    """The two sides of each result that the graph reads, by its position."""
    if isinstance(value_of(node), torch.Tensor):
        return {0: (wanted, actual)}
    positions = (at for at in sorted(used_results(node)) if wanted[at] is not None)
    return {at: (wanted[at], actual[at]) for at in positions}


def cause_at(node: fx.Node, kind: str, explanation: str, from_f64: Any = None) -> Cause:
    text = f"{node.name} = {node.target}({', '.join(map(str, node.args))})"
    return Cause(kind, name_of(node.target), text, bridge.source_of(node), explanation, from_f64)


def suspect_op(node: fx.Node, values: Values, wanted: Any) -> Suspect | None:
    actual = call_in_frit(node, values)
    for position, sides in paired(node, wanted, actual).items():
        row = _core.compare_values("", *sides)
        if not row.mismatches:
            continue
        difference = (
            f"element {row.worst_index} is {row.worst_eager:.9g} in PyTorch, but"
            f" {row.worst_compiled:.9g} in frit."
        )
        has_ties = position == 1 and name_of(node.target).partition(".")[0] in FREE_TIES
        if has_ties and not differ_at_all(wanted[0], actual[0]):
            text = (
                "It has a tie among equal elements, which frit and PyTorch break differently."
                f" Neither is wrong, but the choice reaches the results. In its indices,"
                f" {difference}"
            )
            return Suspect(Rank.TIE, report_of(cause_at(node, "tie", text)))
        text = f"frit's op differs from PyTorch's even when it is not compiled: {difference}"
        errors = errors_from_f64(node, position, values, sides)
        return Suspect(Rank.FAULT, report_of(cause_at(node, "op", text, errors)))
    return None


def differ_at_all(wanted: torch.Tensor, actual: torch.Tensor) -> bool:
    return _core.compare_values("", wanted, actual, 0, 0).mismatches > 0


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(widened(value.dtype))
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.promote_types(value, torch.float64)
    return value


def errors_from_f64(
    node: fx.Node, position: int, values: Values, sides: Sequence[torch.Tensor]
) -> Cause.Errors | None:
    if widened(sides[0].dtype) == sides[0].dtype:
        return None
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    try:
        exact = node.target(*tree_map(widened, args), **tree_map(widened, dict(kwargs)))
    except RuntimeError:  # PyTorch lacks some ops in f64.
        return None
    exact = widened(exact[position] if isinstance(exact, list | tuple) else exact)
    errors = (_core.compare_values("", exact, widened(side)).absolute_error for side in sides)
    return Cause.Errors(*errors)
