"""Ties compiled code to the files that its function reads."""

import functools
import os
import pathlib
from collections.abc import Callable
from typing import Any

from frit import _tracing

# The methods of a path that look at the file. A folder's version changes with its entries.
_LOOKING = "exists glob is_dir is_file iterdir read_bytes read_text stat"


def _version(path: str | bytes) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def reading(read: Callable[..., Any], takes_mode: bool = False) -> Callable[..., Any]:
    """Wraps a function whose first argument names a file."""

    def guarded(path: Any, /, *args: Any, **kwargs: Any) -> Any:
        mode = (args[0] if args else kwargs.get("mode", "r")) if takes_mode else "r"
        values = _tracing.current()
        if values is not None and isinstance(path, str | os.PathLike) and "r" in mode:
            version = functools.partial(_version, os.fspath(path))
            values.tracer.outside.guard(version, f"the file {path}")
        return read(path, *args, **kwargs)

    return guarded


# What a traced function sees for a `pathlib.Path`. The paths that it derives are such too.
WatchedPath: Any = type(
    "WatchedPath",
    (pathlib.PosixPath,),
    {name: reading(getattr(pathlib.Path, name)) for name in _LOOKING.split()}
    | {"open": reading(pathlib.Path.open, takes_mode=True)},
)
