import torch
from support import COMPLEX, FLOATS, REALS, SPECIAL, Error, Sample, floats, tensor

special = torch.tensor(SPECIAL * 3)
transposed = tensor(5, 3, view=torch.t)


def first_of_stable_sort(x, k, dim=-1, largest=True):
    """PyTorch's topk leaves ties in any order."""
    return [
        part.narrow(dim, 0, k).contiguous()
        for part in x.sort(stable=True, dim=dim, descending=largest)
    ]


SAMPLES = [
    Sample("sort", tensor(3, 40), stable=True, dtypes=REALS + COMPLEX),
    Sample("sort", transposed, dim=0, descending=True, stable=True),
    Sample("sort", special, descending=True, stable=True),
    Sample("sort", tensor()),
    Sample("sort", tensor(2, 0)),
    Error("sort", tensor(3), 1),
    Sample("argsort", special, stable=True),
    Sample("argsort", transposed, 0, True),
    Sample("topk", floats(3, 200), 5),
    Sample("topk", transposed, 2, 0, False),
    Sample("topk", tensor(3, 70), 3, dtypes=REALS[:-1], reference=first_of_stable_sort),
    Sample("topk", tensor(), 1),
    Sample("topk", tensor(3), 0),
    Error("topk", tensor(3), 4),
    Error("topk", tensor(3), 1, dtypes=[torch.bool]),
    Sample("cummax", tensor(3, 20), 1, dtypes=REALS),
    Sample("cummax", special, 0),
    Sample("cummin", transposed, 0, dtypes=FLOATS),
    Sample("cummin", special, -1),
    Sample("cummin", tensor(), 0),
    Sample("randperm", 7, values=False),
    Error("randperm", -1),
]
