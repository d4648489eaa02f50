"""Calls that are given a tensor of rank 0, or a float that changes, in place of a number.

Eager reads the number out of the tensor, which would end Dynamo's graph, and a float that stays a
number costs a compile for each value. These formulas take it as a tensor, and round as eager does.
Dynamo traces them. Each first makes the plain call, for its checks and its dtype alone.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

Scalar: TypeAlias = Tensor | float


def one_like(scalar: Scalar) -> complex:
    """A constant of the Python type that eager would read."""
    if not isinstance(scalar, Tensor) or scalar.dtype.is_floating_point:
        return 1.0
    if scalar.dtype == torch.bool:
        return True
    return 1 + 0j if scalar.dtype.is_complex else 1


def read(scalar: Scalar, dtype: torch.dtype) -> Tensor:
    """It is a copy, so later writes to the tensor do not reach it."""
    if not isinstance(scalar, Tensor):
        # A product is one of the few uses of a float that AOTAutograd does not specialise.
        scalar = torch.ones((), dtype=torch.float64, device="cpu") * scalar
    return scalar.to(dtype, copy=True)


def cast(operand: Tensor, dtype: torch.dtype) -> Tensor:
    return operand if operand.dtype == dtype else operand.to(dtype)


def widened(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which eager's kernels compute."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def add(input: Tensor, other: Scalar, *, alpha: Scalar) -> Tensor:
    dtype = torch.add(input, other, alpha=one_like(alpha)).dtype
    if not dtype.is_floating_point:
        return input + read(alpha, dtype) * other
    other = cast(other, dtype) if isinstance(other, Tensor) else read(other, dtype)
    return torch.addcmul(cast(input, dtype), other, read(alpha, dtype))


def _with_value(op: Any, input: Tensor, left: Tensor, right: Tensor, value: Scalar) -> Tensor:
    dtype = op(input, left, right, value=one_like(value)).dtype
    wide = widened(dtype)
    input, left, right = [cast(cast(each, dtype), wide) for each in (input, left, right)]
    return cast(op(input, read(value, wide) * left, right), dtype)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Scalar) -> Tensor:
    return _with_value(torch.addcmul, input, tensor1, tensor2, value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Scalar) -> Tensor:
    return _with_value(torch.addcdiv, input, tensor1, tensor2, value)


def foreach_lerp_(starts: Sequence[Tensor], ends: Sequence[Tensor], weight: Scalar) -> Any:
    dtypes = [widened(each.dtype) for each in torch._foreach_lerp(starts, ends, one_like(weight))]
    weights = {dtype: read(weight, dtype) for dtype in dict.fromkeys(dtypes)}
    for start, end, wide in zip(starts, ends, dtypes, strict=True):
        start.copy_(torch.lerp(cast(start, wide), cast(end, wide), weights[wide]))
    return starts


def foreach_pow(base: Scalar, exponents: Sequence[Tensor]) -> tuple[Tensor, ...]:
    dtypes = [each.dtype for each in torch._foreach_pow(one_like(base), exponents)]
    bases = {dtype: read(base, dtype) for dtype in dict.fromkeys(dtypes)}
    pairs = zip(exponents, dtypes, strict=True)
    return tuple(torch.pow(bases[dtype], cast(each, dtype)) for each, dtype in pairs)


def full(size: Sequence[int], fill_value: Scalar, **options: Any) -> Tensor:
    result = torch.full(size, one_like(fill_value), **options)
    return result.fill_(read(fill_value, result.dtype))
