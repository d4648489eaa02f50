"""Derivatives and vectorisation, with the signatures of `torch.func`.

| Module | Holds |
|---|---|
| `calls` | the function that a transform gives, and how it is compiled outside a trace |
| `trees` | containers as flat lists of tensors, and the user's function as one of such lists |
| `derivatives` | `grad`, `vjp`, `jvp` and the Jacobians |
| `batching` | `vmap` |
| `custom` | custom derivatives, and `checkpoint` |
"""

from frit._transforms.batching import vmap
from frit._transforms.custom import checkpoint, custom_jvp, custom_vjp
from frit._transforms.derivatives import (
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
)

__all__ = [
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]
