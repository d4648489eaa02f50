"""Prints docs/numpy-functions.md from the tables of adapters. Needs the frit package.

python tools/list_numpy.py > docs/numpy-functions.md
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from frit._numpy.dispatch import ADAPTERS
from frit._numpy.functions.borrowed import INDEXERS, SERIES
from frit._numpy.loops.numpy_loops import LOOPS
from frit._numpy.loops.special_loops import LOOPS_BY_NAME
from frit._numpy.protocols.methods import ATTRIBUTES, METHODS
from frit._numpy.replacements import MAKERS

INTRODUCTION = f"""\
# NumPy's functions

Generated for NumPy {np.__version__} by `python tools/list_numpy.py > docs/numpy-functions.md`.

A function is covered if it takes traced arrays in [compiled NumPy code](numpy.md). Any other
function takes only the arrays that depend on no array argument. A covered function may still refuse
a rare form of its parameters, and its error then says which.

| Of | Covered | Not covered |
|---|---|---|"""

# What an array or a scalar has, but not as a computation on its values.
NOT_NUMERIC = "base ctypes data dtype flags ndim resize setflags shape strides"


def row(title: str, covered: Iterable[str], others: Iterable[str] = ()) -> str:
    cells = (", ".join(f"`{name}`" for name in sorted(each)) for each in (covered, others))
    return f"| {title} | {' | '.join(cells)} |"


def module_row(title: str, module: Any, kind: type, table: Any) -> str:
    """Functions of this kind take arrays, so they are listed even if they are not covered."""
    public = {name: each for name, each in vars(module).items() if not name.startswith("_")}
    functions = {name: each for name, each in public.items() if callable(each)}
    covered = {name for name, each in functions.items() if each in table}
    of_kind = {name for name, each in functions.items() if type(each) is kind}
    return row(title, covered, of_kind - covered)


def main() -> None:
    dispatched = type(np.sum)
    print(INTRODUCTION)
    print(module_row("Ufuncs", np, np.ufunc, LOOPS))
    print(module_row("Functions", np, dispatched, ADAPTERS.keys() | MAKERS))
    print(row("Indexers", INDEXERS))
    for module in (np.linalg, np.fft, np.lib.stride_tricks):
        print(module_row(f"`{module.__name__}`", module, dispatched, ADAPTERS))
    print(row("`numpy.polynomial`", (each.__name__ for each in SERIES)))
    members = {name for name in dir(np.ndarray) if not name.startswith("_")}
    covered = {*METHODS, *ATTRIBUTES, "flat"}
    print(row("`ndarray`", covered, members - covered - set(NOT_NUMERIC.split())))
    print(row("Ufuncs of `scipy.special`", LOOPS_BY_NAME))


if __name__ == "__main__":
    main()
