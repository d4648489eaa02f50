"""Programs with sliding windows or matrix products."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from program import Programs, case, channels_last, family, mask, real, then, unit
from torch import Tensor, bfloat16, float64

bind = functools.partial


@family
def pooling(n: int) -> Programs:
    image, last = real(2 * n, 64, 57, 59), channels_last(2 * n, 64, 57, 59)
    for name, pool in (("max", F.max_pool2d), ("average", F.avg_pool2d)):
        overlapping = bind(pool, kernel_size=3, stride=2, padding=1)
        yield case(f"{name}_2x2", bind(pool, kernel_size=2), image, also="grad sym")
        yield case(f"{name}_3x3", overlapping, image, also="grad")
        yield case(f"{name}_channels_last", overlapping, last, also="grad")
        wide = bind(pool, kernel_size=9, stride=1, padding=4)
        yield case(f"{name}_9x9", wide, real(n, 64, 20, 20), also="grad")
    yield case("max_1d", bind(F.max_pool1d, kernel_size=4), real(8 * n, 32, 4001), also="grad")
    yield case("average_1d", bind(F.avg_pool1d, kernel_size=25, stride=1), real(8 * n, 7, 2001))
    yield case(
        "average_3d", bind(F.avg_pool3d, kernel_size=2), real(n, 16, 31, 33, 35), also="grad"
    )
    yield case(
        "global", bind(F.adaptive_avg_pool2d, output_size=1), real(16 * n, 1280, 7, 7), also="grad"
    )
    yield case("adaptive", bind(F.adaptive_avg_pool2d, output_size=7), image, also="grad sym")
    yield case("adaptive_channels_last", bind(F.adaptive_avg_pool2d, output_size=7), last)
    yield case("adaptive_max", bind(F.adaptive_max_pool2d, output_size=7), image, also="grad")
    yield case(
        "unfold", bind(F.unfold, kernel_size=3, padding=1), real(2 * n, 16, 57, 59), also="grad sym"
    )
    yield case(
        "patches", bind(F.unfold, kernel_size=16, stride=16), real(4 * n, 3, 224, 224), also="grad"
    )
    fold = bind(F.fold, output_size=(57, 59), kernel_size=3, padding=1)
    yield case("fold", fold, real(2 * n, 16 * 9, 57 * 59), also="grad sym")
    overlap_add = bind(F.fold, output_size=(1, 48_240), kernel_size=(1, 400), stride=(1, 160))
    yield case("overlap_add", overlap_add, real(8 * n, 400, 300))


@family
def resampling(n: int) -> Programs:
    def doubled(mode: str, x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=2, mode=mode)

    image, last = real(2 * n, 32, 45, 47), channels_last(2 * n, 32, 45, 47)
    photo = real(n, 3, 480, 640)
    for mode in ("nearest", "bilinear", "bicubic"):
        double = bind(doubled, mode)
        yield case(f"{mode}_double", double, image, also="grad sym")
        yield case(f"{mode}_channels_last", double, last, also="grad")
        yield case(
            f"{mode}_ragged", bind(F.interpolate, size=(101, 77), mode=mode), image, also="grad"
        )
        yield case(f"{mode}_shrink", bind(F.interpolate, size=(224, 224), mode=mode), photo)
    yield case(
        "linear",
        bind(F.interpolate, scale_factor=4, mode="linear"),
        real(4 * n, 40, 1001),
        also="grad",
    )
    volume = real(n, 8, 21, 22, 23)
    yield case(
        "trilinear", bind(F.interpolate, scale_factor=2, mode="trilinear"), volume, also="grad"
    )
    yield case("area", bind(F.interpolate, size=(224, 224), mode="area"), photo)
    warp = bind(F.grid_sample, align_corners=False)
    yield case("grid_sample", warp, image, then(unit(2 * n, 64, 64, 2), lambda x: 2 * x - 1))
    yield case("grid_sample_photo", warp, photo, then(unit(n, 300, 300, 2), lambda x: 2 * x - 1))


@family
def matmuls(n: int) -> Programs:
    def product(name: str, m: int, k: int, columns: int, also: str = "") -> Any:
        return case(name, torch.mm, real(m, k), real(k, columns), also=also)

    yield product("ragged", 301 * n, 303, 305, also="grad sym")
    yield product("one_row", 1, 1001, 1500 * n)
    yield product("one_column", 1500 * n, 1001, 1)
    yield product("points", 200_000 * n, 3, 3, also="grad sym")
    yield product("narrow_result", 10_000 * n, 128, 2, also="grad")
    yield product("short_sum", 1000 * n, 4, 1000)
    yield case("gram", lambda x: x.T @ x, real(100_000 * n, 8))
    yield case("vector", torch.mv, real(1500 * n, 1001), real(1001), also="grad")
    yield case("linear", F.linear, real(8 * n, 33, 384), real(385, 384), real(385), also="grad sym")
    yield case("f64", torch.mm, real(251 * n, 253, dtype=float64), real(253, 255, dtype=float64))
    yield case("bf16", F.linear, real(200 * n, 768, dtype=bfloat16), real(768, 768, dtype=bfloat16))
    for side in (3, 4, 16):
        matrices = real(400_000 * n // side**2, side, side)
        yield case(f"batch_{side}x{side}", torch.bmm, matrices, matrices, also="grad" * (side == 4))
    yield case(
        "batch_dots", torch.bmm, real(10_000 * n, 1, 64), real(10_000 * n, 64, 1), also="sym"
    )
    yield case("batch_vectors", torch.bmm, real(1000 * n, 32, 32), real(1000 * n, 32, 1))
    yield case("cross", torch.linalg.cross, *[real(200_000 * n, 3)] * 2)
    yield case("kron", torch.kron, real(100 * n, 100), real(9, 9))


@family
def attention(n: int) -> Programs:
    attend = F.scaled_dot_product_attention
    yield case("ragged", attend, *[real(n, 6, 197, 64)] * 3, also="grad sym")
    yield case("causal", bind(attend, is_causal=True), *[real(n, 4, 301, 40)] * 3, also="grad")
    yield case("windows", attend, *[real(64 * n, 3, 49, 32)] * 3, also="grad")
    yield case("five_tokens", attend, *[real(1000 * n, 4, 5, 16)] * 3)
    yield case("one_query", attend, real(n, 8, 1, 64), *[real(n, 8, 2001, 64)] * 2)
    yield case("masked", attend, *[real(n, 6, 197, 64)] * 3, mask(197, 197))


@family
def convolutions(n: int) -> Programs:
    def same(size: int, **options: int) -> Any:
        return bind(F.conv2d, padding=size // 2, **options)

    image = real(2 * n, 32, 37, 39)
    yield case("3x3", same(3), image, real(48, 32, 3, 3), also="grad sym")
    yield case("channels_last", same(3), channels_last(2 * n, 32, 37, 39), real(48, 32, 3, 3))
    yield case("1x1", F.conv2d, image, real(96, 32, 1, 1), also="grad")
    yield case("stem", same(7, stride=2), real(n, 3, 161, 161), real(32, 3, 7, 7))
    yield case("dilated", same(5, dilation=2), image, real(32, 32, 3, 3))
    yield case("depthwise", same(3, groups=32), image, real(32, 1, 3, 3), also="grad")
    yield case(
        "depthwise_7x7", same(7, groups=96), real(4 * n, 96, 14, 14), real(96, 1, 7, 7), also="grad"
    )
    yield case("groups_of_4", same(3, groups=8), image, real(32, 4, 3, 3), also="grad")
    yield case("blur", same(11), real(n, 1, 301, 303), real(1, 1, 11, 11))
    yield case("to_one_channel", same(3), image, real(1, 32, 3, 3))
    yield case("long_filter", F.conv1d, real(2 * n, 1, 20_001), real(1, 1, 255))
    yield case("1d", F.conv1d, real(2 * n, 40, 1001), real(64, 40, 5), also="grad")
    yield case("3d", F.conv3d, real(n, 8, 17, 19, 21), real(16, 8, 3, 3, 3))
    yield case(
        "transposed", bind(F.conv_transpose2d, stride=2), image, real(32, 16, 4, 4), also="grad"
    )
