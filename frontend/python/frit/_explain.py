"""`profile` and `explain`."""

import importlib
import time
from collections.abc import Callable
from types import MethodType
from typing import Any

from frit import _core
from frit._compile import Compiled, _is_from_torch
from frit._errors import ResourceError
from frit._models.model import Model
from frit._state.unwrapped.comparison import Oracle
from frit._state.unwrapped.snapshot import Snapshot


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _core.Profile:
    """Times each step of a call. From then on, the function's `dump("html")` shows the times.

    A function of frit's runs on copies of what it writes. A torch module, or a function that is not
    frit's and is given torch tensors, is called once through torch.compile, and each region that
    frit runs is profiled on the way, as is each op that falls back to PyTorch.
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
        backend = importlib.import_module("frit.backend.diagnosis.profiling")
        profiled: tuple[_core.Profile, str] = backend.profile(function, args, kwargs, wants_page)
        return profiled
    else:
        own = Compiled(function)
    # A call that runs eagerly has no variant to keep its time, so it gets a page of its own.
    profiles = []
    generators = Snapshot([("", own), ("", args), ("", kwargs)], with_tensors=False)
    try:
        eager, page = _core.profile_calls(
            lambda: profiles.append(_time(own, args, kwargs)), wants_page
        )
    finally:
        generators.undo_draws()
    return profiles[0] or eager, page or (own.dump("html") if wants_page else "")


def _time(
    function: Compiled | Model, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _core.Profile | None:
    """Gives None past `max_variants`, where it times the plain function as a fallback."""
    try:
        return function._profile(args, kwargs)
    except ResourceError:
        if not isinstance(function, Compiled) or function._choose(args, kwargs):
            raise
    plain = Oracle(function._runner, args, kwargs)
    start = time.perf_counter()
    try:
        plain.call_plain()
        seconds = time.perf_counter() - start
    finally:
        plain.snapshot.undo_tensors()
        plain.snapshot.undo()
    reason = "it needs more than max_variants"
    _core.profile_fallback("the whole function, eagerly", "", reason, "", seconds, 0, 1)
    return None
