"""Runs the body of one compiled function: traced, inlined in another trace, or as it is."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from frit import _core, _tracing
from frit._calls.producers import is_producer, is_producer_type
from frit._errors import ArgumentError, Error, TraceError, refusals
from frit._state import arguments, containers
from frit._state.effects import Builder, Effects, is_plain_tree
from frit._state.guards import Guards, Place
from frit._state.tracer import History, Tracer
from frit._state.unwrapped import plain
from frit._state.values import Values
from frit._tracing import symbolic

_FOLLOWS_WRITES = "_frit_follows_writes"


@dataclass
class Traced:
    guards: Guards
    # Without effects, the result itself. With them, the leaves that they need.
    returned: Any
    assigned: tuple[Any, ...] = ()
    effects: Effects | None = None


class Runner:
    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body
        self.history = History()

    def trace(self, trace: _core.Trace, roots: Sequence[Any]) -> Traced:
        tracer = Tracer(trace, len(roots), self.history)
        values = Values(tracer)
        with contextlib.closing(tracer), _tracing.serving(values), refusals() as refused:
            body = tracer.follow(self.body, Place(arguments.FUNCTION, _name_of(self.body)))
            args, kwargs = arguments.follow_arguments(tracer, roots)
            try:
                result = _tracing.run(body, args, kwargs)
            except Exception as error:
                _detach(error)
                if error not in refused and _has_written(tracer):
                    vars(error)[_FOLLOWS_WRITES] = True
                raise
            traced = _finish(tracer, result)
            _raise_if_swallowed(refused)
            values.refuse_lost_writes()
            tracer.draws.refuse_unseen_draws()
            return traced

    def must_run_plain(self, error: BaseException) -> bool:
        """Whether the function wrote state before it raised this, which a trace cannot keep."""
        return bool(vars(error).pop(_FOLLOWS_WRITES, False))

    def inline(self, args: Sequence[Any], kwargs: dict[str, Any] | None) -> Any:
        """A traced function reaches the body through its stand-in, unless a library calls it."""
        body = self.body
        if (values := _tracing.current()) is not None:
            body = values.tracer.follow_constant(body, _name_of(body))
        return body(*args, **(kwargs or {}))

    def call_plain(self, args: Sequence[Any], kwargs: dict[str, Any] | None, library: str) -> Any:
        result = plain.call(self.body, args, kwargs or {}, self.history.uses_frit_methods)
        return plain.in_library(result, library)

    def objects_for_saving(
        self, guards: Guards, made: Effects | None, last: list[Any], instance: Any
    ) -> list[Any]:
        """The objects among the arguments, whose state a saved file is to hold."""
        if guards.draws:
            raise ArgumentError("save: a file cannot draw from NumPy, PyTorch or `random`")
        if made is not None and made.registers:
            raise ArgumentError(
                "save: a file cannot assign to or return Python state; write the tensors in place"
            )
        objects = [guards.constants.get(position, each) for position, each in enumerate(last)]
        if instance is not None and objects:
            objects[0] = instance
        if any(each is None for each in objects):
            raise ArgumentError(
                "save: an object that the function was called with no longer exists"
            )
        return objects


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", "self"))


def _detach(error: Exception) -> None:
    """An error outlives the trace, and symbolic numbers do not."""
    error.args = tuple(map(symbolic.value_of, error.args))
    vars(error).update({key: symbolic.value_of(each) for key, each in vars(error).items()})


def _has_written(tracer: Tracer) -> bool:
    assigns = any(True for holder in list(tracer.holders) for _ in holder.writes())
    return assigns or tracer.trace.writes_an_input(0)


def _raise_if_swallowed(refused: list[Error]) -> None:
    """A function that catches a refusal takes a path that the plain one does not."""
    for error in refused:
        frame = error.__traceback__.tb_frame if error.__traceback__ else None
        # This is how code for the array API asks whether an array has values.
        if frame is None or frame.f_code.co_name == "is_lazy_array":
            continue
        catcher = frame.f_globals
        is_users = containers.entries_of(catcher) is not None
        if is_users or str(catcher.get("__name__")).startswith(("numpy.", "scipy.")):
            raise error


def _finish(tracer: Tracer, result: Any) -> Traced:
    # Reading a holder's writes may follow more state.
    writes = [(holder, list(holder.writes())) for holder in list(tracer.holders)]
    written = [holder for holder, its_writes in writes if its_writes]
    distinct = _distinct(tracer, written)
    if not written and is_plain_tree(tracer, result):
        tracer.guards.finish(distinct, ())
        return Traced(tracer.guards, result)
    builder = Builder(tracer)
    builder.add_result(result)
    for _, its_writes in writes:
        for write in its_writes:
            builder.add_write(write)
    made = builder.finish(tracer.guards.finish(distinct, builder.places))
    return Traced(tracer.guards, tuple(builder.returned), tuple(builder.assigned), made)


def _distinct(tracer: Tracer, written: list[Any]) -> list[Place]:
    """The trace holds only while the objects that it wrote, or could tell apart, stay different."""
    written_kinds = {type(holder.real) for holder in written}
    written_ids = {id(holder.real) for holder in written}
    places: dict[int, Place] = {}
    at_risk: list[Any] = [holder for holder in tracer.holders if type(holder.real) in written_kinds]
    if tensor_kinds := {kind for kind in written_kinds if is_producer_type(kind)}:
        at_risk += [each for each in tracer.all_followed() if type(each.real) in tensor_kinds]
    for each in tracer.instances + at_risk:
        first = places.setdefault(id(each.real), each.place)
        if first.register != each.place.register and id(each.real) in written_ids:
            raise TraceError(
                f"the function assigns to {first.name}, which it is also given as "
                f"{each.place.name}; pass it only once"
            )
    distinct = {*places.values(), *_tensors_told_apart(tracer)}
    return list({place.register: place for place in distinct}.values()) if len(distinct) > 1 else []


def _tensors_told_apart(tracer: Tracer) -> list[Place]:
    """A tensor that is passed twice gets two stand-ins, so that the code serves any two tensors.

    That is wrong if the function asks `x is y`. The guard on these places then fails for this very
    call, and the next trace gives such a tensor one stand-in.
    """
    if not tracer.tests_identity:
        return []
    tracer.history.tests_identity = True
    return [each.place for each in tracer.all_followed() if is_producer(each.real)]
