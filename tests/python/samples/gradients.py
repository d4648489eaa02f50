import torch
from support import FLOATS, Error, Sample, indices, tensor

aten = torch.ops.aten
REDUCTIONS = ("none", "mean", "sum")
block = tensor(3, 5)
bounds = torch.tensor([-3.0, -1.0, 0.0, 0.25, 1.0, 3.0, torch.inf, -torch.inf])
scores, classes, total = tensor(6, 4), indices(6, below=4), tensor(low=1)


def with_numbered_reduction(op):
    return lambda *args: op(*(REDUCTIONS.index(x) if isinstance(x, str) else x for x in args))


def upsampling(gradient, input_size, mode, align_corners=False, **scales):
    rank = len(input_size) - 2
    name = (
        f"_upsample_nearest_exact{rank}d" if mode == "nearest-exact" else f"upsample_{mode}{rank}d"
    )
    settings = [] if mode.startswith("nearest") else [align_corners]
    op = getattr(aten, f"{name}_backward")
    return op(gradient, gradient.shape[2:], input_size, *settings, **scales)


SMOOTH_L1 = {"reference": with_numbered_reduction(aten.smooth_l1_loss_backward)}
NLL = {"reference": with_numbered_reduction(aten.nll_loss_backward)}
MIRROR = {"reference": aten.reflection_pad2d_backward}
PAD = {"reference": aten.replication_pad2d_backward}

SAMPLES = [
    *[
        Sample(op, *operands, *settings, dtypes=dtypes)
        for operands, dtypes in [((block, block), FLOATS), ((tensor(8), bounds), FLOATS[:1])]
        for op, *settings in [
            ("threshold_backward", 0.25),
            ("hardtanh_backward", -1.0, 1.0),
            ("hardswish_backward",),
        ]
    ],
    *[Sample("logit_backward", block, tensor(3, 5, low=-1, high=2), eps) for eps in (None, 0.2)],
    *[Sample("elu_backward", block, 0.5, 2.0, 0.7, flag, block) for flag in (False, True)],
    Sample("smooth_l1_loss_backward", block, block, block, "none", 2.0, **SMOOTH_L1),
    Sample("smooth_l1_loss_backward", tensor(), block, block, "mean", 1.0, **SMOOTH_L1),
    Sample("nll_loss_backward", tensor(6), scores, classes, tensor(4), "none", 1, total, **NLL),
    Sample("nll_loss_backward", tensor(), scores, classes, None, "mean", -100, total, **NLL),
    Error("nll_loss_backward", tensor(5), scores, classes, None, "none", -100, total, **NLL),
    Error("nll_loss_backward", total, scores, torch.full((6,), 4), None, "sum", 0, total, **NLL),
    *[
        Sample("upsample_backward", tensor(2, 3, 7, 6), [2, 3, 4, 9], *mode, reference=upsampling)
        for mode in [["nearest"], ["nearest-exact"], ["bilinear", True], ["bicubic"]]
    ],
    Sample("upsample_backward", tensor(1, 2, 9), [1, 2, 4], "linear", reference=upsampling),
    Sample(
        "upsample_backward",
        *(tensor(1, 2, 3, 4, 7), [1, 2, 2, 2, 3], "trilinear"),
        **{"scales_d": 1.5, "scales_h": 2.0, "scales_w": 2.5},
        reference=upsampling,
    ),
    Error("upsample_backward", tensor(1, 2, 9), [1, 3, 4], "linear", reference=upsampling),
    Sample("replication_pad_backward", tensor(2, 5, 8), tensor(2, 4, 5), [1, 2, 2, -1], **PAD),
    Sample("replication_pad_backward", tensor(2, 13, 4), tensor(2, 1, 5), [0, -1, 7, 5], **PAD),
    Sample("reflection_pad_backward", tensor(2, 5, 8), tensor(2, 4, 5), [1, 2, 2, -1], **MIRROR),
    Sample("reflection_pad_backward", tensor(2, 10, 6), tensor(2, 4, 5), [-3, 4, 3, 3], **MIRROR),
    Error("reflection_pad_backward", tensor(2, 4, 9), tensor(2, 4, 5), [3, 0, 0, 0], **MIRROR),
    Error("replication_pad_backward", tensor(2, 5, 7), tensor(2, 4, 5), [1, 2, 2, -1], **PAD),
]
