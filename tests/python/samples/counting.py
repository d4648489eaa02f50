import torch
from support import ALL, FLOATS, REALS, Error, Sample, indices, tensor

counts = torch.tensor([0, 2, 0, 3, 1, 0])
bits = indices(9, 3, below=2)

UNIQUES = ("unique", "unique_consecutive")
EVERYTHING = {"return_inverse": True, "return_counts": True}


def bincount(input, weights=None, *, length):
    assert input.max() < length
    return torch.bincount(input, weights, length)


SAMPLES = [
    *[
        Sample("nonzero_static", tensor(3, 4, low=0, high=2), size=size, dtypes=ALL[:5])
        for size in (0, 3, 20)
    ],
    Sample("nonzero_static", tensor(0, 2), size=2, fill_value=7),
    Error("nonzero_static", tensor(3), size=-1),
    Sample("repeat_interleave", counts, output_size=6),
    Sample("repeat_interleave", counts.int(), output_size=6),
    Error("repeat_interleave", counts, output_size=5),
    Error("repeat_interleave", torch.tensor([3, -1]), output_size=2),
    Sample("histc", tensor(5, 40), 7, -1, 1.5, dtypes=FLOATS),
    Sample("histc", tensor(50), 9, dtypes=FLOATS),
    Sample("histc", torch.arange(64.0).repeat(2), 64, 0, 63),
    Sample("histc", torch.tensor([2.0, torch.nan, torch.inf, -1.0]), 4, -1, 2),
    Sample("histc", torch.tensor([3.0, 3.0]), 4),
    Sample("histc", torch.tensor(1e30), 5),
    Sample("histc", tensor(0), 3),
    Error("histc", tensor(4), 0),
    Error("histc", tensor(4), 3, 2, 1),
    Error("histc", torch.tensor([1.0, torch.nan]), 3),
    Sample("bincount", indices(20, below=6), length=8, reference=bincount),
    Sample("bincount", counts, tensor(6), length=4, dtypes=ALL[:5], reference=bincount),
    Sample("bincount", counts),
    Sample("bincount", counts, tensor(6), 9),
    Sample("bincount", counts[:0], minlength=2),
    Sample("repeat_interleave", counts),
    Sample("repeat_interleave", tensor(2, 6), counts, 1, dtypes=ALL[::4]),
    Sample("repeat_interleave", tensor(2, 3), counts, output_size=6),
    Sample("repeat_interleave", tensor(2, 3), torch.tensor(2), 0),
    *[Sample("repeat_interleave", tensor(2, 3), 2, dim) for dim in (None, 0, -1)],
    Error("repeat_interleave", tensor(2, 3), counts, 1),
    Error("repeat_interleave", tensor(2), torch.tensor([3, -1])),
    Sample("unique", tensor(4, 5), dtypes=REALS),
    Sample("unique", tensor(0, 2), return_counts=True),
    Sample("unique", torch.tensor([2.0, torch.nan, 2.0, torch.nan]), return_counts=True),
    *[Sample(op, bits, **EVERYTHING) for op in UNIQUES],
    *[Sample(op, bits, **EVERYTHING, dim=dim) for op in UNIQUES for dim in (0, -1)],
    Sample("unique_consecutive", counts),
    Error("unique", bits, dim=2),
    Error("bincount", counts, length=3, reference=bincount),
    Error("bincount", -counts, length=3, reference=bincount),
    Error("bincount", counts, tensor(5), length=4, reference=bincount),
]
