"""Loops over single elements, in the style that Numba is made for.

The first two trace just over 100,000 ops, where an op is one index, assignment or operator.
"""

import numpy as np
from catalog import LOOP_NESTS, program


@program(lambda rng: (rng.random((108, 108)),), LOOP_NESTS)
def gauss_seidel(a):
    rows, columns = a.shape
    for i in range(1, rows - 1):
        for j in range(1, columns - 1):
            a[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4
    return a


@program(lambda rng: (rng.random(16668),), LOOP_NESTS)
def exponential_smoothing(x):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = 0.9 * y[i - 1] + 0.1 * x[i]
    return y


def dominant_matrix(size):
    return lambda rng: (rng.random((size, size)) + size * np.eye(size),)


@program(dominant_matrix(60), LOOP_NESTS)
def lu_by_dot_products(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a


@program(dominant_matrix(30), LOOP_NESTS)
def lu_by_elements(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]
    return a
