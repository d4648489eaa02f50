"""Ways in which PyTorch lets a call be written, beyond the op's row.

Each takes a name and arguments, and gives the name and arguments of a row.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import frit
from frit import _core
from frit._calls.table import is_integer, is_tensor
from frit._errors import ArgumentError

Call = tuple[str, tuple[Any, ...], dict[str, Any]]


def _adaptive_pool(name: str, input: Any, output_size: Any, return_indices: bool = False) -> Call:
    if isinstance(output_size, list | tuple) and len(output_size) <= len(input.shape):
        pairs = zip(output_size, input.shape[len(input.shape) - len(output_size) :], strict=True)
        output_size = [own if size is None else size for size, own in pairs]
    has_indices = return_indices and name.startswith("adaptive_max")
    return (f"{name}_with_indices" if has_indices else name), (input, output_size), {}


def _arange(name: str, *args: Any, **kwargs: Any) -> Call:
    if not args and "start" not in kwargs and "end" in kwargs:
        args = (0,)
    return name, args, kwargs


def _attention(name: str, *args: Any, **kwargs: Any) -> Call:
    dropout_p = args[4] if len(args) > 4 else kwargs.get("dropout_p", 0)
    return (name if dropout_p == 0 else "attention_with_dropout"), args, kwargs


def _einsum(name: str, *args: Any) -> Call:
    """The operands may be spread out, or each be followed by a list of numbers for its axes."""
    if args and not isinstance(args[0], str):
        args = (equation_of(args[1::2], args[-1] if len(args) % 2 else None), *args[:-1:2])
    is_listed = len(args) == 2 and isinstance(args[1], list | tuple)
    return name, (args if is_listed else (*args[:1], args[1:])), {}


def equation_of(sublists: Sequence[Any], result: Any = None) -> str:
    """The numbers from 0 to 51 stand for letters, in the order in which letters sort."""
    letters = dict(enumerate(sorted(string.ascii_letters))) | {...: "..."}

    def spelled(sublist: Any) -> str:
        if not isinstance(sublist, list | tuple) or any(each not in letters for each in sublist):
            raise ArgumentError(f"einsum: subscripts are from 0 to 51, or ...; got {sublist!r}")
        return "".join(letters[each] for each in sublist)

    return ",".join(map(spelled, sublists)) + ("" if result is None else f"->{spelled(result)}")


def _integers_like(tensor: Any, values: Sequence[Any]) -> Any:
    """On the tensor's device and in its library, which is then the library of the op's result."""
    from frit._tracing.nesting import Kind, from_tensor, kind_of  # It needs the ops to be defined.

    integers, kind = frit.tensor(values, device=tensor.device), kind_of(tensor)
    if kind is Kind.FRIT or kind is None:
        return integers
    if _core.sees_stand_ins():
        return from_tensor(integers, kind)
    return integers.torch() if kind is Kind.TORCH else integers.numpy()


def _ctc_loss(name: str, *args: Any, **kwargs: Any) -> Call:
    """The lengths may be lists."""
    lengths = ("input_lengths", "target_lengths")
    kwargs.update(zip(("log_probs", "targets", *lengths), args, strict=False))
    kwargs.update(zip(("blank", "reduction", "zero_infinity"), args[4:], strict=False))
    for key in lengths:
        if isinstance(kwargs.get(key), list | tuple):
            kwargs[key] = _integers_like(kwargs["log_probs"], kwargs[key])
    return name, (), kwargs


def _extreme(name: str, *args: Any, **kwargs: Any) -> Call:
    has_other = "other" in kwargs or (len(args) == 2 and is_tensor(args[1]))
    return (f"{name}imum" if has_other else name), args, kwargs


def _histogram(name: str, *args: Any, range: Any = None, **kwargs: Any) -> Call:
    if range is not None:
        kwargs["min"], kwargs["max"] = range
    return name, args, kwargs


def _interpolate(name: str, input: Any, *args: Any, **kwargs: Any) -> Call:
    """The row has one factor for all axes. Whole factors that differ come to the same as sizes."""
    factors = kwargs.get("scale_factor")
    if isinstance(factors, list | tuple) and len(factors) == len(input.shape) - 2:
        if len(set(factors)) == 1:
            kwargs["scale_factor"] = factors[0]
        elif kwargs.get("size") is None and all(float(each).is_integer() for each in factors):
            pairs = zip(input.shape[2:], kwargs.pop("scale_factor"), strict=True)
            kwargs["size"] = [size * int(factor) for size, factor in pairs]
    return name, (input, *args), kwargs


def _max_pool(name: str, *args: Any, return_indices: bool = False, **kwargs: Any) -> Call:
    if len(args) == 7:
        args, return_indices = args[:-1], args[-1]
    return (f"{name}_with_indices" if return_indices else name), args, kwargs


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


def _repeat_interleave(name: str, *args: Any, output_size: Any = None, **kwargs: Any) -> Call:
    return name, args, kwargs if output_size is None else {**kwargs, "output_size": output_size}


def _split(name: str, *args: Any, **kwargs: Any) -> Call:
    for keyword in ("split_size_or_sections", "split_size"):
        if len(args) == 1 and keyword in kwargs:
            args = (*args, kwargs.pop(keyword))
    has_sizes = len(args) > 1 and isinstance(args[1], list | tuple)
    return (f"{name}_with_sizes" if has_sizes else name), args, kwargs


def _tensordot(name: str, a: Any, b: Any, dims: Any = 2) -> Call:
    if is_integer(dims):
        if dims < 0:
            raise ArgumentError(f"tensordot: dims must not be negative, got {dims}")
        dims = list(range(-dims, 0)), list(range(dims))
    return name, (a, b, *dims), {}


def _tolerances(name: str, *args: Any, **kwargs: Any) -> Call:
    """These are the older names."""
    renamed = {"rcond": "rtol", "tol": "atol"}
    return name, args, {renamed.get(keyword, keyword): value for keyword, value in kwargs.items()}


def _where(name: str, *args: Any, **kwargs: Any) -> Call:
    """The condition may be a Python bool, as a test of a loop's index is in eager mode."""
    if args and type(args[0]) is bool:
        args = (np.asarray(args[0]), *args[1:])
    return name, args, kwargs


SPELLINGS: dict[str, Callable[..., Call]] = {
    **{f"adaptive_{kind}_pool{n}d": _adaptive_pool for kind in ("avg", "max") for n in (1, 2, 3)},
    **{f"max_pool{n}d": _max_pool for n in (1, 2, 3)},
    "arange": _arange,
    "einsum": _einsum,
    "ctc_loss": _ctc_loss,
    "histogram": _histogram,
    "interpolate": _interpolate,
    "linalg_matrix_rank": _tolerances,
    "linalg_pinv": _tolerances,
    "max": _extreme,
    "min": _extreme,
    "randint": _randint,
    "repeat_interleave": _repeat_interleave,
    "scaled_dot_product_attention": _attention,
    "split": _split,
    "std": _moments,
    "tensordot": _tensordot,
    "unsafe_split": _split,
    "var": _moments,
    "var_mean": _moments,
    "where": _where,
}
