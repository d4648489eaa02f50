"""`compile` and `compare`."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, TypedDict, Unpack, overload

from frit import _core
from frit._creation import Path
from frit._errors import ArgumentError
from frit._guards import take_snapshot
from frit._model import Model
from frit._saving import named_arguments, save


class Options(TypedDict, total=False):
    dynamic: bool
    dynamic_axes: Mapping[int, Sequence[int]]
    threads: int
    max_variants: int
    raise_at_max_variants: bool
    freeze: bool


class Compiled(_core.Function):
    """A function that is compiled when first called, and again when a call breaks its guards."""

    __module__ = "frit"

    def __init__(self, function: Callable[..., Any], **options: Unpack[Options]) -> None:
        if not callable(function):
            raise ArgumentError(f"compile: expected a function, got {type(function).__name__}")
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"compile: has no option '{min(unknown)}'; it has {known}")
        settings: dict[str, Any] = {**options}
        settings["dynamic_axes"] = list(options.get("dynamic_axes", {}).items())
        super().__init__(function, take_snapshot=take_snapshot, **settings)
        functools.update_wrapper(self, function, updated=())

    def save(self, path: Path) -> None:
        """Writes the newest variant, with the tensors that it captured, as a file for `load`."""
        saver, args, kwargs, results = self._outline()
        function = self.__dict__["__wrapped__"]
        save(saver, path, named_arguments(function, args, kwargs or {}), results)

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


@overload
def compile(function: Callable[..., Any], /, **options: Unpack[Options]) -> Compiled: ...
@overload
def compile(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Wraps a function of tensors. With options alone, gives a decorator.

    dynamic: makes every size and integer symbolic at once, and not when it first changes.
    dynamic_axes: the same for some axes, by the position of each tensor among the arguments.
    threads: 0 stands for OpenMP's own count.
    max_variants: a call that would need more variants warns, once, and runs eagerly.
    raise_at_max_variants: makes that an error instead.
    freeze: computes once what depends only on captured tensors, and packs them for products. Of
        later writes to them, only frit's own are seen.
    """
    if function is None:
        return functools.partial(Compiled, **options)
    return Compiled(function, **options)


def _is_from_torch(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_is_from_torch, value.values() if isinstance(value, dict) else value))
    return any(base.__module__.partition(".")[0] == "torch" for base in type(value).__mro__)


def compare(
    function: Callable[..., Any],
    /,
    *args: Any,
    atol: float | None = None,
    rtol: float | None = None,
    **kwargs: Any,
) -> _core.Report:
    """Runs a function compiled and eagerly, each on copies of the arguments.

    A torch module, or a function that is not frit's and is given torch tensors, goes through
    torch.compile and is compared with PyTorch's eager.
    """
    if isinstance(function, MethodType) and isinstance(function.__func__, Compiled):
        return function.__func__._compare((function.__self__, *args), kwargs, atol, rtol)
    if isinstance(function, Compiled | Model):
        return function._compare(args, kwargs, atol, rtol)
    if _is_from_torch([function, args, kwargs]):
        backend = importlib.import_module("frit.backend")
        report: _core.Report = backend.compare(function, *args, atol=atol, rtol=rtol, **kwargs)
        return report
    return Compiled(function)._compare(args, kwargs, atol, rtol)
