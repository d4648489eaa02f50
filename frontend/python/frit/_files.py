"""Tensors in files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from frit import _core
from frit._creation import Path
from frit._errors import UnsupportedError
from frit._tensor import Tensor

__all__ = ["load_npy", "load_npz", "load_safetensors", "save_npy", "save_safetensors"]


class PartlyRead(Mapping[str, Tensor]):
    """The tensors of a file, of which some have dtypes that frit lacks. Asking for one raises."""

    def __init__(self, tensors: dict[str, Tensor], problems: dict[str, str]) -> None:
        self._tensors, self._problems = tensors, problems

    def __getitem__(self, name: str) -> Tensor:
        if name in self._problems:
            raise UnsupportedError(self._problems[name])
        return self._tensors[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tensors or name in self._problems

    def __iter__(self) -> Iterator[str]:
        return iter(sorted([*self._tensors, *self._problems]))

    def __len__(self) -> int:
        return len(self._tensors) + len(self._problems)

    def __repr__(self) -> str:
        return f"<tensors {list(self._tensors)}, and {list(self._problems)} that frit cannot hold>"


def _load(read: Callable[..., Any], path: Path, names: Iterable[str] | None) -> Any:
    wanted = [names] if isinstance(names, str) else list(names or ())
    if names is not None and not wanted:
        return {}
    tensors, problems = read(os.fspath(path), wanted)
    if not problems:
        return tensors
    return PartlyRead(tensors, {name: f"{path}: {text}" for name, text in problems.items()})


def load_npy(path: Path) -> Tensor:
    return _core.load_npy(os.fspath(path))


def save_npy(path: Path, tensor: Any) -> None:
    _core.save_npy(os.fspath(path), tensor)


def load_npz(path: Path, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    """Reads the arrays that have these names, or all of them. It never unpickles."""
    tensors: dict[str, Tensor] = _load(_core.load_npz, path, names)
    return tensors


def load_safetensors(path: Path, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    """Reads the tensors that have these names, or all of them.

    The path may also be the JSON index of a sharded checkpoint, or the checkpoint's folder.
    """
    tensors: dict[str, Tensor] = _load(_core.load_safetensors, path, names)
    return tensors


def save_safetensors(path: Path, tensors: Mapping[str, Any]) -> None:
    _core.save_safetensors(os.fspath(path), dict(tensors))
