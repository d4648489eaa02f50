"""Fits the polynomials of codegen/math/polynomials.h.

    python tools/fit_polynomials.py > codegen/math/polynomials.h
    clang-format -i codegen/math/polynomials.h

Then check every input, with FRIT_MATH_STRIDE=1 test_codegen -sf='*vector_math*'.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]

LN2 = math.log(2)
erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


@dataclass
class Fit:
    """The polynomial P with `terms` terms that minimises max |weight * (P(variable) - target)|."""

    name: str
    formula: str
    terms: int
    variable: Samples
    target: Samples
    weight: Samples
    dtype: type[np.floating] = np.float32


def nodes(low: float, high: float, count: int = 1000) -> Samples:
    """Chebyshev nodes, which crowd the ends of the interval as the errors' peaks do."""
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count)


def minimax(basis: Samples, target: Samples) -> Samples:
    """Lawson's method: least squares, reweighted toward wherever the error is largest."""
    scale = np.linalg.norm(basis, axis=0)
    emphasis = np.ones(len(target))
    for _ in range(400):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis / scale * root[:, None], target * root)[0] / scale
        emphasis *= np.abs(basis @ solution - target)
        emphasis = np.maximum(emphasis / emphasis.max(), 1e-20)
    return np.asarray(solution, dtype=np.float64)


def solve(fit: Fit) -> tuple[list[float], float]:
    """Rounds one coefficient at a time, so that the later ones make up for it."""
    basis = np.vander(fit.variable, fit.terms, increasing=True) * fit.weight[:, None]
    remainder = fit.target * fit.weight
    coefficients = []
    for term in range(fit.terms):
        coefficients.append(float(fit.dtype(minimax(basis[:, term:], remainder)[0])))
        remainder = remainder - coefficients[-1] * basis[:, term]
    return coefficients, float(np.abs(remainder).max())


def odd(name: str, terms: int, x: Samples, y: Samples) -> Fit:
    return Fit(name, f"{name}(x) = x + x^3 P(x^2)", terms, x * x, (y - x) / x**3, x**3 / y)


def exponentials() -> Iterator[Fit]:
    x = nodes(-0.3467, 0.3467)
    yield Fit("exp", "e^x = 1 + x P(x)", 5, x, np.expm1(x) / x, x / np.exp(x))
    y = np.expm1(x)
    yield Fit("expm1", "e^x - 1 = x + x^2 P(x)", 5, x, (y - x) / x**2, x**2 / y)

    x = nodes(-0.5, 0.5)
    yield Fit("exp2", "2^x = 1 + x P(x)", 5, x, np.expm1(x * LN2) / x, x / np.exp2(x))
    yield Fit("wide_exp2", "2^x = P(x)", 7, x, np.exp2(x), np.exp2(-x), np.float64)
    y = x / np.tanh(x * LN2 / 2)
    yield Fit("exp2_ratio", "2^x - 1 = 2x / (P(x^2) - x)", 3, x * x, y, 1 / y)

    x = nodes(0, 0.3467)
    yield odd("sinh", 2, x, np.sinh(x))
    y = 2 * np.sinh(x / 2) ** 2
    yield Fit("cosh", "cosh(x) = 1 + x^2 P(x^2)", 3, x * x, y / x**2, x**2 / (1 + y))
    yield odd("tanh", 2, x / 2, np.tanh(x / 2))


def logarithms() -> Iterator[Fit]:
    x = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    y = np.log1p(x)
    yield Fit("log1p", "log(1 + x) = x + x^2 P(x)", 8, x, (y - x) / x**2, x**2 / y)

    x = nodes(0, 0.1716)
    y = 2 * np.arctanh(x) / LN2
    formula = "log2((1 + x) / (1 - x)) = x P(x^2)"
    yield Fit("wide_log2", formula, 5, x * x, y / x, x / y, np.float64)


def circular() -> Iterator[Fit]:
    # The multiple of pi that is taken off a large argument may not be quite the nearest.
    x = nodes(0, math.pi / 2 + 0.003)
    yield odd("sin", 4, x, np.sin(x))
    x = nodes(0, math.pi / 4 + 0.003)
    yield odd("tan", 7, x, np.tan(x))
    x = nodes(0, 0.5)
    yield odd("asin", 5, x, np.arcsin(x))
    x = nodes(0, 1)
    yield odd("atan", 8, x, np.arctan(x))


def error_functions() -> Iterator[Fit]:
    x = nodes(0, 4)
    y = np.where(x < 1, np.log1p(-erf(x)), np.log(erfc(x))) / LN2
    yield Fit("erf", "erf(x) = 1 - 2^(x P(x))", 8, x, y / x, x * LN2 * erfc(x) / erf(x))

    t = nodes(1 / (2.5 + 10.5), 1 / 2.5)
    x = 1 / t - 2.5
    y = erfc(x) * np.exp(x * x)
    formula = "erfc(x) = e^(-x^2) t P(t), with t = 1 / (2.5 + x)"
    yield Fit("wide_erfc", formula, 10, t, y / t, t / y, np.float64)


@dataclass
class PreciseFit:
    """As `Fit`, for f64. `sample(x)` gives the variable, the target and the weight."""

    name: str
    terms: int
    low: float
    high: float
    sample: Callable[[Any], tuple[Any, Any, Any]]


def solve_precisely(fit: PreciseFit) -> tuple[list[float], float]:
    """Least squares at Chebyshev nodes, which is within a small factor of minimax."""
    samples = [fit.sample(mp.mpf(x)) for x in nodes(fit.low, fit.high, 80)]
    basis = mp.matrix([[w * v**power for power in range(fit.terms)] for v, _, w in samples])
    remainder = mp.matrix([w * target for _, target, w in samples])
    normal, projected = basis.T * basis, basis.T * remainder
    coefficients = []
    for term in range(fit.terms):
        coefficients.append(float(mp.lu_solve(normal[term:, term:], projected[term:, 0])[0]))
        projected -= coefficients[-1] * normal[:, term]
    return coefficients, float(mp.norm(remainder - basis * mp.matrix(coefficients), mp.inf))


def precise_fits() -> Iterator[PreciseFit]:
    def series(function: Any, power: int, step: int) -> Callable[[Any], tuple[Any, Any, Any]]:
        """function(x) = x + x^power P(x^step)"""
        return lambda x: (x**step, (function(x) - x) / x**power, x**power / function(x))

    def exp2_ratio(x: Any) -> tuple[Any, Any, Any]:
        y = x / mp.tanh(x * mp.ln2 / 2)
        return x * x, y, 1 / y

    def erf_slope(x: Any) -> tuple[Any, Any, Any]:
        return x, mp.log(mp.erfc(x), 2) / x, x * mp.ln2 * mp.erfc(x) / mp.erf(x)

    edge = 0.3467
    yield PreciseFit("exp", 11, -edge, edge, lambda x: (x, mp.expm1(x) / x, x / mp.exp(x)))
    yield PreciseFit("expm1", 10, -edge, edge, series(mp.expm1, 2, 1))
    yield PreciseFit("exp2", 11, -0.5, 0.5, lambda x: (x, (2**x - 1) / x, x / 2**x))
    yield PreciseFit("exp2_ratio", 6, 0, 0.5, exp2_ratio)
    yield PreciseFit("sinh", 5, 0, edge, series(mp.sinh, 3, 2))
    yield PreciseFit("cosh", 5, 0, edge, lambda x: (x * x, (mp.cosh(x) - 1) / x**2, x**2))
    yield PreciseFit("tanh", 6, 0, edge / 2, series(mp.tanh, 3, 2))
    yield PreciseFit("log1p", 20, math.sqrt(0.5) - 1, math.sqrt(2) - 1, series(mp.log1p, 2, 1))
    yield PreciseFit("sin", 8, 0, math.pi / 2 + 1e-6, series(mp.sin, 3, 2))
    yield PreciseFit("tan", 14, 0, math.pi / 4 + 1e-6, series(mp.tan, 3, 2))
    yield PreciseFit("asin", 12, 0, 0.5, series(mp.asin, 3, 2))
    yield PreciseFit("atan", 20, 0, 1, series(mp.atan, 3, 2))
    yield PreciseFit("erf", 25, 0, 6, erf_slope)


def precise_erfc() -> PreciseFit:
    def sample(u: Any) -> tuple[Any, Any, Any]:
        x = 4 * u / (1 - u)
        y = (1 + 2 * x) * mp.erfc(x) * mp.exp(x * x)
        return 2 * u - 1, (y - 1) / u, u / y

    return PreciseFit("erfc", 22, 0, 27.5 / (4 + 27.5), sample)


def print_array(name: str, formula: str, literals: Iterator[str], error: float) -> None:
    print(f"/// {formula}, to a relative error of {error:.1e}.")
    print(f"inline constexpr std::array {name} = {{{', '.join(literals)}}};\n")


def main() -> None:
    mp.mp.dps = 80
    fits = (*exponentials(), *logarithms(), *circular(), *error_functions())
    formulas = {fit.name: fit.formula for fit in fits}
    shared = [fit.name for fit in precise_fits()]
    closing = f"inline constexpr Set all = {{{', '.join(shared)}}};\n"

    print("// Written by tools/fit_polynomials.py. Coefficients start with the constant term.")
    print("#pragma once\n\n#include <array>\n#include <span>\n")
    print(
        "namespace frit::codegen::polynomials {\n\n"
        "/// The polynomials that f32 and f64 both have.\nstruct Set {"
    )
    print(*(f"  std::span<const double> {name};" for name in shared), "};\n", sep="\n")
    print("namespace f32 {\n")
    for fit in fits:
        coefficients, error = solve(fit)
        print_array(fit.name, fit.formula, (str(fit.dtype(each)) for each in coefficients), error)
    print(f"{closing}\n}}  // namespace f32\n\nnamespace f64 {{\n")
    for precise in precise_fits():
        coefficients, error = solve_precisely(precise)
        print_array(precise.name, formulas[precise.name], map(str, coefficients), error)
    coefficients, error = solve_precisely(precise_erfc())
    formula = "erfc(x) = e^(-x^2) (1 + u P(2u - 1)) / (1 + 2x), with u = x / (4 + x)"
    print_array("erfc", formula, map(str, coefficients), error)
    print(f"{closing}\n}}  // namespace f64\n}}  // namespace frit::codegen::polynomials")


if __name__ == "__main__":
    main()
