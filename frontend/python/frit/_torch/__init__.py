"""What a traced function sees for PyTorch's tensors."""

import contextlib
from typing import Any

from frit._interop import torch_function as torch_function


def tensor(traced: Any) -> Any:
    return traced


def untraced() -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext()


def require_gradient(_stand_in: Any, _name: str) -> None:
    pass


def tracing() -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext()
