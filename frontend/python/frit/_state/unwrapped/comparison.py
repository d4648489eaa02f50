"""`compare` for a compiled function. The oracle is the unwrapped function, on the real arguments.

C++ compares the tensors that the two sides give and write, and looks for the cause. This runs the
plain side, pairs its tensors with the compiled side's by name, and compares all the rest.
"""

import builtins
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from frit import _core, _errors
from frit._calls.producers import is_producer
from frit._state import containers, kinds, objects
from frit._state.kinds import ABSENT
from frit._state.runner import Runner
from frit._state.unwrapped import plain
from frit._state.unwrapped.snapshot import Snapshot
from frit._tensor import Tensor

_STALE = (
    "The compiled code does what was traced, but the function does something else on the real "
    "arguments. It may tell a traced value from a real one, as `type(x)` can."
)


class _DifferenceError(Exception):
    """The sides differ in more than the values of their tensors."""


class Oracle:
    def __init__(self, runner: Runner, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.runner, self.args, self.kwargs = runner, args, kwargs
        self.snapshot = Snapshot(
            [*_named(runner.body, args, kwargs), ("the function", runner.body)]
        )
        self.problems: list[str] = []
        self.needs_real_memory = any(
            is_producer(value) and not isinstance(value, Tensor)
            for _, value in self.snapshot.names.values()
        )
        # Gives the compiled side's result and makes its assignments, with a marker for each tensor.
        self._outline: Callable[[], Any] = lambda: None
        self._variables: dict[tuple[int, Any], str] = {}
        # What each variable that either side assigned held before.
        self._before: dict[str, Any] = {}
        # The name of each of the compiled side's tensors, by its position.
        self._names: dict[int, str] = {}
        self._written: list[tuple[str, Tensor, Tensor]] = []

    def call_plain(self) -> Any:
        needs_methods = self.runner.history.uses_frit_methods
        return plain.call(self.runner.body, self.args, self.kwargs, needs_methods)

    def expect(self, inputs: list[Tensor], outline: Callable[[], Any]) -> None:
        self.snapshot.add_tensors(inputs)
        self._outline = outline

    def run(self) -> list[Any]:
        """Gives the plain side's tensors, in the order of the compiled side's."""
        # The compiled side has made its draws.
        self.snapshot.undo()
        try:
            result = self.call_plain()
        except Exception as error:
            raise _as_frit_error(error) from None
        finally:
            self._written = self.snapshot.undo_tensors()
        eager = self._outcome(result)
        compiled = self._outcome(self._outline())
        tensors = self._pair(eager, compiled)
        if self.problems:
            raise _DifferenceError
        return tensors

    def repeat_writes(self) -> None:
        for name, tensor, values in self._written:
            if name:
                self.problems.append(f"eager wrote {name}, but compiled did not")
            else:
                tensor.copy_(values)

    def rename(self, row: str) -> str:
        kind, _, position = row.partition(" ")
        name = self._names.get(int(position), "") if kind == "result" else ""
        return name if name.startswith("assigned") else row

    def _outcome(self, result: Any) -> dict[str, dict[str, Any]]:
        """The leaves of the result and of each variable that changed. It undoes the changes."""
        outcome = {"the result": dict(self._leaves("the result", result, set()))}
        for part in self.snapshot.parts:
            now = part.read()
            for key in part.changed_keys():
                name = self._variable(part, key)
                self._before[name] = part.saved.get(key, ABSENT)
                outcome[name] = dict(self._leaves(name, now.get(key, ABSENT), set()))
        self.snapshot.undo()
        return outcome

    def _variable(self, part: Any, key: Any) -> str:
        """A unique name for a variable. Those of two closures, say, may be spelled alike."""
        if (id(part), key) not in self._variables:
            name = f"assigned {part.spell(key)}"
            while name in self._before:
                name += "'"
            self._variables[id(part), key] = name
        return self._variables[id(part), key]

    def _leaves(self, name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
        """An object that was there before the call is a leaf, unless it is a tuple."""
        is_old = id(value) in self.snapshot.names and not isinstance(value, tuple)
        if isinstance(value, slice):
            value = value.start, value.stop, value.step
        native = kinds.native_base(type(value))
        is_container = isinstance(value, tuple) or (native in kinds.FOLLOWED and native is not set)
        is_constant = kinds.is_constant(value) and not isinstance(value, tuple)
        if is_old or id(value) in seen or not is_container or is_constant:
            yield name, "a container above it" if id(value) in seen else value
            return
        yield (
            f"the type of {name}",
            "tuple" if type(value).__name__ == "Size" else type(value).__name__,
        )
        items = (
            value.items()
            if isinstance(value, dict)
            else enumerate(value)
            if isinstance(value, (tuple, *kinds.SEQUENCES))
            else ()
        )
        attributes = {slot: objects.slot_value(value, slot) for slot in kinds.slots_of(type(value))}
        attributes |= getattr(value, "__dict__", {})
        for position, (key, item) in enumerate(items):
            label = repr(key) if containers.is_plain_key(key) else f"<key {position}>"
            yield from self._leaves(f"{name}[{label}]", item, seen | {id(value)})
        for key, item in attributes.items():
            yield from self._leaves(f"{name}.{key}", item, seen | {id(value)})

    def _pair(
        self, eager: dict[str, dict[str, Any]], compiled: dict[str, dict[str, Any]]
    ) -> list[Any]:
        tensors: dict[int, Any] = {}
        for variable in eager | compiled:
            before = dict(self._leaves(variable, self._before.get(variable), set()))
            wanted, got = eager.get(variable, before), compiled.get(variable, before)
            for name in wanted | got:
                left, right = wanted.get(name, ABSENT), got.get(name, ABSENT)
                if _core.is_marker(right) and _is_numeric(left):
                    position = right.shape[0]
                    self._names.setdefault(position, name)
                    tensors.setdefault(position, left if is_producer(left) else np.asarray(left))
                elif not _is_same(left, right):
                    sides = f"{_describe(left)} in eager, but {_describe(right)} when compiled"
                    self.problems.append(f"{name} is {sides}")
        return [tensors[position] for position in sorted(tensors)]


def _named(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    try:
        return list(inspect.signature(function).bind(*args, **kwargs).arguments.items())
    except (TypeError, ValueError):
        return [("args", args), ("kwargs", kwargs)]


def _is_numeric(value: Any) -> bool:
    return is_producer(value) or isinstance(value, float | np.number | np.bool_)


def _is_same(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if _core.is_marker(right):
        return False
    if is_producer(left) and is_producer(right):
        return bool(
            np.array_equal(left, right)
            if isinstance(left, np.ndarray)
            else _core.have_same_elements(left, right)
        )
    both_nan = (
        isinstance(left, float) and isinstance(right, float) and left != left and right != right
    )
    return both_nan or _core.is_same_constant(left, right)


def _describe(value: Any) -> str:
    if value is ABSENT:
        return "absent"
    return "a tensor" if is_producer(value) else f"{value!r:.80}"


def _as_frit_error(error: Exception) -> Exception:
    """The error that frit's kernels raise where NumPy or PyTorch raises this one."""
    if isinstance(error, _errors.Error):
        return error
    text = str(error)
    if isinstance(error, IndexError) or "out of bounds" in text or "out of range" in text:
        return _errors.OutOfRangeError(text)
    if isinstance(error, ArithmeticError | ValueError) or "ZeroDivisionError" in text:
        return _errors.DivisionError(text)
    return _errors.ArgumentError(text)


def _compare_errors(oracle: Oracle, compiled: Exception) -> _core.Report:
    """The function could not be compiled, which is right only if it cannot be run either."""
    oracle.snapshot.undo()
    try:
        oracle.call_plain()
    except Exception as eager:
        builtin = next(kind for kind in type(eager).__mro__ if kind.__module__ == builtins.__name__)
        is_refusal = isinstance(compiled, _errors.TraceError | _errors.UnsupportedError)
        if type(compiled) is type(eager) or (isinstance(compiled, builtin) and not is_refusal):
            return _core.Report([], [], str(eager))
        return _core.Report([], [f'eager raised "{eager}", but compiled raised "{compiled}"'])
    return _core.Report([], [f'eager did not raise, but compiled raised "{compiled}"'])


def compare(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    atol: float | None,
    rtol: float | None,
) -> _core.Report:
    if _core.is_in_body():
        raise _errors.TraceError("cannot compare while a function is traced")
    oracle = Oracle(function._runner, args, kwargs)
    try:
        try:
            is_compiled = function._choose(args, kwargs)
        except Exception as error:
            return _compare_errors(oracle, error)
        if not is_compiled:
            # Past max_variants a call runs the plain function, which cannot differ from itself.
            return _core.Report([], [])
        oracle.snapshot.undo()
        report: _core.Report = function._compare_with(args, kwargs, oracle, atol, rtol)
    except _DifferenceError:
        return _core.Report(
            [], oracle.problems, cause=_core.Report.Cause("trace", explanation=_STALE)
        )
    finally:
        oracle.snapshot.undo_tensors()
        oracle.snapshot.undo()
    problems = [*report.problems, *oracle.problems]
    return _core.Report(report.rows, problems, report.shared_error)._with_cause_of(report)
