"""Sample arguments for ops, and checks against PyTorch."""

import math
from dataclasses import dataclass

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
COMPLEX = (torch.complex64, torch.complex128)
REALS = (*FLOATS, *INTEGERS, torch.bool)
ALL = (*REALS, *COMPLEX)

# Whether PyTorch is as new as the release that frit's own ops follow.
IS_RECENT = torch.__version__ >= "2.16"
needs_recent = pytest.mark.skipif(not IS_RECENT, reason="PyTorch 2.11 lacks what this test uses")

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-30, 80.0, -80.0, math.inf, -math.inf, math.nan]


@dataclass(frozen=True)
class Recipe:
    """A random tensor. With no dtype, it takes each of its sample's in turn."""

    shape: tuple
    low: float
    high: float
    dtype: torch.dtype | None = None
    view: object = None

    def make(self, dtype, generator):
        dtype = self.dtype or dtype

        def uniform(low, high):
            unit = torch.rand(self.shape, generator=generator, dtype=torch.float64)
            return low + unit * (high - low)

        if dtype.is_complex:
            values = torch.complex(uniform(self.low, self.high), uniform(self.low, self.high))
        elif dtype.is_floating_point:
            values = uniform(self.low, self.high)
        elif dtype == torch.bool:
            values = uniform(self.low, self.high) > (self.low + self.high) / 2 * (self.low <= 0)
        else:
            values = uniform(self.low if dtype.is_signed else max(self.low, 0), self.high).floor()
        return values.to(dtype) if self.view is None else self.view(values.to(dtype))


def tensor(*shape, low=-4, high=4, dtype=None, view=None):
    return Recipe(shape, low, high, dtype, view)


def floats(*shape, low=-4, high=4):
    return Recipe(shape, low, high, torch.float32)


def indices(*shape, below, low=0, dtype=torch.int64):
    return Recipe(shape, low, below, dtype)


def mask(*shape):
    return Recipe(shape, -1, 1, torch.bool)


class Sample:
    """One call of an op. With `values=False`, only the types of the results are specified.

    With `recent=True`, the oldest PyTorch lacks the function, or gives another answer.
    """

    must_raise = False

    def __init__(
        self,
        op,
        *args,
        dtypes=FLOATS[:1],
        reference=None,
        tolerance=None,
        values=True,
        recent=False,
        **kwargs,
    ):
        self.op, self.args, self.kwargs = op, args, kwargs
        self.dtypes, self.reference, self.tolerance = dtypes, reference, tolerance
        self.values, self.recent = values, recent

    def make(self, dtype):
        """The same arguments each time, in new memory."""
        generator = torch.Generator().manual_seed(0)

        def made(value):
            if isinstance(value, torch.Tensor):
                return value.clone()
            return value.make(dtype, generator) if isinstance(value, Recipe) else value

        return tree_map(made, (self.args, self.kwargs))


class Error(Sample):
    """A call that PyTorch refuses."""

    must_raise = True


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _used_strides(tensor):
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in pairs if size > 1 and tensor.numel() > 0]


def _aliasing(result, inputs):
    """Which inputs the result views, and from which byte."""
    return [
        (position, result.data_ptr() - given.data_ptr())
        for position, given in enumerate(inputs)
        if result.numel() > 0
        and result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
    ]


def assert_close(actual, expected, tolerance=None):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def assert_same_outcome(ours, theirs, tolerance=None, values=True):
    """Each outcome is a call's results, and its arguments as the call left them."""
    (results, inputs), (wanted_results, wanted_inputs) = (
        map(tensors_in, outcome) for outcome in (ours, theirs)
    )
    assert len(results) == len(wanted_results)
    for result, wanted in zip(results, wanted_results, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if values:
            assert_close(result, wanted, tolerance)
        assert _used_strides(result) == _used_strides(wanted)
        assert _aliasing(result, inputs) == _aliasing(wanted, wanted_inputs)
    if values:
        assert_close(inputs, wanted_inputs, tolerance)
