"""Every op of the table against PyTorch: values, dtypes, strides, aliasing and errors."""

import contextlib
import importlib
from pathlib import Path

import pytest
import torch
from support import IS_RECENT, assert_same_outcome
from torch.utils._pytree import tree_flatten, tree_unflatten

import frit
from frit._calls.table import OVERLOADS

FAMILIES = sorted(path.stem for path in (Path(__file__).parent / "samples").glob("*.py"))
LISTED = [each for name in FAMILIES for each in importlib.import_module(f"samples.{name}").SAMPLES]
SAMPLES = [each for each in LISTED if IS_RECENT or not each.recent]
REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, AssertionError)


def in_torch(name):
    if name.startswith(("linalg_", "fft_")):
        module, _, function = name.partition("_")
        return getattr(getattr(torch, module), function)
    homes = (torch.nn.functional, torch, torch.linalg, torch.special, torch.Tensor, torch.ops.aten)
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def compiled_static(op):
    """Everything but the tensors is a constant."""

    def run(*args, **kwargs):
        leaves, structure = tree_flatten((args, kwargs))

        def body(tensors):
            filled = [tensors.get(position, leaf) for position, leaf in enumerate(leaves)]
            args, kwargs = tree_unflatten(filled, structure)
            return op(*args, **kwargs)

        pairs = enumerate(leaves)
        return frit.compile(body)({at: leaf for at, leaf in pairs if torch.is_tensor(leaf)})

    return run


def compiled_dynamic(op):
    """Sizes and integers are symbolic, and floats are inputs."""
    return frit.compile(op, dynamic=True)


def outcome_of(function, sample, dtype):
    args, kwargs = sample.make(dtype)
    results = function(*args, **kwargs)
    return (results.torch() if isinstance(results, frit.Tensor) else results), (args, kwargs)


@contextlib.contextmanager
def noting(text):
    try:
        yield
    except BaseException as error:
        error.add_note(text)
        raise


def check(sample, dtype, reference, modes):
    """Returns whether PyTorch took the call."""
    try:
        expected = outcome_of(reference, sample, dtype)
    except REFUSALS as refusal:
        # frit may have a kernel for a dtype that PyTorch has not got round to.
        if not sample.must_raise and "not implemented for" in str(refusal):
            return False
        for mode, function in modes.items():
            with noting(f"{mode}, {dtype}; PyTorch: {refusal}"), pytest.raises(frit.Error) as ours:
                outcome_of(function, sample, dtype)
            assert not isinstance(ours.value, frit.InternalError)
            assert sample.op.rstrip("_") in str(ours.value)
        return False
    assert not sample.must_raise, f"PyTorch takes this call for {dtype}"
    for mode, function in modes.items():
        with noting(f"{mode}, {dtype}"):
            actual = outcome_of(function, sample, dtype)
            assert_same_outcome(actual, expected, sample.tolerance, sample.values)
    return True


def identify(sample):
    return f"{sample.op}-{'error' if sample.must_raise else 'ok'}"


@pytest.mark.parametrize("sample", SAMPLES, ids=identify)
def test_op(sample):
    op = getattr(frit, sample.op)
    reference = sample.reference or in_torch(sample.op)
    taken = False
    for dtype in sample.dtypes:
        modes = {"eager": op, "static": compiled_static(op)}
        if not taken:
            modes["dynamic"] = compiled_dynamic(op)
        taken |= check(sample, dtype, reference, modes)
    assert taken or sample.must_raise, "PyTorch refuses this call for every dtype"


def first_samples_of_in_place_forms():
    firsts = {}
    for sample in SAMPLES:
        if hasattr(frit, f"{sample.op}_") and not sample.must_raise:
            firsts.setdefault(sample.op, sample)
    return list(firsts.values())


@pytest.mark.parametrize("sample", first_samples_of_in_place_forms(), ids=identify)
def test_in_place_form(sample):
    plain = sample.reference or in_torch(sample.op)

    def reference(target, *args, **kwargs):
        return target.copy_(plain(target, *args, **kwargs))

    op = getattr(frit, f"{sample.op}_")
    modes = {"eager": op, "static": compiled_static(op)}
    assert any(check(sample, dtype, reference, modes) for dtype in sample.dtypes)


def test_every_op_has_samples():
    untested = OVERLOADS.keys() - {each.op for each in LISTED if not each.must_raise}
    assert not untested, f"no samples for {sorted(untested)}"
