"""How a program of the survey is described. Its inputs are made only when it runs."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

Input = Callable[[], Any]


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    function: Callable[..., Any]
    inputs: tuple[Input, ...]
    has_backward: bool = False
    is_symbolic: bool = False
    is_random: bool = False


Programs = Iterator[list[Program]]
# A family takes the factor by which its programs' sizes are multiplied.
Family = Callable[[int], Programs]
FAMILIES: dict[str, Family] = {}


def family(programs: Family) -> Family:
    FAMILIES[programs.__name__] = programs
    return programs


def case(name: str, function: Callable[..., Any], *inputs: Input, also: str = "") -> list[Program]:
    """A program, and the variants that `also` lists.

    "grad" adds the backward pass, "sym" has symbolic sizes, and "grad+sym" does both.
    """
    return [
        Program(
            f"{name}+{variant}".rstrip("+"), function, inputs, "grad" in variant, "sym" in variant
        )
        for variant in ["", *also.split()]
    ]


def random_case(name: str, function: Callable[..., Any], *inputs: Input) -> list[Program]:
    return [Program(name, function, inputs, is_random=True)]


def real(*sizes: int, dtype: torch.dtype = torch.float32) -> Input:
    return lambda: torch.randn(sizes, dtype=dtype)


def unit(*sizes: int, dtype: torch.dtype = torch.float32) -> Input:
    """Between 0.01 and 0.99."""
    return lambda: torch.rand(sizes, dtype=dtype) * 0.98 + 0.01


def whole(limit: int, *sizes: int, dtype: torch.dtype = torch.int64) -> Input:
    return lambda: torch.randint(limit, sizes, dtype=dtype)


def mask(*sizes: int) -> Input:
    return lambda: torch.rand(sizes) < 0.5


def distinct(limit: int, count: int) -> Input:
    return lambda: torch.randperm(limit)[:count]


def untied(*sizes: int) -> Input:
    """Floats of which no two are equal, for ops that may break ties freely."""

    def make() -> Tensor:
        count = torch.Size(sizes).numel()
        first = torch.tensor(1.0).view(torch.int32)
        return (first + torch.randperm(count, dtype=torch.int32)).view(torch.float32).view(sizes)

    return make


def then(make: Input, change: Callable[[Tensor], Tensor]) -> Input:
    return lambda: change(make())


def ascending(make: Input) -> Input:
    return then(make, lambda x: x.sort().values)


def channels_last(*sizes: int) -> Input:
    return then(real(*sizes), lambda x: x.contiguous(memory_format=torch.channels_last))
