"""PyTorch's fused attention on a GPU refuses a mask that is broadcast along the keys.

Transformers makes such a mask only when it is compiled. Attention would then store all its scores,
in f32, and take several times as long as it does in eager.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import fx

from frit.backend.aten.nodes import statically_known_true

MASK = 3


def pack_attention_masks(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention):
        mask = node.args[MASK] if len(node.args) > MASK else node.kwargs.get("attn_mask")
        if mask is not None and is_broadcast_on_gpu(mask.meta.get("example_value")):
            with graph.inserting_before(node):
                packed = graph.call_method("contiguous", (mask,))
            node.replace_input_with(mask, packed)


def is_broadcast_on_gpu(mask: Any) -> bool:
    is_on_gpu = isinstance(mask, torch.Tensor) and mask.is_cuda and mask.dim() > 0
    return is_on_gpu and statically_known_true(mask.stride(-1) == 0)
