"""Matmuls, normalisations and attention."""

from typing import Any

import frit
from frit._onnx.ops.table import Tensor, along, axis_of, lowers, ops, widened


@lowers("MatMul")
def matmul(left: Tensor, right: Tensor) -> Tensor:
    return left @ right


@lowers("Gemm")
def gemm(
    left: Tensor,
    right: Tensor,
    bias: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    left, right = left.T if transA else left, right.T if transB else right
    if bias is None:
        return left @ right if alpha == 1 else (left @ right * alpha).to(left.dtype)
    return ops.addmm(bias, left, right, beta=beta, alpha=alpha)


@lowers("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return ops.einsum(equation, list(operands)).to(operands[0].dtype)


@lowers("Det")
def det(x: Tensor) -> Tensor:
    return ops.linalg.det(x)


@lowers("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    if not spatial:
        raise frit.UnsupportedError("frit takes statistics only by channel")
    running: tuple[Any, ...] = ()
    if training_mode:
        own = ops.var_mean(widened(x), [0, *range(2, x.ndim)], correction=0)[::-1]
        running = tuple(
            (old * momentum + new * (1 - momentum)).to(old.dtype)
            for old, new in zip((mean, variance), own, strict=True)
        )
        mean, variance = own
    factor = widened(scale) / ops.sqrt(widened(variance) + epsilon)
    mean, factor, bias = (along(each, 1, x.ndim) for each in (widened(mean), factor, widened(bias)))
    return ((widened(x) - mean) * factor + bias).to(x.dtype), *running


@lowers("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return ops.group_norm(x, int(x.shape[1]), scale, bias, epsilon)


@lowers("GroupNormalization")
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    # Before opset 21, they had one value for each group.
    repeats = x.shape[1] // scale.shape[0]
    scale, bias = (ops.flatten(each[:, None].expand([-1, repeats])) for each in (scale, bias))
    return ops.group_norm(x, num_groups, scale, bias, epsilon)


@lowers("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int = 1,
) -> Tensor:
    axis = axis_of(axis, x.ndim)
    sizes = x.shape[axis:]
    if all(each is None or each.shape == sizes for each in (scale, bias)):
        result = ops.layer_norm(x, sizes, scale, bias, epsilon)
    else:
        result = ops.layer_norm(x, sizes, eps=epsilon) * scale + (0 if bias is None else bias)
    if outputs == 1:
        return result
    axes = list(range(axis, x.ndim))
    variance, mean = ops.var_mean(x.to(frit.float32), axes, correction=0, keepdim=True)
    return result, mean, ops.rsqrt(variance + epsilon)


@lowers("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return ops.rms_norm(x, x.shape[axis_of(axis, x.ndim) :], None, epsilon).to(scale.dtype) * scale


@lowers("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = ops.vector_norm(x, p, [axis], True)
    return ops.where(norm == 0, 0, x / norm)


@lowers("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = ops.pad(ops.square(widened(x)), [0, 0] * (x.ndim - 2) + [(size - 1) // 2, size // 2])
    sums = ops.unfold(squares, 1, size, 1).sum(-1)
    return (x / (bias + alpha / size * sums) ** beta).to(x.dtype)
