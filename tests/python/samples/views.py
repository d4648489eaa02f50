import torch
from support import ALL, Error, Sample, tensor

block = tensor(2, 3, 4)
transposed = tensor(4, 3, view=torch.t)


def index_from(input, dim=0, start=None, end=None, step=1):
    return torch.ops.aten.slice(input, dim, start, end, step)


SAMPLES = [
    Sample("alias", block),
    Sample("detach", block),
    Sample("view", block, (6, -1), dtypes=ALL),
    Sample("view", block, 4, 3, 2),
    Sample("view", tensor(), (1, 1)),
    Error("view", transposed, (12,)),
    Error("view", block, (5, -1)),
    Sample("reshape", block, (4, 6)),
    Sample("reshape", transposed, (2, 6), dtypes=ALL),
    Sample("reshape", tensor(0, 3), (3, 0)),
    Error("reshape", block, (-1, -1)),
    Sample("flatten", block, 1),
    Sample("flatten", transposed),
    Sample("flatten", tensor()),
    Error("flatten", block, 2, 1),
    Sample("unflatten", block, -1, (2, -1)),
    Error("unflatten", block, 1, (2, 2)),
    Sample("contiguous", block),
    Sample("contiguous", transposed),
    Sample("squeeze", tensor(1, 3, 1)),
    Sample("squeeze", tensor(1, 3, 1), (1, 2)),
    Error("squeeze", block, 3),
    Sample("unsqueeze", block, -2),
    Error("unsqueeze", block, 4),
    Sample("permute", block, (2, 0, 1)),
    Error("permute", block, (0, 0, 1)),
    Sample("transpose", block, 0, -1),
    Error("transpose", block, 0, 3),
    Sample("t", transposed),
    Error("t", block),
    Sample("movedim", block, 0, 2),
    Sample("movedim", block, (0, 1), (2, 0)),
    Error("movedim", block, (0, 1), (2,)),
    Sample("expand", tensor(3, 1), (2, -1, 4)),
    Error("expand", block, (2, 6, 4)),
    Sample("expand_as", tensor(3, 1), block),
    Error("expand_as", tensor(5), block),
    Sample("broadcast_to", tensor(4), (3, 4)),
    Error("broadcast_to", block, (3, 4)),
    Sample("slice", block, 2, 1, None, 2, reference=index_from),
    Sample("slice", block, 1, -2, 100, reference=index_from),
    Sample("slice", block, 1, 2, 1, reference=index_from),
    Error("slice", block, 1, step=0, reference=index_from),
    Sample("narrow", block, 2, -3, 2),
    Error("narrow", block, 2, 3, 2),
    Sample("select", block, 1, -1),
    Error("select", block, 1, 3),
    Sample("diagonal", block, 1, 1, 2),
    Sample("diagonal", transposed, -1),
    Error("diagonal", block, 0, 1, 1),
    Sample("unfold", tensor(2, 7), 1, 3, 2, reference=torch.Tensor.unfold),
    Error("unfold", tensor(2, 7), 1, 8, 1, reference=torch.Tensor.unfold),
    *[
        sample
        for chunk in ("chunk", "unsafe_chunk")
        for sample in (
            Sample(chunk, tensor(5, 2), 4),
            Sample(chunk, block, 2, -1),
            Sample(chunk, tensor(0, 2), 3),
            Error(chunk, block, 0),
            Error(chunk, tensor(), 1),
        )
    ],
    *[Sample(split, tensor(5, 2), 2) for split in ("split", "unsafe_split")],
    *[Error(split, block, -1) for split in ("split", "unsafe_split")],
    Sample("split", block, [1, 3], dim=2),
    *[Sample(op, block, [1, 0, 2], 1) for op in ("split_with_sizes", "unsafe_split_with_sizes")],
    *[Error(op, block, [1, 1], 1) for op in ("split_with_sizes", "unsafe_split_with_sizes")],
    Sample("tensor_split", tensor(7, 2), 3),
    Sample("tensor_split", block, [1, 3, 9], -1),
    Error("tensor_split", block, 0),
    Sample("unbind", block, 1),
    Error("unbind", block, 3),
]
