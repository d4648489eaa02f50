import math

import torch
from support import ALL, FLOATS, SPECIAL, Error, Sample, tensor

block = tensor(2, 3, 4)
special = torch.tensor(SPECIAL).view(4, 3)
OVER_AXES = ["sum", "mean", "amax", "amin", "any", "all", "logsumexp", "var", "std", "var_mean"]
OVER_ONE_AXIS = ["prod", "max", "min", "argmax", "argmin", "cumsum", "cumprod"]
WHOLE = ["sum", "prod", "mean", "amax", "max", "min", "argmax", "argmin", "any", "all", "var"]

SAMPLES = [
    *[Sample(op, block, (0, 2), dtypes=ALL) for op in OVER_AXES],
    *[Sample(op, block, 1, dtypes=ALL) for op in OVER_ONE_AXIS],
    *[Sample(op, block) for op in WHOLE],
    *[Sample(op, special, dim=-1, keepdim=True) for op in [*OVER_AXES, *OVER_ONE_AXIS[:5]]],
    *[Sample(op, tensor(), 0) for op in ("sum", "amax", "max", "argmax", "cumsum")],
    *[Sample(op, tensor(3, 0), 1) for op in ("sum", "prod", "mean", "any", "all", "logsumexp")],
    Sample("hash_tensor", tensor(5, 37)),
    Sample("hash_tensor", block, (2, 0), keepdim=True),
    Sample("hash_tensor", tensor()),
    Error("hash_tensor", tensor(3, 0), 1),
    *[Error(op, tensor(3, 0), 1) for op in ("amax", "amin", "max", "min", "argmax", "argmin")],
    *[Error(op, block, 3) for op in [*OVER_AXES, *OVER_ONE_AXIS]],
    *[Error(op, block, (1, -2)) for op in OVER_AXES],
    Sample("sum", tensor(70, 300), 0, tolerance=1e-4),
    Sample("sum", tensor(5, dtype=torch.int8), dtype=torch.float64),
    Sample("cumsum", tensor(5, dtype=torch.int8), 0, dtype=torch.float32),
    Sample("max", block, tensor(4)),
    Sample("var", block, 1, correction=0),
    Sample("var", block, 1, False, True),
    Sample("std", block, unbiased=False),
    Sample("vector_norm", block, dtypes=ALL),
    *[Sample("vector_norm", block, order, (0, 1)) for order in (0, 1, 3, -2, math.inf, -math.inf)],
    Error("vector_norm", tensor(0), math.inf),
    *[Sample(op, block, 1, dtypes=FLOATS) for op in ("softmax", "log_softmax")],
    *[Sample(op, special, -1) for op in ("softmax", "log_softmax")],
    *[Error(op, block, 3) for op in ("softmax", "log_softmax")],
    Sample("softmax", tensor(5, dtype=torch.int32), dim=0, dtype=torch.float64),
    Sample("layer_norm", block, (3, 4), tensor(3, 4), tensor(3, 4), dtypes=FLOATS),
    Sample("layer_norm", block, (4,), eps=0.1),
    Error("layer_norm", block, (3,)),
    Sample("rms_norm", block, (4,), tensor(4), dtypes=FLOATS),
    Sample("rms_norm", block, (3, 4), eps=0.1),
    Error("rms_norm", block, (4,), tensor(3)),
    Sample("group_norm", tensor(2, 6, 5), 3, tensor(6), tensor(6), dtypes=FLOATS[:2]),
    Error("group_norm", tensor(2, 6, 5), 4),
    Sample("normalize", block, dtypes=FLOATS),
    Sample("normalize", block, 1.0, -1),
    Sample("normalize", torch.tensor([[1e-40, -5e-41]]), 1.0, 1, 0.0, dtypes=[torch.float32]),
    Error("normalize", block, dim=3),
    Error("normalize", tensor(3, 0), float("inf")),
]
