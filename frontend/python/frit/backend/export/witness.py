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

import sympy
import torch
from torch import Tensor, nn
from torch._guards import CompileContext
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from frit import UnsupportedError
from frit.backend.export.places import Place, current_place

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
    # Tells the tensor from all the others of its trace. Two traces that make the same calls agree.
    identity: Any = dataclasses.field(default=None, repr=False)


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
    place: Place | None
    # Whether the model wrote the first argument or the result, which tells a view from a copy.
    is_written: bool = False

    def run(self, sizes: Sizes) -> tuple[bool, bool] | None:
        """Whether the results are as recorded, and whether the model may see them to be a view.
        None if the op raises."""
        try:
            args, kwargs = pytree.tree_map(lambda leaf: at(leaf, sizes), self.arguments)
            recorded = visible_parts(pytree.tree_map(lambda leaf: at(leaf, sizes), self.results))
            results = self.op(*args, **kwargs)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ArithmeticError):
            return None
        is_view = self.is_written and torch._C._is_alias_of(results, args[0])
        return visible_parts(results) == recorded, is_view


def tensors_in(module: nn.Module) -> list[Tensor]:
    attributes = [value for each in module.modules() for value in vars(each).values()]
    plain = [value for value in attributes if isinstance(value, Tensor)]
    return [*module.parameters(), *module.buffers(), *plain]


class Witness(TorchFunctionMode):  # type: ignore[misc]
    """Sees the model's own calls, and not those that they make in turn."""

    def __init__(self) -> None:
        super().__init__()
        # Whether the graph holds only for the strides of the examples.
        self.depends_on_layouts = False
        # The module's arguments, as (args, kwargs).
        self.arguments: Any = None
        # Each call that made or wrote a tensor, and last the module's results.
        self.history: list[Any] = []
        self.environment: Any = None
        self._depth = 0
        self._compile_context: Any = None
        self._calls: dict[str, Call] = {}
        # The tensors are kept, so that no other gets the id of one.
        self._identities: dict[int, tuple[Tensor, Any]] = {}
        self._copies: list[tuple[Call, list[tuple[Tensor, int | None]]]] = []

    @contextlib.contextmanager
    def watching(self, module: nn.Module) -> Iterator[None]:
        """The mode is on only inside the module, where it comes before those of torch.export."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(
                module.register_forward_pre_hook(self._enter, prepend=True, with_kwargs=True)
            )
            stack.enter_context(module.register_forward_hook(self._leave))
            # While PyTorch exports, it runs no hook after an error.
            stack.push(self._pop)
            yield

    def _pop(self, *error: Any) -> None:
        while self._depth > 0:
            self._depth -= 1
            self.__exit__(*error)

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._compile_context = CompileContext.try_get()
        self._identify((args, kwargs), "argument")
        self._identify(tensors_in(module), "weight")
        self.arguments = self._recorded((args, kwargs), set())
        self._depth += 1
        self.__enter__()

    def _leave(self, module: nn.Module, _: Any, results: Any) -> None:
        self._depth -= 1
        self.__exit__(None, None, None)
        leaves, nesting = pytree.tree_flatten(results)
        self.history.append((repr(nesting), self._recorded((leaves, tensors_in(module)), set())))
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
            if isinstance(attribute := op(*args, **kwargs), Tensor):
                self._identify(attribute, len(self.history))
                self.history.append(self._recorded((op.__self__, args, attribute), set()))
            return attribute
        # In PyTorch 2.11, Dynamo itself asks this as it guards the operands of a `torch.cond`.
        if name == "storage_offset" and CompileContext.try_get() is self._compile_context:
            raise UnsupportedError("export: frit cannot run storage_offset (no file can guard it)")
        forms: set[Any] = set()
        arguments = self._recorded((args, kwargs), forms)
        if name == "native_dropout":
            # Where it drops nothing, its fake kernel gives the input itself, and eager's a copy.
            args, kwargs = pytree.tree_map_only(Tensor, Tensor.clone, (args, kwargs))
        results = op(*args, **kwargs)
        is_effect = self._identify(results, len(self.history)) or results is None
        recorded = self._recorded(results, forms)
        if is_effect:
            self.history.append((op, arguments, recorded))
        if (key := repr((id(op), name, arguments))) not in self._calls:
            self._calls[key] = Call(op, arguments, recorded, forms, current_place())
        call = self._calls[key]
        self.depends_on_layouts |= name in LAYOUT_QUESTIONS
        if args and (name in MAY_COPY or (name == "to" and "memory_format" in kwargs)):
            pair = args[0], results
            self._copies.append(
                (call, [(x, None if x.is_inference() else x._version) for x in pair])
            )
        return results

    def _identify(self, tree: Any, origin: Any) -> bool:
        """Gives the tensors among the leaves their identities, and says whether there are any."""
        tensors = [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]
        for position, tensor in enumerate(tensors):
            self._identities[id(tensor)] = tensor, (origin, position)
        return bool(tensors)

    def _recorded(self, tree: Any, forms: set[Any]) -> Any:
        return pytree.tree_map(functools.partial(self._record, forms=forms), tree)

    def _record(self, leaf: Any, forms: set[Any]) -> Any:
        if isinstance(leaf, Tensor):
            with torch._C.DisableTorchFunction():
                strides = leaf.stride() if leaf.layout == torch.strided else ()
                dtype, shape = leaf.dtype, tuple(leaf.shape)
            _, identity = self._identities.setdefault(id(leaf), (leaf, id(leaf)))
            shape, strides = self._record(shape, forms), self._record(strides, set())
            return Outline(dtype, shape, strides, identity)
        if isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool):
            self.environment = leaf.node.shape_env
            if isinstance(leaf, torch.SymInt):
                forms.add(leaf.node.expr)
            return Formula(leaf.node.expr, leaf.node.pytype)
        if isinstance(leaf, slice):
            return slice(*self._record((leaf.start, leaf.stop, leaf.step), forms))
        if isinstance(leaf, tuple):
            return tuple(self._record(item, forms) for item in leaf)
        return leaf

    def refused_units(self) -> dict[frozenset[Any], Place | None]:
        """Sets of sizes, as formulas, that the graph cannot take to be 1 all at once, each with the
        call that stands in the way."""
        refused: dict[frozenset[Any], Place | None] = {}
        if self.environment is None:
            return refused
        symbols = Symbols(self.environment)
        sizes_making_one = functools.cache(symbols.making_one)
        examples = symbols.changed({})
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            for call in self._calls.values():
                # An op that does not run on meta tensors at all can tell nothing.
                if not call.forms or not (usual := call.run(examples)) or not usual[0]:
                    continue
                for units in candidate_units(set(map(self.environment.replace, call.forms))):
                    if any(map(units.issuperset, refused)):
                        continue
                    alone, with_twins = (sizes_making_one(units, each) for each in (False, True))
                    outcome = usual if alone is None else call.run(alone)
                    # The op may only have failed because it needs some sizes to be equal.
                    if with_twins not in (None, alone) and (alone is None or outcome is None):
                        outcome = call.run(with_twins)
                    if outcome != usual:
                        refused[units] = call.place
        return refused


def candidate_units(forms: set[Any]) -> list[frozenset[Any]]:
    """Each set of the sizes' symbols, smallest first, and then each size that is no symbol."""
    free = frozenset().union(*(form.free_symbols for form in forms))
    counts = range(1, len(free) + 1) if len(free) <= MOST_COMBINED_SYMBOLS else (1, len(free))
    sets = [frozenset(units) for count in counts for units in itertools.combinations(free, count)]
    return sets + [frozenset([form]) for form in forms - free]


def examples_of(environment: Any) -> Sizes:
    known = hasattr(environment, "backed_var_to_val")
    examples: Sizes = environment.backed_var_to_val if known else environment.var_to_val
    return examples


def holds(guard: Any, values: Sizes) -> bool:
    try:
        return bool(guard.xreplace(values))
    except ZeroDivisionError:  # An earlier guard, which is broken too, kept the divisor from 0.
        return False


class Symbols:
    """Finds values for the symbols of a trace."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        self.examples = examples_of(environment)
        guards = (environment.replace(guard.expr) for guard in environment.guards)
        self.guards = [guard for guard in guards if guard.free_symbols <= self.examples.keys()]

    def changed(self, changes: Sizes) -> Sizes:
        """The examples with some changes, which symbols that were found to be equal follow."""
        values = {**self.examples, **changes}
        return {symbol: self.environment.replace(symbol).xreplace(values) for symbol in values}

    def with_twins(self, changes: Sizes) -> Sizes:
        """The changes, and the same for each symbol whose example is equal. The layers of a cache
        have a symbol each, and PyTorch does not always see that they are one size."""
        by_example = {self.examples[symbol]: value for symbol, value in changes.items()}
        twins = {each: by_example.get(example) for each, example in self.examples.items()}
        return {each: value for each, value in twins.items() if value is not None} | dict(changes)

    def passing(self, changes: Sizes) -> Sizes | None:
        """Values of all the symbols that pass the guards. One more symbol may have to shrink, as a
        mask's length does with the tokens."""
        values = self.changed(changes)
        broken = [guard for guard in self.guards if not holds(guard, values)]
        if not broken:
            return values
        for symbol in sorted(broken[0].free_symbols - changes.keys(), key=str):
            for value in map(sympy.Integer, range(values[symbol], 0, -1)):
                trial = {**values, symbol: value}
                if all(holds(guard, trial) for guard in [*broken, *self.guards]):
                    return self.changed({**changes, symbol: value})
        return None

    def making_one(self, forms: frozenset[Any], moves_twins: bool) -> Sizes | None:
        """Values that pass the guards, and for which these sizes are all 1, if any are found."""
        symbols = frozenset().union(*(form.free_symbols for form in forms))
        for moved in [symbols, *({symbol} for symbol in symbols)] if symbols else []:
            values = range(1, max(int(self.examples[symbol]) for symbol in moved) + 1)

            def least_size(value: int, moved: Any = moved) -> int:
                sizes = {**self.examples, **dict.fromkeys(moved, value)}
                return min(int(form.subs(sizes)) for form in forms)

            first = sympy.Integer(1 + bisect.bisect_left(values, 1, key=least_size))
            changes = dict.fromkeys(moved, first)
            sizes = self.passing(self.with_twins(changes) if moves_twins else changes)
            if sizes is not None and all(form.xreplace(sizes) == 1 for form in forms):
                return sizes
        return None
