import torch
from support import ALL, Error, Sample, tensor

block = tensor(2, 3, 4)

SAMPLES = [
    Sample("flip", block, (0, 2), dtypes=ALL),
    Error("flip", block, (0, 0)),
    Sample("roll", block, (1, -2), (1, 2), dtypes=ALL),
    Sample("roll", block, 5),
    Error("roll", block, (1, 2), (0,)),
    Sample("repeat", tensor(2, 3), (2, 1, 3), dtypes=ALL),
    Error("repeat", block, (2,)),
    Sample("cat", [block, tensor(2, 1, 4), tensor(2, 0, 4)], 1, dtypes=ALL),
    Sample("cat", [tensor(2), tensor(3, dtype=torch.int64)], dtypes=ALL),
    Error("cat", [block, tensor(3, 3, 3)]),
    Error("cat", []),
    Sample("stack", [block, block], -1, dtypes=ALL),
    Error("stack", [block, tensor(2, 3)]),
    Sample("pad", block, (1, 2, -1, 1), value=1, dtypes=ALL),
    *[Sample("pad", block, (2, 1, 1, 0), mode) for mode in ("reflect", "replicate", "circular")],
    Error("pad", block, (1,)),
    Error("pad", block, (4, 0), "reflect"),
    Sample("copy_", block, tensor(4, low=0, dtype=torch.float64), dtypes=ALL),
    Sample("copy_", tensor(4, 3, view=torch.t), 2),
    Error("copy_", block, tensor(5)),
    Error("copy_", tensor(1, view=lambda x: x.expand(3)), tensor(3)),
]
