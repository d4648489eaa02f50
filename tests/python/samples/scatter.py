import torch
from support import ALL, COMPLEX, FLOATS, REALS, Error, Sample, floats, indices, mask, tensor

aten = torch.ops.aten
matrix = tensor(3, 4)
transposed = tensor(4, 3, view=torch.t)
colliding = indices(2, 6, below=4)
source = tensor(3, 7)
columns = indices(7, below=4)
distinct = torch.tensor([2, 0])
ends = torch.tensor([True, False, False, True])
# PyTorch rounds these after each term in some kernels, where frit rounds once.
NOT_HALVES = tuple(dtype for dtype in ALL if dtype not in FLOATS[2:])
ORDERED = tuple(dtype for dtype in NOT_HALVES if dtype not in (*COMPLEX, torch.bool))


def put_columns(x, positions, values, accumulate, dims):
    return aten.index_put(x, [None, *positions], values, accumulate)


SAMPLES = [
    Sample("scatter", matrix, 1, colliding, source, dtypes=ALL),
    Sample("scatter", transposed, -1, colliding, 2.5, dtypes=REALS),
    Sample("scatter", matrix, 1, colliding, 2, reduce="multiply"),
    Sample("scatter", tensor(), 0, torch.tensor([0, 0]), tensor(2)),
    Sample("scatter", matrix, 0, indices(0, below=1), tensor(2)),
    Error("scatter", matrix, 0, torch.tensor([[-1]]), 1),
    Error("scatter", matrix, 1, colliding, matrix),
    Error("scatter", matrix, 1, colliding, 300, dtypes=[torch.uint8]),
    Sample("scatter_add", matrix, 1, colliding, source, dtypes=NOT_HALVES),
    Sample("scatter_add", tensor(4), 0, columns, tensor(7), dtypes=FLOATS[2:]),
    Error("scatter_add", tensor(0), 0, torch.tensor([0]), tensor(1)),
    *(
        Sample(
            "scatter_reduce", matrix, 1, colliding, source, how, include_self=own, dtypes=ORDERED
        )
        for how in ("sum", "prod", "mean", "amax", "amin")
        for own in (True, False)
    ),
    *(
        Sample("scatter_reduce", matrix, 1, colliding, source, how, dtypes=COMPLEX)
        for how in ("sum", "prod", "mean")
    ),
    Error("scatter_reduce", matrix, 1, colliding, source, "median"),
    Sample("index_put", transposed, [distinct], tensor(4), dtypes=ALL),
    Sample("index_put", matrix, [indices(2, 1, low=-3, below=3), columns], tensor(7), True),
    Sample("index_put", matrix, [columns], source, True, [1], reference=put_columns),
    Sample("index_put", matrix, [mask(3, 4)], tensor(), dtypes=ALL),
    Sample("index_put", tensor(4, 3), [ends], tensor(2, 3), True),
    Sample("index_put", matrix, [ends], tensor(3, 1), False, [1], reference=put_columns),
    Error("index_put", matrix, [torch.tensor([3])], tensor(4)),
    Error("index_put", matrix, [distinct], tensor(3)),
    Error("index_put", tensor(4), [ends], tensor(3)),
    Error("index_put", matrix, [ends], tensor()),
    Sample("index_copy", transposed, 0, distinct, tensor(2, 4), dtypes=ALL),
    Error("index_copy", matrix, 0, distinct, matrix),
    Sample("index_add", matrix, 1, columns, source, alpha=2, dtypes=NOT_HALVES),
    Sample("index_add", tensor(), 0, torch.tensor([0]), tensor()),
    Error("index_add", tensor(3), 0, torch.tensor([-1]), tensor(1)),
    Sample("index_reduce", matrix, 1, columns, source, "mean", include_self=False, dtypes=ORDERED),
    Sample("index_fill", transposed, 1, torch.tensor([-1, 1]), 3, dtypes=ALL),
    Sample("index_fill", matrix, 0, distinct, floats()),
    Error("index_fill", matrix, 0, distinct, floats(1)),
    Sample("masked_scatter", matrix, mask(4), source, dtypes=ALL),
    Sample("masked_scatter", tensor(4), mask(3, 4), source),
    Error("masked_scatter", matrix, ends, tensor(5)),
    Sample("slice_scatter", transposed, tensor(3, 2), 1, 1, None, 2, dtypes=ALL),
    Error("slice_scatter", matrix, tensor(1, 4), 0, 1),
    Sample("select_scatter", matrix, tensor(3), 1, -1, dtypes=ALL),
    Error("select_scatter", matrix, tensor(3), 1, 4),
    Sample("diagonal_scatter", tensor(3, 2, 4), tensor(2, 2), 2, 0, 2, dtypes=ALL),
    Sample("embedding_dense_backward", tensor(2, 6, 5), colliding, 5, -1, False),
    Sample("embedding_dense_backward", tensor(2, 6, 5), colliding, 4, 1, True, dtypes=FLOATS[:2]),
    Sample("nonzero", tensor(3, 4, 2, low=0, high=2), dtypes=REALS),
    Sample("masked_select", transposed, mask(2, 1, 4), dtypes=ALL),
    Error("masked_select", matrix, floats(4)),
]
