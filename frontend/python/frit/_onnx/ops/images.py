"""Sampling at computed coordinates, and the ops of object detection."""

import math

import frit
from frit._onnx.ops.table import Numbers, Tensor, lowers, ops, widened

SAMPLING = {"linear": "bilinear", "cubic": "bicubic"}


@lowers("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    return ops.grid_sample(x, grid, SAMPLING.get(mode, mode), padding_mode, bool(align_corners))


def bin_samples(
    start: Tensor, length: Tensor, bins: int, ratio: int, size: int
) -> tuple[Tensor, ...]:
    """Along one axis, the neighbours of each sample and their weights: [boxes, bins, samples, 2].

    The last result says which samples each box has.
    """
    counts = ops.full_like(length, ratio) if ratio > 0 else ops.ceil(length / bins)
    most = ratio if ratio > 0 else frit.as_size(ops.pad(counts, [0, 1]).amax().to(frit.int64))
    start, length, counts = (each[:, None, None] for each in (start, length, counts))
    samples = ops.arange(most)
    places = start + (ops.arange(bins)[:, None] + (samples + 0.5) / counts) * (length / bins)
    is_inside = (places >= -1) & (places <= size) & (samples < counts)
    places = ops.clamp(ops.where(is_inside, places, 0), 0, size - 1)
    low = ops.floor(places)
    neighbours = ops.stack([low, ops.clamp(low + 1, max=size - 1)], -1).to(frit.int64)
    weights = ops.stack([1 - (places - low), places - low], -1) * is_inside[..., None]
    return neighbours, weights, (samples < counts)[..., None]


@lowers("RoiAlign")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    is_centred = (coordinate_transformation_mode or ("half_pixel" * (opset >= 16))) == "half_pixel"
    corners = widened(boxes) * spatial_scale - 0.5 * is_centred
    starts, lengths = corners[:, :2], corners[:, 2:] - corners[:, :2]
    lengths = lengths if is_centred else ops.clamp(lengths, min=1)
    height, width = x.shape[2:]
    down = bin_samples(starts[:, 1], lengths[:, 1], output_height, sampling_ratio, height)
    across = bin_samples(starts[:, 0], lengths[:, 0], output_width, sampling_ratio, width)
    # All become [boxes, rows, columns, samples down, 2, samples across, 2, channels].
    rows, row_weights, has_row = (each[:, :, None, :, :, None, None] for each in down)
    columns, column_weights, has_column = (each[:, None, :, None, None] for each in across)
    seen = ops.movedim(x, [1], [-1])[images.reshape([-1, 1, 1, 1, 1, 1, 1]), rows, columns]
    terms = widened(seen) * (row_weights * column_weights)[..., None]
    is_sample, axes = (has_row & has_column)[..., None], [3, 4, 5, 6]
    if mode == "avg":
        result = terms.sum(axes) / ops.clamp(is_sample.sum(axes), min=1)
    else:
        terms = ops.flatten(ops.where(is_sample, terms, -math.inf), 3, 6)
        result = ops.pad(terms, [0, 0, 0, 1], value=-math.inf).amax([3])
    return ops.movedim(result, [-1], [1]).to(x.dtype)


@lowers("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor = None,
    iou_threshold: Tensor = None,
    score_threshold: Tensor = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if most is None or boxes.shape[1] == 0:
        return ops.zeros([0, 3], dtype=frit.int64)
    first, second = boxes[:, None, :, :2], boxes[:, None, :, 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = ops.minimum(first, second), ops.maximum(first, second)
    areas, numbers = ops.prod(high - low, [-1]), ops.arange(boxes.shape[1])
    limit = 0 if iou_threshold is None else iou_threshold.reshape([])

    # Each step keeps the best box that is left in every class, and drops those that overlap it.
    def keep_best(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        step, is_left, ranks = state
        best = ops.argmax(ops.where(is_left, scores, -math.inf), -1, True)
        is_best = (numbers == best) & is_left
        own_low, own_high = (ops.take_along_dim(each, best[..., None], 2) for each in (low, high))
        common = ops.prod(ops.relu(ops.minimum(high, own_high) - ops.maximum(low, own_low)), [-1])
        union = areas + ops.prod(own_high - own_low, [-1]) - common
        overlaps = (common > 0) & (common / union > limit)
        return step + 1, is_left & ~overlaps & ~is_best, ops.where(is_best, step, ranks)

    is_left = scores > (-math.inf if score_threshold is None else score_threshold.reshape([]))
    count = boxes.shape[1]
    start = ops.zeros([], dtype=frit.int64), is_left, ops.full(scores.shape, count)
    ranks = ops.while_loop(lambda s: (s[0] < most.reshape([])) & s[1].any(), keep_best, start)[2]
    ranks, order = ops.sort(ranks, -1)
    image, kind, place = ops.unbind(ops.nonzero(ranks < count), 1)
    return ops.stack([image, kind, order[image, kind, place]], 1)


@lowers("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    *,
    dilations: Numbers | None = None,
    group: int = 1,
    kernel_shape: Numbers | None = None,
    offset_group: int = 1,
    pads: Numbers | None = None,
    strides: Numbers | None = None,
) -> Tensor:
    batch, channels, *sizes = x.shape
    (rows, columns), (height, width) = weight.shape[2:], offsets.shape[2:]
    offsets = offsets.reshape([batch * offset_group, rows, columns, 2, height, width])
    # Along each axis, the two neighbours of every sample, with their weights.
    neighbours = []
    for axis, size in enumerate(sizes):
        taps = ops.arange((rows, columns)[axis]).reshape([-1, 1, 1, 1][: 4 - axis])
        outputs = ops.arange((height, width)[axis]).reshape([-1, 1][: 2 - axis])
        places = outputs * (strides or [1, 1])[axis] + taps * (dilations or [1, 1])[axis]
        places = ops.flatten(places - (pads or [0, 0])[axis] + offsets[:, :, :, axis], 1)[:, None]
        near = ops.floor(places) + ops.arange(2).reshape([2, 1, 1, 1])
        weights = ops.where((near >= 0) & (near < size), 1 - abs(places - near), 0)
        neighbours.append((ops.clamp(near.to(frit.int64), 0, size - 1), weights))
    (down, down_weights), (across, across_weights) = neighbours
    planes = x.reshape([1, 1, batch * offset_group, channels // offset_group, -1])
    corners = ops.take_along_dim(planes, down[:, None] * sizes[1] + across, -1)
    seen = (corners * (down_weights[:, None] * across_weights)).sum([0, 1])
    if mask is not None:
        seen = seen * mask.reshape([batch * offset_group, 1, -1])
    filters = weight.reshape([group, weight.shape[0] // group, -1])
    result = (filters @ seen.reshape([batch, group, -1, height * width])).reshape(
        [batch, -1, height, width]
    )
    return result if bias is None else result + bias[:, None, None]
