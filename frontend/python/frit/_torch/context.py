"""What the PyTorch calls of a trace take from their surroundings: settings and source lines."""

import contextlib
import contextvars
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

import frit
from frit import _core, _tracing
from frit._tracing.sources import describe_line

FRIT_FOLDER = os.path.dirname(frit.__file__) + os.sep
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep

is_autocast_on = torch._C._is_any_autocast_enabled
# PyTorch keeps a default device as a mode. To count the modes is far quicker than to ask for it.
count_of_modes = torch._C._len_torch_function_stack


class Context:
    """Collects the settings that a trace depends on, and guards them when it ends.

    The function may change a setting for a while, as `with torch.no_grad()` does. A guard must
    see the value that the caller set, which is back in place by the end.
    """

    active: contextvars.ContextVar["Context"] = contextvars.ContextVar("frit's torch context")

    def __enter__(self) -> None:
        self.settings: dict[Callable[[], Any], None] = {}
        self.at_start = {
            name: (read, read())
            for name, read in (
                ("torch.set_default_dtype", torch.get_default_dtype),
                ("torch.set_grad_enabled", torch.is_grad_enabled),
            )
        }
        self.token = self.active.set(self)

    def __exit__(self, failure: type[BaseException] | None, *_details: object) -> None:
        self.active.reset(self.token)
        if failure is not None or not _core.sees_stand_ins():
            return
        for name, (read, value) in self.at_start.items():
            if read() != value:
                raise frit.TraceError(f"{name} cannot be traced unless the function undoes it")
        for read in self.settings:
            _tracing.guard(read)
        if is_autocast_on in self.settings and is_autocast_on():
            for device in ("cpu", "cuda"):
                _tracing.guard(functools.partial(torch.is_autocast_enabled, device))
                _tracing.guard(functools.partial(torch.get_autocast_dtype, device))
        if count_of_modes in self.settings and count_of_modes():
            _tracing.guard(torch.get_default_device)


def setting(read: Callable[[], Any]) -> Any:
    """Reads one of PyTorch's settings, and ties the compiled code to it."""
    if (context := Context.active.get(None)) is not None:
        context.settings[read] = None
    return read()


def calling_frames() -> Iterator[FrameType]:
    """From the innermost to the traced function's own, without frit's."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _tracing.run.__code__:
        if not frame.f_code.co_filename.startswith(FRIT_FOLDER):
            yield frame
        frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(TORCH_FOLDER)


def users_line() -> str | None:
    """The line that dumps show. It is one of PyTorch's only if no code of the user's is running."""
    frame = next(filter(is_users, calling_frames()), None) or next(calling_frames(), None)
    return describe_line(frame.f_code.co_filename, frame.f_lineno) if frame else None


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Lets PyTorch compute on real tensors in the midst of a trace."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield
