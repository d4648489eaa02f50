"""Turns all that a traced graph assumes of its arguments into the guards of a file."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.export import ExportedProgram

import frit
from frit import ArgumentError, _core
from frit.backend.aten.formulas import Formulas
from frit.backend.aten.nodes import is_tensor, symbolic_form, value_of
from frit.backend.bridge import Value
from frit.backend.export.capture import Observations
from frit.backend.export.places import Place
from frit.backend.export.questions import Condition
from frit.backend.export.small_sizes import SmallSizes
from frit.backend.export.witness import examples_of, holds


class GuardPlaces:
    """The line that caused each guard of the trace that is being recorded."""

    def __init__(self) -> None:
        self._places: list[Place | None] = []

    def blame(self, place: Place | None) -> None:
        """Takes the guards that are new since the last call."""
        self._places += [place] * (_core.guard_count() - len(self._places))

    def describe(self, with_source: bool) -> list[str]:
        return [place.describe(with_source) if place else "" for place in self._places]


def range_conditions(form: Any, bounds: Any, lowest: int | None = None) -> list[Condition]:
    """A lower bound counts only if it is above `lowest`. SymPy would drop one of 1."""
    conditions = []
    if bounds.lower.is_Integer and (lowest is None or bounds.lower > lowest):
        conditions.append(Condition(sympy.Ge(form, bounds.lower, evaluate=False)))
    if bounds.upper.is_Integer:
        conditions.append(Condition(sympy.Le(form, bounds.upper, evaluate=False)))
    return conditions


class Assumptions:
    def __init__(
        self,
        program: ExportedProgram,
        seen: Observations,
        small_sizes: SmallSizes,
        inherited: Sequence[Condition],
    ) -> None:
        self.depends_on_layouts = seen.witness.depends_on_layouts
        self.environment = environment = seen.witness.environment
        self.caches = small_sizes.may_be_empty
        self.may_be_empty = frozenset().union(*self.caches)
        self.conditions: list[Condition] = []
        if environment is None:
            return
        guards = [guard.expr for guard in environment.guards]
        guards += [
            each.expr for group in environment.deferred_runtime_asserts.values() for each in group
        ]
        # Those whose place is known come first, since a guard is recorded only once.
        self.conditions += [*inherited, *small_sizes.conditions]
        self.conditions += [seen.questions.guarded.get(form, Condition(form)) for form in guards]
        self.conditions += [
            Condition(sympy.Ne(sum(units), len(units)), place)
            for units, place in seen.witness.refused_units().items()
        ]
        for form, bounds in [*environment.var_to_range.items(), *program.range_constraints.items()]:
            self.conditions += range_conditions(form, bounds)

    def record(self, given: Mapping[fx.Node, Value], places: GuardPlaces) -> Formulas:
        """Records the guards, by checking them on the traced arguments."""
        pairs: list[tuple[Any, Any]] = []
        for node, value in given.items():
            if is_tensor(node):
                pairs += zip(value_of(node).shape, value.shape, strict=True)
                if self.depends_on_layouts:
                    pairs += zip(value_of(node).stride(), value.stride(), strict=True)
            elif isinstance(value, frit.Scalar):
                float(value)  # The graph holds this value as a constant.
            else:
                pairs.append((value_of(node), value))
        is_dynamic = any(isinstance(size, torch.SymInt) for size, _ in pairs)
        formulas = Formulas(pairs, examples_of(self.environment) if is_dynamic else {})
        places.blame(None)
        for condition in self.conditions:
            # The others speak of strides, which the model could not see.
            if formulas.knows(form := self.environment.replace(condition.form)):
                if not formulas.compute(form):
                    raise ArgumentError(
                        "export: the example inputs are outside the ranges given for them"
                    )
                places.blame(condition.place)
        # SymPy answers `size > 0` for such a symbol itself, so no guard tells who asked.
        for symbol, size in formulas.symbols.items():
            if symbol.is_positive and symbol not in self.may_be_empty and size < 1:
                raise ArgumentError("export: a dynamic size of the example inputs is 0")
        for group in self.caches:
            first, *others = (formulas.symbols[symbol] for symbol in sorted(group, key=str))
            for size in others:
                bool(frit.sym_min(size, 1) == frit.sym_min(first, 1))  # Asking records a guard.
        if self.depends_on_layouts:
            fix_strides(given, formulas)
        places.blame(None)
        return formulas

    def warn_of_refused_ones(self, inputs: Mapping[str, fx.Node]) -> None:
        """Users expect a dynamic size to take 1, unless the sizes just above that fail too."""
        if self.environment is None:
            return
        names: dict[Any, str] = {}
        for name, node in inputs.items():
            for axis, size in enumerate(value_of(node).shape if is_tensor(node) else ()):
                names.setdefault(symbolic_form(size), f"size {axis} of '{name}'")
        for condition in self.conditions:
            form = self.environment.replace(condition.form)
            symbols = form.free_symbols
            if not symbols or not symbols <= names.keys():
                continue
            at_one, at_two = (
                holds(form, dict.fromkeys(symbols, sympy.Integer(size))) for size in (1, 2)
            )
            is_alone = condition.is_the_models and len(symbols) == 1
            if condition.reason and not at_one and (at_two or is_alone):
                sizes = " and ".join(sorted(names.pop(symbol) for symbol in symbols))
                warnings.warn(
                    f"frit: the exported model refuses calls in which {sizes} "
                    f"{'is' if len(symbols) == 1 else 'are'} 1, because of {condition.reason}",
                    stacklevel=2,
                )


def fix_strides(given: Mapping[fx.Node, Value], formulas: Formulas) -> None:
    """Guards that the arguments' strides follow from their sizes as they did for PyTorch."""
    for node in filter(is_tensor, given):
        for stride, own in zip(value_of(node).stride(), given[node].stride(), strict=True):
            form = symbolic_form(stride)
            if form is None or not formulas.knows(form) or own != formulas.compute(form):
                int(own)  # Reading a size fixes it.
