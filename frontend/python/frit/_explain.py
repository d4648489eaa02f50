"""`profile` and `explain`."""

import functools
import importlib
from collections.abc import Callable
from types import MethodType
from typing import Any

from frit import _core
from frit._compile import Compiled, _is_from_torch
from frit._model import Model


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _core.Profile:
    """Times each step of a call. From then on, the function's `dump("html")` shows the times.

    A function of frit's runs on copies of what it writes. A torch module, or a function that is not
    frit's and is given torch tensors, is called once through torch.compile, and each region that
    frit runs is profiled on the way.
    """
    return _profile(function, args, kwargs, wants_page=False)[0]


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Profiles a call as `profile` does, and gives an HTML page of what was fused and why."""
    return _profile(function, args, kwargs, wants_page=True)[1]


def _profile(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], wants_page: bool
) -> tuple[_core.Profile, str]:
    if isinstance(function, MethodType) and isinstance(function.__func__, Compiled):
        args = (function.__self__, *args)
        function = function.__func__
    if isinstance(function, Compiled | Model):
        own = function
    elif _is_from_torch([function, args, kwargs]):
        compiled = importlib.import_module("frit.backend.comparison").through_frit(function)
        return _core.profile_calls(functools.partial(compiled, *args, **kwargs), wants_page)
    else:
        own = Compiled(function)
    return own._profile(args, kwargs), own.dump("html") if wants_page else ""
