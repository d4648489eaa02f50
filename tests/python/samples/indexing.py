import torch
from support import ALL, Error, Sample, floats, indices, tensor

matrix = tensor(3, 4)
rows = indices(2, 1, below=3)
columns = indices(5, low=-4, below=4)

SAMPLES = [
    Sample("gather", matrix, 1, indices(3, 2, below=4), dtypes=ALL),
    Error("gather", matrix, 1, torch.tensor([[4]])),
    Error("gather", matrix, 1, torch.tensor([[-1]])),
    Error("gather", matrix, 1, indices(3, below=4)),
    Sample("index_select", matrix, 1, indices(6, below=4, dtype=torch.int32), dtypes=ALL),
    Error("index_select", matrix, 0, torch.tensor([3])),
    Error("index_select", matrix, 0, floats(2)),
    Sample("embedding", indices(2, 5, below=3), matrix, dtypes=ALL),
    Error("embedding", torch.tensor([3]), matrix),
    Sample("take_along_dim", matrix, indices(1, 6, below=4), 1, dtypes=ALL),
    Sample("take_along_dim", matrix, indices(5, below=12)),
    Error("take_along_dim", matrix, indices(5, below=3), 0),
    Sample("index", matrix, [rows, columns], dtypes=ALL, reference=torch.ops.aten.index),
    Error("index", matrix, [torch.tensor([-4])], reference=torch.ops.aten.index),
]
