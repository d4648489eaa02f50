"""The ATen ops that differ from frit's in name, arguments or results.

Each function takes ATen's arguments as keywords, with `input` for `self`. It may return a view
where ATen copies, or the reverse, and any strides: `region.py` settles both.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from frit import Tensor, UnsupportedError
from frit.backend import bridge
from frit.backend.bridge import Value, ops, raise_unless

Lowering = Callable[..., Any]
LOWERINGS: dict[str, Lowering] = {}

F32, F64, I64, BOOL = map(bridge.dtype_for, (torch.float32, torch.float64, torch.int64, torch.bool))
HALVES = tuple(map(bridge.dtype_for, (torch.float16, torch.bfloat16)))
COMPLEX = tuple(map(bridge.dtype_for, (torch.complex64, torch.complex128)))
U8, I8, I16, I32 = map(bridge.dtype_for, (torch.uint8, torch.int8, torch.int16, torch.int32))
INTEGERS = (U8, I8, I16, I32, I64)
MASKS = (BOOL, U8)
REDUCTIONS = ("none", "mean", "sum")


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """Registers a function for overloads such as "max.dim", or for all those of an op."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def wide(value: Any) -> Any:
    return ops.to(value, F32) if isinstance(value, Tensor) and value.dtype in HALVES else value


def widened(function: Lowering) -> Lowering:
    """Computes halves in f32. The results are then rounded, once, to the dtypes that ATen gives."""

    @functools.wraps(function)
    def widening(**arguments: Any) -> Any:
        return function(**{name: wide(value) for name, value in arguments.items()})

    return rounds_results(widening)


def rounds_results(function: Lowering) -> Lowering:
    function.__dict__["is_widened"] = True
    return function


def sees_results(function: Lowering) -> Lowering:
    """The function also takes `results`, which are PyTorch's fake tensors."""
    function.__dict__["sees_results"] = True
    return function


def require(holds: bool, feature: str) -> None:
    if not holds:
        raise UnsupportedError(f"frit does not take {feature}")


# Views and copies.


@lowers("view", "view_copy", "_unsafe_view", "_reshape_alias")
def view(input: Value, size: list[int] | None = None, dtype: Any = None, **_: Any) -> Value:
    return ops.reshape(input, size) if dtype is None else bridge.bitcast(input, dtype)


@lowers("resize")
@sees_results
def resize(input: Value, size: list[int], results: torch.Tensor) -> Value:
    """The input fills its storage, in order: `support.py` refuses any other."""
    require(results.is_contiguous(), "this memory format")
    kept = ops.flatten(input)[: math.prod(size)]
    return ops.reshape(ops.pad(kept, [0, math.prod(size) - kept.shape[0]]), size)


@lowers("prims::broadcast_in_dim")
def broadcast_in_dim(input: Value, shape: list[int], broadcast_dimensions: list[int]) -> Value:
    sizes = dict(zip(broadcast_dimensions, input.shape, strict=True))
    return ops.expand(ops.reshape(input, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@lowers("copy")
def copy(input: Value, src: Value) -> Value:
    return ops.expand(ops.to(src, input.dtype), input.shape)


@lowers("as_strided_scatter")
def as_strided_scatter(
    input: Value, src: Value, size: list[int], stride: list[int], storage_offset: int | None
) -> Value:
    """The input fills its storage, in order: `support.py` refuses any other."""
    positions = ops.full([], 0 if storage_offset is None else storage_offset, dtype=I64)
    for length, step in zip(size, stride, strict=True):
        positions = ops.unsqueeze(positions, -1) + ops.arange(length) * step
    return ops.reshape(ops.index_put(ops.flatten(input), [positions], src), input.shape)


def padding_by(mode: str) -> Lowering:
    return lambda input, padding: ops.pad(input, padding, mode)


for rank in (1, 2, 3):
    LOWERINGS[f"reflection_pad{rank}d"] = padding_by("reflect")
    LOWERINGS[f"replication_pad{rank}d"] = padding_by("replicate")


@lowers("constant_pad_nd")
def constant_pad(input: Value, pad: list[int], value: float) -> Value:
    return ops.pad(input, pad, "constant", value)


# Indexing, windows and products.


@lowers("embedding")
def embedding(weight: Value, indices: Value, **_: Any) -> Value:
    return ops.embedding(indices, weight)


def is_mask(index: Value) -> bool:
    return index is not None and index.dtype in MASKS


@lowers("index.Tensor", "_unsafe_index.Tensor")
def index(input: Value, indices: list[Value]) -> Value:
    positions: list[Value] = []
    for given in indices:
        positions += ops.unbind(ops.nonzero(given), 1) if is_mask(given) else [given]
    dims = [axis for axis, given in enumerate(positions) if given is not None]
    return ops.index(input, [positions[axis] for axis in dims], dims)


@lowers("index_put", "_unsafe_index_put")
def index_put(input: Value, indices: list[Value], values: Value, accumulate: bool) -> Value:
    dims, axis = [], 0
    for given in indices:
        count = given.ndim if is_mask(given) else 1
        dims += [] if given is None else list(range(axis, axis + count))
        axis += count
    positions = [given for given in indices if given is not None]
    return ops.index_put(input, positions, values, accumulate, dims)


@lowers("scatter")
def scatter(
    input: Value, dim: int, index: Value, reduce: str | None = None, **source: Value
) -> Value:
    return ops.scatter(input, dim, index, *source.values(), reduce=reduce)


@lowers("convolution_backward")
def convolution_backward(bias_sizes: Any, output_mask: Any, **arguments: Any) -> Any:
    return ops.convolution_backward(**arguments)


@lowers("grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    input: Value, grid: Value, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    padding = ("zeros", "border", "reflection")[padding_mode]
    return ops.grid_sample(input, grid, mode, padding, align_corners)


@lowers("addmm")
def addmm(input: Value, mat1: Value, mat2: Value, beta: complex, alpha: complex) -> Value:
    if not (isinstance(beta, complex) or isinstance(alpha, complex)):
        return ops.addmm(input, mat1, mat2, beta=beta, alpha=alpha)
    product = ops.mm(mat1, mat2) * alpha
    return product if beta == 0 else product + input * beta


@lowers("addbmm")
def addbmm(input: Value, batch1: Value, batch2: Value, beta: float, alpha: float) -> Value:
    rows = ops.flatten(ops.transpose(batch1, 0, 1), 1, 2)
    return addmm(input, rows, ops.flatten(batch2, 0, 1), beta, alpha)


# Factories.


@lowers("empty", "empty_strided", "empty_permuted", "new_empty_strided", "_efficientzerotensor")
def empty(size: list[int], dtype: Any, **_: Any) -> Value:
    return ops.empty(size, dtype=dtype)


@lowers("scalar_tensor", "prims::scalar_tensor")
def scalar_tensor(s: float, dtype: Any) -> Value:
    return ops.full([], s, dtype=dtype)


@lowers("arange")
def arange(end: float, dtype: Any, start: float = 0, step: float = 1) -> Value:
    return ops.arange(start, end, step, dtype=dtype)


@lowers("linspace")
def linspace(start: Value, end: Value, steps: int, dtype: Any) -> Value:
    if not any(isinstance(each, Tensor | complex) for each in (start, end)):
        return ops.linspace(start, end, steps, dtype=dtype)
    working = F64 if dtype in INTEGERS else F32 if dtype in HALVES else dtype
    first, last = (ops.to(ops.full([], each, dtype=dtype), working) for each in (start, end))
    places = ops.arange(steps)
    is_early = places < ops.sym_max(steps // 2, 1)
    counts = ops.to(ops.where(is_early, places, places - (steps - 1)), working)
    step = (last - first) / ops.sym_max(steps - 1, 1)
    return ops.to(ops.addcmul(ops.where(is_early, first, last), step, counts), dtype)


@lowers("prims::iota")
def iota(length: int, start: int, step: int, dtype: Any, **_: Any) -> Value:
    return ops.to(ops.arange(length) * step + start, dtype)


# Pointwise ops.


@lowers("rsub")
def rsub(input: Value, other: Value, alpha: float) -> Value:
    return ops.sub(other, input, alpha=alpha)


@lowers("fmax")
def fmax(input: Value, other: Value) -> Value:
    return ops.where(ops.isnan(other) | (input >= other), input, other)


@lowers("fmin")
def fmin(input: Value, other: Value) -> Value:
    return ops.where(ops.isnan(other) | (input <= other), input, other)


@lowers("signbit")
def signbit(input: Value) -> Value:
    return ops.copysign(ops.ones_like(input), input) < 0


@lowers("prims::fma")
def fma(input: Value, b: Value, c: Value) -> Value:
    return ops.addcmul(c, input, b) if isinstance(b, Tensor) else ops.add(c, input, alpha=b)


@lowers("elu")
@widened
def elu(input: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if scale == input_scale == 1:
        return ops.elu(input, alpha)
    return ops.where(input <= 0, ops.expm1(input * input_scale) * (alpha * scale), input * scale)


# Softmax, norms and losses. What only the backward pass reads is dropped when nothing does.


@lowers("_softmax")
def softmax(input: Value, dim: int, half_to_float: bool) -> Value:
    return ops.softmax(input, dim, F32 if half_to_float else None)


@lowers("_log_softmax")
def log_softmax(input: Value, dim: int, half_to_float: bool) -> Value:
    return ops.log_softmax(input, dim, F32 if half_to_float else None)


def mean_and_scale(input: Value, dims: list[int], eps: float, keepdim: bool) -> tuple[Value, Value]:
    variance, mean = ops.var_mean(wide(input), dims, correction=0, keepdim=keepdim)
    return mean, ops.rsqrt(variance + eps)


@lowers("native_layer_norm")
@rounds_results
def layer_norm(
    input: Value, normalized_shape: list[int], weight: Value, bias: Value, eps: float
) -> tuple[Value, ...]:
    dims = list(range(-len(normalized_shape), 0))
    result = ops.layer_norm(input, normalized_shape, weight, bias, eps)
    return result, *mean_and_scale(input, dims, eps, keepdim=True)


@lowers("native_group_norm")
@rounds_results
def group_norm(
    input: Value, weight: Value, bias: Value, group: int, eps: float, **_: Any
) -> tuple[Value, ...]:
    groups = ops.unflatten(input, 1, [group, input.shape[1] // group])
    dims = list(range(2, len(groups.shape)))
    result = ops.group_norm(input, group, weight, bias, eps)
    return result, *mean_and_scale(groups, dims, eps, keepdim=False)


@lowers("nll_loss_forward", "nll_loss2d_forward")
@widened
def nll_loss(
    input: Value, target: Value, weight: Value, reduction: int, ignore_index: int
) -> tuple[Value, Value]:
    def total(scores: Value, how: str) -> Value:
        return ops.nll_loss(scores, target, weight, ignore_index=ignore_index, reduction=how)

    has_total = REDUCTIONS[reduction] != "none" or len(input.shape) == 1
    total_weight = total(ops.full_like(input, -1), "sum") if has_total else ops.zeros([])
    return total(input, REDUCTIONS[reduction]), total_weight


@lowers("nll_loss_backward")
@widened
def nll_loss_backward(
    grad_output: Value,
    input: Value,
    target: Value,
    weight: Value,
    reduction: int,
    ignore_index: int,
    total_weight: Value,
) -> Value:
    """A choice fuses with the gradient of the softmax, where a scatter would need a buffer."""
    classes = input.shape[-1]
    rows = [*input.shape[:-1], 1]
    target = ops.reshape(ops.to(target, I64), rows)
    is_ignored = target == ignore_index
    is_valid = is_ignored | ((target >= 0) & (target < classes))
    raise_unless(is_valid, "nll_loss_backward: a target is out of range")
    if REDUCTIONS[reduction] == "mean":
        grad_output = grad_output / total_weight
    has_rows = REDUCTIONS[reduction] == "none" and len(rows) > 1
    gradient = -ops.reshape(grad_output, rows if has_rows else [])
    is_chosen = (ops.arange(classes) == target) & ~is_ignored
    return ops.where(is_chosen, gradient if weight is None else gradient * weight, 0)


@lowers("binary_cross_entropy")
@widened
def binary_cross_entropy(input: Value, target: Value, weight: Value, reduction: int) -> Value:
    is_valid = (ops.minimum(input, target) >= 0) & (ops.maximum(input, target) <= 1)
    raise_unless(is_valid, "binary_cross_entropy: a probability is outside [0, 1]")
    of_false, of_true = ops.clamp(ops.log1p(-input), -100), ops.clamp(ops.log(input), -100)
    losses = (target - 1) * of_false - target * of_true
    if weight is not None:
        losses = losses * weight
    how = REDUCTIONS[reduction]
    return losses if how == "none" else getattr(ops, how)(losses)


# Attention.


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(dropout_p: float, **arguments: Any) -> Any:
    require(dropout_p == 0, "dropout here")
    return ops.attention_with_logsumexp(**arguments)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(dropout_p: float, **arguments: Any) -> Any:
    require(dropout_p == 0, "dropout here")
    return ops.attention_backward(**arguments)


@lowers("_safe_softmax")
def safe_softmax(input: Value, dim: int, dtype: Any) -> Value:
    is_masked = ops.all(input == -math.inf, dim, keepdim=True)
    return ops.where(is_masked, 0, ops.softmax(input, dim, dtype))
