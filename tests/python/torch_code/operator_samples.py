"""Runs PyTorch's operator samples (OpInfo) through `frit.compile`. None may differ from eager.

Each sample runs in one of an operator's forms, with sizes and integers that are plain or symbolic.
Random operators must give eager's very numbers.
"""

import argparse
import collections
import contextlib
import gc
import random
import sys
import warnings
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map

import frit

sys.path.append(str(Path(__file__).parents[1] / "backend"))
import conformance
import free_factors
from checks import aliasing

FORMS = ("function", "strided", "permuted", "in-place", "out")
REFUSALS = (frit.UnsupportedError, frit.TraceError, frit.DTypeError, frit.ArgumentError)
# frit gives the results of these in new, dense memory, where eager's have other strides.
OTHER_LAYOUTS = """
    conj adjoint H mH diagonal_scatter rot90 select_scatter slice_scatter
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
"""


def function_in(form, op):
    """Takes a list of samples, as `conformance.run_all` wants."""

    def in_place(given):
        return [op.inplace_variant(first, *args, **kwargs) for first, args, kwargs in given]

    def with_out(given):
        ((first, args, kwargs),) = given
        out = tree_map(torch.zeros_like, op.op(first, *args, **kwargs))
        out = tuple(out) if isinstance(out, tuple) else out
        op.op(first, *args, **kwargs, out=out)
        return [free_factors.comparable(op.full_name, first, out)]

    return {"in-place": in_place, "out": with_out}.get(form) or conformance.on_each(op)


def forms_of(op, options):
    lacks = {"in-place": not op.inplace_variant, "out": not op.supports_out}
    lacks["out"] |= op.full_name in conformance.FREE_TIES
    lacks["out"] |= op.name in (
        "fft.ihfft2",
        "fft.ihfftn",
    )  # On one axis, eager leaves it unwritten.
    lacks["in-place"] |= op.name == "addbmm"  # Eager resizes the operand, where frit raises.
    lacks["permuted"] = "flash_attention" in op.name  # Eager's kernel takes the last stride for 1.
    return [form for form in options.forms if not lacks.get(form)] or ["function"]


def in_reverse_order(given):
    if not torch.is_tensor(given) or given.layout != torch.strided:
        return given
    axes = [*reversed(range(given.dim()))]
    return given.permute(axes).contiguous().permute(axes)


def tensors_of(run):
    leaves = tree_leaves(run.leaves)
    return [each for each in leaves if torch.is_tensor(each) and each.layout == torch.strided]


def judge(op, form, sample, dynamic):
    function = function_in(form, op)
    (expected,) = conformance.run_all(function, [sample])
    (got,) = conformance.run_all(frit.compile(function, dynamic=dynamic), [sample])
    if expected.error:
        return ("right", "") if got.error else ("wrong", f"eager raises {expected.error!r}")
    if isinstance(got.error, REFUSALS) or type(got.error) is frit.Error:
        return "refused", str(got.error)
    # The strides that eager makes of permuted operands are in part accidents of its kernels.
    has_other_layout = op.full_name in OTHER_LAYOUTS.split()
    if (form == "permuted" or has_other_layout) and not got.error:
        for run in (got, expected):
            run.leaves = [
                each.clone(memory_format=torch.contiguous_format) for each in tensors_of(run)
            ]
    has_values = not (getattr(op, "has_nondeterministic_output", False) or "empty" in op.name)
    case = conformance.Case("", sample, expected, has_values, function)
    problem = conformance.difference(got, case)
    if problem and not conformance.is_more_exact(got, case):
        return "wrong", problem
    if aliasing(tensors_of(got)) != aliasing(tensors_of(expected)):
        return "wrong", "results share other memory than in eager"
    return "right", ""


def outcomes_of(op, options):
    chance = random.Random(f"{options.seed} {op.full_name}")
    dtypes = [each for each in conformance.DTYPES.values() if op.supports_dtype(each, "cpu")]
    for _ in range(options.samples if dtypes else 0):
        dtype = chance.choice(dtypes + [torch.float32] * 4 * (torch.float32 in dtypes))
        torch.manual_seed(options.seed)
        if not (samples := list(op.sample_inputs_func(op, "cpu", dtype, False))):
            continue
        sample, form = chance.choice(samples), chance.choice(forms_of(op, options))
        if form == "permuted":
            sample = sample.transform(in_reverse_order)
        if op.name in ("sort", "argsort"):
            sample.kwargs["stable"] = True  # Or the order of equal elements is unspecified.
        dynamic = chance.random() < 0.5
        if form == "strided":
            with contextlib.suppress(RuntimeError):  # A sparse tensor has no such form.
                sample = sample.noncontiguous()
        with contextlib.suppress(RuntimeError, NotImplementedError):  # It cannot be copied.
            verdict, reason = judge(op, form, sample, dynamic)
            yield verdict, f"{form} {dtype} {dynamic=}: {reason[:300]} on {sample.summary()[:300]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="operators, by OpInfo's names")
    parser.add_argument("--slice", type=int, help="take this many operators, chosen by the seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, default=4, help="for each operator")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options = parser.parse_args()
    known = conformance.op_info.op_db
    ops = [op for op in known if not options.only or op.full_name in options.only]
    if options.slice is not None:
        ops = random.Random(options.seed).sample(ops, options.slice)

    conformance.op_info.wrapper_set_seed = conformance.call_unseeded
    gc.freeze()  # Or each collection would walk all that PyTorch has imported.
    counts = collections.Counter()
    for op in ops:
        outcomes = list(outcomes_of(op, options))
        verdicts = [verdict for verdict, _ in outcomes]
        worst = max(verdicts, key=conformance.VERDICTS.index, default="uncaptured")
        counts[worst] += 1
        print(f"{worst:11}{op.full_name}", flush=True)
        for verdict, reason in outcomes:
            if verdict == worst != "right":
                print("   ", " ".join(reason.split()))
    print(f"operators: {conformance.summary(counts)}")
    return counts["wrong"] > 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main())
