"""PyTorch 2.11 cannot export with dynamic sizes if an argument goes to `**kwargs`."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Any
from unittest import mock

from torch import nn

from frit.backend import releases


@contextlib.contextmanager
def keywords_as_parameters(
    module: nn.Module, kwargs: Mapping[str, Any], shapes: Any
) -> Iterator[Any]:
    """Gives `forward` a parameter for each keyword meanwhile, and yields `shapes` to match."""
    signature = inspect.signature(module.forward)
    named = {
        name: each
        for name, each in signature.parameters.items()
        if each.kind != Parameter.VAR_KEYWORD
    }
    added = [Parameter(name, Parameter.KEYWORD_ONLY) for name in kwargs if name not in named]
    rest = signature.parameters.keys() - named.keys()
    if releases.IS_RECENT or not (added and rest and isinstance(shapes, dict)):
        yield shapes
        return
    original = module.forward

    @functools.wraps(original)
    def forward(*args: Any, **keywords: Any) -> Any:
        return original(*args, **keywords)

    vars(forward)["__signature__"] = signature.replace(parameters=[*named.values(), *added])
    flat = dict(shapes)
    flat |= flat.pop(rest.pop(), None) or {}
    with mock.patch.object(module, "forward", forward):
        yield flat
