"""How a traced op names the line that it came from."""

import functools
import linecache
import os

LONGEST_TEXT = 120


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
