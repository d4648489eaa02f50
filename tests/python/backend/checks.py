"""Compares `torch.compile(..., backend="frit")` with PyTorch's eager mode."""

import copy

import torch
from torch.utils._pytree import tree_leaves

from frit.backend import compile_graph


def compiled(function, dynamic=False, fullgraph=True, **options):
    options = {"fallback": False, **options}
    return torch.compile(
        function, backend=compile_graph, fullgraph=fullgraph, dynamic=dynamic, options=options
    )


def layout(tensor):
    strides = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in strides if size > 1 and tensor.numel() > 0]


def aliasing(tensors):
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel() > 0]
    return [storages.index(storage) for storage in storages]


def assert_like_eager(ours, eager, *arguments, **tolerance):
    """Checks the results and the writes to arguments: their values, strides and aliasing."""
    sides = []
    for function in (ours, eager):
        own = copy.deepcopy(arguments)
        sides.append(tree_leaves((function(*own), own)))
    torch.testing.assert_close(*sides, equal_nan=True, **tolerance)
    got, expected = ([leaf for leaf in side if isinstance(leaf, torch.Tensor)] for side in sides)
    assert list(map(layout, got)) == list(map(layout, expected))
    assert aliasing(got) == aliasing(expected)


def check(function, *arguments, dynamic=False, **tolerance):
    assert_like_eager(compiled(function, dynamic), function, *arguments, **tolerance)


def check_gradients(function, *arguments, dynamic=False):
    sides = []
    for candidate in (compiled(function, dynamic), function):
        own = [given.clone().requires_grad_(given.is_floating_point()) for given in arguments]
        result = candidate(*own)
        weights = torch.linspace(-1, 2, result.numel()).view(result.shape).to(result.dtype)
        result.backward(weights)
        sides.append([result, *(given.grad for given in own)])
    torch.testing.assert_close(*sides, rtol=1e-4, atol=1e-5)
