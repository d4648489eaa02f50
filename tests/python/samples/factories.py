import torch
from support import ALL, Error, Sample, tensor

transposed = tensor(4, 3, view=torch.t)

SAMPLES = [
    *[Sample(op, (2, 3), dtype=dtype) for op in ("zeros", "ones") for dtype in (None, torch.int8)],
    Sample("zeros", 2, 0),
    Sample("ones", ()),
    *[Sample(op, (2, 3), values=False) for op in ("empty", "rand", "randn")],
    *[Error(op, (2, -3)) for op in ("zeros", "ones", "empty", "rand", "randn")],
    *[Sample("full", (2, 3), value) for value in (True, 7, 0.5)],
    Sample("full", (2,), 7, dtype=torch.float16),
    Error("full", (2,), 300, dtype=torch.uint8),
    *[Sample(op, transposed, dtypes=ALL) for op in ("zeros_like", "ones_like")],
    *[Sample(op, transposed, values=False) for op in ("empty_like", "rand_like", "randn_like")],
    Sample("full_like", transposed, 3, dtypes=ALL),
    Sample("full_like", transposed, 2.5, dtype=torch.int32),
    Sample("fill", transposed, 3, dtypes=ALL),
    Error("fill", transposed, tensor(4)),
    Sample("arange", 5),
    Sample("arange", end=5),
    Sample("arange", 7, -3, -2, dtype=torch.int16),
    Sample("arange", 0.5, 3, 0.25),
    Sample("arange", -2.5, 3, 1.5, dtype=torch.int32),
    Error("arange", 0, 5, 0),
    Error("arange", 0, 5, -1),
    Sample("linspace", -1.0, 2.0, 7),
    Sample("linspace", 0, 1, 1, dtype=torch.float64),
    Sample("linspace", 4.3, 50.9, 20, dtype=torch.uint8),
    Error("linspace", 0, 1, -1),
    Sample("eye", 3),
    Sample("eye", 2, 4, dtype=torch.bool),
    Error("eye", -1),
    *[Sample(op, tensor(2, 3, 4), dtypes=ALL) for op in ("tril", "triu")],
    *[Sample(op, transposed, -1) for op in ("tril", "triu")],
    *[Error(op, tensor(3)) for op in ("tril", "triu")],
    *[Sample(op, (2, 3), dtype=torch.complex64, values=False) for op in ("rand", "randn")],
    Sample("randint", 3, 4, (2, 5)),
    Sample("randint", 1, (2, 5), dtype=torch.int8),
    Error("randint", 3, 3, (2,)),
    Error("rand", (2,), dtype=torch.int32),
    Sample(
        "random_bits", (2, 3), values=False, reference=lambda size: torch.empty(size, dtype=int)
    ),
    Sample("linspace", tensor(), 3.5, 6, dtype=torch.float64),
    Sample("linspace", tensor(), tensor(), 5, dtypes=(torch.float32, torch.complex64)),
    Error("linspace", tensor(2), 1.0, 3),
]
