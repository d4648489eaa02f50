"""Stand-ins for a call's own arguments.

C++ has flattened the containers among them, and guards their form. It gives copies that hold
traced tensors and numbers, which are tied here to the real containers so that writes are kept.
"""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from frit._calls.producers import is_producer
from frit._state import containers, kinds, objects
from frit._state.guards import Place
from frit._state.tracer import Tracer
from frit._tracing import trees

# The registers of a call's roots. Those of the objects among its arguments follow.
FUNCTION, ARGS, KWARGS, FIRST_OBJECT = range(4)


def follow_arguments(tracer: Tracer, roots: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    markers = [Place(register, "") for register in range(FIRST_OBJECT, len(roots))]
    copied_args, copied_kwargs = tracer.trace.arguments(markers)
    names = _parameter_names(roots[FUNCTION], len(copied_args))
    args, kwargs = [], {}
    for position, copy in enumerate(copied_args):
        place = tracer.guards.fetch(Place(ARGS, ""), "index", None, names[position], position)
        args.append(_adopt(tracer, roots[ARGS][position], copy, place))
    for name, copy in (copied_kwargs or {}).items():
        place = tracer.guards.fetch(Place(KWARGS, ""), "item", name, name)
        kwargs[name] = _adopt(tracer, roots[KWARGS][name], copy, place)
    return args, kwargs


def _parameter_names(function: Any, count: int) -> list[str]:
    code = getattr(function, "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return [*names, *(f"args[{position}]" for position in range(len(names), count))]


def _adopt(tracer: Tracer, real: Any, copy: Any, place: Place) -> Any:
    guards = tracer.guards
    if type(copy) is Place:
        if trees.is_plain(real):
            guards.constants[copy.register - FIRST_OBJECT] = real
        return tracer.follow(real, Place(copy.register, place.name, "argument"))
    if is_producer(real):
        if not tracer.history.tests_identity:
            return tracer.remember_origin(real, copy, place)
        is_known = tracer.known(real) is not None
        return tracer.follow(real, place) if is_known else tracer.remember(real, copy, place)
    if isinstance(real, tuple | list):
        items = [
            _adopt(
                tracer,
                item,
                copy[at],
                guards.fetch(place, "index", None, f"{place.name}[{at}]", at),
            )
            for at, item in enumerate(real)
        ]
        if isinstance(real, tuple):
            return objects.new_tuple(tracer, type(real), items)
        containers.Items(tracer, real, copy := [], place).set_loaded(items)
        return tracer.remember(real, copy, place)
    if type(real) in kinds.MAPPINGS:
        _adopt_entries(tracer, real, dict(copy), copy, place, containers.item_speller(place.name))
        return tracer.remember(real, copy, place)
    if dataclasses.is_dataclass(real):
        return _adopt_record(tracer, real, copy, place)
    if type(real) is slice:
        parts = [(getattr(real, name), getattr(copy, name)) for name in ("start", "stop", "step")]
        return slice(*(_adopt(tracer, *pair, place) for pair in parts))
    return copy


def _adopt_entries(
    tracer: Tracer, real: Any, copies: Any, storage: Any, place: Place, spell: containers.Speller
) -> None:
    entries = containers.Entries(tracer, real, storage, place, spell)
    for key, item in real.items():
        where = tracer.guards.fetch(place, "item", key, spell(key))
        entries.set_loaded(key, _adopt(tracer, item, copies[key], where))
    entries.is_whole = True


def _adopt_record(tracer: Tracer, real: Any, copy: Any, place: Place) -> Any:
    stand_in, slots = objects.new_instance(tracer, real, place)
    if slots is not None:
        for name in slots.members:
            if (value := objects.slot_value(real, name)) is not kinds.ABSENT:
                slots.set_loaded(
                    name, _adopt(tracer, value, getattr(copy, name), slots.place_of(name))
                )
    if hasattr(real, "__dict__"):
        where = tracer.guards.fetch(place, "attributes", None, place.name)
        storage = tracer.remember(vars(real), vars(stand_in), where)
        spell = containers.attribute_speller(place.name)
        _adopt_entries(tracer, vars(real), vars(copy), storage, where, spell)
    return stand_in
