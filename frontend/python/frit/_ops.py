"""A function for each op of the table, and for each in-place form. The build writes their stubs."""

from collections.abc import Callable
from typing import Any

from frit import _core
from frit._calls import table
from frit._calls.spellings import SPELLINGS
from frit._devices import make_on
from frit._tracing import mirrors


def _make_function(op: str, in_place: bool) -> Callable[..., Any]:
    respell = SPELLINGS.get(op)
    overload, *others = table.OVERLOADS[op]
    is_plain = not (in_place or respell or others) and overload.gives_one_new_tensor
    bind = _core.Binder(overload.row).call if is_plain else None

    def function(*args: Any, **kwargs: Any) -> Any:
        if bind and not mirrors.are_in_use() and (result := bind(args, kwargs)) is not None:
            return result
        name = op
        if (device := kwargs.pop("device", None)) is not None:
            return make_on(device, lambda: function(*args, **kwargs))
        if (generator := kwargs.pop("generator", None)) is not None:
            return _core.with_generator(generator.state, lambda: function(*args, **kwargs))
        if respell is not None:
            name, args, kwargs = respell(op, *args, **kwargs)
        return table.call(name, args, kwargs, in_place)

    function.__name__ = function.__qualname__ = f"{op}_" if in_place else op
    function.__module__ = "frit"
    function.__doc__ = "\n".join(map(str, table.OVERLOADS[op]))
    return function


class OpMethods(_core.TensorBase):
    """Each op whose first parameter is `input`, as a method."""

    __slots__ = ()


def _define_all() -> dict[str, Callable[..., Any]]:
    functions = {}
    for op, overloads in table.OVERLOADS.items():
        forms = [_make_function(op, in_place=False)]
        if any(overload.has_in_place_form for overload in overloads):
            forms.append(_make_function(op, in_place=True))
        for function in forms:
            functions[function.__name__] = function
            if any(overload.is_method for overload in overloads):
                setattr(OpMethods, function.__name__, function)
    return functions


FUNCTIONS = _define_all()
__all__ = list(FUNCTIONS)
globals().update(FUNCTIONS)
