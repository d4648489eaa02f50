"""Fourier transforms. ONNX keeps the parts of a complex number in the last axis."""

import math

import frit
from frit._onnx.dtypes import dtype_for
from frit._onnx.ops.table import Numbers, Tensor, axis_of, lowers, ops, widened

# Frames up to this length are transformed by a matmul.
LONGEST_DIRECT = 64


def signal_of(parts: Tensor) -> Tensor:
    parts = widened(parts)
    return parts[..., 0] if parts.shape[-1] == 1 else ops.complex(parts[..., 0], parts[..., 1])


def parts_of(signal: Tensor, dtype: frit.dtype) -> Tensor:
    return (ops.view_as_real(signal) if signal.dtype.is_complex else signal[..., None]).to(dtype)


@lowers("DFT")
def dft(
    x: Tensor,
    dft_length: Numbers | None = None,
    axis: Numbers | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    if axis is None:
        axis = [1 if opset < 20 else -2]
    dim = axis_of(axis[0] if isinstance(axis, list) else axis, x.ndim)
    name = ("i" if inverse else "") + ("rfft" if onesided else "fft")
    length = dft_length[0] if dft_length else None
    return parts_of(getattr(ops.fft, name)(signal_of(x), length, dim), x.dtype)


@lowers("STFT")
def stft(
    x: Tensor,
    frame_step: Numbers,
    window: Tensor = None,
    frame_length: Numbers | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = widened(x) if x.ndim == 2 else signal_of(x)
    length = frame_length[0] if frame_length else window.shape[0]
    frames = ops.unfold(signal, 1, length, frame_step[0])
    if length <= LONGEST_DIRECT and not signal.dtype.is_complex:
        return direct_transform(frames, window, onesided).to(x.dtype)
    if window is not None:
        frames = frames * widened(window)
    return parts_of((ops.fft.rfft if onesided else ops.fft.fft)(frames), x.dtype)


def direct_transform(frames: Tensor, window: Tensor, onesided: int) -> Tensor:
    """One matmul. Unlike an FFT's, its bins do not cancel to exactly 0, whose phase is 0 / 0."""
    length = int(frames.shape[-1])
    bins = length // 2 + 1 if onesided else length
    turns = ops.outer(ops.arange(length), ops.arange(bins)) % length
    angles = turns.to(frit.float64) * (-2 * math.pi / length)
    basis = ops.stack([ops.cos(angles), ops.sin(angles)], -1)
    if window is not None:
        basis = basis * window[:, None, None]
    return ops.unflatten(frames @ ops.flatten(basis, 1).to(frames.dtype), -1, [bins, 2])


@lowers("MelWeightMatrix")
def mel_weight_matrix(
    bands: Numbers,
    dft_length: Numbers,
    sample_rate: Numbers,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    low, high = (2595 * ops.log10(1 + each.to(frit.float64) / 700) for each in (lowest, highest))
    mels = low + ops.arange(bands[0] + 2) * (high - low) / (bands[0] + 2)
    edges = ops.floor((dft_length[0] + 1) * 700 * (10 ** (mels / 2595) - 1) / sample_rate[0])
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = ops.arange(dft_length[0] // 2 + 1)[:, None]
    slopes = ops.where(
        bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre)
    )
    weights = ops.where(bins == centre, 1, ops.where((bins > left) & (bins < right), slopes, 0))
    return weights.to(dtype_for(output_datatype))
