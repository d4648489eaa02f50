"""`compile` and `compare`."""

import copy
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, TypedDict, Unpack, overload

from frit import _core
from frit._creation import Path
from frit._errors import ArgumentError
from frit._models.model import Model
from frit._models.saving import named_arguments, save
from frit._state.runner import Runner
from frit._state.unwrapped import comparison


class Options(TypedDict, total=False):
    dynamic: bool
    dynamic_axes: Mapping[int, Sequence[int]]
    threads: int
    max_variants: int
    raise_at_max_variants: bool
    freeze: bool


class Compiled(_core.StatefulFunction):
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
        self._runner, self._options = Runner(function), options
        super().__init__(function, self._runner, **settings)
        functools.update_wrapper(self, function, updated=())

    def save(self, path: Path, *, sources: bool = False) -> None:
        """Writes the newest variant, with the present values of its state, as a file for `load`.

        sources: keeps the file name, line and text of the code that made each op.
        """
        self._save(None, path, sources=sources)

    def _save(self, instance: object, path: Path, *, sources: bool = False) -> None:
        saver, args, kwargs, results = self._outline(instance)
        arguments = named_arguments(self._runner.body, args, kwargs or {})
        save(saver, path, arguments, results, sources=sources)

    def _compare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], atol: float | None, rtol: float | None
    ) -> _core.Report:
        return comparison.compare(self, args, kwargs, atol, rtol)

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __getattr__(self, name: str) -> Any:
        """Public attributes are the wrapped function's or module's, where its body sees them."""
        if name.startswith("_"):
            raise AttributeError(f"a compiled function has no attribute '{name}'")
        return getattr(self._runner.body, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._forwards(name):
            setattr(self._runner.body, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._forwards(name):
            delattr(self._runner.body, name)
        else:
            super().__delattr__(name)

    def _forwards(self, name: str) -> bool:
        if name.startswith("_") or hasattr(type(self), name):
            return False
        body = self._runner.body
        return hasattr(body, "__dict__") and not isinstance(body, MethodType)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by its name. A copy of any other compiles anew."""
        name = vars(self).get("__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return str(name)
        return functools.partial(Compiled, **self._options), (self._runner.body,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled":
        body = copy.deepcopy(self._runner.body, memo)
        return self if body is self._runner.body else Compiled(body, **self._options)


class _Method(functools.partial[Any]):
    """Acts as a bound method, whose `save` writes the state of its own instance."""

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return self.func.__doc__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return MethodType

    @property
    def __func__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> object:
        return self.args[0]

    def save(self, path: Path, **options: Any) -> None:
        self.__func__._save(self.__self__, path, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self.func, self.__self__)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Method":
        return _Method(self.func, copy.deepcopy(self.__self__, memo))

    def __eq__(self, other: Any) -> bool:
        is_method = isinstance(other, _Method)
        return is_method and self.func is other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))


@overload
def compile(function: Callable[..., Any], /, **options: Unpack[Options]) -> Compiled: ...
@overload
def compile(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Wraps a function of tensors. With options alone, gives a decorator.

    dynamic: makes every size and integer symbolic at once, and not when it first changes.
    dynamic_axes: the same for some axes, by the position of each tensor among the arguments.
    threads: how many each call uses; 0 chooses the default.
    max_variants: a call that would need more variants warns, once, and runs eagerly.
    raise_at_max_variants: makes that an error instead.
    freeze: computes once what depends only on captured tensors, and packs them for matmuls.
        It then detects frit's own writes to them, and any write that changes a whole tensor.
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
