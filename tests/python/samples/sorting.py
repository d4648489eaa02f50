import math

import torch
from support import COMPLEX, FLOATS, REALS, SPECIAL, Error, Sample, floats, tensor

MEDIANS = ("median", "nanmedian")

special = torch.tensor(SPECIAL * 3)
transposed = tensor(5, 3, view=torch.t)


def first_of_stable_sort(x, k, dim=-1, largest=True):
    """PyTorch's topk leaves ties in any order."""
    return [
        part.narrow(dim, 0, k).contiguous()
        for part in x.sort(stable=True, dim=dim, descending=largest)
    ]


def distinct(dtype):
    """PyTorch may give the index of any of several equal elements."""
    return (torch.arange(24) * 7 % 24).reshape(4, 6).to(dtype)


def ascending(*shape, dtype=None):
    return tensor(*shape, dtype=dtype, view=lambda x: x.sort().values)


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
    *[Sample(op, tensor(3, 7), dtypes=(*REALS[:-1], *COMPLEX)) for op in MEDIANS],
    *[Sample(op, special) for op in MEDIANS],
    *[Sample(op, distinct(dtype), 1) for op in MEDIANS for dtype in (torch.bfloat16, torch.int8)],
    *[Sample(op, torch.tensor([SPECIAL[1:]]), 1) for op in MEDIANS],
    *[Sample(op, torch.full([3], math.nan)) for op in MEDIANS],
    *[Sample(op, tensor(4, 3, 5, view=lambda x: x.mT), 1, True) for op in MEDIANS],
    *[Sample(op, tensor(), 0, True) for op in (*MEDIANS, "mode")],
    *[Sample(op, tensor(0, 3), 1) for op in (*MEDIANS, "mode")],
    *[Error(op, tensor(3, 0), 1) for op in (*MEDIANS, "mode")],
    Sample("mode", tensor(3, 12), dtypes=REALS),
    Sample("mode", transposed, 0, True),
    Sample("kthvalue", floats(3, 20), 7),
    Sample("kthvalue", distinct(torch.int32), 4, 0, True),
    Sample("kthvalue", torch.tensor(SPECIAL), 12),
    Sample("kthvalue", tensor(), 1),
    *[Error("kthvalue", tensor(3), k) for k in (0, 4)],
    Sample("searchsorted", ascending(9), tensor(3, 5), dtypes=REALS[:-1]),
    Sample("searchsorted", ascending(3, 8), tensor(3, 5), right=True, dtypes=REALS[:-1]),
    Sample("searchsorted", ascending(8, dtype=torch.int32), transposed, out_int32=True),
    Sample("searchsorted", special.sort().values, special, side="right"),
    Sample("searchsorted", special, special, sorter=special.argsort()),
    *[Sample("searchsorted", ascending(5), number, dtypes=REALS[:5]) for number in (1, 0.5)],
    Sample("searchsorted", torch.tensor([0.1]), torch.tensor(0.1, dtype=torch.float64), right=True),
    Sample("searchsorted", tensor(2, 0), tensor(2, 3)),
    Error("searchsorted", tensor(), tensor(3)),
    Error("searchsorted", ascending(2, 3), tensor(3, 3)),
    Error("searchsorted", ascending(3), tensor(3), side="left", right=True),
    Error("searchsorted", ascending(3), tensor(3), side="middle"),
    Error("searchsorted", ascending(3), tensor(3), sorter=torch.arange(4)),
    *[
        Sample("bucketize", tensor(3, 5), ascending(7), right=right, dtypes=REALS[:-1])
        for right in (False, True)
    ],
    Sample("bucketize", special, ascending(4), out_int32=True),
    Sample("bucketize", 0.5, ascending(4)),
    Sample("bucketize", 300, torch.tensor([1, 100], dtype=torch.int8)),
    Error("bucketize", tensor(2, 3), ascending(2, 3)),
    Sample("randperm", 7, values=False),
    Error("randperm", -1),
    Sample("multinomial", torch.eye(4), 3, True),
    Sample("multinomial", torch.tensor([1e-20, 0, 1e20, 1]), 3),
    *[
        Sample("multinomial", tensor(3, 5, low=1), 4, replacement, dtypes=FLOATS, values=False)
        for replacement in (False, True)
    ],
    *[Error("multinomial", torch.tensor([0, bad]), 1) for bad in (0.0, -1.0, math.inf, math.nan)],
    *[Error("multinomial", tensor(3, low=1), count) for count in (0, 4)],
    Error("multinomial", tensor(2, 2, 2, low=1), 1),
    Error("multinomial", tensor(0), 1, True),
]
