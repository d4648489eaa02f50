import torch
from support import ALL, FLOATS, Error, Sample, indices, tensor

MODES = ("sum", "mean", "max")

weight = tensor(5, 3)
chosen = torch.tensor([3, 1, 1, 0, 4, 3, 2])
offsets = torch.tensor([0, 1, 3, 3, 7])
grad = tensor(5, 3)
_, bags, sizes, winners = torch.embedding_bag(torch.eye(5, 3), chosen, offsets, mode=2)

lengths = torch.tensor([[2, 0, 5], [0, 6, 1]], dtype=torch.int32)

SAMPLES = [
    *[
        Sample("segment_reduce", data, reduce, **options)
        for reduce in ("sum", "mean", "max", "min", "prod")
        for data, options in (
            (tensor(8, 3), {"offsets": offsets[1:]}),
            (tensor(2, 7), {"lengths": lengths, "axis": 1, "initial": 2.0}),
        )
    ],
    Sample("segment_reduce", tensor(7), "max", lengths=lengths[0], dtypes=FLOATS),
    Sample("segment_reduce", tensor(9), "sum", lengths=lengths[0], unsafe=True),
    Sample("segment_reduce", tensor(0, 2), "sum", offsets=torch.tensor([0, 0])),
    Error("segment_reduce", tensor(9), "sum", lengths=lengths[0]),
    Error("segment_reduce", tensor(9), "sum", offsets=torch.tensor([0, 3, 2])),
    Error("segment_reduce", tensor(9), "sum"),
    Error("segment_reduce", tensor(2, 7), "sum", lengths=lengths[0], axis=1),
    *[
        Sample("embedding_bag", chosen, weight, offsets, mode=mode, dtypes=FLOATS[:2], **options)
        for mode in MODES
        for options in ({}, {"include_last_offset": True, "padding_idx": -4})
    ],
    Sample("embedding_bag", indices(4, 2, below=5, dtype=torch.int32), weight, dtypes=ALL[:5]),
    Sample(
        "embedding_bag", indices(4, 2, below=5), weight, mode="sum", per_sample_weights=tensor(4, 2)
    ),
    Sample("embedding_bag", chosen[:0], weight, torch.tensor([0, 0]), mode="max"),
    Error("embedding_bag", chosen, weight),
    Error("embedding_bag", chosen, weight, offsets[1:]),
    Error("embedding_bag", chosen, weight, offsets, mode="min"),
    Error("embedding_bag", chosen, weight, offsets, padding_idx=5),
    Error("embedding_bag", chosen, weight, offsets, per_sample_weights=tensor(7)),
    Sample("_embedding_bag", weight, chosen, offsets, False, 2),
    *[
        Sample(
            "_embedding_bag_backward",
            *(grad, chosen, offsets, bags, sizes, winners, 5, False, mode, False, None),
        )
        for mode in range(3)
    ],
    Sample("_embedding_bag_per_sample_weights_backward", grad, weight, chosen, offsets, bags, 0, 1),
    Sample("embedding_renorm", tensor(6, 4), torch.tensor([[0, 4], [4, 2]]), 3.0, 2.0),
    Error("embedding_renorm", tensor(6, 0), torch.tensor([1]), 3.0, -1.0),
    Error("embedding_renorm", tensor(6, 4), torch.tensor([6]), 3.0, 2.0),
]
