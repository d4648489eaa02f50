"""Finds where a call through the backend parts from PyTorch's eager mode."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map

import frit
from frit import _core
from frit.backend import bridge
from frit.backend.mapping import lower, name_of
from frit.backend.nodes import is_item, is_operator, is_random, is_write
from frit.backend.region import Region

Values = dict[fx.Node, Any]
Tolerance = tuple[float | None, float | None]

NOT_FOUND = (
    "No compiled region differs from frit's eager, and no op in one differs from PyTorch's by more"
    " than rounding. Either rounding adds up, or the difference is outside the regions: in what"
    " Dynamo captured, say."
)


def find_cause(call: Callable[[], object], tolerance: Tolerance) -> frit.Report:
    """Makes the call, and checks each region as it is reached. Only the report's cause counts."""
    found: list[frit.Report] = []

    def check(function: _core.Function, body: Any, inputs: Sequence[Any]) -> None:
        if any(map(is_fault, found)):
            return
        try:
            found.extend(check_region(function, body.__self__, inputs, tolerance))
        except Exception as error:  # The report is worth more than its cause.
            stopped = f"The search stopped: {error}"
            found.append(report_of(frit.Report.Cause("whole_program", explanation=stopped)))

    with watching(check):
        call()
    nothing = report_of(frit.Report.Cause("whole_program", explanation=NOT_FOUND))
    return next(filter(is_fault, found), found[0] if found else nothing)


@contextlib.contextmanager
def watching(check: Callable[..., None]) -> Iterator[None]:
    thread = threading.get_ident()

    def watcher(*arguments: Any) -> None:
        if threading.get_ident() == thread:
            check(*arguments)

    bridge.WATCHERS.append(watcher)
    try:
        yield
    finally:
        bridge.WATCHERS.remove(watcher)


def is_fault(report: frit.Report) -> bool:
    return report.cause is not None and report.cause.kind != "rounding"


def report_of(cause: frit.Report.Cause) -> frit.Report:
    return frit.Report([], [], cause=cause)


def check_region(
    function: _core.Function, region: Region, inputs: Sequence[Any], tolerance: Tolerance
) -> Iterator[frit.Report]:
    """Sets compiled code against frit's eager, and then frit's eager against PyTorch's."""
    inputs = [given.detach() if isinstance(given, torch.Tensor) else given for given in inputs]
    report = function._compare(tuple(inputs), {}, *tolerance)
    if not report.ok:
        yield report
    if not is_fault(report) and not report.shared_error:
        tensors = [given.torch() if isinstance(given, frit.Tensor) else given for given in inputs]
        if cause := find_wrong_op(region, tensors, tolerance):
            yield report_of(cause)


def run_in_torch(
    region: Region, inputs: Sequence[Any], replaced: Mapping[fx.Node, torch.Tensor]
) -> Values:
    """The value of each node. Nothing is written: the value of a write is its source."""
    values = dict(zip(region.inputs, inputs, strict=True))
    region.share_sizes(values)
    for node in region.nodes:
        values[node] = values[node.args[1]] if is_write(node) else call_in_torch(node, values)
        if node in replaced:
            values[node] = torch.empty_like(values[node]).copy_(replaced[node])
    return values


def call_in_torch(
    node: fx.Node, values: Values, convert: Callable[[Any], Any] = lambda x: x
) -> Any:
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    return node.target(*tree_map(convert, args), **tree_map(convert, dict(kwargs)))


def call_in_frit(node: fx.Node, values: Values, device: torch.device) -> list[Any]:
    sources = node.all_input_nodes

    def body(*operands: Any) -> tuple[Any, ...]:
        results = lower(node, dict(zip(sources, operands, strict=True)).__getitem__)
        return tuple(results) if isinstance(results, list | tuple) else (results,)

    given = (values[source] for source in sources)
    wrapped = [frit.as_tensor(each) if isinstance(each, torch.Tensor) else each for each in given]
    return list(bridge.run_on(device, body, wrapped))


def find_wrong_op(
    region: Region, inputs: Sequence[Any], tolerance: Tolerance
) -> frit.Report.Cause | None:
    """The first op that differs on PyTorch's operands, if that reaches the region's results."""
    wanted = run_in_torch(region, inputs, {})
    ends = [*region.outputs, *filter(is_write, region.nodes)]
    results: Values = {}
    for node in region.nodes:
        maker, position = node.args if is_item(node) else (node, 0)
        if not isinstance(wanted[node], torch.Tensor) or not has_defined_values(maker):
            continue
        if maker not in results:
            results = {maker: call_in_frit(maker, wanted, region.device)}
        actual = results[maker][position].torch()
        row = _core.compare_values("", wanted[node], actual)
        if row.mismatches and differ(
            ends, wanted, run_in_torch(region, inputs, {node: actual}), tolerance
        ):
            return frit.Report.Cause(
                "op",
                op=name_of(maker.target),
                node=f"{maker.name} = {maker.target}({', '.join(map(str, maker.args))})",
                source=bridge.source_of(maker),
                explanation="frit's op differs from PyTorch's even when it is not compiled: element"
                f" {row.worst_index} is {row.worst_eager:.9g} in PyTorch, but"
                f" {row.worst_compiled:.9g} in frit.",
                from_f64=errors_from_f64(maker, position, wanted, (wanted[node], actual)),
            )
    return None


def has_defined_values(node: fx.Node) -> bool:
    is_op = is_operator(node) and not is_write(node)
    return is_op and not is_random(node) and "empty" not in name_of(node.target)


def differ(nodes: Sequence[fx.Node], wanted: Values, actual: Values, tolerance: Tolerance) -> bool:
    return any(_core.compare_values("", wanted[n], actual[n], *tolerance).mismatches for n in nodes)


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(widened(value.dtype))
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.promote_types(value, torch.float64)
    return value


def errors_from_f64(
    node: fx.Node, position: int, values: Values, sides: Sequence[torch.Tensor]
) -> frit.Report.Cause.Errors | None:
    if widened(sides[0].dtype) == sides[0].dtype:
        return None
    try:
        exact = call_in_torch(node, values, widened)
    except RuntimeError:  # PyTorch lacks some ops in f64.
        return None
    exact = widened(exact[position] if isinstance(exact, list | tuple) else exact)
    errors = (_core.compare_values("", exact, widened(side)).absolute_error for side in sides)
    return frit.Report.Cause.Errors(*errors)
