"""Antialiased resizing and fractional max pooling."""

import torch
from support import FLOATS, Error, Sample, tensor

aten = torch.ops.aten
MODES = ("bilinear", "bicubic")
images = tensor(2, 3, 11, 14)
pixels = tensor(1, 3, 20, 9, low=0, high=256, dtype=torch.uint8)


def backward(gradient, sizes, mode):
    op = getattr(aten, f"_upsample_{mode}2d_aa_backward")
    return op(gradient, gradient.shape[2:], sizes, False)


def offsets(*shape):
    return tensor(*shape, low=0, high=1)


SAMPLES = [
    *[
        Sample("interpolate", images, (4, 17), mode=mode, antialias=True, dtypes=FLOATS[:2])
        for mode in MODES
    ],
    Sample(
        "interpolate",
        images,
        (4, 17),
        mode="lanczos",
        antialias=True,
        dtypes=FLOATS[:2],
        recent=True,
    ),
    *[Sample("interpolate", pixels, (7, 12), mode=mode, antialias=True) for mode in MODES],
    Sample("interpolate", images, scale_factor=0.45, mode="bilinear", antialias=True),
    Sample("interpolate", images, (1, 5), mode="bicubic", align_corners=True, antialias=True),
    Sample(
        "interpolate",
        images,
        (5, 1),
        mode="bicubic",
        align_corners=True,
        antialias=True,
        recent=True,
    ),
    Sample("interpolate", images, (5, 3), mode="bilinear", antialias=False),
    Error("interpolate", images, (5, 3), antialias=True),
    *[
        Sample("upsample_antialiased_backward", images, [2, 3, 30, 6], mode, reference=backward)
        for mode in MODES
    ],
    Sample(
        "fractional_max_pool2d",
        images,
        [2, 3],
        [7, 5],
        offsets(2, 3, 2),
        dtypes=FLOATS[:2],
        reference=aten.fractional_max_pool2d,
    ),
    Sample(
        "fractional_max_pool3d",
        images,
        [2, 2, 1],
        [1, 4, 9],
        offsets(1, 2, 3),
        reference=aten.fractional_max_pool3d,
    ),
    Error(
        "fractional_max_pool2d",
        images,
        [2, 3],
        [11, 5],
        offsets(2, 3, 2),
        reference=aten.fractional_max_pool2d,
    ),
]
