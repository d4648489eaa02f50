"""`frit.profile` and `frit.explain` for PyTorch's functions and modules."""

from collections.abc import Callable
from typing import Any

from frit import ArgumentError, _core
from frit.backend.aten.fallback import IS_PROFILING
from frit.backend.bridge import setting
from frit.backend.diagnosis.comparison import through_frit


def profile(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], wants_page: bool
) -> tuple[_core.Profile, str]:
    with through_frit(function) as compiled, setting(IS_PROFILING, True):
        steps, page = _core.profile_calls(lambda: compiled(*args, **kwargs), wants_page)
    if steps.calls == 0:
        raise ArgumentError("there is nothing to show: the call ran no code compiled by frit")
    return steps, page
