"""The key of a graph from Dynamo: all that AOTAutograd's result for it depends on.

Guards on symbolic sizes are not part of it, so that one entry serves all the sizes that it can.
"""

import functools
import hashlib
import json
import pickle
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.autograd_cache import (
    check_node_safe,
    should_use_local_autograd_cache,
)
from torch._guards import TracingContext
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from frit.backend.aten.support import example

# The ops in these namespaces, and the functions in these modules, come with PyTorch or Python.
BUILT_IN = {"aten", "prims", "quantized", "torch", "_operator", "builtins", "math"}

OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type)

# These entries in the `meta` of a node or a module steer AOTAutograd, and may hold any object.
HIDDEN_SETTINGS = ("custom", "is_wrapped", "_checkpoint_context_fn", "nested_region_config")


class UncacheableError(Exception):
    """The result may depend on something that no key or entry can hold."""


def require(holds: Any, reason: str) -> None:
    if not holds:
        raise UncacheableError(reason)


def key_of(captured: fx.GraphModule, inputs: Sequence[Any], options: Any) -> str:
    """It is a hash, so it shows nothing of the user's names. Raises if there can be no key."""
    require(should_use_local_autograd_cache(), "PyTorch's caches are off")
    require(not TracingContext.get().fakify_first_call, "DDP has cut the graph into parts")
    # A rank that misses would wait for the others to agree on its partition.
    require(not getattr(torch._functorch.config, "_sync_decision_cross_ranks", 0), "ranks agree")
    parts = [own_sources(), options, settings(), *graph_parts(captured)]
    parts += input_parts(captured.graph.find_nodes(op="placeholder"), inputs)
    return f"aot_autograd {hashlib.sha256(repr(parts).encode()).hexdigest()}"


@functools.cache
def own_sources() -> str:
    """The disk cache itself tells builds of the library apart, but not the backend's Python."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    require(sources, "the backend was installed without its sources")
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def settings() -> list[Any]:
    configs = (torch._functorch.config, torch._dynamo.config, torch.fx.experimental._config)
    attention = ("flash", "mem_efficient", "math", "cudnn")
    return [
        (sys.version, torch.__version__, torch.version.git_version, torch.__file__),
        [json.dumps(each.save_config_portable(), default=plain_form) for each in configs],
        torch.compiler.config.cache_key_tag,
        (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_anomaly_enabled()),
        (torch.get_default_dtype(), torch.get_default_device()),
        [(torch.is_autocast_enabled(at), torch.get_autocast_dtype(at)) for at in ("cpu", "cuda")],
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.utils.deterministic.fill_uninitialized_memory,
        # These choose the ops that composite ones become.
        [getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in attention],
        torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed(),
        torch._C._get_sdp_priority_order(),
        (torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()),
        (torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled),
        (torch.backends.opt_einsum.enabled, torch.backends.opt_einsum.strategy),
    ]


def plain_form(setting: Any) -> Any:
    """The order of a set differs between processes."""
    return sorted(map(repr, setting)) if isinstance(setting, set | frozenset) else repr(setting)


@functools.cache
def version_of(package: str) -> str:
    """PyTorch runs code of this package as it traces, so that code must not change unnoticed."""
    if package in BUILT_IN:
        return package
    module = sys.modules.get(package)
    is_installed = "site-packages" in Path(getattr(module, "__file__", None) or "").parts
    version = getattr(module, "__version__", None)
    require(is_installed and version, f"{package} is no installed package with a version")
    return f"{package} {version}"


def name_of(target: Any) -> Any:
    if isinstance(target, OPERATORS):
        return str(target), version_of(str(target).partition(".")[0])
    if isinstance(target, torch._ops.HigherOrderOperator):
        return target.name()
    require(isinstance(target, FUNCTIONS), "an object is called")
    module = target.__module__ or ""
    return module, target.__qualname__, version_of(module.partition(".")[0])


def graph_parts(captured: fx.GraphModule) -> Iterator[Any]:
    for name, module in captured.named_modules():
        require(isinstance(module, fx.GraphModule), "the graph calls a module")
        require(not any(map(module.meta.get, HIDDEN_SETTINGS)), "a graph has settings of its own")
        yield name
        for node in module.graph.nodes:
            check_node_safe(node)
            require(not any(map(node.meta.get, HIDDEN_SETTINGS)), "a node has settings of its own")
            if node.op == "get_attr":
                named = fx.graph_module._get_attr(module, node.target)
                require(isinstance(named, fx.GraphModule), "the graph holds a tensor")
            target = name_of(node.target) if node.op == "call_function" else node.target
            yield node.name, node.op, target, node.args, node.kwargs


def input_parts(placeholders: Sequence[fx.Node], inputs: Sequence[Any]) -> Iterator[Any]:
    storages: set[int] = set()
    for node, given in zip(placeholders, inputs, strict=True):
        if isinstance(given, torch.SymInt):
            require(given.node.has_hint(), "a size depends on data")
            yield given.node._expr, given.node.expr
        else:
            require(isinstance(given, torch.Tensor), "an input is neither a tensor nor a size")
            yield node.meta.get("tensor_dict")
            yield from tensor_parts(given, node.meta["example_value"], storages)


def tensor_parts(given: torch.Tensor, fake: torch.Tensor, storages: set[int]) -> Iterator[Any]:
    require(given.layout == torch.strided and not given.is_nested, "a tensor is not strided")
    # The fake tensor has the symbols, but it is as Dynamo's trace has left it.
    layout = [*fake.shape, *fake.stride(), fake.storage_offset()]
    is_unchanged = [*given.shape, *given.stride(), given.storage_offset()] == [
        *map(example, layout)
    ]
    require(is_unchanged, "the graph changes the layout of an input")
    yield name_of(type(given)), given.dtype, given.device, layout
    yield (
        given.requires_grad,
        given._is_view(),
        given.is_leaf and getattr(given, "grad_dtype", True),
    )
    yield given.is_cuda and torch.cuda.get_device_capability(given.device)
    yield given.is_conj(), given.is_neg(), given.is_inference()
    if is_traceable_wrapper_subclass(given):
        require(not type(given).__module__.startswith("torch.distributed"), "ranks differ")
        names, context = given.__tensor_flatten__()
        yield names, pickle.dumps(context)
        for name in names:
            yield from tensor_parts(getattr(given, name), getattr(fake, name), storages)
    elif given.numel() > 0:
        # For inputs that share memory, AOTAutograd adds guards that an entry would not bring back.
        storage = given.untyped_storage()._cdata
        require(storage not in storages, "two inputs share memory")
        storages.add(storage)
