import torch
from support import ALL, FLOATS, Error, Sample, mask, tensor

heads = tensor(2, 3, 5, 4, low=-1, high=1)
keys = tensor(2, 3, 6, 4, low=-1, high=1)

SAMPLES = [
    Sample("matmul", tensor(3, 4), tensor(4, 5), dtypes=ALL),
    Sample("matmul", tensor(2, 1, 3, 4), tensor(5, 4, 2)),
    Sample("matmul", tensor(4), tensor(2, 4, 5)),
    Sample("matmul", tensor(2, 3, 4), tensor(4)),
    Sample("matmul", tensor(3, 0), tensor(0, 5)),
    Sample("matmul", tensor(33, 70), tensor(41, 70, view=torch.t), tolerance=1e-4),
    Error("matmul", tensor(3, 4), tensor(5, 3)),
    Error("matmul", tensor(), tensor(3)),
    Error("matmul", tensor(3, 4), tensor(4, 5, dtype=torch.float64)),
    Sample("dot", tensor(5), tensor(5), dtypes=ALL),
    Error("dot", tensor(5), tensor(4)),
    Sample("mm", tensor(3, 4), tensor(4, 5), dtypes=FLOATS),
    Error("mm", tensor(4), tensor(4, 5)),
    Sample("bmm", tensor(2, 3, 4), tensor(2, 4, 5), dtypes=FLOATS),
    Error("bmm", tensor(2, 3, 4), tensor(1, 4, 5)),
    Sample("addmm", tensor(3, 5), tensor(3, 4), tensor(4, 5), dtypes=ALL),
    Sample("addmm", tensor(5), tensor(3, 4), tensor(4, 5), beta=0.5, alpha=2),
    Error("addmm", tensor(4), tensor(3, 4), tensor(4, 5)),
    Sample("linear", tensor(2, 3, 4), tensor(5, 4), tensor(5), dtypes=FLOATS),
    Sample("linear", tensor(4), tensor(5, 4)),
    Error("linear", tensor(3, 4), tensor(4, 5)),
    Sample("outer", tensor(3), tensor(4), dtypes=ALL),
    Error("outer", tensor(3, 1), tensor(4)),
    Sample("scaled_dot_product_attention", heads, keys, keys, dtypes=FLOATS[:2]),
    Sample("scaled_dot_product_attention", heads, keys, keys, mask(5, 6)),
    Sample("scaled_dot_product_attention", heads, keys, keys, tensor(2, 1, 5, 6), scale=0.3),
    Sample("scaled_dot_product_attention", heads, keys, keys, is_causal=True),
    Error("scaled_dot_product_attention", heads, tensor(2, 3, 6, 5), keys),
]
