"""Runs random programs through `torch.compile` and in PyTorch's eager mode. See fuzz_driver.py."""

import collections
import sys
import traceback
import typing
import warnings
from pathlib import Path

import torch
from checks import aliasing, compiled, layout
from random_programs import function_of, generate
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException
from torch._subclasses import FakeTensorMode

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 8e-2}


def gradients_of(results, inputs):
    # An input that gains a history by being written is an intermediate value of the graph.
    inputs = [tensor for tensor in inputs if tensor.requires_grad and tensor.is_leaf]
    results = [result for result in results if result.requires_grad]
    if not results:
        return []
    weights = [(torch.arange(each.numel()) % 3).view(each.shape).to(each.dtype) for each in results]
    gradients = torch.autograd.grad(results, inputs, weights, materialize_grads=True)
    return list(gradients)


def assert_equal(got, expected, what, is_rounded):
    """A rounded result is judged by its largest element, as smaller ones may have cancelled."""
    absolute = 0
    if is_rounded and expected.numel() > 0:
        scale = float(expected.detach().abs().double().nan_to_num(0, 0, 0).max())
        absolute = TOLERANCES.get(expected.dtype, 1e-4) * max(scale, 1)
    torch.testing.assert_close(
        got, expected, rtol=0, atol=absolute, equal_nan=True, msg=lambda text: f"{what}: {text}"
    )


def predicted(program, call):
    """The fake results by which PyTorch plans. Their strides are not always eager's."""
    real_inputs, _ = call.arguments()
    with FakeTensorMode() as mode:
        inputs = [mode.from_tensor(tensor) for tensor in real_inputs]
        return function_of(program.source())(*inputs, call.n, call.s)


class Outcome(typing.NamedTuple):
    inputs: list[torch.Tensor]
    results: list[torch.Tensor]

    def tensors(self):
        return [*self.inputs, *self.results]


def check_values(program, call, candidate):
    """Compares results and writes. Gives the candidate's outcome and eager's."""
    inputs, storages = call.arguments()
    expected = function_of(program.source())(*inputs, call.n, call.s)
    own_inputs, own_storages = call.arguments()
    got = candidate(*own_inputs, call.n, call.s)
    for slot, ours, theirs in zip(program.outputs, got, expected, strict=True):
        assert_equal(ours, theirs, f"t{slot}", slot in program.rounded)
    for ours, theirs in zip(own_storages, storages, strict=True):
        assert_equal(ours, theirs, "the arguments' memory", is_rounded=False)
    return Outcome(own_inputs, got), Outcome(inputs, expected)


def check_call(program, call, candidate):
    got, expected = check_values(program, call, candidate)
    for index, (ours, theirs) in enumerate(zip(got.results, expected.results, strict=True)):
        assert layout(ours) == layout(theirs) or layout(ours) == layout(
            predicted(program, call)[index]
        ), f"t{program.outputs[index]}: {ours.stride()}, not {theirs.stride()}"
    assert aliasing(got.tensors()) == aliasing(expected.tensors()), "the aliasing differs"

    try:
        wanted = gradients_of(expected.results, expected.inputs)
    except RuntimeError:  # A write has spoiled what the gradient needs, or it has no formula.
        return
    for ours, theirs in zip(gradients_of(got.results, got.inputs), wanted, strict=True):
        assert_equal(ours, theirs, "a gradient", is_rounded=True)


def is_dynamos(error):
    """Whether Dynamo gave up on the program before any backend saw it."""
    return isinstance(error, TorchDynamoException) and not isinstance(error, BackendCompilerFailed)


def check_program(program):
    """Gives counts, and prints any failure."""
    torch.compiler.reset()
    candidate = compiled(function_of(program.source()), program.dynamic, fallback=True)
    counts = collections.Counter(calls=0, refusals=0, failures=0)
    for number, call in enumerate(program.calls):
        try:
            check_call(program, call, candidate)
            counts["calls"] += 1
        except Exception as error:
            if is_dynamos(error):
                counts["refusals"] += 1
            else:
                counts["failures"] += 1
                print(f"call {number} fails:", *traceback.format_exception(error, limit=-4))
            break
    return counts


def check_and_count_fallbacks(program):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = check_program(program)
    counts["fallbacks"] = sum("falls back" in str(warning.message) for warning in caught)
    return counts


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent))
    from fuzz_driver import run_seeds

    sys.exit(run_seeds(generate, check_and_count_fallbacks))
