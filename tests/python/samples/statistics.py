"""Histograms, and sums of probabilities along sequences."""

import torch
from support import COMPLEX, FLOATS, SPECIAL, Error, Sample, indices, tensor

edges = torch.tensor([-3.0, -1.0, 0.0, 0.5, 4.0])
scores = tensor(9, 3, 5, view=lambda x: x.log_softmax(-1))
labels = indices(3, 4, low=1, below=3)
durations, lengths = torch.tensor([9, 7, 3]), torch.tensor([4, 0, 4])


def bin_edges(input, bins):
    return torch.histogram(input, bins).bin_edges


def counts(input, bins, **options):
    return torch.histogramdd(input, bins, **options).hist


SAMPLES = [
    Sample("histogram", tensor(5, 9), 7, dtypes=FLOATS[:2]),
    Sample("histogram", tensor(40), 5, range=(-1.0, 2.0), weight=tensor(40), density=True),
    Sample("histogram", edges, edges),
    Sample("histogram", torch.ones(3), 3),
    Sample("histogram", tensor(0), 2),
    Error("histogram", torch.tensor(SPECIAL), 3),
    Error("histogram", tensor(3), 0),
    Sample("histogram_bin_edges", tensor(9), 4, reference=bin_edges),
    Sample("histogramdd", tensor(50, 2), [edges, edges[1:]], density=True, reference=counts),
    Sample("logcumsumexp", tensor(3, 9, low=-90, high=90), 1, dtypes=FLOATS[:2]),
    Sample("logcumsumexp", tensor(4, 3, low=-1, high=1), 0, dtypes=COMPLEX),
    Sample("logcumsumexp", torch.tensor([-torch.inf, -torch.inf, *SPECIAL]), 0),
    Sample("logcumsumexp", tensor(), 0),
    Sample("logcumsumexp", tensor(0, 2), 0),
    Sample("ctc_loss", scores, labels, durations, lengths, reduction="none", dtypes=FLOATS[:2]),
    Sample("ctc_loss", scores, labels, [9, 7, 3], [4, 0, 4], zero_infinity=True),
    Sample("ctc_loss", scores, indices(6, below=4), durations, torch.tensor([3, 2, 1]), 4, "sum"),
    Error("ctc_loss", scores, labels, durations + 1, lengths),
    Error("ctc_loss", scores, labels, durations, lengths + 1),
]
