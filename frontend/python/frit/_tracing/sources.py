"""How a traced op names the line that it came from."""

import functools
import linecache
import os
import sys
from types import FrameType

LONGEST_TEXT = 120
_LIBRARIES = ("frit", "numpy", "pandas", "scipy")


def is_library_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def users_line() -> str:
    """Describes the innermost line that is not of frit or the libraries that it traces through."""
    frame = sys._getframe(1)
    while frame.f_back and is_library_frame(frame):
        frame = frame.f_back
    return describe_line(frame.f_code.co_filename, frame.f_lineno)


def describe_line(path: str, number: int) -> str:
    """Such as "model.py:12: y = gelu(x)". The text is left out if the file cannot be read."""
    return _described(path, number, linecache.getline(path, number))


@functools.lru_cache(maxsize=1024)
def _described(path: str, number: int, line: str) -> str:
    text = line.strip()
    if len(text) > LONGEST_TEXT:
        text = text[: LONGEST_TEXT - 3] + "..."
    place = f"{os.path.basename(path)}:{number}"
    # A file's name need not be valid UTF-8.
    return (f"{place}: {text}" if text else place).encode(errors="replace").decode()
