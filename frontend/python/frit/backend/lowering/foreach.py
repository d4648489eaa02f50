"""The `_foreach_` ops, which apply a plain op to each tensor of their lists."""

from collections.abc import Callable
from typing import Any

from frit import Tensor
from frit.backend import bridge
from frit.backend.bridge import Value, ops
from frit.backend.lowering.halves import before_cast
from frit.backend.lowering.lowerings import Lowering, lowers, wide

SAME_NAMES = """
    abs acos add asin atan ceil clone cos cosh div erf erfc exp expm1 floor lerp lgamma log
    log10 log1p log2 mm mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh
    trunc
"""


def with_floats_rounded(operands: tuple[Value, ...]) -> list[Value]:
    dtypes = {each.dtype for each in operands if isinstance(each, Tensor)}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    return [before_cast(dtype, each) if isinstance(each, float) else each for each in operands]


def each_of(function: Callable[..., Value]) -> Lowering:
    """A list gives each call its own item, and any other argument serves them all."""

    def apply(alpha: Any = None, **arguments: Any) -> list[Value]:
        count = next(len(given) for given in arguments.values() if isinstance(given, list))
        lists = [each if isinstance(each, list) else [each] * count for each in arguments.values()]
        keywords = {} if alpha is None else {"alpha": alpha}
        return [
            function(*with_floats_rounded(each), **keywords) for each in zip(*lists, strict=True)
        ]

    return apply


def with_values(op: Callable[..., Value]) -> Lowering:
    """`addcmul` and `addcdiv` may also get their factors as a vector."""
    apply = each_of(lambda input, left, right, value: op(input, left, right, value=value))

    def unpacking(**arguments: Any) -> Any:
        if isinstance(factors := arguments.get("scalars"), Tensor):
            arguments["scalars"] = list(map(bridge.as_number, ops.unbind(factors)))
        return apply(**arguments)

    return unpacking


def sum_of_powers(input: Value, ord: float, dtype: Any) -> Value:
    given = input if dtype is None else ops.to(input, dtype)
    return ops.to(ops.sum(ops.pow(wide(ops.abs(given)), ord)), ops.abs(given).dtype)


def copy(input: Value, source: Value) -> Value:
    return ops.expand(ops.to(before_cast(input.dtype, source), input.dtype), input.shape)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(ops, name) for name in SAME_NAMES.split()},
    **dict.fromkeys(("clamp_min", "maximum"), lambda input, low: ops.clamp(input, min=low)),
    **dict.fromkeys(("clamp_max", "minimum"), lambda input, high: ops.clamp(input, max=high)),
    "copy": copy,
    "frac": lambda input: input - ops.trunc(input),
    "max": ops.amax,
    "norm": lambda input, ord, dtype: ops.vector_norm(input, ord, dtype=dtype),
    "powsum": sum_of_powers,
    "zero": ops.zeros_like,
}

for name, function in FUNCTIONS.items():
    lowers(f"_foreach_{name}")(each_of(function))
lowers("_foreach_addcmul")(with_values(ops.addcmul))
lowers("_foreach_addcdiv")(with_values(ops.addcdiv))
