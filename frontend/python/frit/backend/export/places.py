"""The lines of a model's code that cause guards."""

import dataclasses
import functools
import os
import re
import sys
from types import FrameType

import torch
from torch._guards import TracingContext
from torch.fx import traceback as fx_traceback

from frit._tracing.sources import describe_line

TORCH = os.path.dirname(torch.__file__) + os.sep


@dataclasses.dataclass(frozen=True)
class Place:
    path: str
    line: int
    function: str

    def describe(self, with_source: bool) -> str:
        """Without the source, it tells neither the file's name nor the line's text."""
        if with_source:
            return describe_line(self.path, self.line)
        return f"line {self.line}, in {self.function}"


def current_place() -> Place | None:
    """The model's line that is running, or that made the graph's node that is running."""
    if stack_trace := fx_traceback.get_current_meta().get("stack_trace"):
        return place_in(stack_trace)
    # Dynamo keeps the stack of the code that it interprets.
    for entry in reversed(TracingContext.extract_stack()):
        if not entry.filename.startswith(TORCH):
            return Place(entry.filename, entry.lineno, entry.name)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        # Code that PyTorch generates belongs to no module.
        module = str(frame.f_globals.get("__name__", "torch"))
        if module == "frit.backend.export.capture":
            break  # The frames from here on called the model.
        if module.partition(".")[0] not in ("torch", "frit", "sympy", "contextlib"):
            code = frame.f_code
            return Place(code.co_filename, frame.f_lineno, code.co_qualname.rpartition(">.")[2])
        frame = frame.f_back
    return None


@functools.lru_cache(maxsize=1024)
def place_in(stack_trace: str | None) -> Place | None:
    """The innermost frame that is not PyTorch's."""
    frames = re.findall(r'File "(.*)", line (\d+), in (\S+)', stack_trace or "")
    own = [frame for frame in frames if not frame[0].startswith(TORCH)]
    return Place(own[-1][0], int(own[-1][1]), own[-1][2]) if own else None
