"""Random nests of Python loops, which the compiler rolls up again.

The arguments are matrices `a` and `b`, vectors `x` and `y`, a scalar `t` and indices `p`. All their
axes have the size `n`. The values are small whole numbers, so every sum is exact and the results
must agree in every bit.
"""

import textwrap
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy_programs import Call, Program
from numpy_values import LAYOUTS, laid_out

PRELUDE = """\
wrap = lambda v: v % 7 if v.dtype.kind == "i" else v - 7 * np.floor(v / 7)
whole = lambda v: v.astype(np.int64)
i = j = 0
u, v, w, last, kept, rows, parts = t + 1, y + 0, x + 1, t, [t] * 16, [], []
made, records = np.zeros((n + 1, n), x.dtype), [(t, 0, 0.5)]"""

RESULTS = ["t", "u", "v", "w", "last", "made", "np.stack(kept)", "rows[-3:]", "parts[-1:]"]
RESULTS += ["np.array(records)"]

OUTER = ["n", "n", "1, n", "n - 1", "n - 1, -1, -1", "2, n - 2", "0, n, 2", "n - 1, 0, -1"]
INNER = ["n", "1, n - 1", "i", "i + 1", "i + 1, n", "i, -1, -1", "n - i"]

# In each statement, {k} is the index of the innermost loop. Both indices are below n.
ON_ELEMENTS = """
x[{k}] = wrap(x[{k} - 1] + t + 1)
a[i, j] = wrap(a[i - 1, j] + a[i, j - 1] + b[j, i])
a[j, i] = wrap(a[j, i] + a[i, j] * y[j])
t = wrap(t + a[n - 1 - j, i] + {k})
t = wrap(t * 2.0 + 1.0 * {k}).astype(x.dtype)
t = wrap(t + i * j)
t = wrap(np.floor(t * 0.5 + (3 * i + j * j) / 8)).astype(x.dtype)
x[{k}] = wrap(np.floor(x[{k} - 1] + 0.25 * (i + j) ** 2))
t = wrap(t + x[{k} // 4])
t, u = u, wrap(t + u)
t = y[whole(t)]
t = wrap(t + x[p[{k}]] + 1)
x[p[{k}]] += 1; x[p[{k}]] = wrap(x[p[{k}]])
x[i], x[j] = x[j], x[i]
u = max(u, a[i, j])
made[i + 1, j] = wrap(made[i, j] + x[j])
last = t + 1
kept.append(wrap(t + x[{k}]))
records.append((t + 0, {k}, x[{k}]))
kept += [t + 0] if {k} % 11 == 10 else []
b[i, j:][:2] = t
"""
ON_ROWS = """
v = wrap(v + a[{k}] * t + 1)
v, w = w, wrap(v + w)
v = wrap(np.roll(v, 1) + b[:, {k}])
v = wrap(np.roll(v, {k}) + 1)
v = wrap(b @ v + 1)
v = wrap(np.floor(v * (0.125 * {k}) + max(9.5 - {k}, 0.0))).astype(x.dtype)
v = wrap(v + (np.arange(n) < {k}))
v = np.where(v > x[{k}], w, wrap(v + 1))
v[w > 3] = wrap(v[w > 3] + x[w > 3] + 1)
v = wrap(v + np.stack(kept[-16:]).sum().astype(x.dtype))
a[{k}] = wrap(a[{k} - 1] + v)
a[[0, {k}]] = a[[{k}, 0]]
b = wrap(b + b.T * t + 1)
made[{k} + 1] = wrap(made[{k}] + v)
rows.append(v + 0)
parts.append(x[: {k}] + 1)
w = wrap(w + np.array(rows[-1] if rows else y))
"""
ON_TRIANGLES = """
x[{k}] = wrap(x[{k}] + a[{k}, : {k}] @ x[: {k}])
y[{k}] = wrap(a[{k}, {k} + 1 :] @ y[{k} + 1 :] + 1)
a[i, j] = wrap(a[i, j] + a[i, :j] @ a[:j, j])
a[{k} + 1 :, {k}] = wrap(a[{k} + 1 :, {k}] * 2 + 1)
a[{k} + 1 :, {k} :] = wrap(a[{k} + 1 :, {k} :] + np.outer(a[{k} + 1 :, {k}], a[{k}, {k} :]))
b[{k} :, {k}] = wrap(b[{k} :, : {k}] @ b[{k}, : {k}] + 1)
b[: {k}, : {k}] = wrap(a[: {k}] @ b[:, : {k}] + 1)
b[: {k}, : {k}] = b[: {k}, : {k}].T.copy()
x[: {k}] = wrap(x[: {k}][::-1] + y[n - {k} :])
x[1 : {k} + 1] = x[: {k}].copy()
x[{k} :: 3] = wrap(x[{k} :: 3] + t)
y[: {k}] = np.sort(wrap(y[: {k}] + x[: {k}]))
y[{k} :] = wrap(np.cumsum(y[{k} :]).astype(y.dtype))
y[: {k} + 1] = np.roll(y[: {k} + 1], 1)
y[{k} :][y[{k} :] > 3] = t
v = np.concatenate([v[{k} :], w[: {k}]])
v = wrap(v + np.pad(x[: {k}], (0, n - {k})))
v = wrap(v + a[: {k}].sum(0).astype(v.dtype))
t = wrap(t + a[{k} :, {k} :].max())
t = wrap(t + np.argmax(x[{k} :])).astype(x.dtype)
t = wrap(t + np.trace(b[: {k}, : {k}]).astype(x.dtype))
t = wrap(t + np.abs(np.diff(y[{k} :])).sum().astype(x.dtype))
t = wrap(t + np.triu(b[{k} :, {k} :]).sum().astype(x.dtype))
t = wrap(t + np.convolve(x[: {k} + 1], y[:3]).sum().astype(x.dtype))
t = wrap(t + x[: {k} + 7][whole(t)])
t = wrap(t + x[{k} :][whole(u) // 6 * 5])
t = wrap(t + np.searchsorted(np.sort(x[: {k}]), t)).astype(x.dtype)
u = wrap(u + (x[: {k}] * (1 + 1j)).sum().imag.astype(x.dtype))
u = wrap(u + y[: {k}][y[: {k}] > 2].sum().astype(x.dtype))
np.add.at(y, p[: {k}], 1); y[:] = wrap(y)
"""
STATEMENTS = [text.strip().splitlines() for text in (ON_ELEMENTS, ON_ROWS, ON_TRIANGLES)]


@dataclass(frozen=True)
class Digits:
    """A recipe for whole numbers below 7."""

    dtype: str
    rank: int
    layout: str = "plain"

    def make(self, sizes, seed):
        values = np.random.default_rng(seed).integers(0, 7, [sizes["n"]] * self.rank)
        return laid_out(np.asarray(values).astype(self.dtype), self.layout)[()]


def stencil(random, index):
    """A write and some reads near it or at the edges, so that iterations depend on each other."""
    array = random.choice("aaax")
    near = {name: [name, name, f"{name} - 1", f"{name} - 1", f"{name} - 2"] for name in "ij"}
    rows = [*near["i"], "i", "i", "n - 1 - i", "0"]
    columns = [*near[index], "0", "-1"] if index == "j" else ["0", "0", "1", "-1", "i", "j"]

    def element():
        if array == "x":
            return f"x[{random.choice([*near[index], '0', '-1'])}]"
        row, column = random.choice(rows), random.choice(columns)
        return f"a[{row}, {column}]" if random.random() < 0.9 else f"a[{column}, {row}]"

    reads = [element() for _ in range(random.randint(1, 3))]
    target = element() if random.random() < 0.9 else "t"
    return f"{target} = wrap({' + '.join(reads)} + {random.choice(['1', 't', 'b[j, i]'])})"


def block(random, index, weights, fewest, most):
    """The last of the weights is that of stencils."""
    families = random.choices([*STATEMENTS, None], weights, k=random.randint(fewest, most))
    return [
        random.choice(family).format(k=index) if family else stencil(random, index)
        for family in families
    ]


def loop(index, bounds, lines):
    return f"for {index} in range({bounds}):\n" + textwrap.indent("\n".join(lines), "    ")


def nest(random, depth):
    # A loop that has only elements can become one kernel.
    of_elements = [(1, 0, 0, 0), (1, 0, 0, 1), (0, 0, 0, 1), (0, 0, 0, 1)]
    weights = random.choice([*of_elements, (3, 1, 1, 3), (1, 1, 0, 0), (0, 0, 1, 0), (1, 1, 2, 1)])
    if depth == 1:
        return loop("i", random.choice(OUTER), block(random, "i", weights, 1, 3))
    inner = loop("j", random.choice(INNER), block(random, "j", weights, 1, 2))
    before, after = (block(random, "i", weights, 0, 1) for _ in range(2))
    return loop("i", random.choice(OUTER), [*before, inner, *after])


def generate(seed):
    random = Random(seed)
    dtype = random.choice(["f4", "f8", "f8", "i4", "i8"])
    ranks = {"a": 2, "b": 2, "x": 1, "y": 1, "t": 0}
    arguments = {name: Digits(dtype, rank, random.choice(LAYOUTS)) for name, rank in ranks.items()}
    arguments["p"] = Digits("i8", 1)
    depth = random.choice([1, 2])
    size = random.choice([17, 36, 41, 70] if depth == 1 else [17, 20])
    statements = [random.choice([f"n = {size}", "n = len(x)"]), PRELUDE, nest(random, depth)]
    if random.random() < 0.3:
        statements.append(nest(random, 1))
    if random.random() < 0.1 and depth == 1:
        statements[-1] = loop("_", "9", statements[-1:])
    calls = [Call({"n": size}, random.randrange(10**6), {}) for _ in range(2)]
    return Program(arguments, {}, calls, random.random() < 0.15, statements, RESULTS)
