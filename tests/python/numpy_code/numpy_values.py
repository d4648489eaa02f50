"""Seeded values for the NumPy fuzzer. Each side of a comparison makes its own from a recipe."""

import math
from dataclasses import dataclass

import numpy as np

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
COMMON_DTYPES = ["f4", "f8", "i8", "i4", "u1"]
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 0.1, -1e-3, 300.0]
LAYOUTS = ["plain"] * 5 + ["transposed", "strided", "reversed"]


def random_dtype(random):
    return random.choice(random.choice([DTYPES, COMMON_DTYPES]))


def random_values(dtype, shape, seed):
    """Small numbers, among which some seeds put the special values of the dtype."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real = random_values(values.real.dtype, shape, seed)
        values.imag = random_values(values.real.dtype, shape, seed + 1)
        return values
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    whole = generator.integers(0 if dtype.kind == "u" else -4, 6, shape)
    values = np.asarray(whole / 2 if dtype.kind == "f" else whole).astype(dtype)
    if seed % 3 == 0:
        if dtype.kind == "f":
            special = np.array(SPECIAL, dtype)
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            special = np.array([low, high, high - 1, high // 2 + 1, 64, 100], dtype)
        values = np.where(generator.random(shape) < 0.3, generator.choice(special, shape), values)
    return values


def laid_out(values, layout):
    if values.ndim == 0 or layout == "plain":
        return values
    if layout == "transposed":
        return np.asfortranarray(values)
    if layout == "reversed":
        return values[::-1].copy()[::-1]
    return values.repeat(2, -1)[..., ::2]


@dataclass(frozen=True)
class Recipe:
    # "array", "scalar", "float" or "int".
    kind: str
    dtype: str = ""
    # Each is a size, or a letter for one that changes from call to call.
    axes: tuple = ()
    layout: str = "plain"

    def make(self, sizes, seed):
        if self.kind == "int":
            return [0, 1, 1, 2, 2, 3, -1, -2, 5, 300][seed % 10]
        if self.kind == "float":
            return float(random_values("f8", (), seed))
        values = random_values(self.dtype, [sizes.get(axis, axis) for axis in self.axes], seed)
        return values[()] if self.kind == "scalar" else laid_out(values, self.layout)


def random_recipe(random, kinds):
    kind = random.choice(kinds)
    if kind != "array":
        return Recipe(kind, random_dtype(random) if kind == "scalar" else "")
    axes = ("l", "m", "n")[3 - random.choice([0, 1, 1, 1, 2, 2, 2, 2, 3]) :]
    axes = tuple(1 if random.random() < 0.08 else axis for axis in axes)
    return Recipe(kind, random_dtype(random), axes, random.choice(LAYOUTS))


def random_sizes(random):
    """Only the last axis is ever longer than a vector."""
    short = [0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 9]
    return {"l": random.choice(short), "m": random.choice(short), "n": random.choice([*short, 37])}
