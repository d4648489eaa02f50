"""Programs that combine or order the elements along an axis."""

from typing import Any

import torch
import torch.nn.functional as F
from program import (
    Programs,
    ascending,
    case,
    channels_last,
    family,
    mask,
    real,
    unit,
    untied,
    whole,
)
from torch import Tensor, bfloat16, float64, int32, linalg, uint8


@family
def reductions(n: int) -> Programs:
    flat, square = real(2_000_003 * n), real(1500 * n, 1001)
    for width in (2, 5, 13, 49, 1001):
        rows = real(1_500_000 * n // width, width)
        yield case(f"sum_rows_of_{width}", lambda x: x.sum(1), rows, also="sym" * (width < 50))
        yield case(f"sum_{width}_columns", lambda x: x.sum(0), rows, also="sym" * (width == 5))
    for name in ("sum", "max", "argmax", "var", "norm", "count_nonzero", "nansum", "aminmax"):
        yield case(f"{name}_all", getattr(torch, name), flat, also="sym" * (name == "argmax"))
    for dim, along in enumerate(("columns", "rows")):
        yield case(f"max_{along}", lambda x, dim=dim: x.max(dim), square, also="grad")
        yield case(f"std_{along}", lambda x, dim=dim: x.std(dim), square, also="grad")
        yield case(f"prod_{along}", lambda x, dim=dim: (1 + x / 64).prod(dim), square)
        yield case(f"any_{along}", lambda x, dim=dim: x.any(dim), mask(3000 * n, 1001))
    yield case("prod_all", lambda x: (1 + x / 4096).prod(), real(1_000_003 * n, dtype=float64))
    yield case("argmax_transposed", lambda x: x.T.argmax(), square)
    yield case("argmax_rows_of_10", lambda x: x.argmax(1), real(100_000 * n, 10), also="sym")
    yield case("argmin_2_rows", lambda x: x.argmin(1), real(2, 700_001 * n))
    yield case("argmax_3_columns", lambda x: x.argmax(0), real(400_001 * n, 3))
    yield case("argmax_channels", lambda x: x.argmax(1), real(n, 21, 255, 257))
    yield case("mean_channels", lambda x: x.mean((0, 2, 3)), real(32 * n, 256, 14, 14), also="sym")
    yield case("mean_colours", lambda x: x.mean((0, 2, 3)), channels_last(8 * n, 3, 224, 224))
    yield case("sum_middle", lambda x: x.sum(1), real(500 * n, 600, 5))
    yield case("sum_bf16", lambda x: x.sum(1), real(2000 * n, 1001, dtype=bfloat16))
    yield case("sum_bytes", torch.sum, whole(256, 2_000_003 * n, dtype=uint8))
    yield case("sum_mask", lambda x: x.sum(1), mask(2000 * n, 1001))
    yield case("logsumexp", lambda x: x.logsumexp(1), real(700 * n, 1001), also="grad")
    yield case(
        "norm_of_3", lambda x: linalg.vector_norm(x, dim=1), real(400_001 * n, 3), also="grad"
    )
    yield case("p_norm", lambda x: linalg.vector_norm(x, 3, dim=1), square)
    yield case("dot", torch.dot, flat, flat)
    yield case("trace", lambda x: x.diagonal(0, 1, 2).sum(1), real(20_000 * n, 9, 9))
    yield case("cdist_1", lambda a, b: torch.cdist(a, b, 1), real(300 * n, 33), real(301, 33))
    yield case("cdist_2", torch.cdist, real(700 * n, 3), real(701, 3))
    yield case("cosine", F.cosine_similarity, *[real(3000 * n, 300)] * 2, also="grad")


@family
def scans(n: int) -> Programs:
    flat, square = real(700_001 * n), real(800 * n, 1001)
    yield case("cumsum_flat", lambda x: x.cumsum(0), flat, also="sym")
    yield case("cumsum_rows", lambda x: x.cumsum(1), square, also="grad")
    yield case("cumsum_columns", lambda x: x.cumsum(0), square)
    yield case("cumsum_rows_of_6", lambda x: x.cumsum(1), real(120_000 * n, 6), also="sym")
    yield case("cumsum_3_columns", lambda x: x.cumsum(0), real(200_001 * n, 3))
    yield case("cumsum_mask", lambda x: x.cumsum(0), mask(700_001 * n))
    yield case("cumprod", lambda x: (1 + x / 64).cumprod(1), square)
    yield case("cummax", lambda x: x.cummax(0), flat)
    yield case("integral_image", lambda x: x.cumsum(1).cumsum(2), unit(3 * n, 480, 640))
    yield case("diff", torch.diff, square)


@family
def sorts(n: int) -> Programs:
    def stable(x: Tensor) -> Any:
        return x.sort(stable=True)

    yield case("flat", stable, real(50_001 * n), also="sym")
    yield case("flat_i64", stable, whole(1 << 40, 50_001 * n))
    yield case("flat_i32", stable, whole(1000, 100_001 * n, dtype=int32))
    yield case("flat_f64", stable, real(50_001 * n, dtype=float64))
    for width in (3, 9, 25, 64, 1001):
        rows = real(100_000 * n // width, width)
        yield case(f"rows_of_{width}", stable, rows, also="sym grad" * (width == 9))
    yield case("columns", lambda x: x.sort(0).values, real(300 * n, 301))
    yield case("median_of_9", lambda x: x.median(0).values, real(9, 30_001 * n))
    yield case("median_rows", lambda x: x.median(1).values, real(200 * n, 1001))
    yield case("median_all", torch.median, real(200_001 * n))
    yield case("kthvalue", lambda x: x.kthvalue(100, 1).values, real(50 * n, 5001))
    yield case("quantile", lambda x: x.quantile(0.9, 1), real(50 * n, 1001))
    yield case("mode", lambda x: x.mode(1).values, whole(10, 1000 * n, 101))
    yield case("top_2_of_8", lambda x: x.topk(2), untied(20_000 * n, 8), also="grad")
    yield case("top_8_of_64", lambda x: x.topk(8), untied(4000 * n, 64))
    yield case("top_5_of_1000", lambda x: x.topk(5), untied(1000 * n, 1000))
    yield case("top_50_of_50000", lambda x: x.topk(50), untied(8 * n, 50_257), also="sym")
    yield case("top_tenth", lambda x: x.topk(len(x) // 10), untied(200_001 * n))
    yield case("searchsorted", torch.searchsorted, ascending(real(10_000)), real(50_000 * n))
    yield case("bucketize", torch.bucketize, real(200_000 * n), ascending(real(15)), also="sym")


@family
def norms(n: int) -> Programs:
    def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.layer_norm(x, w.shape, w, b)

    def batch_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.batch_norm(x, None, None, w, b, training=True)

    def group_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.group_norm(x, 8, w, b)

    image, last, each = real(8 * n, 64, 37, 37), channels_last(8 * n, 64, 37, 37), real(64)
    for width in (3, 10, 197, 50_257):
        rows = real(800_000 * n // width, width)
        yield case(
            f"softmax_{width}", lambda x: x.softmax(1), rows, also="grad sym" * (width < 200)
        )
    yield case("softmax_one_row", lambda x: x.softmax(0), real(500_001 * n))
    yield case("softmax_columns", lambda x: x.softmax(0), real(800 * n, 1001))
    yield case("softmax_channels", lambda x: x.log_softmax(1), real(n, 21, 191, 193), also="grad")
    yield case("softmax_bf16", lambda x: x.softmax(1), real(800 * n, 1001, dtype=bfloat16))
    for width in (24, 768):
        rows = real(1_000_000 * n // width, width)
        yield case(f"layer_{width}", layer_norm, rows, real(width), real(width), also="grad sym")
    yield case(
        "rms", lambda x, w: F.rms_norm(x, (576,), w), real(1500 * n, 576), real(576), also="grad"
    )
    yield case("batch", batch_norm, image, each, each, also="grad grad+sym")
    yield case("batch_channels_last", batch_norm, last, each, each, also="grad")
    yield case("batch_1d", batch_norm, real(10_001 * n, 64), each, each, also="grad")
    yield case("batch_eval", F.batch_norm, image, each, unit(64))
    yield case("group", group_norm, image, each, each, also="grad")
    yield case("group_channels_last", group_norm, last, each, each, also="grad")
    yield case("instance", F.instance_norm, image, also="grad")
    yield case("local_response", lambda x: F.local_response_norm(x, 5), image)
    yield case("normalize", F.normalize, real(8000 * n, 127), also="grad")


@family
def losses(n: int) -> Programs:
    x, p = real(500_009 * n), unit(500_009 * n)
    for classes in (10, 32_000):
        rows = 640_000 * n // classes
        given = real(rows, classes), whole(classes, rows)
        yield case(f"cross_entropy_{classes}", F.cross_entropy, *given, also="grad")
    pixels = real(2 * n, 19, 127, 129), whole(19, 2 * n, 127, 129)
    yield case("cross_entropy_pixels", F.cross_entropy, *pixels, also="grad")
    yield case("nll", F.nll_loss, real(2000 * n, 1000), whole(1000, 2000 * n), also="grad")
    yield case("mse", F.mse_loss, x, x, also="grad")
    yield case("smooth_l1", F.smooth_l1_loss, x, x, also="grad")
    yield case("binary", F.binary_cross_entropy, p, p)
    yield case("binary_logits", F.binary_cross_entropy_with_logits, x, p, also="grad")
    yield case("triplet", F.triplet_margin_loss, *[real(3000 * n, 128)] * 3, also="grad")
