"""The `torch.compile` backend: `torch.compile(model, backend="frit")`."""

import importlib
from typing import Any

__all__ = ["compare", "compile_graph"]

_MODULES = {"compare": "diagnosis.comparison", "compile_graph": "capture"}


def __getattr__(name: str) -> Any:
    """Imports lazily, since Dynamo takes a second to import and `frit.compile` does without it."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
