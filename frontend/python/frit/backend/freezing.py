"""Tells frit when parameters are unchanged, so that it keeps what it has computed from them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

import frit


def with_lasting_parameters(
    run: Callable[..., Any], positions: Sequence[int]
) -> Callable[..., Any]:
    """Gives `run` the same frit tensor for each parameter until one is replaced or written."""
    # Modules of one class share a graph, so each gets an entry, which goes when it does.
    entries: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]

    def frozen_region(*inputs: Any) -> Any:
        parameters = [inputs[position] for position in positions]
        # Inference tensors count no versions, so they are new in every call.
        if any(map(torch.Tensor.is_inference, parameters)):
            return run(*inputs)
        stamps = [(id(tensor), tensor.data_ptr(), tensor._version) for tensor in parameters]
        known, wrapped = entries.get(parameters[0], (None, None))
        if stamps != known:
            wrapped = [frit.as_tensor(tensor.detach()) for tensor in parameters]
            entries[parameters[0]] = stamps, wrapped
        given = list(inputs)
        for position, tensor in zip(positions, wrapped, strict=True):
            given[position] = tensor
        return run(*given)

    return frozen_region
