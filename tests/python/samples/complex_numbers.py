import torch
from support import ALL, COMPLEX, FLOATS, Error, Sample, tensor

WIDE = FLOATS[:2]


def conjugate(input):
    return torch.conj(input).resolve_conj()


SAMPLES = [
    Sample("complex", tensor(3, 1), tensor(5), dtypes=WIDE),
    Error("complex", tensor(3), tensor(3, dtype=torch.float64)),
    Sample("polar", tensor(3, 5, low=0), tensor(5), dtypes=WIDE),
    Error("polar", tensor(3), tensor(3), dtypes=(torch.int32,)),
    Sample("conj", tensor(3, 5), dtypes=ALL, reference=conjugate),
    *[Sample(op, tensor(3, 5), dtypes=ALL) for op in ("angle", "sgn", "real", "imag")],
    Sample("angle", torch.tensor([0.0, -1.0, torch.nan])),
    Sample("angle", torch.tensor([-0.0]), recent=True),
    Sample("conj_physical", tensor(3, 5), dtypes=COMPLEX),
    Sample("view_as_real", tensor(5, 3, view=torch.t), dtypes=ALL),
    Sample("view_as_complex", tensor(3, 2), dtypes=WIDE),
    Sample("view_as_complex", tensor(3, 4, view=lambda x: x[1:, 2:])),
    Error("view_as_complex", tensor(3, 3)),
    Error("view_as_complex", tensor(2, 3, view=torch.t)),
]
