"""PyTorch draws other numbers, so most of these check types. The backend's tests check moments."""

import torch
from support import COMPLEX, FLOATS, Error, Sample, tensor

aten = torch.ops.aten
blank = tensor(3, 4)
certain = torch.tensor([0.0, 1.0, 1.0, 0.0])


def drawn(op, *args, **kwargs):
    return Sample(op, *args, values=False, reference=getattr(aten, op), **kwargs)


def refused(op, *args):
    return Error(op, *args, reference=getattr(aten, op))


SAMPLES = [
    Sample("bernoulli", certain),
    Sample("bernoulli", blank, certain, dtypes=(torch.int8, torch.bool), reference=aten.bernoulli),
    drawn("bernoulli", blank, 0.3, dtypes=FLOATS),
    refused("bernoulli", certain + 0.5),
    refused("bernoulli", blank, 1.5),
    Sample("uniform", blank, 2.0, 2.0, dtypes=FLOATS + COMPLEX, reference=aten.uniform),
    refused("uniform", blank, 2.0, 1.0),
    Sample("normal", blank, 0.0, dtypes=FLOATS),
    drawn("normal", 1.0, tensor(4, low=0)),
    drawn("normal", blank, tensor(4, low=0)),
    refused("normal", blank, -certain),
    Sample("normal_functional", blank, 3.0, 0.0, dtypes=FLOATS + COMPLEX),
    refused("normal_functional", blank, 0.0, -1.0),
    *[drawn(op, blank, dtypes=FLOATS) for op in ("log_normal", "exponential", "cauchy")],
    refused("log_normal", blank, 0.0, 0.0),
    refused("exponential", blank, -1.0),
    refused("cauchy", blank, 0.0, 0.0),
    drawn("geometric", blank, 0.3, dtypes=(*FLOATS, torch.int32)),
    refused("geometric", blank, 1.0),
    *[Sample("native_dropout", blank, p, True, dtypes=FLOATS) for p in (0.0, 1.0)],
    Sample("native_dropout", blank, 0.5, False),
    Sample("rrelu_with_noise_functional", blank, blank, 0.25, 0.25, True, dtypes=FLOATS),
    Sample("rrelu_with_noise_functional", blank, blank),
]
