"""Finds whether a graph also serves the sizes of 0 and 1 at which the model might act differently.

A decoder asks whether it has one token and whether its cache is empty, and then does the same
either way. No guard can tell that, so the model is run again with such sizes fixed and the others
still symbolic. The graph serves them if the model makes the same calls on the same tensors.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.export import Dim, ShapesCollection
from torch.export.dynamic_shapes import _IntWrapper
from torch.utils import _pytree as pytree

from frit.backend.export.capture import Example, Observations, observe
from frit.backend.export.questions import Condition
from frit.backend.export.witness import Formula, Outline, Sizes, Symbols, Witness, examples_of

# Each combination of small sizes costs a trace. If there are more, none is tried.
MOST_SMALL_SIZES = 3
CONCATENATIONS = (torch.cat, torch.concat, torch.concatenate)


@dataclasses.dataclass(frozen=True)
class SmallSizes:
    # Sets of symbols that may be 0, if all in the set are.
    may_be_empty: list[frozenset[Any]]
    # These exclude the sizes at which the model did act differently.
    conditions: list[Condition]


def check_small_sizes(example: Example, seen: Observations) -> SmallSizes:
    environment = seen.witness.environment
    if environment is None:
        return SmallSizes([], [])
    doubts = [
        dataclasses.replace(each, form=environment.replace(each.form))
        for each in seen.questions.deferred.values()
    ]

    def may_be(value: int, symbols: Iterable[Any]) -> bool:
        return all(environment.var_to_range[symbol].lower <= value for symbol in symbols)

    asked = sorted({symbol for each in doubts for symbol in each.form.free_symbols}, key=str)
    caches = [group for group in cache_sizes(seen.witness) if may_be(0, group)]
    changes = [{symbol: sympy.S.One} for symbol in asked if may_be(1, [symbol])]
    changes += [dict.fromkeys(group, sympy.S.Zero) for group in caches]
    if len(changes) > MOST_SMALL_SIZES:
        return SmallSizes([], doubts)

    conditions: list[Condition] = []
    for small in combinations(changes):
        empty = {symbol for symbol, value in small.items() if value == 0}
        broken = [each for each in doubts if each.form.xreplace(small) == sympy.false]
        is_excluded = not empty <= frozenset().union(*caches) or any(
            each.form.xreplace(small) == sympy.false for each in conditions
        )
        if is_excluded or not (broken or empty) or acts_alike(example, seen, small):
            continue
        if empty:
            caches = [group for group in caches if group.isdisjoint(empty)]
        else:
            conditions.append(broken[0])
    return SmallSizes(caches, conditions)


def combinations(changes: Sequence[Sizes]) -> Iterator[Sizes]:
    """Those that make the fewest changes come first."""
    for count in range(1, len(changes) + 1):
        for chosen in itertools.combinations(changes, count):
            merged = {symbol: value for change in chosen for symbol, value in change.items()}
            if len(merged) == sum(map(len, chosen)):
                yield merged


def cache_sizes(witness: Witness) -> list[frozenset[Any]]:
    """The sizes of arguments to which the model appends, in sets that are equal in the example."""
    grown = {leaf.identity for leaf in pytree.tree_leaves(witness.arguments) if is_tensor(leaf)}
    groups: dict[Any, set[Any]] = {}
    examples = examples_of(witness.environment)
    for entry in witness.history:
        if entry[0] not in CONCATENATIONS:
            continue
        _, (args, kwargs), whole = entry
        for piece in (args[0] if args else kwargs["tensors"])[:-1]:
            if piece.identity not in grown:
                continue
            for own, total in zip(piece.shape, whole.shape, strict=False):
                is_grown = isinstance(own, Formula) and own != total
                if is_grown and (symbol := witness.environment.replace(own.form)).is_Symbol:
                    groups.setdefault(examples[symbol], set()).add(symbol)
        # A cache starts by appending its first tensors to empty ones.
        if any(
            each.identity in grown for each in pytree.tree_leaves((args, kwargs)) if is_tensor(each)
        ):
            grown.add(whole.identity)
    return list(map(frozenset, groups.values()))


def is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, Outline)


def acts_alike(example: Example, seen: Observations, small: Sizes) -> bool:
    witness = seen.witness
    if (values := Symbols(witness.environment).passing(small)) is None:
        return False
    # A size that had to follow may have become small too.
    examples = examples_of(witness.environment)
    fixed = {each: value for each, value in values.items() if value < 2 <= examples[each]}
    fixed.update(small)
    first = Translator(witness.environment, fixed)
    try:
        again = observe(resized(example, witness, first, values))
    except Exception:  # The model fails at these sizes, so it does not act alike.
        return False
    second = Translator(again.witness.environment, {})
    second.values = {
        symbol: first.form(counterpart)
        for symbol, counterpart in counterparts(again.witness, witness).items()
    }
    # The guards must imply all that the model learned, or it might do something else again.
    known = {first.form(each) for each in seen.questions.learned} | {sympy.true}
    return (
        all(second.form(each) in known for each in again.questions.learned)
        and again.witness.depends_on_layouts <= witness.depends_on_layouts
        and second.text(again.witness.history) == first.text(witness.history)
    )


def sizes_of(leaf: Any) -> tuple[Any, ...]:
    return leaf.shape if isinstance(leaf, Outline) else (leaf,)


def counterparts(witness: Witness, other: Witness) -> dict[Any, Any]:
    """What each symbol of one trace's arguments is in another trace."""
    found = {}
    others = dict(pytree.tree_flatten_with_path(other.arguments)[0])
    for path, leaf in pytree.tree_flatten_with_path(witness.arguments)[0]:
        for size, counterpart in zip(sizes_of(leaf), sizes_of(others[path]), strict=True):
            if isinstance(size, Formula) and size.form.is_Symbol:
                found[size.form] = sympy.sympify(getattr(counterpart, "form", counterpart))
    return found


@dataclasses.dataclass
class Translator:
    """Puts what one trace recorded in terms that another's can be compared with."""

    environment: Any
    values: Sizes

    def form(self, form: Any) -> Any:
        if self.environment is not None:
            form = self.environment.replace(form)
        form = form.xreplace(self.values)
        return (form.lhs - form.rhs, form.rel_op) if form.is_Relational else form

    def text(self, recorded: Any) -> str:
        if isinstance(recorded, Formula):
            form = self.form(recorded.form)
            is_constant = not isinstance(form, tuple) and not form.free_symbols
            return str(recorded.kind(form) if is_constant else form)
        if isinstance(recorded, Outline):
            return self.text((recorded.identity, recorded.dtype, recorded.shape))
        if isinstance(recorded, slice):
            return "slice" + self.text((recorded.start, recorded.stop, recorded.step))
        if isinstance(recorded, dict):
            return "dict" + self.text(list(recorded.items()))
        if isinstance(recorded, tuple | list):
            return f"{'list' * isinstance(recorded, list)}({', '.join(map(self.text, recorded))})"
        return repr(recorded)


def resized(example: Example, witness: Witness, first: Translator, values: Sizes) -> Example:
    """The example at other sizes. Those that are still symbolic stay dynamic."""
    shapes = ShapesCollection()
    recorded = dict(pytree.tree_flatten_with_path(witness.arguments)[0])

    def value(size: Any) -> int:
        return int(first.form(size.form).xreplace(values) if isinstance(size, Formula) else size)

    def is_dynamic(size: Any) -> bool:
        return isinstance(size, Formula) and bool(first.form(size.form).free_symbols)

    def remake(path: Any, given: Any) -> Any:
        leaf = recorded[path]
        if isinstance(leaf, Outline):
            sizes, strides = (list(map(value, each)) for each in (leaf.shape, leaf.strides))
            given = given.new_empty_strided(sizes, strides)
            shapes[given] = {at: Dim.AUTO for at, size in enumerate(leaf.shape) if is_dynamic(size)}
        elif is_dynamic(leaf):
            shapes[given := _IntWrapper(value(leaf))] = Dim.AUTO
        elif isinstance(leaf, Formula) or isinstance(given, _IntWrapper):
            return value(leaf)
        return given

    args, kwargs = pytree.tree_map_with_path(remake, (example.args, example.kwargs))
    return Example(example.module, args, kwargs, shapes)
