"""The ops that PyTorch's own kernels run on a GPU, as library calls between frit's regions.

Those kernels are tuned for each GPU, and follow PyTorch's settings for TF32, cuDNN and attention.
"""

import itertools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from frit.backend.aten.nodes import device_of, is_operator

REASON = "on a GPU, it is a call of PyTorch's own kernel"

FAMILIES = (
    r"(add|addb|badd|b|_int_|_scaled_|_(scaled_)?grouped_)?b?mm(_v2)?|_addmm_activation",
    r"_weight_int[48]pack_mm",
    r"_?convolution(_backward)?|_?(cudnn|miopen)_(convolution|rnn)\w*",
    r"_scaled_dot_product_\w+_attention(_backward)?|_(flash|efficient|cudnn)_attention_\w+",
    r"_?(linalg_(?!vector_norm|cross|check_errors|_?powsum)|fft_|cholesky)\w*",
    r"geqrf|lu_unpack|ormqr|triangular_solve",
)
NAMES = re.compile("|".join(FAMILIES))


def has_library_kernel(op: torch._ops.OpOverload) -> bool:
    return op.namespace == "aten" and NAMES.fullmatch(op.overloadpacket.__name__) is not None


def is_library_call(node: fx.Node) -> bool:
    return is_operator(node) and has_library_kernel(node.target) and device_of(node).type == "cuda"


def calls_so_far(graph: fx.Graph) -> dict[fx.Node, int]:
    """How many library calls each node is or follows. If two nodes differ, no region has both."""
    counts = itertools.accumulate(map(is_library_call, graph.nodes))
    return dict(zip(graph.nodes, counts, strict=True))


def unless_on_gpu(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves a library call whole on a GPU."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, torch.Tensor) and each.is_cuda for each in args):
            return NotImplemented
        return decomposition(*args, **kwargs)

    return decompose
