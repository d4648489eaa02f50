"""Dynamo turns `x.addcmul_(a, b, value=v)` into `fma(a * b, v, x)`, which rounds unlike eager."""

import torch
from torch import fx

WHOLE_FORMS = {torch.mul: torch.addcmul, torch.div: torch.addcdiv}


def is_tensor(argument: object) -> bool:
    return isinstance(argument, fx.Node) and torch.is_tensor(argument.meta.get("example_value"))


def rejoin_updates(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.op != "call_function" or str(node.target) not in ("prims.fma", "prims.fma.default"):
            continue
        term, value, total = node.args
        whole = WHOLE_FORMS.get(term.target)
        if whole and not is_tensor(value) and not term.kwargs and all(map(is_tensor, term.args)):
            node.target, node.args, node.kwargs = whole, (total, *term.args), {"value": value}
            if not term.users:
                graph.erase_node(term)
