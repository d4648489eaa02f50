"""The ops' samples on a GPU, eager and compiled, against PyTorch on the CPU."""

import os
import random
import re

import pytest
import torch
from gpus import GPU, IS_REAL, has_gpu  # noqa: F401
from support import assert_close, tensors_in
from test_ops import REFUSALS, SAMPLES, identify, in_torch, noting
from torch.utils._pytree import tree_map_only

import frit

VALID = [sample for sample in SAMPLES if not sample.must_raise]
# A GPU has no routine for these, and must say so.
NEEDING_CPU = re.compile("linalg_(eig|eigvals|matrix_exp|ldl_.*)")
# The emulator compiles each with g++.
TAKES_ALL = IS_REAL or "FRIT_GPU_SWEEP" in os.environ
CHOSEN = VALID if TAKES_ALL else random.Random(0).sample(VALID, 6)


def on_gpu(function, sample, dtype):
    def there(tensor):
        return frit.as_tensor(tensor).to(GPU)

    args, kwargs = tree_map_only(torch.Tensor, there, sample.make(dtype))
    results = frit._core.with_default_device(GPU, lambda: function(*args, **kwargs))
    return tree_map_only(frit.Tensor, lambda x: x.cpu().torch(), (results, (args, kwargs)))


@pytest.mark.parametrize("sample", CHOSEN, ids=identify)
def test_op(sample):
    op = getattr(frit, sample.op)
    modes = {"eager": op, "dynamic": frit.compile(op, dynamic=True)}
    for dtype in sample.dtypes if TAKES_ALL else sample.dtypes[:1]:
        args, kwargs = sample.make(dtype)
        try:
            results = (sample.reference or in_torch(sample.op))(*args, **kwargs)
        except REFUSALS:
            continue
        expected = tensors_in((results, (args, kwargs)))
        for mode, function in modes.items():
            with noting(f"{mode}, {dtype}"):
                try:
                    actual = tensors_in(on_gpu(function, sample, dtype))
                except frit.UnsupportedError as error:
                    assert NEEDING_CPU.fullmatch(sample.op) and "cannot run on a GPU" in str(error)
                    continue
                assert [(x.dtype, x.shape) for x in actual] == [
                    (x.dtype, x.shape) for x in expected
                ]
                if sample.values:
                    assert_close(actual, expected, sample.tolerance)
        modes = {"eager": op}
