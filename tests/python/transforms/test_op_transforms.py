"""Every op's samples under the transforms: derivatives against PyTorch's, and vmap against a loop.

CI runs one sample in `STRIDE`. FRIT_TRANSFORM_SWEEP=1, which `make test-transforms` sets, runs all.
"""

import contextlib
import functools
import os
import warnings

import pytest
import torch
from samples import iterations
from support import IS_RECENT, tensors_in
from test_ops import REFUSALS, SAMPLES, identify, in_torch
from torch.utils._pytree import tree_flatten, tree_unflatten

import frit

STRIDE = 1 if os.environ.get("FRIT_TRANSFORM_SWEEP") else 13
TOLERANCES = {torch.float64: 1e-7, torch.complex128: 1e-7}

# PyTorch's forward mode is not the transpose of its reverse mode for these, given a tangent that is
# not Hermitian, a factor that is upper, or exponents that lie far apart. frit's is, so it is
# compared with that transpose.
INCONSISTENT_MODES = ("linalg_cholesky", "linalg_cholesky_ex", "cholesky_inverse", "logcumsumexp")


def is_inexact(leaf):
    return torch.is_tensor(leaf) and (leaf.is_floating_point() or leaf.is_complex())


class Case:
    """One call of an op, as a function of the tensors that `chooses` picks among its arguments."""

    def __init__(self, sample, dtype, chooses):
        self.sample = sample
        self.leaves, self.structure = tree_flatten(sample.make(dtype))
        self.positions = [at for at, leaf in enumerate(self.leaves) if chooses(leaf)]
        self.inputs = [self.leaves[at] for at in self.positions]
        self.others = {
            at: leaf
            for at, leaf in enumerate(self.leaves)
            if torch.is_tensor(leaf) and at not in self.positions
        }
        self.reference = sample.reference or in_torch(sample.op)
        results = tensors_in(self.bound(self.reference, self.others)(*self.inputs))
        dtypes = [each.dtype for each in (*self.inputs, *results) if is_inexact(each)]
        is_half = any(each.itemsize == 2 for each in dtypes)
        widest = max((TOLERANCES.get(each, 2e-4) for each in dtypes), default=0)
        self.tolerance = max(5e-2 if is_half else widest, sample.tolerance or 0)

    def bound(self, op, others, keeps=torch.is_tensor):
        leaves = [None if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        positions, structure = self.positions, self.structure

        def function(*inputs):
            given = others | dict(zip(positions, inputs, strict=True))
            # Some ops write their arguments.
            filled = [given[at].clone() if at in given else leaf for at, leaf in enumerate(leaves)]
            args, kwargs = tree_unflatten(filled, structure)
            results = op(*args, **kwargs)
            listed = results if isinstance(results, tuple | list) else [results]
            return [each for each in listed if keeps(each)]

        return function

    def assert_close(self, actual, expected, what, only_finite=False):
        for ours, theirs in zip(actual, expected, strict=True):
            if only_finite:
                ours = torch.where(theirs.isfinite(), ours, theirs)
            torch.testing.assert_close(
                ours,
                theirs,
                rtol=self.tolerance,
                atol=self.tolerance,
                equal_nan=True,
                msg=lambda text: f"{what}: {text}",
            )


def cases_of(sample, chooses):
    """In the widest real dtype and the widest complex one that PyTorch takes."""
    for dtypes in ((torch.float64, torch.float32), (torch.complex128, torch.complex64)):
        if any(dtype in sample.dtypes for dtype in dtypes):
            for dtype in dtypes:
                with contextlib.suppress(*REFUSALS):
                    case = Case(sample, dtype, chooses)
                    break
            else:
                continue
            if case.inputs:
                yield case


def random_like(tensors, generator):
    return [torch.randn(each.shape, dtype=each.dtype, generator=generator) for each in tensors]


def pytorch_gradients(outputs, inputs, cotangents):
    pairs = [pair for pair in zip(outputs, cotangents, strict=True) if pair[0].requires_grad]
    if not pairs:
        return list(map(torch.zeros_like, inputs))
    outputs, cotangents = zip(*pairs, strict=True)
    return torch.autograd.grad(
        outputs, inputs, cotangents, create_graph=True, materialize_grads=True
    )


def pytorch_derivatives(function, inputs, cotangents, tangents, has_forward_mode):
    """Those that PyTorch has, by name."""
    found = {}
    with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        leaves = [each.clone().requires_grad_() for each in inputs]
        found["vjp"] = pytorch_gradients(function(*leaves), leaves, cotangents)
        if all(each.isfinite().all() for each in inputs):
            with contextlib.suppress(RuntimeError):
                if has_forward_mode:
                    found["jvp"] = torch.func.jvp(function, tuple(inputs), tuple(tangents))[1]
            found["second order"] = pytorch_gradients(found["vjp"], leaves, tangents)
        if "second order" in found and "jvp" not in found:
            # The vjp is linear in the cotangents, and its transpose is the jvp.
            seeds = [each.clone().requires_grad_() for each in cotangents]
            pulled = pytorch_gradients(function(*leaves), leaves, seeds)
            found["jvp"] = pytorch_gradients(pulled, seeds, tangents)
    return found


def frit_derivatives(function, inputs, cotangents, tangents, wanted):
    def gradients(*inputs):
        return frit.vjp(function, *inputs)[1](cotangents)

    found = {"vjp": gradients(*inputs)}
    if "second order" in wanted:
        found["second order"] = frit.vjp(gradients, *inputs)[1](tangents)
    if "jvp" in wanted:
        found["jvp"] = frit.jvp(function, inputs, tangents)[1]
    return found


CHOSEN = [each for each in SAMPLES if each.values and not each.must_raise]


def is_comparable(sample):
    """Whether frit means to give what PyTorch does."""
    if sample.op == "polygamma":
        return sample.args[0] <= 6  # frit has the orders up to 8.
    if sample.op == "embedding_dense_backward":
        return not sample.args[-1]  # PyTorch's derivative forgets the scaling by frequency.
    if sample.op == "logcumsumexp" and torch.is_tensor(sample.args[0]):
        return bool(sample.args[0].isfinite().all())  # See test_special_derivatives.py.
    if sample.op in (*iterations.BESSELS, *iterations.POLYNOMIALS, "ctc_loss"):
        return False  # See test_special_derivatives.py.
    # PyTorch takes the ends of a linspace for constants, and the logsumexp of an attention too.
    return sample.op not in ("linspace", "attention_with_logsumexp")


def unless_sized_by_data(test):
    """vmap may refuse a size that would differ across the batch, and nothing else."""

    @functools.wraps(test)
    def tolerant(sample):
        try:
            test(sample)
        except frit.UnsupportedError as error:
            if "would differ across the batch" not in str(error):
                raise
            pytest.skip("the size of its result depends on data")

    return tolerant


def is_dynamic(sample):
    return CHOSEN.index(sample) % 3 == 0


@pytest.mark.parametrize("sample", [*filter(is_comparable, CHOSEN)][::STRIDE], ids=identify)
def test_derivatives_are_pytorchs(sample):
    if sample.op == "ldexp" and not IS_RECENT:
        pytest.skip("PyTorch 2.11 computes its gradient with a power of integers, which overflows")
    for case in cases_of(sample, is_inexact):
        reference = case.bound(case.reference, case.others, is_inexact)
        generator = torch.Generator().manual_seed(1)
        cotangents = random_like(reference(*case.inputs), generator)
        tangents = random_like(case.inputs, generator)
        has_forward_mode = sample.op not in INCONSISTENT_MODES
        expected = pytorch_derivatives(
            reference, case.inputs, cotangents, tangents, has_forward_mode
        )
        if not cotangents or not expected:
            continue

        def run(inputs, others, cotangents, tangents, wanted, case=case):
            function = case.bound(getattr(frit, sample.op), others, is_inexact)
            return frit_derivatives(function, inputs, cotangents, tangents, wanted)

        compiled = frit.compile(run, dynamic=is_dynamic(sample))
        actual = compiled(case.inputs, case.others, cotangents, tangents, tuple(expected))
        for what, theirs in expected.items():
            case.assert_close(actual[what], [each.detach() for each in theirs], what, what != "vjp")


@pytest.mark.parametrize("sample", CHOSEN[STRIDE // 2 :: STRIDE], ids=identify)
@unless_sized_by_data
def test_vmap_is_a_loop(sample):
    for case in cases_of(sample, torch.is_tensor):
        count = len(case.inputs)
        reference = case.bound(case.reference, {})
        # The second slice has the same floats in another order, if the op takes those.
        second = [
            each.flatten().roll(1).view(each.shape) if is_inexact(each) else each
            for each in case.inputs
        ]
        try:
            reference(*second)
        except REFUSALS:
            second = case.inputs
        stacks = [torch.stack(pair) for pair in zip(case.inputs, second, strict=True)]
        # All the operands are mapped, and then each of the first two alone.
        choices = [range(count), *([at] for at in range(2) if count > 1)]

        def run(inputs, stacks, case=case, choices=choices):
            function = case.bound(getattr(frit, sample.op), {})
            pairs = []
            for mapped in choices:
                in_dims = tuple(0 if at in mapped else None for at in range(len(inputs)))
                given = [(stacks if at in mapped else inputs)[at] for at in range(len(inputs))]
                rows = [
                    function(
                        *(each[row] if at in mapped else each for at, each in enumerate(given))
                    )
                    for row in range(2)
                ]
                looped = [torch.stack(results) for results in zip(*rows, strict=True)]
                pairs.append((frit.vmap(function, in_dims, randomness="same")(*given), looped))
            return pairs

        for batched, looped in frit.compile(run, dynamic=is_dynamic(sample))(case.inputs, stacks):
            case.assert_close(batched, looped, "vmap")
