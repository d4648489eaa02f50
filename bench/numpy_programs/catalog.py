"""The list of programs. Each is a plain NumPy function, with a recipe for its arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]
Arguments = Callable[[np.random.Generator], tuple[Any, ...]]


class Program(NamedTuple):
    function: Function
    arguments: Arguments


PROGRAMS: dict[str, Program] = {}
# These are raced apart, because they were written to measure the rolling of loops.
LOOP_NESTS: dict[str, Program] = {}


def program(
    arguments: Arguments, among: dict[str, Program] = PROGRAMS
) -> Callable[[Function], Function]:
    """Lists a function, and leaves it as it is."""

    def add(function: Function) -> Function:
        among[function.__name__] = Program(function, arguments)
        return function

    return add
