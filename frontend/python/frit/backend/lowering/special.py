"""Lowerings of special functions, histograms, and the ops on images that few models use."""

import functools
from typing import Any

import frit
from frit.backend import releases
from frit.backend.bridge import Value, ops
from frit.backend.lowering.lowerings import U8, Lowering, grid_sampler, lowers, require

# ATen has these with "special_" before their names, and names their operands in several ways.
SPECIAL = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1
    scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0 zeta
    chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v chebyshev_polynomial_w
    shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
    shifted_chebyshev_polynomial_w hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l
    legendre_polynomial_p
"""


def in_order(op: str) -> Lowering:
    return lambda **operands: getattr(ops, op)(*operands.values())


for name in SPECIAL.split():
    lowers(f"special_{name}")(in_order(name))
lowers("_logcumsumexp")(ops.logcumsumexp)

# Histograms.

lowers("histogram")(ops.histogram)
lowers("_histogramdd_from_bin_tensors")(ops.histogramdd)


@lowers("_histogramdd_bin_edges")
def bin_edges(input: Value, bins: list[int], range: list[float] | None, **_: Any) -> list[Value]:
    ends = [None] * (2 * len(bins)) if range is None else range
    return [
        ops.histogram_bin_edges(input[..., axis], count, min=ends[2 * axis], max=ends[2 * axis + 1])
        for axis, count in enumerate(bins)
    ]


@lowers("_histogramdd_from_bin_cts")
def histogram_by_counts(input: Value, bins: list[int], range: Any, **options: Any) -> Value:
    return ops.histogramdd(input, bin_edges(input, bins, range), **options)


# Images.


def antialiased(mode: str) -> Lowering:
    def resize(input: Value, output_size: list[int], **options: Any) -> Value:
        if input.dtype != U8 and releases.antialiasing_misreads_one_column():
            require(output_size[1] != 1, "a result of one column, which this PyTorch gets wrong")
        return ops.interpolate(input, output_size, mode=mode, antialias=True, **options)

    return resize


def antialiased_backward(mode: str) -> Lowering:
    return lambda output_size, **rest: ops.upsample_antialiased_backward(mode=mode, **rest)


for name in ("bilinear", "bicubic", "lanczos"):
    lowers(f"_upsample_{name}2d_aa")(antialiased(name))
    lowers(f"_upsample_{name}2d_aa_backward")(antialiased_backward(name))


@lowers("fractional_max_pool2d_backward", "fractional_max_pool3d_backward")
def fractional_max_pool_backward(
    grad_output: Value, input: Value, kernel_size: list[int], indices: Value, **_: Any
) -> Value:
    planes, winners, terms = (
        ops.flatten(each, -len(kernel_size)) for each in (input, indices, grad_output)
    )
    return ops.reshape(ops.scatter_add(ops.zeros_like(planes), -1, winners, terms), input.shape)


@lowers("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sampler_backward(
    grad_output: Value, input: Value, grid: Value, output_mask: Any, **options: Any
) -> Any:
    _, pullback = frit.vjp(functools.partial(grid_sampler, **options), input, grid)
    return pullback(grad_output)
