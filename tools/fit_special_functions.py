"""Finds the Chebyshev series of passes/decompositions/special/.

python tools/fit_special_functions.py > passes/decompositions/special/series.h
clang-format -i passes/decompositions/special/series.h
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

NODES = 64


@dataclass
class Series:
    name: str
    formula: str
    low: float
    high: float
    function: Callable[[Any], Any]
    # Terms this much smaller than the largest are left out.
    negligible: float = 2e-17

    def coefficients(self) -> list[float]:
        angles = [mp.pi * (node + mp.mpf(0.5)) / NODES for node in range(NODES)]
        middle, radius = (mp.mpf(self.low) + self.high) / 2, (mp.mpf(self.high) - self.low) / 2
        values = [self.function(middle + radius * mp.cos(angle)) for angle in angles]
        terms = [
            mp.fdot(values, [mp.cos(degree * angle) for angle in angles]) * 2 / NODES
            for degree in range(NODES)
        ]
        terms[0] /= 2
        while abs(terms[-1]) < self.negligible * max(map(abs, terms)):
            terms.pop()
        assert len(terms) < NODES - 8, f"{self.name} has not converged"
        return list(map(float, terms))


def envelope(order: Any, x: Any) -> Any:
    """P + iQ, where J + iY = sqrt(2 / (pi x)) (P + iQ) e^(i (x - (2 order + 1) pi / 4))."""
    phase = x - (2 * order + 1) * mp.pi / 4
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(-phase)


def envelopes(name: str, order: Any, start: float) -> Iterator[Series]:
    def part(t: Any, is_real: bool) -> Any:
        x = 1 / mp.sqrt(t)
        return envelope(order, x).real if is_real else envelope(order, x).imag * x

    high = 1 / start**2
    yield Series(f"p{name}", f"P of order {name}, in 1 / x^2", 0, high, lambda t: part(t, True))
    yield Series(f"q{name}", f"x Q of order {name}, in 1 / x^2", 0, high, lambda t: part(t, False))


def scaled_k(name: str, order: Any, start: float) -> Series:
    def function(t: Any) -> Any:
        return mp.besselk(order, 1 / t) * mp.exp(1 / t) / mp.sqrt(t)

    return Series(
        f"far_k{name}", f"sqrt(x) e^x K of order {name}, in 1 / x", 0, 1 / start, function
    )


def in_square(name: str, formula: str, end: float, function: Callable[[Any], Any]) -> Series:
    return Series(name, f"{formula}, in x^2", 0, end**2, lambda t: function(mp.sqrt(t)))


def inverse_erf() -> Series:
    def function(t: Any) -> Any:
        y = mp.sqrt(-mp.expm1(6 - 1 / t**2))
        return t * mp.erfinv(y) / y

    formula = "t erfinv(y) / y, in t = 1 / sqrt(6 - log(1 - y^2)). It is good only to f32"
    # The range reaches the last f64 below 1.
    return Series("inverse_erf", formula, 43**-0.5, 6**-0.5, function, 3e-8)


def all_series() -> Iterator[Series]:
    j, y, i, k = mp.besselj, mp.bessely, mp.besseli, mp.besselk

    def smooth_y1(x: Any) -> Any:
        return (y(1, x) - (j(1, x) * mp.log(x) - 1 / x) * 2 / mp.pi) / x

    def smooth_y0(x: Any) -> Any:
        return y(0, x) - j(0, x) * mp.log(x) * 2 / mp.pi

    yield in_square("j0", "J0", 8, lambda x: j(0, x))
    yield in_square("j1", "J1 / x", 8, lambda x: j(1, x) / x)
    yield in_square("y0", "Y0 - 2/pi J0 log x", 8, smooth_y0)
    yield in_square("y1", "(Y1 - 2/pi (J1 log x - 1/x)) / x", 8, smooth_y1)
    yield in_square("i0", "I0", 2, lambda x: i(0, x))
    yield in_square("i1", "I1 / x", 2, lambda x: i(1, x) / x)
    yield in_square("k0", "K0 + I0 log x", 2, lambda x: k(0, x) + i(0, x) * mp.log(x))
    yield in_square("k1", "x (K1 - I1 log x)", 2, lambda x: x * (k(1, x) - i(1, x) * mp.log(x)))
    for order in (0, 1):
        yield from envelopes(str(order), order, 8)
        yield scaled_k(str(order), order, 2)
    # Far from 0, Ai is a Bessel function of order 1/3, of 2/3 |x|^1.5.
    yield Series("airy", "Ai", -5, 2, mp.airyai)
    yield from envelopes("_third", mp.mpf(1) / 3, 7.4)
    yield scaled_k("_third", mp.mpf(1) / 3, 1.8)
    yield inverse_erf()


def main() -> None:
    mp.mp.dps = 40
    print("// Written by tools/fit_special_functions.py.")
    print("#pragma once\n\n#include <array>\n#include <span>\n\nnamespace frit::passes::series {\n")
    print("/// A sum of Chebyshev polynomials, which is good to f64 between `low` and `high`.")
    print("struct Series {\ndouble low;\ndouble high;\nstd::span<const double> terms;\n};\n")
    for each in all_series():
        terms = ", ".join(map(repr, each.coefficients()))
        print(f"inline constexpr std::array {each.name}_terms = {{{terms}}};")
        print(f"/// {each.formula.replace('_third', '1/3')}.")
        bounds = f"{each.low!r}, {each.high!r}"
        print(f"inline constexpr Series {each.name} = {{{bounds}, {each.name}_terms}};\n")
    print("}  // namespace frit::passes::series")


if __name__ == "__main__":
    main()
