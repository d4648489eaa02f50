"""Convolution and pooling. ONNX may pad the two ends of an axis differently."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import frit
from frit._onnx.ops.table import Numbers, Tensor, along, lowers, ops, widened
from frit._onnx.values import is_symbolic


@dataclasses.dataclass
class Windows:
    """Each list has an item for each spatial axis."""

    taps: list[Any]
    strides: list[int]
    dilations: list[int]
    before: list[Any]
    after: list[Any]

    @staticmethod
    def of(
        x: Tensor,
        taps: Sequence[Any],
        strides: Numbers | None,
        dilations: Numbers | None,
        pads: Numbers | None,
        auto_pad: str,
    ) -> "Windows":
        rank = len(taps)
        pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
        ones = [1] * rank
        windows = Windows(list(taps), strides or ones, dilations or ones, pads[:rank], pads[rank:])
        if auto_pad.startswith("SAME"):
            axes = zip(x.shape[2:], windows.spans, windows.strides, strict=True)
            totals = [span - 1 - (size - 1) % stride for size, span, stride in axes]
            windows.share([frit.sym_max(total, 0) for total in totals], auto_pad)
        return windows

    @property
    def spans(self) -> list[Any]:
        return [(taps - 1) * step + 1 for taps, step in zip(self.taps, self.dilations, strict=True)]

    @property
    def is_symmetric(self) -> bool:
        return not any(map(is_symbolic, self.before + self.after)) and self.before == self.after

    def share(self, totals: Sequence[Any], auto_pad: str) -> None:
        """Divides the padding between the ends. An odd element goes where `auto_pad` says."""
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        self.before, self.after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)

    def overhangs(self, x: Tensor) -> list[Any]:
        """What `ceil_mode` adds after the padding. No window starts past the input."""
        extras = []
        for size, span, stride, before, after in zip(
            x.shape[2:], self.spans, self.strides, self.before, self.after, strict=True
        ):
            room = size + before + after - span
            last = frit.sym_min(-(-room // stride), (size + before - 1) // stride)
            extras.append(frit.sym_max(last * stride - room, 0))
        return extras

    def padded(self, x: Tensor, value: Any = None) -> Tensor:
        return padded(x, self.before, self.after, value)

    def unfolded(self, x: Tensor) -> Tensor:
        """A padded image as [batch, channels, outputs..., taps]."""
        for axis, span in enumerate(self.spans):
            x = ops.unfold(x, 2 + axis, span, self.strides[axis])[..., :: self.dilations[axis]]
        return ops.flatten(x, -len(self.taps))


def padded(x: Tensor, before: Sequence[Any], after: Sequence[Any], value: Any = None) -> Tensor:
    amounts = [each for pair in reversed(list(zip(before, after, strict=True))) for each in pair]
    return ops.pad(x, amounts, value=value)


@lowers("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers | None = None,
    group: int = 1,
    kernel_shape: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    zeros = [0] * len(windows.taps)
    x, padding = (x, windows.before) if windows.is_symmetric else (windows.padded(x), zeros)
    return ops.convolution(
        x, weight, bias, windows.strides, padding, windows.dilations, False, zeros, group
    )


@lowers("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers | None = None,
    group: int = 1,
    kernel_shape: Numbers | None = None,
    output_padding: Numbers | None = None,
    output_shape: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, weight.shape[2:], strides, dilations, pads, "NOTSET")
    rank = len(windows.taps)
    extras, zeros = output_padding or [0] * rank, [0] * rank
    if output_shape or auto_pad.startswith("SAME"):
        totals = []
        for axis, (size, stride) in enumerate(zip(x.shape[2:], windows.strides, strict=True)):
            wanted = output_shape[axis - rank] if output_shape else size * stride
            totals.append((size - 1) * stride + windows.spans[axis] + extras[axis] - wanted)
        windows.share([frit.sym_max(total, 0) for total in totals], auto_pad)
        # A result that is larger than the windows reach ends in zeros.
        extras = [
            extra + frit.sym_max(-total, 0) for extra, total in zip(extras, totals, strict=True)
        ]

    def convolved(bias: Tensor, padding: Numbers, extras: Numbers) -> Tensor:
        return ops.convolution(
            x, weight, bias, windows.strides, padding, windows.dilations, True, extras, group
        )

    pairs = zip(extras, windows.strides, strict=True)
    if windows.is_symmetric and all(
        type(extra) is int and extra < stride for extra, stride in pairs
    ):
        return convolved(bias, windows.before, extras)
    after = [extra - cut for extra, cut in zip(extras, windows.after, strict=True)]
    result = padded(convolved(None, zeros, zeros), [-cut for cut in windows.before], after)
    return result if bias is None else result + along(bias, 1, x.ndim)


def is_plain(windows: Windows) -> bool:
    """Whether frit's own pooling takes this padding."""
    pairs = zip(windows.before, windows.taps, strict=True)
    return len(windows.taps) <= 3 and windows.is_symmetric and all(2 * a <= b for a, b in pairs)


@lowers("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers | None = None,
    pads: Numbers | None = None,
    storage_order: int = 0,
    strides: Numbers | None = None,
    outputs: int,
) -> Tensor:
    windows = Windows.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    if outputs == 1 and is_plain(windows):
        pool = getattr(ops, f"max_pool{len(kernel_shape)}d")
        return pool(
            x, kernel_shape, windows.strides, windows.before, windows.dilations, bool(ceil_mode)
        )
    if ceil_mode:
        windows.after = [a + b for a, b in zip(windows.after, windows.overhangs(x), strict=True)]
    seen = windows.unfolded(windows.padded(widened(x), -math.inf))
    if outputs == 1:
        return ops.amax(seen, [-1]).to(x.dtype)
    # A position counts all the elements before it. In column-major order, the spatial axes reverse.
    order = [0, 1, *(range(x.ndim - 1, 1, -1) if storage_order else range(2, x.ndim))]
    positions = ops.arange(x.numel()).reshape([x.shape[axis] for axis in order]).permute(order)
    values, taps = ops.max(seen, -1)
    chosen = ops.gather(windows.unfolded(windows.padded(positions)), -1, taps[..., None])
    return values.to(x.dtype), chosen[..., 0]


@lowers("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    if is_plain(windows) and set(windows.dilations) == {1}:
        pool = getattr(ops, f"avg_pool{len(kernel_shape)}d")
        settings = windows.strides, windows.before, bool(ceil_mode), bool(count_include_pad)
        return pool(x, kernel_shape, *settings)
    ones = ops.ones([1, 1, *x.shape[2:]])
    counts = window_sums(windows, ones, ceil_mode, count_include_pad)
    return (window_sums(windows, widened(x), ceil_mode) / counts).to(x.dtype)


def window_sums(windows: Windows, x: Tensor, ceil_mode: int, padding: int = 0) -> Tensor:
    zeros = [0] * len(windows.taps)
    whole = padded(windows.padded(x, padding), zeros, windows.overhangs(x) if ceil_mode else zeros)
    return windows.unfolded(whole).sum(-1)


@lowers("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers | None = None,
    p: int = 2,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    return (window_sums(windows, abs(widened(x)) ** p, ceil_mode) ** (1 / p)).to(x.dtype)


@lowers("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return ops.mean(x, list(range(2, x.ndim)), True)


@lowers("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return ops.amax(x, list(range(2, x.ndim)), True)


@lowers("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return ops.vector_norm(x, p, list(range(2, x.ndim)), True)


@lowers("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Numbers | None = None,
    *,
    kernel_shape: Numbers,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, kernel_shape, strides, None, pads, "NOTSET")
    axes = zip(
        x.shape[2:], windows.strides, kernel_shape, windows.before, windows.after, strict=True
    )
    sizes = [
        (size - 1) * stride + taps - before - after for size, stride, taps, before, after in axes
    ]
    shape = output_shape or [*x.shape[:2], *sizes]
    zeros = ops.zeros([math.prod(shape)], dtype=x.dtype)
    return ops.scatter(zeros, 0, ops.flatten(indices), ops.flatten(x)).reshape(shape)


@lowers("Col2Im")
def col_to_im(
    x: Tensor,
    image_shape: Numbers,
    block_shape: Numbers,
    *,
    dilations: Numbers | None = None,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    windows = Windows.of(x, block_shape, strides, dilations, pads, "NOTSET")
    count = math.prod(image_shape)
    # The padding is one more position, which is dropped.
    positions = windows.padded(ops.arange(count).reshape([1, 1, *image_shape]), count)
    targets = ops.flatten(ops.movedim(windows.unfolded(positions), [-1], [0]))
    terms = x.reshape([x.shape[0], x.shape[1] // math.prod(block_shape), targets.shape[0]])
    sums = ops.index_add(ops.zeros([*terms.shape[:2], count + 1], dtype=x.dtype), 2, targets, terms)
    return sums[..., :count].reshape([*terms.shape[:2], *image_shape])
