"""Runs PyTorch's operator samples (OpInfo) through the backend, with the fallback off.

Each operator ends as one of:
  right       every sample gave eager's values, writes, strides and errors; or, where eager's own
              rounding errors exceed the tolerance, the values that eager gives in f64
  refused     frit said that it cannot run some sample, and got the others right
  wrong       frit gave another answer, or an error where eager gave none
  uncaptured  PyTorch itself cannot capture any sample, or changes its answer in capturing
"""

import argparse
import collections
import contextlib
import copy
import dataclasses
import functools
import gc
import itertools
import logging
import random
import sys
import warnings

import torch
from checks import layout
from free_factors import comparable
from torch.testing._internal import common_methods_invocations as op_info
from torch.utils._pytree import tree_leaves

from frit.backend import compile_graph

VERDICTS = ("uncaptured", "right", "refused", "wrong")  # An operator gets the last that applies.
MODES = ("static", "dynamic")
CASES_IN_A_GRAPH = 12
DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
# Which of several equal elements these choose is unspecified. Their axis is this argument.
FREE_TIES = {"topk": 1, "kthvalue": 1, "median": 0, "nanmedian": 0, "mode": 0}
# Relative to an element plus the result's mean magnitude, by the real dtype.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float32: 2e-5, torch.float64: 1e-9}


@dataclasses.dataclass
class Run:
    """The results of a call on a copy of a sample, with that copy, or else the error."""

    leaves: list = dataclasses.field(default_factory=list)
    error: Exception | None = None


@dataclasses.dataclass
class Case:
    """One sample, and what eager makes of it."""

    dtype: str
    sample: object
    expected: Run
    has_values: bool
    function: object

    @functools.cached_property
    def exact(self):
        """Eager's run on the same values in f64."""
        return run_all(self.function, [self.sample.transform(in_f64)])[0]


def in_f64(given):
    if isinstance(given, torch.Tensor) and (given.is_floating_point() or given.is_complex()):
        return given.to(torch.promote_types(given.dtype, torch.float64))
    is_inexact = isinstance(given, torch.dtype) and (given.is_floating_point or given.is_complex)
    return torch.promote_types(given, torch.float64) if is_inexact else given


def run_all(function, samples):
    """Calls `function` once on copies of all the samples, and gives a run for each."""
    given = copy.deepcopy([(sample.input, sample.args, sample.kwargs) for sample in samples])
    torch.manual_seed(0)
    try:
        return [Run(tree_leaves(pair)) for pair in zip(function(given), given, strict=True)]
    except Exception as error:
        return [Run(error=error)] * len(samples)


def what_indices_choose(source, indices, axis):
    """The chosen elements, and whether any is chosen twice."""
    along = indices if indices.dim() == source.dim() else indices.unsqueeze(axis)
    ones = torch.ones_like(along)
    counts = torch.zeros_like(source, dtype=torch.int64).scatter_add(axis, along, ones)
    return source.gather(axis, along).view_as(indices), (counts > 1).any()


def on_each(op):
    function, axis_position = op.op, FREE_TIES.get(op.full_name)

    def apply_once(first, args, kwargs):
        results = comparable(op.full_name, first, function(first, *args, **kwargs))
        if axis_position is None or isinstance(results, torch.Tensor):
            return results
        axis = args[axis_position] if len(args) > axis_position else kwargs.get("dim", -1)
        return results[0], *what_indices_choose(first, results[1], axis)

    def apply(given):
        return [apply_once(*each) for each in given]

    return apply


def generator_states(device):
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if device == "cuda" else [])]


def make_case(op, dtype, sample, device):
    torch.manual_seed(0)
    states = generator_states(device)
    (expected,) = run_all(on_each(op), [sample])
    is_random = not all(map(torch.equal, states, generator_states(device)))
    is_nondeterministic = getattr(op, "has_nondeterministic_output", False)
    has_values = not (is_random or is_nondeterministic or "empty" in op.name)
    return Case(dtype, sample, expected, has_values, on_each(op))


def difference(got, case):
    """Says how a run differs from eager's, if it does."""
    expected = case.expected
    if got.error or expected.error:
        agree = got.error and expected.error
        return None if agree else f"raised {got.error!r}, and eager {expected.error!r}"
    if len(got.leaves) != len(expected.leaves):
        return f"{len(got.leaves)} results, and eager {len(expected.leaves)}"
    try:
        for ours, theirs in zip(got.leaves, expected.leaves, strict=True):
            assert_same(ours, theirs, case.has_values)
    except AssertionError as error:
        return str(error)
    return None


def is_more_exact(got, case):
    """Some of eager's kernels round after every step, or cancel. Then its f64 kernel decides."""
    if got.error or not case.has_values or len(got.leaves) != len(case.exact.leaves):
        return False
    try:
        for ours, theirs, exact in zip(
            got.leaves, case.expected.leaves, case.exact.leaves, strict=True
        ):
            is_tensor = isinstance(theirs, torch.Tensor)
            assert_same(ours, theirs, has_values=not is_tensor)
            if is_tensor:
                assert_close(ours, exact.to(ours.dtype))
    except (AssertionError, ValueError):
        return False
    return True


def assert_same(got, expected, has_values):
    if isinstance(expected, bool | int | float | complex):
        got, expected = torch.tensor(got), torch.tensor(expected)
    if not isinstance(expected, torch.Tensor):
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), "another dtype or shape"
    if expected.layout == torch.strided:
        assert layout(got) == layout(expected), f"strides {got.stride()}, not {expected.stride()}"
    if has_values:
        assert_close(got, expected)


def assert_close(got, expected):
    tolerance, scale = TOLERANCES.get(expected.dtype.to_real(), 0), 0
    if tolerance and expected.numel() > 0 and expected.layout == torch.strided:
        scale = max(expected.abs().double().nan_to_num(0, 0).mean().item(), 1)
    bounds = {"rtol": tolerance, "atol": tolerance * scale}
    torch.testing.assert_close(got, expected, equal_nan=True, **bounds)


def through(backend, op, cases, dynamic, **settings):
    torch.compiler.reset()
    compiled = torch.compile(
        on_each(op), backend=backend, fullgraph=True, dynamic=dynamic, **settings
    )
    return run_all(compiled, [case.sample for case in cases])


def refusal_in(run):
    if "fallback to PyTorch is off" not in str(run.error):
        return None
    return str(run.error).partition("frit cannot run ")[2].partition(", and the fallback")[0]


def judge_alone(op, case, dynamic):
    (ours,) = through(compile_graph, op, [case], dynamic, options={"fallback": False})
    if reason := refusal_in(ours):
        return "refused", reason
    if (problem := difference(ours, case)) is None:
        return ("uncaptured", "eager raises") if case.expected.error else ("right", "")
    if is_more_exact(ours, case):
        return "right", "differs from eager in this dtype, and agrees with eager in f64"
    (captured,) = through("aot_eager", op, [case], dynamic)
    if reason := difference(captured, case):
        return "uncaptured", reason
    return "wrong", f"{problem} on {case.sample.summary()}"


def judge_together(op, cases, dynamic):
    """Capturing costs far more than an op does, so cases share a graph. Any that fail go alone."""
    runs = through(compile_graph, op, cases, dynamic, options={"fallback": False})
    verdict = "right", ""
    if reason := refusal_in(runs[0]):
        verdict = "refused", reason
        # What frit does take of these cases must still be right.
        runs = through(compile_graph, op, cases, dynamic, options={"fallback": True})
    return [
        judge_alone(op, case, dynamic) if difference(run, case) else verdict
        for run, case in zip(runs, cases, strict=True)
    ]


def draw_cases(op, options, chance):
    device = options.device
    dtypes = [name for name in options.dtypes if op.supports_dtype(DTYPES[name], device)]
    cases = []
    for name in chance.sample(dtypes, min(options.most_dtypes, len(dtypes))):
        torch.manual_seed(options.seed)
        # `sample_inputs` gives the same, but spends most of its time inspecting the stack.
        offered = list(op.sample_inputs_func(op, device, DTYPES[name], False))
        for sample in chance.sample(offered, min(options.samples, len(offered))):
            with contextlib.suppress(RuntimeError, NotImplementedError):  # It cannot be copied.
                cases.append(make_case(op, name, sample, device))
    return cases


def judge(op, mode, options):
    """Gives each case with its verdict and the reason."""
    cases = draw_cases(op, options, random.Random(f"{options.seed} {mode} {op.full_name}"))
    dynamic = mode == "dynamic"
    outcomes = [(case, *judge_alone(op, case, dynamic)) for case in cases if case.expected.error]
    valid = [case for case in cases if not case.expected.error]
    for start in range(0, len(valid), CASES_IN_A_GRAPH):
        batch = valid[start : start + CASES_IN_A_GRAPH]
        verdicts = judge_together(op, batch, dynamic)
        outcomes += [(case, *verdict) for case, verdict in zip(batch, verdicts, strict=True)]
    return outcomes


def call_unseeded(op, *args, **kwargs):
    """Replaces the wrapper of random operators, which Dynamo cannot capture."""
    return op(*args, **kwargs)


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", help="operators, by OpInfo's names")
    parser.add_argument("--slice", type=int, help="take this many operators, chosen by the seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument(
        "--most-dtypes", type=int, default=len(DTYPES), help="for each operator and mode"
    )
    parser.add_argument("--samples", type=int, default=1, help="for each operator, mode and dtype")
    options = parser.parse_args(arguments)
    if unknown := set(options.only or ()) - {op.full_name for op in op_info.op_db}:
        parser.error(f"no operator is named {', '.join(sorted(unknown))}")
    return options


def report(op, outcomes):
    """Prints the operator's verdict, with each distinct reason for it."""
    verdict = max((outcome[2] for outcome in outcomes), key=VERDICTS.index, default="uncaptured")
    print(f"{verdict:11}{op.full_name}")
    reasons = collections.defaultdict(list)
    for mode, case, own_verdict, reason in outcomes:
        if own_verdict == verdict and reason:
            reasons[mode, " ".join(reason.split())[:400]].append(case.dtype)
    for (mode, reason), dtypes in reasons.items():
        print(f"    {mode} {' '.join(dtypes)}: {reason}")
    sys.stdout.flush()
    return verdict


def summary(counts):
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


def main(arguments=None):
    options = parse_arguments(arguments)
    ops = [op for op in op_info.op_db if not options.only or op.full_name in options.only]
    if options.slice is not None:
        ops = random.Random(options.seed).sample(ops, min(options.slice, len(ops)))

    op_info.wrapper_set_seed = call_unseeded
    gc.freeze()  # Or each collection would walk all that PyTorch has imported.
    operators = collections.Counter()
    cases = collections.defaultdict(collections.Counter)
    for op in ops:
        outcomes = [(mode, *each) for mode in options.modes for each in judge(op, mode, options)]
        operators[report(op, outcomes)] += 1
        for mode, case, verdict, _ in outcomes:
            cases[mode, case.dtype][verdict] += 1
    for mode, dtype in itertools.product(options.modes, options.dtypes):
        print(f"{mode} {dtype} cases: {summary(cases[mode, dtype])}")
    print(f"operators: {summary(operators)}")
    captured = operators.total() - operators["uncaptured"]
    print(f"{operators['right'] / max(captured, 1):.0%} of the captured operators are right")
    return operators


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    sys.exit(main()["wrong"] > 0)
