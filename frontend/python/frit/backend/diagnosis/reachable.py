"""The state that a call through Dynamo can reach, as named values that can be put back."""

import os
import re
import site
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from frit import ArgumentError
from frit._state.unwrapped import snapshot

INSTALLED = tuple(
    os.path.join(folder, "") for folder in (site.getusersitepackages(), *site.getsitepackages())
)
LEAVES = (torch.Tensor, np.ndarray, np.generic, int, float, complex, str, types.NoneType)
# Python and Dynamo keep notes of their own on classes and objects.
NOTES = re.compile(r"\.(__|_dynamo|_torchdynamo|_compiled_call|_is_torch_compile)")


def state_of(roots: Mapping[str, Any]) -> snapshot.Snapshot:
    """Copies no elements, and leaves out installed code, whose caches Dynamo does not fill."""
    return snapshot.Snapshot(
        roots.items(), with_tensors=False, unwrap=uncompiled, skips=is_installed
    )


def leaves_of(state: snapshot.Snapshot) -> dict[str, Any]:
    """The arrays and the plain values, by name."""
    found = {part.spell(key): item for part in state.parts for key, item in part.saved.items()}
    for name, value in state.names.values():
        if isinstance(value, tuple):
            found |= {f"{name}[{at}]": item for at, item in enumerate(value)}
        elif isinstance(value, torch.Tensor) and is_trained(value):
            found[f"{name}.grad"] = value.grad
    return {
        row_name(name): value
        for name, value in found.items()
        if isinstance(value, LEAVES) and not NOTES.search(name)
    }


def is_installed(namespace: Mapping[str, Any]) -> bool:
    return str(namespace.get("__file__")).startswith(INSTALLED)


def is_trained(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_leaf and tensor.requires_grad)


def uncompiled(value: Any) -> Any:
    while True:
        if isinstance(value, torch._dynamo.OptimizedModule):
            value = value._orig_mod
        elif isinstance(value, types.FunctionType) and "_torchdynamo_orig_callable" in vars(value):
            value = vars(value)["_torchdynamo_orig_callable"]
        else:
            return value


def row_name(name: str) -> str:
    """Such as "args[0].count", or "state['layers.0.weight']" as in a `state_dict`."""
    if name.startswith(("args[", "kwargs[")):
        return name
    plain = re.sub(r"\._(modules|parameters|buffers)\b", "", name)
    dotted = re.sub(r"\['?(.*?)'?\]", r".\1", plain)
    return f"state[{dotted.removeprefix('self.')!r}]"


def leaves_in(roots: Mapping[str, Any]) -> dict[str, Any]:
    return leaves_of(state_of(roots))


def elements_of(value: Any) -> torch.Tensor | None:
    """A tensor on the memory of an array, if its elements can be compared and put back."""
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind in "biufc" and value.dtype.isnative and value.flags.writeable
        return torch.from_numpy(value) if is_plain and min(value.strides, default=0) >= 0 else None
    if not isinstance(value, torch.Tensor):
        return None
    is_plain = value.layout == torch.strided and not (value.is_meta or value.is_nested)
    return value.detach() if is_plain else None


def differ(left: torch.Tensor, right: torch.Tensor) -> bool:
    if (left.shape, left.dtype, left.device) != (right.shape, right.dtype, right.device):
        return True
    return (
        not torch.equal(left, right)
        and not ((left == right) | ((left != left) & (right != right))).all()
    )


class Snapshot:
    """All that some roots reach, and the random generators, as they are now."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.state = state_of(roots)
        self.leaves = leaves_of(self.state)
        for name, value in self.leaves.items():
            if torch.nn.parameter.is_lazy(value):  # The first call changes its module's class.
                raise ArgumentError(f"compare: {name} is not initialised; call its module first")
        arrays = {id(value): value for value in self.leaves.values()}
        # By each array's identity: the array, a tensor on its memory, and a copy of that.
        self.arrays = {
            key: (array, elements, elements.clone())
            for key, array in arrays.items()
            if (elements := elements_of(array)) is not None
        }
        self.without_history = [
            each for each in arrays.values() if torch.is_tensor(each) and not each.requires_grad
        ]
        tensors = filter(torch.is_tensor, arrays.values())
        self.gradients = [(each, each.grad) for each in tensors if is_trained(each)]
        self.random_state = torch.get_rng_state()

    def value_of(self, name: str) -> Any:
        value = self.leaves.get(name)
        return self.arrays[id(value)][2] if id(value) in self.arrays else value

    def restore(self) -> None:
        self.state.undo()
        for tensor in self.without_history:
            if tensor.requires_grad and not tensor._is_view():
                tensor.detach_()
        # Dense ones come first, since an expanded view of one cannot be written.
        for array, elements, saved in sorted(self.arrays.values(), key=is_expanded):
            if isinstance(array, torch.Tensor) and not is_same_view(array, elements):
                array.data = elements
            if differ(elements, saved):
                with torch.inference_mode(elements.is_inference()):
                    elements.copy_(saved)
        for tensor, gradient in self.gradients:
            tensor.grad = gradient


def is_expanded(entry: tuple[Any, torch.Tensor, torch.Tensor]) -> bool:
    return 0 in entry[1].stride()


def is_same_view(left: torch.Tensor, right: torch.Tensor) -> bool:
    def view_of(tensor: torch.Tensor) -> tuple[Any, ...]:
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()

    return view_of(left) == view_of(right)
