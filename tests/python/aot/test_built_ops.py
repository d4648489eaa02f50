"""The ops' samples, built ahead of time, against PyTorch."""

import random
import shutil
from collections import defaultdict
from dataclasses import dataclass

import pytest
import torch
from built import CROSS_FOLDER, IS_SWEEP, Built, save
from support import Sample, assert_close, tensors_in
from test_ops import REFUSALS, SAMPLES, in_torch, noting
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import frit

BY_OP = defaultdict(list)
for each in SAMPLES:
    if not each.must_raise:
        BY_OP[each.op].append(each)
TAKES_ALL = CROSS_FOLDER or IS_SWEEP
CHOSEN = sorted(BY_OP) if TAKES_ALL else random.Random(0).sample(sorted(BY_OP), 3)


def outermost_first(tensor):
    return sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))


@dataclass
class Case:
    """A sample in one dtype. Files hold no strides, so `call` puts the axes back in their order."""

    sample: Sample
    dtype: torch.dtype

    def __post_init__(self):
        arguments = self.sample.make(self.dtype)
        self.leaves, self.structure = tree_flatten(arguments)
        self.orders = [outermost_first(x) for x in tensors_in(arguments)]
        pairs = zip(tensors_in(arguments), self.orders, strict=True)
        self.inputs = [x.permute(order).contiguous() for x, order in pairs]
        args, kwargs = self.sample.make(self.dtype)
        results = (self.sample.reference or in_torch(self.sample.op))(*args, **kwargs)
        written = (args, kwargs) if self.sample.op.endswith("_") else ()
        self.expected = tensors_in((results, written))

    def call(self, inputs):
        """Takes as many as it needs from the iterator."""
        orders = iter(self.orders)

        def filled(leaf):
            if not torch.is_tensor(leaf):
                return leaf
            order = next(orders)
            return next(inputs).permute([order.index(axis) for axis in range(len(order))])

        args, kwargs = tree_unflatten(list(map(filled, self.leaves)), self.structure)
        results = getattr(frit, self.sample.op)(*args, **kwargs)
        written = (args, kwargs) if self.sample.op.endswith("_") else ()
        return [x for x in tree_leaves((results, written)) if isinstance(x, frit.Tensor)]


def cases_of(op):
    for sample in BY_OP[op]:
        for dtype in sample.dtypes:
            try:
                yield Case(sample, dtype)
            except REFUSALS:
                continue


def check(cases, path, **options):
    """One program holds all of the cases, since linking takes longer than compiling a kernel."""
    calls = [case.call for case in cases]

    def function(*inputs):
        rest = iter(inputs)
        results = [result for call in calls for result in call(rest)]
        # A safetensors file cannot hold c128.
        return [frit.view_as_real(x) if x.dtype == frit.complex128 else x for x in results]

    inputs = [x for case in cases for x in case.inputs]
    built = Built(save(function, map(frit.as_tensor, inputs), path, **options))
    outputs = iter(built(*inputs))
    for case in cases:
        with noting(f"{case.dtype}, {case.sample.args}, {case.sample.kwargs}, {options}"):
            for wanted in case.expected:
                actual = next(outputs)
                if wanted.dtype == torch.complex128:
                    actual = torch.view_as_complex(actual)
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                if case.sample.values:
                    assert_close(actual, wanted, case.sample.tolerance)
    assert next(outputs, None) is None
    shutil.rmtree(built.folder)


@pytest.mark.parametrize("op", CHOSEN)
def test_op(op, tmp_path):
    cases = list(cases_of(op))
    check(cases, tmp_path / "static.frit")
    check(cases[:1], tmp_path / "dynamic.frit", dynamic=True)
