"""PyTorch's symbolic numbers and guards, computed on frit's. To compare those records a guard."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from frit import UnsupportedError, sym_max, sym_min

# With no larger denominator, a float's product with a size is exact.
LARGEST_DENOMINATOR = 1 << 16

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Max": lambda *values: functools.reduce(sym_max, values),
    "Min": lambda *values: functools.reduce(sym_min, values),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), operator.pow),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("FloorToInt", "floor"), math.floor),
    **dict.fromkeys(("CeilToInt", "ceiling"), math.ceil),
    "TruncToInt": int,
    "RoundToInt": round,
    "Abs": abs,
    "Identity": operator.pos,
    "ToFloat": lambda value: value * 1.0,
    "OpaqueUnaryFn_sqrt": lambda value: value**0.5,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "Not": operator.not_,
}


def form_of(number: Any) -> Any:
    is_symbolic = isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool)
    return number.node.expr if is_symbolic else number


class Formulas:
    """Gives each of PyTorch's symbols the value that it has among a function's arguments."""

    def __init__(self, sizes: Iterable[tuple[Any, Any]], examples: Mapping[Any, Any]) -> None:
        """Takes pairs of PyTorch's size and frit's, and the symbols' values in the example call."""
        self.symbols: dict[Any, Any] = {}
        self.examples = examples
        pairs = [(form_of(size), own) for size, own in sizes if isinstance(size, torch.SymInt)]
        for form, own in sorted(pairs, key=lambda pair: not pair[0].is_Symbol):
            # A derived size, such as 2*half + 1, may be the only one to show its symbol.
            if len(unknown := form.free_symbols - self.symbols.keys()) == 1:
                (symbol,) = unknown
                step = form.coeff(symbol)
                if step.is_Integer and step > 0 and (rest := form - step * symbol).is_Integer:
                    self.symbols[symbol] = (own - int(rest)) // int(step)
        for form, own in pairs:
            if self.knows(form) and self.compute(form) != own:
                raise RuntimeError(f"frit: the sizes {form} and {own} must be equal")

    def knows(self, form: Any) -> bool:
        return bool(form.free_symbols <= self.symbols.keys())

    def compute(self, form: Any) -> Any:
        if isinstance(form, int | float):
            return form
        if form.is_Symbol:
            return self.symbols[form]
        if not form.args:
            return int(form) if form.is_Integer else float(form) if form.is_Number else bool(form)
        name = type(form).__name__
        if name in ("And", "Or"):
            return self.compute_logic(form.args, all if name == "And" else any)
        if name in ("TruncToInt", "FloorToInt", "CeilToInt") and (ratio := self.ratio(*form.args)):
            above, below = ratio
            rounds_up = name == "CeilToInt" or (name == "TruncToInt" and above * below < 0)
            return -(-above // below) if rounds_up else above // below
        if name not in FUNCTIONS:
            raise UnsupportedError(f"export: frit cannot compute {name}, in the size {form}")
        return FUNCTIONS[name](*map(self.compute, form.args))

    def compute_logic(self, terms: Iterable[Any], join: Callable[[Iterable[Any]], bool]) -> bool:
        """Of alternatives, one that holds for the examples becomes the guard, and no other."""
        terms = sorted(terms, key=lambda term: not term.xreplace(self.examples))
        return join(map(self.compute, terms))

    def ratio(self, form: Any) -> tuple[Any, Any] | None:
        """A float as a quotient of integers, which stay symbolic when it is rounded."""
        name = type(form).__name__
        if form.is_Number:
            above, below = float(form).as_integer_ratio()
            return (above, below) if below <= LARGEST_DENOMINATOR else None
        if name == "ToFloat":
            return self.compute(form.args[0]), 1
        if name == "IntTrueDiv":
            return self.compute(form.args[0]), self.compute(form.args[1])
        if name == "Mul" and all(type(factor).__name__ != "IntTrueDiv" for factor in form.args):
            factors = [ratio for factor in form.args if (ratio := self.ratio(factor))]
            if len(factors) == len(form.args):
                aboves, belows = zip(*factors, strict=True)
                return math.prod(aboves), math.prod(belows)
        return None
