"""Lowerings of the gradients of activations and losses that choose between pieces.

PyTorch's decompositions of these round a bound to the input's dtype, or give NaN to another piece,
unlike its kernels. These follow the kernels.
"""

from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import REDUCTIONS, lowers, rounds_results, wide, widened


@lowers("threshold_backward")
@widened
def threshold_backward(grad_output: Value, input: Value, threshold: float) -> Value:
    return ops.where(input <= threshold, 0, grad_output)


@lowers("logit_backward")
@rounds_results
def logit_backward(grad_output: Value, input: Value, eps: float | None) -> Value:
    slopes = wide(grad_output) / (wide(input) * (1 - wide(input)))
    if eps is None or eps < 0:
        return ops.where((input >= 0) & (input <= 1), slopes, float("nan"))
    low = ops.full([], eps, dtype=input.dtype)  # This kernel does round its bounds.
    return ops.where((input >= low) & (input <= 1 - low), slopes, 0)


@lowers("elu_backward")
@widened
def elu_backward(
    grad_output: Value,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: Value,
) -> Value:
    given, scaled = self_or_result, grad_output * input_scale
    if is_result:
        below = scaled * (given + alpha * scale)
    else:
        below = scaled * (alpha * scale) * ops.exp(given * input_scale)
    return ops.where(given > 0, grad_output * scale, below)


@lowers("hardswish_backward")
@widened
def hardswish_backward(grad_output: Value, input: Value) -> Value:
    above = ops.where(input >= 3, grad_output, grad_output * (input / 3 + 0.5))
    return ops.where(input <= -3, 0, above)


@lowers("hardtanh_backward")
@widened
def hardtanh_backward(grad_output: Value, input: Value, min_val: float, max_val: float) -> Value:
    return ops.where((input > min_val) & (input < max_val), grad_output, 0)


@lowers("smooth_l1_loss_backward")
@widened
def smooth_l1_loss_backward(
    grad_output: Value, input: Value, target: Value, reduction: int, beta: float
) -> Value:
    difference = input - target
    scaled = grad_output / input.numel() if REDUCTIONS[reduction] == "mean" else grad_output
    inner = ops.where(difference >= beta, scaled, scaled * difference / beta)
    return ops.where(difference <= -beta, -scaled, inner)
