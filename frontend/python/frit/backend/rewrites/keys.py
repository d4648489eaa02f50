"""Gives each random op a key of its own, which a backward pass gets too if it repeats the op.

Keys come from PyTorch's generator for the op's device, in the order of the ops. So the numbers
depend on that generator alone, and not on how the graph was cut into regions or on what other
threads draw from frit's.
"""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims.rng_prims import run_and_save_rng_state
from torch.utils.checkpoint import CheckpointPolicy

from frit.backend.aten.nodes import KEY, device_of, is_random, tensors_of, value_of
from frit.backend.aten.support import find_refusals

MARK = CheckpointPolicy.MUST_RECOMPUTE


def draw_key(device: torch.device) -> torch.Tensor:
    return torch.empty((), dtype=torch.int64, device=device).random_()


def add_key(node: fx.Node) -> fx.Node:
    with node.graph.inserting_before(node):
        key = node.graph.call_function(draw_key, (device_of(node),))
    key.meta["val"] = tensors_of(node)[0].new_empty((), dtype=torch.int64)
    node.update_kwarg(KEY, key)
    return key


def add_keys(nodes: Iterable[fx.Node]) -> None:
    for node in nodes:
        if is_random(node) and KEY not in node.kwargs:
            add_key(node)


def partition(
    joint: fx.GraphModule, inputs: Any, **settings: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """PyTorch's min-cut partition, with the same draws wherever both sides run a random op."""
    while True:
        # That option replaces saved states with generators, which frit's ops cannot take.
        with torch._functorch.config.patch(graphsafe_rng_functionalization=False):
            forward, backward = min_cut_rematerialization_partition(joint, inputs, **settings)
        # To meet a memory budget it repeats random ops too, but it saves their state only if they
        # are marked, as those in a checkpoint are.
        repeated = random_names(forward) & random_names(backward)
        unmarked = [
            node
            for node in joint.graph.nodes
            if node.name in repeated and node.meta.get("recompute") != MARK
        ]
        if not unmarked:
            break
        for node in unmarked:
            node.meta["recompute"] = MARK
    if repeated:
        raise RuntimeError(f"frit: the backward pass would draw {min(repeated)} anew")
    share_keys(forward, backward)
    return forward, backward


def random_names(module: fx.GraphModule) -> set[str]:
    return {node.name for node in module.graph.nodes if is_random(node)}


def share_keys(forward: fx.GraphModule, backward: fx.GraphModule) -> None:
    """Saves a key in place of the generator's state, for each repeated op that frit runs."""
    saved = forward.graph.output_node().all_input_nodes
    states = [
        node
        for node in saved
        if node.target is operator.getitem
        and node.args[1] == 0
        and node.args[0].target is run_and_save_rng_state
    ]
    inputs = backward.graph.find_nodes(op="placeholder")
    restored = [node for node in inputs if node.name.startswith("rng_state_output")]
    for state, given in zip(states, restored, strict=True):
        (repeat,) = given.users
        first = state.args[0]
        (result,) = (user for user in first.users if user is not state)
        repeat.meta = dict(result.meta)  # PyTorch leaves it without a type.

        with forward.graph.inserting_before(first):
            plain = forward.graph.call_function(first.args[0], first.args[1:], first.kwargs)
        plain.meta = dict(result.meta)
        if find_refusals([plain]):
            forward.graph.erase_node(plain)
            continue
        key = add_key(plain)
        result.replace_all_uses_with(plain)
        state.replace_all_uses_with(key)
        for node in (result, state, first):
            forward.graph.erase_node(node)
        given.meta["val"] = value_of(key)
        repeat.target, repeat.args = plain.target, repeat.args[2:]
        repeat.update_kwarg(KEY, given)
    if states:
        forward.recompile()
        backward.recompile()
