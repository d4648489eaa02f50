"""From Dynamo's graph, through AOTAutograd, to a function for each ATen graph."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException
from torch._functorch import config as functorch_config
from torch._guards import TracingContext

from frit.backend.aten import fallback
from frit.backend.aten.decompositions import decompositions, training_decompositions
from frit.backend.aten.nodes import copy_of, is_tensor, value_of
from frit.backend.cache.entries import Lookup, look_up
from frit.backend.options import Options, parse_options
from frit.backend.regions.direct import Inference, trains, without_wrappers
from frit.backend.regions.overlap import (
    Boxed,
    pattern_of,
    refuse_other_overlap,
    refuse_overlap,
    with_overlap_variants,
)
from frit.backend.regions.program import build_program
from frit.backend.repairs.aliasing.diagonals import repair_diagonals
from frit.backend.repairs.aliasing.foreach import order_foreach_steps
from frit.backend.repairs.aliasing.reshaping import repair_reshaping
from frit.backend.repairs.aliasing.returned_views import refuse_other_histories, refuse_other_widths
from frit.backend.repairs.aliasing.splits import make_splits_safe, refuse_split_leaves
from frit.backend.repairs.aliasing.tangents import keeping_tangents_dense
from frit.backend.repairs.aliasing.written_layouts import keeping_written_layouts
from frit.backend.repairs.aliasing.written_storages import refuse_lost_memory
from frit.backend.repairs.distinct_slices import repair_distinct_slices
from frit.backend.repairs.error_checks import fold_error_checks, keeping_error_checks
from frit.backend.repairs.floats import round_compared_floats
from frit.backend.repairs.layouts import repair_layouts
from frit.backend.repairs.margin_losses import keeping_margin_loss_whole
from frit.backend.repairs.masks import pack_attention_masks
from frit.backend.repairs.recurrences import scan_recurrences
from frit.backend.repairs.resizing import repair_resizing
from frit.backend.repairs.scans import differentiating_scans
from frit.backend.repairs.shrinking import repair_hardshrink
from frit.backend.repairs.whole_calls import taking_whole_calls
from frit.backend.rewrites.activations import forget_log_probabilities, save_channels_last
from frit.backend.rewrites.aliases import return_written_inputs
from frit.backend.rewrites.cuts import cut_backward
from frit.backend.rewrites.embeddings import trust_embedded_indices
from frit.backend.rewrites.keys import partition

# Each rewrites a kind of call in Dynamo's graph that PyTorch would not capture as eager runs it.
REPAIRS = (
    make_splits_safe,
    order_foreach_steps,
    repair_resizing,
    repair_hardshrink,
    repair_diagonals,
    repair_reshaping,
    repair_layouts,
    pack_attention_masks,
    repair_distinct_slices,
    round_compared_floats,
    scan_recurrences,
)


@taking_whole_calls
def compile_graph(
    captured: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The backend that `torch.compile(..., backend="frit")` calls. No mode changes what it does."""
    settings = parse_options(options or {})
    lookup = look_up(captured, example_inputs, settings)
    compiled = None if lookup is None else lookup.load()
    if compiled is None:
        original = copy_of(captured.graph)  # Tracing repairs the graph in place.
        try:
            with contextlib.nullcontext() if lookup is None else lookup.storing():
                compiled = trace(captured, example_inputs, settings, lookup)
        except Exception as error:
            # Dynamo's own exceptions tell it how to go on, and the user may make warnings errors.
            if not settings.fallback or isinstance(error, TorchDynamoException | Warning):
                raise
            fallback.warn("a whole graph", fallback.reason_from(error))
            in_pytorch: Callable[..., Any] = fx.GraphModule(captured, original)
            return in_pytorch
    return with_overlap_variants(compiled, captured, options or {})


def trace(
    captured: fx.GraphModule, inputs: Sequence[Any], options: Options, lookup: Lookup | None
) -> Callable[..., Any]:
    for module in captured.modules():
        if isinstance(module, fx.GraphModule):
            for repair in REPAIRS:
                repair(module.graph)
            module.recompile()

    # Whether PyTorch passes overlapping inputs as one base, and takes them as views of that.
    is_merged = False
    patches = contextlib.ExitStack()

    def forward(module: fx.GraphModule, _examples: Any, may_freeze: bool) -> Boxed:
        nonlocal is_merged
        written, static = written_and_static_inputs()
        metadata = TracingContext.get().fw_metadata
        is_merged = len(metadata.input_info) < len(inputs) and bool(pattern_of(inputs))
        if is_merged:
            # PyTorch would replay a result's views on the merged base, and not on its input.
            patches.enter_context(functorch_config.patch(view_replay_for_aliased_outputs=False))
        refuse_other_widths(module.graph, metadata, may_replay=not is_merged)
        if written:
            refuse_lost_memory(captured.graph)
            refuse_split_leaves(captured.graph, metadata.input_info)
            refuse_other_histories(captured.graph)
            return_written_inputs(module.graph, metadata)
        frozen = static if options.freeze and may_freeze else set()
        build = functools.partial(build_forward, options, written, frozen)
        return build(module) if lookup is None else lookup.compile(build, module, False)

    inference: Inference | None = None

    def infer(module: fx.GraphModule, examples: Any) -> Boxed:
        nonlocal inference
        run = forward(module, examples, may_freeze=True)
        inference = Inference(module.graph, TracingContext.get().fw_metadata, run)
        return run

    def backward(module: fx.GraphModule, _examples: Any) -> Boxed:
        build = functools.partial(build_backward, options)
        return build(module) if lookup is None else lookup.compile(build, module, True)

    backend = aot_autograd(
        fw_compiler=functools.partial(forward, may_freeze=False),
        inference_compiler=infer,
        bw_compiler=backward,
        partition_fn=split_joint_graph,
        decompositions=training_decompositions() if trains(inputs) else decompositions(),
        keep_inference_input_mutations=True,
    )
    with (
        keeping_error_checks(),
        keeping_margin_loss_whole(),
        keeping_tangents_dense(),
        keeping_written_layouts(),
        differentiating_scans(),
        patches,
    ):
        compiled = backend(captured, inputs)
    compiled = without_wrappers(compiled, inference, inputs)
    return refuse_other_overlap(compiled, inputs) if is_merged else compiled


def split_joint_graph(
    joint: fx.GraphModule, inputs: Any, **settings: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    forget_log_probabilities(joint.graph)
    forward, backward = partition(joint, inputs, **settings)
    save_channels_last(forward.graph, backward.graph, settings["num_fwd_outputs"])
    trust_embedded_indices(forward.graph, backward.graph)
    forward.recompile()
    backward.recompile()
    return forward, backward


def written_and_static_inputs() -> tuple[set[int], set[int]]:
    """Their positions in the forward graph that is being compiled."""
    metadata = TracingContext.get().fw_metadata
    first = len(metadata.tokens)  # Tokens that order effects come before the function's inputs.
    written = {first + at for at, info in enumerate(metadata.input_info) if info.mutates_data}
    # Versions of PyTorch disagree on whether these positions count the tokens.
    return written, set() if first else set(metadata.static_input_indices) - written


def build_forward(
    options: Options, written: set[int], frozen: set[int], module: fx.GraphModule
) -> Boxed:
    inputs = module.graph.find_nodes(op="placeholder")
    parameters = [inputs[at] for at in frozen]
    fold_error_checks(module.graph)
    run = build_program(module, options.fallback, parameters)
    tensors = [at for at, node in enumerate(inputs) if is_plain(node)]
    if written and len(tensors) > 1:
        run = refuse_overlap(run, tensors, written)
    return mark_boxed(run)


def build_backward(options: Options, module: fx.GraphModule) -> Boxed:
    fold_error_checks(module.graph)
    cut_backward(module.graph)
    return mark_boxed(build_program(module, options.fallback, parameters=[]))


def is_plain(node: fx.Node) -> bool:
    return is_tensor(node) and value_of(node).layout == torch.strided


def mark_boxed(run: Boxed) -> Boxed:
    marked = functools.partial(run)
    marked.__dict__["_boxed_call"] = True
    return marked
