"""Ways in which PyTorch lets a call be written, beyond the op's row.

Each takes a name and arguments, and gives the name and arguments of a row.
"""

from collections.abc import Callable
from typing import Any

from frit._errors import UnsupportedError
from frit._table import is_tensor

Call = tuple[str, tuple[Any, ...], dict[str, Any]]


def _arange(name: str, *args: Any, **kwargs: Any) -> Call:
    if not args and "start" not in kwargs and "end" in kwargs:
        args = (0,)
    return name, args, kwargs


def _extreme(name: str, *args: Any, **kwargs: Any) -> Call:
    has_other = "other" in kwargs or (len(args) == 2 and is_tensor(args[1]))
    return (f"{name}imum" if has_other else name), args, kwargs


def _moments(name: str, *args: Any, **kwargs: Any) -> Call:
    if len(args) == 2 and isinstance(args[1], bool):
        args = (args[0], None, args[1])
    if 2 < len(args) <= 4:
        kwargs.update(zip(("unbiased", "keepdim"), args[2:], strict=False))
        args = args[:2]
    if "unbiased" in kwargs:
        kwargs["correction"] = int(kwargs.pop("unbiased"))
    if kwargs.get("correction", 1) is None:
        del kwargs["correction"]
    return name, args, kwargs


def _randint(name: str, *args: Any, **kwargs: Any) -> Call:
    if "low" not in kwargs and len(args) + ("high" in kwargs) + ("size" in kwargs) == 2:
        args = (0, *args)
    return name, args, kwargs


def _split(name: str, *args: Any, **kwargs: Any) -> Call:
    for keyword in ("split_size_or_sections", "split_size"):
        if len(args) == 1 and keyword in kwargs:
            args = (*args, kwargs.pop(keyword))
    has_sizes = len(args) > 1 and isinstance(args[1], list | tuple)
    return (f"{name}_with_sizes" if has_sizes else name), args, kwargs


SPELLINGS: dict[str, Callable[..., Call]] = {
    "arange": _arange,
    "max": _extreme,
    "min": _extreme,
    "randint": _randint,
    "split": _split,
    "std": _moments,
    "unsafe_split": _split,
    "var": _moments,
    "var_mean": _moments,
}


def check_device(device: object) -> None:
    if device is not None and str(device) != "cpu":
        raise UnsupportedError(f"the only device is 'cpu', got '{device}'")
