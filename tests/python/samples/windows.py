import math

import torch
from support import COMPLEX, FLOATS, Error, Sample, indices, tensor

aten = torch.ops.aten
WIDE = (torch.float32, torch.float64)
SIZES = {1: (11,), 2: (6, 7), 3: (4, 5, 6)}


def images(rank, channels=3, batch=(2,), **options):
    return tensor(*batch, channels, *SIZES[rank], **options)


def channels_last(values):
    return values.movedim(1, -1).contiguous().movedim(-1, 1)


def with_ties(values):
    """Few distinct values, NaN and whole windows of -inf among them."""
    return values.round().masked_fill(values < 1, -math.inf).masked_fill(values > 3.7, math.nan)


def convolution_backward(*args):
    return aten.convolution_backward(*args[:3], [args[0].size(1)], *args[3:], [True] * 3)


def pooling(rank):
    x, tied = images(rank), images(rank, view=with_ties)
    last = images(rank, view=channels_last)
    return [
        Sample(f"max_pool{rank}d", x, 2, dtypes=FLOATS),
        Sample(f"max_pool{rank}d", last, 2, 1, return_indices=True),
        Sample(f"max_pool{rank}d_with_indices", tied, 2, 3, 1, 2, ceil_mode=True),
        Sample(f"avg_pool{rank}d", images(rank, batch=()), 2, dtypes=(*WIDE, torch.int64)),
        Sample(f"avg_pool{rank}d", last, 2, 3, 1, ceil_mode=True, count_include_pad=rank == 2),
        Sample(f"adaptive_avg_pool{rank}d", last, 4),
        Sample(f"adaptive_max_pool{rank}d", images(rank, batch=(0,)), 2),
        Sample(f"adaptive_max_pool{rank}d_with_indices", tied, 3),
    ]


def pooling_backward(rank):
    x, gradient = images(rank), tensor(2, 3, *[size // 2 + 1 for size in SIZES[rank]])
    chosen = indices(*gradient.shape, below=math.prod(SIZES[rank]))
    window = ([2] * rank, [2] * rank, [1] * rank)
    adaptive = f"adaptive_avg_pool{rank}d_backward"
    return [
        Sample(f"max_pool{rank}d_with_indices_backward", gradient, x, *window, [1], False, chosen),
        Sample(f"adaptive_max_pool{rank}d_backward", gradient, x, chosen),
        Sample(f"avg_pool{rank}d_backward", gradient, x, *window, False, False, None),
        Sample(adaptive, gradient, x, reference=getattr(aten, f"_{adaptive}")),
    ]


def convolutions(rank):
    x, kernel = images(rank, channels=4, low=-1, high=1), [2, 3, 2][:rank]
    return [
        Sample(f"conv{rank}d", x, tensor(6, 2, *kernel), tensor(6), 2, 1, 2, groups=2),
        Sample(f"conv{rank}d", x, tensor(8, 1, *kernel), padding="same", groups=4),
        Sample(f"conv_transpose{rank}d", x, tensor(4, 3, *kernel), tensor(6), 2, 1, 1, groups=2),
    ]


X = images(2, low=-1, high=1)
GRID = tensor(2, 3, 4, 2, low=-2, high=2)
STRIDED = ([2, 2], [1, 1], [1, 1])

SAMPLES = [
    *[sample for rank in (1, 2, 3) for sample in pooling(rank) + convolutions(rank)],
    *[sample for rank in (2, 3) for sample in pooling_backward(rank)],
    Sample("max_pool2d", images(2), 3, 2, 1, dtypes=(torch.int8, torch.uint8, torch.int64)),
    Sample("max_pool2d", tensor(2, 12, 20, view=with_ties), (6, 9), 3, 3, 2, True, True),
    Sample("avg_pool2d", tensor(2, 12, 20), 8, 3, 4, ceil_mode=True, count_include_pad=False),
    Sample("avg_pool2d", X, 3, divisor_override=-2),
    Sample("adaptive_avg_pool2d", X, 1, dtypes=WIDE),
    Sample("adaptive_avg_pool2d", X, (None, 9)),
    Error("max_pool2d", X, 8),
    Error("max_pool2d", X, 3, padding=2),
    Error("max_pool2d", tensor(2, 0, 4, 4), 2),
    Error("avg_pool2d", X, 2, 0),
    Error("avg_pool2d", X, 2, divisor_override=0),
    Error("adaptive_max_pool2d", tensor(2, 3, 0, 4), 2),
    Sample("conv2d", images(2, view=channels_last), tensor(5, 3, 1, 1), dtypes=WIDE),
    Sample("conv1d", images(1), tensor(5, 3, 2, view=channels_last), dtypes=WIDE),
    Sample("conv2d", images(2, batch=(0,)), tensor(5, 3, 3, 3)),
    Sample("conv1d", images(1, batch=()), tensor(2, 3, 2), dtypes=(torch.int64, COMPLEX[1])),
    Sample("convolution", X, tensor(3, 2, 3, 3), None, *STRIDED, True, [1, 0], 1),
    *[
        Sample("convolution_backward", *tensors, *STRIDED, *rest, reference=convolution_backward)
        for tensors, rest in [
            ((tensor(2, 5, 3, 4), X, tensor(5, 3, 3, 3)), (False, [0, 0], 1)),
            ((tensor(2, 3, 12, 13), X, tensor(3, 1, 3, 3)), (True, [1, 0], 3)),
        ]
    ],
    Error("conv2d", X, tensor(5, 2, 3, 3)),
    Error("conv2d", X, tensor(5, 3, 7, 7)),
    Error("conv2d", X, tensor(5, 3, 3, 3), tensor(4)),
    Error("conv2d", X, tensor(5, 3, 3, 3), stride=2, padding="same"),
    Error("conv_transpose2d", X, tensor(3, 3, 3, 3), output_padding=1),
    Sample("interpolate", images(2), (4, 9), dtypes=(*FLOATS, torch.uint8)),
    Sample("interpolate", images(3), scale_factor=(1, 2, 2), mode="nearest-exact"),
    Sample("interpolate", images(1), scale_factor=1.7, mode="linear", dtypes=WIDE),
    Sample("interpolate", images(2, view=channels_last), scale_factor=2.0, mode="bilinear"),
    Sample("interpolate", images(3), 3, mode="trilinear", align_corners=True),
    Sample("interpolate", X, (9, 4), mode="bicubic"),
    Sample("interpolate", X, scale_factor=0.5, mode="area"),
    Error("interpolate", X, 3, 2.0),
    Error("interpolate", X, 3, mode="linear"),
    Error("interpolate", X, 3, align_corners=True),
    Sample("grid_sample", X, GRID, align_corners=False, dtypes=WIDE),
    Sample("grid_sample", X, GRID, "nearest", "border", True),
    Sample("grid_sample", X, GRID, "bicubic", "reflection", False),
    Sample("grid_sample", images(3), tensor(2, 2, 3, 2, 3), "bilinear", "reflection", True),
    Error("grid_sample", X, tensor(2, 3, 4, 3), align_corners=False),
]
