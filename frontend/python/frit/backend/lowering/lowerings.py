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
from frit.backend import bridge, releases
from frit.backend.bridge import Value, ops

Lowering = Callable[..., Any]
LOWERINGS: dict[str, Lowering] = {}

F32, F64, I64, BOOL = map(bridge.dtype_for, (torch.float32, torch.float64, torch.int64, torch.bool))
HALVES = tuple(map(bridge.dtype_for, (torch.float16, torch.bfloat16)))
COMPLEX = tuple(map(bridge.dtype_for, (torch.complex64, torch.complex128)))
U8, I32 = map(bridge.dtype_for, (torch.uint8, torch.int32))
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


def sees_layout(function: Lowering) -> Lowering:
    """The function also takes `is_contiguous`, which is PyTorch's answer for the first operand."""
    function.__dict__["sees_layout"] = True
    return function


def gives_layout(function: Lowering) -> Lowering:
    """The function's results have the order of axes in memory that ATen's kernel gives them."""
    function.__dict__["gives_layout"] = True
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


def with_axes(indices: list[Value]) -> tuple[list[Value], list[int]]:
    """The indices that are not None, and the axes that they cover."""
    dims, axis = [], 0
    for given in indices:
        count = given.ndim if is_mask(given) else 1
        dims += [] if given is None else list(range(axis, axis + count))
        axis += count
    return [given for given in indices if given is not None], dims


@lowers("index.Tensor", "_unsafe_index.Tensor")
def index(input: Value, indices: list[Value]) -> Value:
    return ops.index(input, *with_axes(indices))


@lowers("index_put", "_unsafe_index_put")
def index_put(input: Value, indices: list[Value], values: Value, accumulate: bool) -> Value:
    positions, dims = with_axes(indices)
    return ops.index_put(input, positions, values, accumulate, dims)


@lowers("unfold_backward")
def unfold_backward(
    grad_in: Value, input_sizes: list[int], dim: int, size: int, step: int
) -> Value:
    """Keeping the windows' axes apart lets the scatter run in vectors along each window."""
    if not input_sizes:
        return ops.reshape(ops.sum(grad_in, dtype=grad_in.dtype), [])
    dim %= len(input_sizes)
    positions = ops.unsqueeze(ops.arange(grad_in.shape[dim]) * step, 1) + ops.arange(size)
    zeros = ops.zeros(input_sizes, dtype=grad_in.dtype)
    return ops.index_put(zeros, [positions], ops.movedim(grad_in, -1, dim + 1), True, [dim])


@lowers("scatter")
def scatter(
    input: Value, dim: int, index: Value, reduce: str | None = None, **source: Value
) -> Value:
    return ops.scatter(input, dim, index, *source.values(), reduce=reduce)


@lowers("put")
def put(input: Value, index: Value, source: Value, accumulate: bool) -> Value:
    flat = ops.index_put(ops.flatten(input), [ops.flatten(index)], ops.flatten(source), accumulate)
    return ops.reshape(flat, input.shape)


lowers("repeat_interleave.Tensor")(lambda repeats, **rest: ops.repeat_interleave(repeats, **rest))
lowers("bincount")(ops.bincount)


def distinct(op: str) -> Lowering:
    """ATen gives an empty tensor for what was not asked for."""

    def lowering(input: Value, dim: int | None = None, **flags: bool) -> list[Value]:
        found = getattr(ops, op)(input, dim=dim, **flags)
        values, *extras = found if isinstance(found, tuple) else [found]
        names = [name for name in ("return_inverse", "return_counts") if name in flags]
        return [values, *(extras.pop(0) if flags[name] else ops.arange(0) for name in names)]

    return gives_layout(lowering)


lowers("_unique", "_unique2", "unique_dim")(distinct("unique"))
lowers("unique_consecutive", "unique_dim_consecutive")(distinct("unique_consecutive"))


@lowers("_embedding_bag", "_embedding_bag_forward_only")
@sees_results
@rounds_results
def embedding_bag(results: Any, **arguments: Any) -> tuple[Value, ...]:
    pooled, bags, *rest = bridge.call("_embedding_bag", arguments)
    # PyTorch leaves the bags out of some sums, by a rule about strides.
    listed = results[1].shape[0]
    return pooled, bags[:0] if isinstance(listed, int) and listed == 0 else bags, *rest


lowers("frit::interpolate")(ops.interpolate)


@lowers("frit::interpolate_backward")
def interpolate_backward(
    input: Value, size: list[int], mode: str, align_corners: bool | None
) -> Value:
    return ops.upsample_backward(input, [*input.shape[:2], *size], mode, bool(align_corners))


def upsampling_backward(mode: str) -> Lowering:
    def backward(output_size: list[int], scales: float | None = None, **arguments: Any) -> Value:
        return ops.upsample_backward(mode=mode, **{"scales_w": scales, **arguments})

    return backward


for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    lowers(f"upsample_nearest{rank}d_backward")(upsampling_backward("nearest"))
    lowers(f"_upsample_nearest_exact{rank}d_backward")(upsampling_backward("nearest-exact"))
    lowers(f"upsample_{linear}{rank}d_backward")(upsampling_backward(linear))
lowers("upsample_bicubic2d_backward")(upsampling_backward("bicubic"))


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
    ends = (ops.full([], at, dtype=dtype) if isinstance(at, complex) else at for at in (start, end))
    return ops.linspace(*ends, steps, dtype=dtype)


@lowers("prims::iota")
def iota(length: int, start: int, step: int, dtype: Any, **_: Any) -> Value:
    return ops.to(ops.arange(length) * step + start, dtype)


# Random ops.


def draw(op: str, generator: Any = None, **arguments: Any) -> Value:
    require(generator is None, "a generator")
    return bridge.call(op, arguments)


@lowers("randint")
def randint(low: int = 0, **arguments: Any) -> Value:
    return draw("randint", low=low, **arguments)


@lowers("randint_like")
def randint_like(input: Value, **arguments: Any) -> Value:
    return randint(size=input.shape, **arguments)


@lowers("uniform")
def uniform(input: Value, to: float, generator: Any, **start: float) -> Value:
    return draw("uniform", generator, input=input, low=start["from"], high=to)


@lowers("normal.float_float")
def normal_of_size(size: list[int], dtype: Any, **arguments: Any) -> Value:
    return draw("normal_functional", input=ops.empty(size, dtype=dtype), **arguments)


# Pointwise ops.


@lowers("rsub")
def rsub(input: Value, other: Value, alpha: float) -> Value:
    return ops.sub(other, input, alpha=alpha)


@lowers("angle")
@gives_layout
def angle(input: Value) -> Value:
    if input.dtype in (*HALVES, F32, F64) and not releases.angle_sees_sign_of_zero():
        input = input + 0.0  # This turns -0 into 0, and changes nothing else.
    return ops.angle(input)


@lowers("prims::fma")
def fma(input: Value, b: Value, c: Value) -> Value:
    return ops.addcmul(c, input, b) if isinstance(b, Tensor) else ops.add(c, input, alpha=b)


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


# Attention.


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(dropout_p: float, **arguments: Any) -> Any:
    require(dropout_p == 0, "dropout here")
    return ops.attention_with_logsumexp(**arguments)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(dropout_p: float, **arguments: Any) -> Any:
    require(dropout_p == 0, "dropout here")
    return ops.attention_backward(**arguments)
