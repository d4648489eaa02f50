"""Runs PyTorch's operator samples (OpInfo) through the backend, with the fallback off.

Each operator ends as one of:
  right       every sample gave eager's values, writes, strides and errors
  refused     frit said that it cannot run some sample, and got the others right
  wrong       frit gave another answer, or an error where eager gave none
  uncaptured  PyTorch itself cannot capture any sample, or changes its answer in capturing
"""

import argparse
import collections
import copy
import logging
import random
import sys
import warnings

import torch
from checks import layout
from torch.testing._internal import common_methods_invocations as op_info
from torch.utils._pytree import tree_leaves

from frit.backend import compile_graph

VERDICTS = ("uncaptured", "right", "refused", "wrong")  # An operator gets the last that applies.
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
# Relative to an element plus the result's mean magnitude, by the real dtype.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float32: 2e-5, torch.float64: 1e-9}


class Run:
    """One call on copies of a sample."""

    def __init__(self, function, sample):
        given = copy.deepcopy((sample.input, sample.args, sample.kwargs))
        self.error, self.leaves = None, []
        torch.manual_seed(0)
        state = torch.get_rng_state()
        try:
            self.leaves = tree_leaves((function(given[0], *given[1], **given[2]), given))
        except Exception as error:
            self.error = error
        self.is_random = not torch.equal(state, torch.get_rng_state())


def difference(got, expected, has_values):
    """Says how two runs differ, if they do."""
    if got.error or expected.error:
        agree = got.error and expected.error
        return None if agree else f"raised {got.error!r}, and eager {expected.error!r}"
    if len(got.leaves) != len(expected.leaves):
        return f"{len(got.leaves)} results, and eager {len(expected.leaves)}"
    try:
        for ours, theirs in zip(got.leaves, expected.leaves, strict=True):
            assert_same(ours, theirs, has_values)
    except AssertionError as error:
        return str(error)
    return None


def assert_same(got, expected, has_values):
    if isinstance(expected, bool | int | float | complex):
        got, expected = torch.tensor(got), torch.tensor(expected)
    if not isinstance(expected, torch.Tensor):
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), "another dtype or shape"
    if expected.layout == torch.strided:
        assert layout(got) == layout(expected), f"strides {got.stride()}, not {expected.stride()}"
    if has_values:
        tolerance, scale = TOLERANCES.get(expected.dtype.to_real(), 0), 0
        if tolerance and expected.numel() > 0 and expected.layout == torch.strided:
            scale = max(expected.abs().double().nan_to_num(0, 0).mean().item(), 1)
        bounds = {"rtol": tolerance, "atol": tolerance * scale}
        torch.testing.assert_close(got, expected, equal_nan=True, **bounds)


def through(backend, function, dynamic, **settings):
    def call(*args, **kwargs):
        return function(*args, **kwargs)

    torch.compiler.reset()
    return torch.compile(call, backend=backend, fullgraph=True, dynamic=dynamic, **settings)


def judge_sample(op, sample, dynamic):
    function = op.op
    try:
        expected = Run(function, sample)
    except (RuntimeError, NotImplementedError) as error:
        return "uncaptured", f"the sample cannot be copied: {error}"
    has_values = not (expected.is_random or op.has_nondeterministic_output)
    has_values = has_values and "empty" not in op.name
    ours = Run(through(compile_graph, function, dynamic, options={"fallback": False}), sample)
    if "fallback to PyTorch is off" in str(ours.error):
        return "refused", str(ours.error).partition("frit cannot run ")[2].partition(", and the")[0]
    if (problem := difference(ours, expected, has_values)) is None:
        return ("uncaptured", "eager raises") if expected.error else ("right", "")
    captured = Run(through("aot_eager", function, dynamic), sample)
    if reason := difference(captured, expected, has_values):
        return "uncaptured", reason
    return "wrong", f"{problem} on {sample.summary()}"


def judge(op, dtypes, dynamic, samples, seed):
    outcomes = [("uncaptured", "no sample")]
    for dtype in dtypes:
        if op.supports_dtype(dtype, "cpu"):
            offered = list(op.sample_inputs("cpu", dtype))
            chosen = random.Random(f"{seed} {op.full_name}").sample(
                offered, min(samples, len(offered))
            )
            outcomes += [judge_sample(op, sample, dynamic) for sample in chosen]
    return max(reversed(outcomes), key=lambda outcome: VERDICTS.index(outcome[0]))


def call_unseeded(op, *args, **kwargs):
    """Replaces the wrapper of random operators, which Dynamo cannot capture. `Run` seeds them."""
    return op(*args, **kwargs)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", help="operators, by OpInfo's names")
    parser.add_argument("--slice", type=int, help="take this many operators, chosen by the seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtypes", nargs="+", choices=[*DTYPES, "all"], default=["f32"])
    parser.add_argument("--dynamic", action="store_true", help="compile with symbolic sizes")
    parser.add_argument("--samples", type=int, default=2, help="for each operator and dtype")
    options = parser.parse_args(arguments)
    if unknown := set(options.only or ()) - {op.full_name for op in op_info.op_db}:
        parser.error(f"no operator is named {', '.join(sorted(unknown))}")
    dtypes = [DTYPES[name] for name in (DTYPES if "all" in options.dtypes else options.dtypes)]
    ops = [op for op in op_info.op_db if not options.only or op.full_name in options.only]
    if options.slice is not None:
        ops = random.Random(options.seed).sample(ops, min(options.slice, len(ops)))

    op_info.wrapper_set_seed = call_unseeded
    counts = collections.Counter()
    for op in ops:
        verdict, reason = judge(op, dtypes, options.dynamic, options.samples, options.seed)
        counts[verdict] += 1
        print(f"{verdict:11}{op.full_name:45}{' '.join(reason.split())[:300]}".rstrip(), flush=True)
    captured = counts.total() - counts["uncaptured"]
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    print(f"{counts['right'] / max(captured, 1):.0%} of the captured operators are right")
    return counts


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    sys.exit(main()["wrong"] > 0)
