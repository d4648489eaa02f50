import torch
from support import ALL, FLOATS, REALS, SPECIAL, Error, Sample, tensor

GAMMAS = ["lgamma", "digamma"]
BESSELS = ["i0", "i1", "i0e", "i1e"]
INVERSES = ["erfinv", "ndtri"]
UNARY = [*GAMMAS, *BESSELS, *INVERSES, "erfcx"]
BINARY = ["hypot", "nextafter", "ldexp"]

special = torch.tensor(SPECIAL)
transposed = tensor(5, 3, view=torch.t)
exponents = tensor(5, low=-200, high=200, dtype=torch.int32)


def i0e_rounded_once(x):
    """PyTorch 2.11 computes halves in f32 only in whole vectors, and is less exact in the rest."""
    is_half = x.dtype in (torch.float16, torch.bfloat16)
    return torch.special.i0e(x.float()).to(x.dtype) if is_half else torch.special.i0e(x)


SAMPLES = [
    *[
        Sample(op, tensor(3, 5), dtypes=ALL)
        for op in [*GAMMAS, "i0", "i1", "i1e", "erfcx", "frexp"]
    ],
    Sample("i0e", tensor(3, 5), dtypes=ALL, reference=i0e_rounded_once),
    *[Sample(op, tensor(3, 5, low=0, high=1), dtypes=ALL) for op in INVERSES],
    *[Sample(op, tensor(40, low=-40, high=40), dtypes=[torch.float64]) for op in UNARY],
    *[Sample(op, special) for op in [*UNARY, "frexp"]],
    *[Sample(op, transposed) for op in ("lgamma", "erfcx", "frexp")],
    *[Sample(op, tensor()) for op in ("lgamma", "i0", "erfinv", "frexp")],
    *[Sample("polygamma", n, tensor(3, 5, low=1), dtypes=REALS[:5]) for n in (0, 1, 2)],
    Sample("polygamma", 8, tensor(3, 5, low=1), dtypes=FLOATS[:2]),
    *[Sample("polygamma", n, tensor(3, 5), dtypes=[torch.float64]) for n in (2, 5)],
    Error("polygamma", -1, tensor(3)),
    *[Sample(op, tensor(3, 5), tensor(5), dtypes=ALL) for op in BINARY],
    *[Sample(op, transposed, tensor(3, 5, dtype=torch.float64)) for op in BINARY],
    *[Error(op, tensor(3, 5), tensor(4)) for op in BINARY],
    Sample("hypot", special[:, None], special),
    Sample("nextafter", special[:, None], special, tolerance=0),
    Sample("nextafter", tensor(3, 5), tensor(5), dtypes=FLOATS, tolerance=0),
    Sample("ldexp", tensor(3, 5), exponents, dtypes=FLOATS, tolerance=0),
    Sample(
        "ldexp",
        special.repeat(5, 1),
        tensor(5, 1, low=-200, high=200, dtype=torch.int64),
        tolerance=0,
    ),
]
