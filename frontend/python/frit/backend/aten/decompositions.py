"""Which of PyTorch's decompositions serve for the ops that frit does not have."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import _decomp, _refs

from frit.backend import releases
from frit.backend.aten.libraries import has_library_kernel, unless_on_gpu
from frit.backend.aten.mapping import implementation
from frit.backend.aten.nodes import UNDECLARED_VIEWS, aten, dense_order
from frit.backend.repairs.aliasing.written_windows import write_windows_back

# The ops to decompose in addition to those that PyTorch decomposes to reach Core ATen.
ADDED = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training native_batch_norm batch_norm_backward
    addmv as_strided_copy dist narrow_copy permute_copy unbind_copy
    rrelu_with_noise_backward tril_indices triu_indices
"""

# The decompositions of these losses accept classes that eager refuses. Each has its lowest class.
UNCHECKED = {aten.multi_margin_loss.default: 0, aten.multilabel_margin_loss_forward.default: -1}


def with_classes_checked(loss: Callable[..., Any], lowest: int) -> Callable[..., Any]:
    """One bad class puts them all out of range, so that the gather of their scores raises."""

    def checked(input: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        count = input.shape[-1] if input.dim() > 0 else 1
        has_bad_class = ((target < lowest) | (target >= count)).any()
        return loss(input, torch.where(has_bad_class, count, target), *args, **kwargs)

    return checked


def threshold(input: Any, threshold: Any, value: Any) -> Any:
    """Eager compares halves in f32, but rounds the value straight to a half."""
    return torch.where(input.float() <= threshold, value, input)


def nan_to_num(input: Any, *values: Any, **named: Any) -> Any:
    """Eager takes the values to a half through f32."""

    def single(value: float | None) -> float | None:
        return None if value is None else ctypes.c_float(value).value

    keywords = {name: single(value) for name, value in named.items()}
    return _refs.nan_to_num(input, *map(single, values), **keywords)


# For halves, PyTorch's own decompositions of these round a number otherwise than eager does.
ON_HALVES: dict[Any, Callable[..., Any]] = {
    aten.threshold.default: threshold,
    aten.nan_to_num.default: nan_to_num,
}


def with_halves_apart(usual: Callable[..., Any], own: Callable[..., Any]) -> Callable[..., Any]:
    def choose(input: Any, *args: Any, **kwargs: Any) -> Any:
        is_half = input.dtype in (torch.float16, torch.bfloat16)
        return (own if is_half else usual)(input, *args, **kwargs)

    return choose


def index_fill(input: Any, *args: Any) -> Any:
    """The kernel keeps its input's layout, but PyTorch predicts a contiguous result."""
    like = torch.empty_like(input)
    if dense_order(like) in (None, list(range(input.dim()))):
        return NotImplemented
    packed = input.clone(memory_format=torch.contiguous_format)
    return aten.copy(like, aten.index_fill(packed, *args))


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    added = [getattr(aten, name) for name in ADDED.split() if hasattr(aten, name)]
    table = _decomp._core_aten_decompositions_post_autograd() | _decomp.get_decompositions(added)
    table |= {op: with_classes_checked(table[op], lowest) for op, lowest in UNCHECKED.items()}
    table |= {op: with_halves_apart(table[op], own) for op, own in ON_HALVES.items()}
    # PyTorch's own takes an index of rank 0 for a number, and then gives a view, or fails.
    table[aten.take.default] = lambda input, index: aten.index(input.reshape(-1), [index])
    if not releases.IS_RECENT:
        # In PyTorch 2.11, this one also counts the places that follow a row's last class.
        del table[aten.multilabel_margin_loss_forward.default]
    table = {op: function for op, function in table.items() if is_wanted(op)}
    table |= dict.fromkeys((aten.index_fill.int_Scalar, aten.index_fill.int_Tensor), index_fill)
    table[aten.unfold_backward.default] = write_windows_back
    return table | {op: unless_on_gpu(table[op]) for op in table if has_library_kernel(op)}


@functools.cache
def training_decompositions() -> dict[Any, Callable[..., Any]]:
    """With a log-softmax in parts, the backward pass can keep two numbers for each row of logits.

    It would otherwise keep the log-probabilities, which a loss never has to store.
    """
    return {**decompositions(), **_decomp.get_decompositions([aten._log_softmax.default])}


def is_wanted(op: torch._ops.OpOverload) -> bool:
    if op is aten._native_batch_norm_legit.default:
        return True  # Inference decomposes to it, and then it writes nothing.
    if op.is_view or op in UNDECLARED_VIEWS or op._schema.is_mutable:
        return False
    return implementation(op) is None
