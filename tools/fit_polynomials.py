"""Fits the polynomials of codegen/vector_math.cpp.

    python tools/fit_polynomials.py > codegen/polynomials.h
    clang-format -i codegen/polynomials.h

Then check every input, with FRIT_MATH_STRIDE=1 test_codegen -sf='*vector_math*'.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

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


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Coefficients start with the constant term.")
    print("#pragma once\n\n#include <array>\n\nnamespace frit::codegen::polynomials {\n")
    for fit in (*exponentials(), *logarithms(), *circular(), *error_functions()):
        coefficients, error = solve(fit)
        literals = ", ".join(str(fit.dtype(value)) for value in coefficients)
        print(f"/// {fit.formula}, to a relative error of {error:.1e}.")
        print(f"inline constexpr std::array {fit.name} = {{{literals}}};\n")
    print("}  // namespace frit::codegen::polynomials")


if __name__ == "__main__":
    main()
