import torch
from support import FLOATS, Error, Sample, indices, tensor

LOSSES = ("cross_entropy", "nll_loss")
scores = tensor(6, 4)
classes = indices(6, below=4)
chances = tensor(6, 4, low=0, high=1)
weight = tensor(4, low=0.5)

SAMPLES = [
    *[Sample(op, scores, classes, dtypes=FLOATS[:2]) for op in LOSSES],
    *[Sample(op, scores, classes, weight, ignore_index=1) for op in LOSSES],
    *[Sample(op, tensor(2, 4, 3), indices(2, 3, below=4), reduction="none") for op in LOSSES],
    *[Error(op, scores, torch.full((6,), 4)) for op in LOSSES],
    *[Error(op, scores, indices(5, below=4)) for op in LOSSES],
    *[Error(op, scores, classes, reduction="median") for op in LOSSES],
    Sample("cross_entropy", scores, classes, weight, reduction="sum", label_smoothing=0.1),
    Sample("cross_entropy", scores, tensor(6, 4, low=0, high=1)),
    Sample("binary_cross_entropy", chances, chances, dtypes=FLOATS[:2]),
    Sample("binary_cross_entropy", chances, chances, weight, reduction="none"),
    Sample("binary_cross_entropy", torch.tensor([0.0, 1.0]), torch.ones(2), reduction="sum"),
    Error("binary_cross_entropy", scores, chances),
    Error("binary_cross_entropy", chances, tensor(4, low=0, high=1)),
    Sample("_safe_softmax", torch.tensor([[0.0, -torch.inf], [-torch.inf, -torch.inf]]), 1),
    Sample("_safe_softmax", scores, 0, dtypes=FLOATS),
]
