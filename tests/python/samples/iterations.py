"""Bessel's functions, and the ops whose elements take as many steps as they need."""

import scipy.special
import torch
from support import FLOATS, INTEGERS, SPECIAL, Sample, tensor

F64 = [torch.float64]
WIDE = [*FLOATS[:2], torch.int32]


def by_scipy(function):
    """In f64, PyTorch has only the digits of f32 for some of these."""
    return lambda *operands: torch.from_numpy(function(*(each.numpy() for each in operands)))


BESSELS = {
    "bessel_j0": scipy.special.j0,
    "bessel_j1": scipy.special.j1,
    "bessel_y0": scipy.special.y0,
    "bessel_y1": scipy.special.y1,
    "modified_bessel_k0": scipy.special.k0,
    "modified_bessel_k1": scipy.special.k1,
    "scaled_modified_bessel_k0": scipy.special.k0e,
    "scaled_modified_bessel_k1": scipy.special.k1e,
    "airy_ai": lambda x: scipy.special.airy(x)[0],
    "spherical_bessel_j0": lambda x: scipy.special.spherical_jn(0, x),
}
POLYNOMIALS = [
    *[f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"],
    *["hermite_polynomial_h", "hermite_polynomial_he"],
    *["laguerre_polynomial_l", "legendre_polynomial_p"],
]
GAMMAS = {"igamma": scipy.special.gammainc, "igammac": scipy.special.gammaincc}

special = torch.tensor(SPECIAL)
line = torch.linspace(-40, 40, 801, dtype=torch.float64)
sizes = torch.logspace(-3, 6.5, 39, dtype=torch.float64)

SAMPLES = [
    *[Sample(op, special) for op in BESSELS],
    *[Sample(op, line, reference=by_scipy(its), tolerance=1e-12) for op, its in BESSELS.items()],
    Sample("bessel_j0", tensor(5, 3, view=torch.t), dtypes=[torch.int32]),
    *[
        Sample(op, tensor(5, 1, low=-1.5, high=1.5), torch.arange(-1, 9), dtypes=F64)
        for op in POLYNOMIALS
    ],
    Sample("hermite_polynomial_h", tensor(3, 5), 4, dtypes=WIDE),
    Sample("legendre_polynomial_p", 0.5, tensor(3, low=0, high=50), dtypes=WIDE),
    Sample("zeta", tensor(6, 1, low=0, high=9), tensor(7, low=-2, high=30), dtypes=WIDE),
    Sample("zeta", special[:, None], special),
    Sample("zeta", 2, tensor(3, low=1)),
    *[
        Sample(op, tensor(5, 6, low=0, high=9), tensor(6, low=0, high=9), dtypes=FLOATS)
        for op in GAMMAS
    ],
    *[Sample(op, special[:, None], special) for op in GAMMAS],
    *[
        Sample(op, sizes[:, None], sizes * 1.001, reference=by_scipy(its), tolerance=1e-9)
        for op, its in GAMMAS.items()
    ],
    *[
        Sample(op, tensor(9, 7, low=-99, high=99), tensor(7, low=-9, high=30), dtypes=INTEGERS)
        for op in ("gcd", "lcm")
    ],
    Sample("gcd", tensor(0, 3), tensor(3), dtypes=INTEGERS[:1]),
]
