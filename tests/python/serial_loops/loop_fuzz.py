"""Runs random nests of small loops compiled, and as plain loops on NumPy. See fuzz_driver.py.

The state is a vector `v`, a matrix `m` and a scalar `t` for each position of a batch, a counter `k`
that all positions share, and sometimes a long array `a`. All values are whole numbers below 7, so
every sum is exact and the results must agree in every bit.
"""

import collections
import random
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import frit

LONG = 100

# `i` is the index of the innermost counted loop, and `x` its row of xs.
STATEMENTS = [
    "v = wrap(v * 3 + t[..., None] + 1)",
    "v = wrap(np.roll(v, 1, -1) + x)",
    "v = wrap(v[..., ::-1] + w[0])",
    "v = wrap((m @ v[..., None])[..., 0] + 2)",
    "v = wrap(v @ w + 1)",
    "v = np.sort(v, -1)",
    "v = wrap(np.cumsum(v, -1).astype(v.dtype))",
    "v = np.where(v > t[..., None], v, m[..., 0, :])",
    "v = np.concatenate([v[..., 1:], t[..., None]], -1)",
    "v = np.take_along_axis(v, whole(m[..., 0]) % n, -1)",
    "v = table[whole(v) * 13 + k]",
    "v = v + 0; v[..., 0] = t",
    "v = v + 0; v[..., k % n] = wrap(t + 1)",
    "m = wrap(m @ w + v[..., None])",
    "m = wrap(m @ np.swapaxes(m, -1, -2) + 1)",
    "m = wrap(m + v[..., None] * v[..., None, :])",
    "m = m + 0; m[..., -1, :] = v",
    "m = m + 0; m[..., i % n] = v",
    "t = wrap(v.sum(-1).astype(t.dtype) + t)",
    "t = m.max((-1, -2))",
    "t = np.argmax(v, -1).astype(t.dtype)",
    "t = wrap(t + v[..., k % n] + 1)",
    "t = wrap(t + (i % 5).astype(t.dtype))",
    "k = (k * 3 + 1) % 7",
    "k = (k + i) % 7",
]
# These read across the batch, so a kernel for each position would be wrong.
MIXING = ["t = wrap(t + t.max(initial=0))", "v = np.roll(v, 1, 0)", "m = m[::-1] + 0"]
MAY_RAISE = ["t = table[whole(t) * 17]", "k = whole(table[k * 20])"]
ON_LONG_ARRAY = [
    "a[i + 1] = wrap(a[i] + t + 1)",
    "t = wrap(a[k * 9] + a[i] + 1)",
    "a[whole(v) * 2] += 1; a[whole(v) * 2] = wrap(a[whole(v) * 2])",
    "old = a[k] + 0; a[k] = a[i]; a[i] = old",
    "a[3 : 3 + n] = v",
    "v = a[2 : 2 + n] + 0",
]


@dataclass
class Program:
    source: str
    batch: tuple[int, ...]
    width: int
    dtype: str
    dynamic: bool

    def __str__(self):
        return f"{self.batch=}, {self.width=}, {self.dtype=}, {self.dynamic=}\n{self.source}"

    def arguments(self, batch, steps):
        draw = np.random.default_rng(steps)
        n = self.width
        shapes = [(*batch, n), (*batch, n, n), batch, (LONG,), (n, n), (LONG,), (steps, *batch, n)]
        return [draw.integers(0, 7, shape).astype(self.dtype) for shape in shapes]


class Writer:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.batch = draw.choice([(), (), (), (3,), (8,), (37,), (150,), (9, 20)])
        has_array = not self.batch and draw.random() < 0.5
        self.state = "v, m, t, k, a" if has_array else "v, m, t, k"
        self.statements = STATEMENTS + ON_LONG_ARRAY * (3 if has_array else 0)
        self.statements += MIXING if self.batch and draw.random() < 0.2 else []
        self.statements += MAY_RAISE if draw.random() < 0.3 else []

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            if depth < 3 and self.random.random() < 0.25:
                forms = [self.counted, self.scan, self.conditional, self.branch, self.masked]
                lines += self.random.choice(forms)(depth + 1)
            else:
                lines.append(self.random.choice(self.statements))
        return lines

    def function(self, header, depth, result, first=()):
        lines = [f"{self.state} = state", *first, *self.block(depth), f"return {result}"]
        return [f"def {header}:", *(f"    {line}" for line in lines)]

    def counted(self, depth):
        upper = self.random.choice(["0", "3", "6", "k"])
        return [
            *self.function("body(i, state)", depth, self.state, ["i = np.asarray(i)"]),
            f"{self.state} = frit.fori_loop(0, {upper}, body, ({self.state}))",
        ]

    def scan(self, depth):
        reverse = self.random.random() < 0.4
        return [
            *self.function("body(state, x)", depth, f"({self.state}), (t + 0, k + 0)"),
            f"({self.state}), ys = frit.scan(body, ({self.state}), xs, reverse={reverse})",
            "t = wrap(t + ys[0].sum(0).astype(t.dtype))" if depth > 1 else "kept = ys",
        ]

    def conditional(self, depth):
        body = self.function("body(carry)", depth, f"({self.state}), carry[1] + 2")
        body.insert(1, "    state = carry[0]")
        return [
            *body,
            f"{self.state} = frit.while_loop(lambda c: c[1] < 5, body, (({self.state}), k + 0))[0]",
        ]

    def masked(self, _depth):
        """Each position takes its own number of steps."""
        return [
            "def body(state):",
            "    v, t = state",
            "    going = t < 6",
            "    return np.where(going[..., None], wrap(v * 2 + 1), v), np.where(going, t + 1, t)",
            "v, t = frit.while_loop(lambda state: (state[1] < 6).any(), body, (v, t))",
        ]

    def branch(self, depth):
        pred = self.random.choice(["k > 2", "i % 2 == 0", "k > 2" if self.batch else "t < 3"])
        return [
            *self.function("if_true(*state)", depth, self.state),
            *self.function("if_false(*state)", depth, self.state),
            f"{self.state} = frit.cond({pred}, if_true, if_false, ({self.state}))",
        ]


def source_of(lines):
    return "\n    ".join(["def run(v, m, t, a, w, table, xs):", *lines])


def generate(seed):
    writer = Writer(seed)
    draw = writer.random
    width = draw.choice([1, 2, 3, 4])
    loop = draw.choice([writer.counted, writer.scan, writer.scan, writer.conditional])(1)
    lines = [
        f"n, k, i, x, kept = {width}, whole(w[0, 0]), whole(w[0, -1]), v + 0, ()",
        *(writer.masked(1) if draw.random() < 0.1 else loop),
        f"return {writer.state}, *kept",
    ]
    dtype = draw.choice(["f4", "f4", "f8", "i4", "i8"])
    return Program(source_of(lines), writer.batch, width, dtype, dynamic=draw.random() < 0.2)


def wrap(x):
    return x % 7 if x.dtype.kind == "i" else x - 7 * np.floor(x / 7)


def whole(x):
    return x.astype(np.int64)


def outcome_of(function, arguments):
    try:
        return function(*arguments)
    except IndexError as error:
        return error


def check_call(plain, compiled, make_arguments):
    expected, got = (outcome_of(each, make_arguments()) for each in (plain, compiled))
    if isinstance(expected, Exception):
        assert isinstance(got, Exception), f"NumPy raises {expected!r}"
        return "shared_errors"
    if isinstance(got, Exception):
        raise got
    for result, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
    return "calls"


def check_program(program):
    counts = collections.Counter(failures=0)
    names = {"np": np, "frit": frit, "wrap": wrap, "whole": whole}
    exec(program.source, names)
    compiled = frit.compile(names["run"], dynamic=program.dynamic)
    calls = [(program.batch, 5)]
    if program.dynamic:
        calls += [(tuple(size + 11 for size in program.batch), 1), ((0,) * len(program.batch), 2)]
    try:
        for call in calls:
            counts[check_call(names["run"], compiled, lambda c=call: program.arguments(*c))] += 1
        counts["in_one_kernel"] += "repeat" in compiled.dump("loops")
    except Exception:
        print(program, traceback.format_exc(), sep="\n")
        counts["failures"] += 1
    return counts


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from fuzz_driver import run_seeds

    sys.exit(run_seeds(generate, check_program))
