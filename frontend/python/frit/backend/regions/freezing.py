"""Tells frit when parameters are unchanged, so that it keeps what it has computed from them."""

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

import frit

# These are mapped over hundreds of parameters in every call, with no Python in between.
STAMPS = (id, torch.Tensor.data_ptr, operator.attrgetter("_version"))


def with_lasting_parameters(
    run: Callable[..., Any], positions: Sequence[int]
) -> Callable[..., Any]:
    """Gives `run` the same frit tensor for each parameter until one is replaced or written."""
    # Modules of one class share a graph, so each gets an entry, which goes when it does.
    # They are found by id, since a weak dictionary would make a reference in every call.
    entries: dict[int, tuple[Any, ...]] = {}

    def frozen_region(*inputs: Any) -> Any:
        parameters = [inputs[position] for position in positions]
        try:
            stamps = [list(map(stamp, parameters)) for stamp in STAMPS]
        except RuntimeError:  # Inference tensors count no versions, so they are new in every call.
            stamps = None
        if stamps is None:
            return run(*inputs)
        key = id(parameters[0])
        known, wrapped, _ = entries.get(key, (None, None, None))
        if stamps != known:
            wrapped = [frit.as_tensor(tensor.detach()) for tensor in parameters]
            entries[key] = stamps, wrapped, weakref.ref(parameters[0], lambda _: entries.pop(key))
        given = list(inputs)
        for position, tensor in zip(positions, wrapped, strict=True):
            given[position] = tensor
        return run(*given)

    return frozen_region
