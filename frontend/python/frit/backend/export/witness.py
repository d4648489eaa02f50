"""Watches the calls that a model makes as it is exported, for what PyTorch leaves unguarded.

A graph holds what the model learned from its tensors as constants and formulas. Those are wrong on
other strides if the model read strides. They are wrong at a size of 1 if an op then gives another
shape, as `squeeze`, `chunk` and `x[2:]` do, so each op is tried at that size on meta tensors.
"""

import bisect
import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from frit import UnsupportedError

LAYOUT_QUESTIONS = {"is_contiguous", "stride", "dim_order"}
# These give a view or a copy, depending on the strides of their first argument.
MAY_COPY = {"contiguous", "reshape", "reshape_as", "flatten", "ravel"}
# Past this, the symbols of a call are tried only one by one and all together.
MOST_COMBINED_SYMBOLS = 5

# The values of symbols.
Sizes = Mapping[Any, int]


@dataclasses.dataclass(frozen=True)
class Formula:
    """A symbolic number, as a SymPy expression."""

    form: Any
    kind: type


@dataclasses.dataclass(frozen=True)
class Outline:
    """What a tensor was at the time of a call."""

    dtype: torch.dtype
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]


def at(leaf: Any, sizes: Sizes) -> Any:
    """A recorded value for these sizes. A tensor is on the meta device."""
    if isinstance(leaf, Outline):
        shape, strides = at(leaf.shape, sizes), at(leaf.strides, sizes)
        return torch.empty_strided(shape, strides, dtype=leaf.dtype, device="meta")
    if isinstance(leaf, Formula):
        return leaf.kind(leaf.form.xreplace(sizes))
    if isinstance(leaf, slice):
        return slice(*at((leaf.start, leaf.stop, leaf.step), sizes))
    return tuple(at(item, sizes) for item in leaf) if isinstance(leaf, tuple) else leaf


def visible_parts(results: Any) -> list[Any]:
    """What a model can learn from results without reading their elements or their strides."""
    leaves = pytree.tree_leaves(results)
    return [
        tuple(leaf.shape) if isinstance(leaf, Tensor) else leaf
        for leaf in leaves
        if isinstance(leaf, Tensor | int | float)
    ]


@dataclasses.dataclass
class Call:
    """One call of an op, with outlines and formulas among its arguments and results."""

    op: Callable[..., Any]
    arguments: Any
    results: Any
    # The symbolic sizes and integers among them.
    forms: set[Any]
    # Whether the model wrote the first argument or the result, which tells a view from a copy.
    is_written: bool = False

    def run(self, sizes: Sizes) -> tuple[bool, bool]:
        """Whether the results are as recorded, and whether the model may see them to be a view."""
        try:
            args, kwargs = pytree.tree_map(lambda leaf: at(leaf, sizes), self.arguments)
            recorded = visible_parts(pytree.tree_map(lambda leaf: at(leaf, sizes), self.results))
            results = self.op(*args, **kwargs)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ArithmeticError):
            return False, False
        is_view = self.is_written and torch._C._is_alias_of(results, args[0])
        return visible_parts(results) == recorded, is_view


class Witness(TorchFunctionMode):  # type: ignore[misc]
    """Sees the model's own calls, and not those that they make in turn."""

    def __init__(self) -> None:
        super().__init__()
        # Whether the graph holds only for the strides of the examples.
        self.depends_on_layouts = False
        self._calls: dict[str, Call] = {}
        self._environment: Any = None
        self._copies: list[tuple[Call, list[tuple[Tensor, int | None]]]] = []

    @contextlib.contextmanager
    def watching(self, module: nn.Module) -> Iterator[None]:
        """The mode is on only inside the module, where it comes before those of torch.export."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(module.register_forward_pre_hook(self._enter, prepend=True))
            stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            yield

    def _enter(self, *_: Any) -> None:
        self.__enter__()

    def _leave(self, *_: Any) -> None:
        self.__exit__(None, None, None)
        for call, versions in self._copies:
            if any(version is None or each._version != version for each, version in versions):
                call.is_written = self.depends_on_layouts = True

    def __torch_function__(
        self, op: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # Dynamo traces the modes around a `torch.cond`, and cannot follow this one.
        if torch.compiler.is_dynamo_compiling():
            return op(*args, **kwargs)
        name = getattr(op, "__name__", "").partition(".")[0]
        if name == "__get__":
            return op(*args, **kwargs)
        if name == "storage_offset":
            raise UnsupportedError("export: frit cannot run storage_offset (no file can guard it)")
        forms: set[Any] = set()
        record = functools.partial(self._record, forms=forms)
        arguments = pytree.tree_map(record, (args, kwargs))
        results = op(*args, **kwargs)
        call = Call(op, arguments, pytree.tree_map(record, results), forms)
        call = self._calls.setdefault(repr((id(op), name, arguments)), call)
        self.depends_on_layouts |= name in LAYOUT_QUESTIONS
        if args and (name in MAY_COPY or (name == "to" and "memory_format" in kwargs)):
            pair = args[0], results
            self._copies.append(
                (call, [(x, None if x.is_inference() else x._version) for x in pair])
            )
        return results

    def _record(self, leaf: Any, forms: set[Any]) -> Any:
        if isinstance(leaf, Tensor):
            with torch._C.DisableTorchFunction():
                strides = leaf.stride() if leaf.layout == torch.strided else ()
                dtype, shape = leaf.dtype, tuple(leaf.shape)
            return Outline(dtype, self._record(shape, forms), self._record(strides, set()))
        if isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool):
            self._environment = leaf.node.shape_env
            if isinstance(leaf, torch.SymInt):
                forms.add(leaf.node.expr)
            return Formula(leaf.node.expr, leaf.node.pytype)
        if isinstance(leaf, slice):
            return slice(*self._record((leaf.start, leaf.stop, leaf.step), forms))
        if isinstance(leaf, tuple):
            return tuple(self._record(item, forms) for item in leaf)
        return leaf

    def refused_units(self) -> set[frozenset[Any]]:
        """Sets of sizes, as formulas, that the graph cannot take to be 1 all at once."""
        refused: set[frozenset[Any]] = set()
        if self._environment is None:
            return refused
        symbols = Symbols(self._environment)
        sizes_making_one = functools.cache(symbols.making_one)
        examples = symbols.changed({})
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            for call in self._calls.values():
                # An op that does not run on meta tensors at all can tell nothing.
                if not call.forms or not (usual := call.run(examples))[0]:
                    continue
                for units in candidate_units(set(map(self._environment.replace, call.forms))):
                    sizes = None if any(map(units.issuperset, refused)) else sizes_making_one(units)
                    if sizes is not None and call.run(sizes) != usual:
                        refused.add(units)
        return refused


def candidate_units(forms: set[Any]) -> list[frozenset[Any]]:
    """Each set of the sizes' symbols, smallest first, and then each size that is no symbol."""
    free = frozenset().union(*(form.free_symbols for form in forms))
    counts = range(1, len(free) + 1) if len(free) <= MOST_COMBINED_SYMBOLS else (1, len(free))
    sets = [frozenset(units) for count in counts for units in itertools.combinations(free, count)]
    return sets + [frozenset([form]) for form in forms - free]


class Symbols:
    """Finds values for the symbols of a trace."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        known = hasattr(environment, "backed_var_to_val")
        self.examples = environment.backed_var_to_val if known else environment.var_to_val

    def changed(self, changes: Sizes) -> Sizes:
        """The examples with some changes, which symbols that were found to be equal follow."""
        values = {**self.examples, **changes}
        return {symbol: self.environment.replace(symbol).subs(values) for symbol in self.examples}

    def making_one(self, forms: frozenset[Any]) -> Sizes | None:
        """Values that pass the guards, and for which these sizes are all 1, if any are found."""
        symbols = frozenset().union(*(form.free_symbols for form in forms))
        for moved in [symbols, *({symbol} for symbol in symbols)] if symbols else []:
            values = range(1, max(int(self.examples[symbol]) for symbol in moved) + 1)

            def least_size(value: int, moved: Any = moved) -> int:
                sizes = {**self.examples, **dict.fromkeys(moved, value)}
                return min(int(form.subs(sizes)) for form in forms)

            first = 1 + bisect.bisect_left(values, 1, key=least_size)
            sizes = self.changed(dict.fromkeys(moved, first))
            guards = (guard.expr.subs(sizes) for guard in self.environment.guards)
            if all(form.subs(sizes) == 1 for form in forms) and False not in guards:
                return sizes
        return None
