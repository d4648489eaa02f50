"""Loads and stores the entries that PyTorch's AOTAutograd cache makes.

PyTorch's own files have no checksum and no limit on their size, and they quote the user's source.
So its entries go to frit's disk cache instead, under frit's key.
"""

import contextlib
import copy
import dataclasses
import functools
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._functorch._aot_autograd import autograd_cache
from torch._functorch._aot_autograd.aot_autograd_result import deserialize_bundled_cache_entry
from torch._guards import TracingContext
from torch._inductor.output_code import OutputCode

from frit import _core
from frit.backend.cache import graphs
from frit.backend.cache.key import key_of, require
from frit.backend.regions.direct import Inference, without_wrappers
from frit.backend.regions.overlap import Boxed

log = logging.getLogger(__name__)

# Turns an ATen graph into its function. It must pickle, as a partial of a global function does.
Build = Callable[[fx.GraphModule], Boxed]

# The entries under one key differ in their guards on sizes.
MOST_ENTRIES = 4

SETTINGS = {
    "force_autograd_cache": True,
    "bundled_autograd_cache": True,
    "enable_remote_autograd_cache": False,
    # An entry needs the backward graph now. `Graph` still translates it only when it is called.
    "force_non_lazy_backward_lowering": True,
}


@contextlib.contextmanager
def or_uncached() -> Iterator[None]:
    """The cache is disposable, so whatever goes wrong with it only costs a compile."""
    try:
        yield
    except Exception as error:
        log.info("not cached: %r", error)


class Graph(OutputCode):  # type: ignore[misc]
    """A forward or a backward graph, as an entry holds it."""

    def __init__(self, build: Build, module: fx.GraphModule, saved: bytes | None) -> None:
        self.build, self.module, self.saved = build, module, saved
        self._boxed_call = True  # Wrappers copy only the attributes of the instance.

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("build", "saved", "_boxed_call")}

    def __deepcopy__(self, _memo: Any) -> "Graph":
        return self

    def __call__(self, inputs: list[Any]) -> Any:
        return self.function(inputs)

    @functools.cached_property
    def function(self) -> Boxed:
        return self.build(self.module)

    def prepare_for_serialization(self) -> None:
        """`__getstate__` has done that."""

    def post_compile(self, *_: Any) -> None:
        """`Lookup.load` has done that."""


class Lookup:
    """The cache's part in compiling one of Dynamo's graphs."""

    def __init__(self, key: str, captured: fx.GraphModule, inputs: Sequence[Any]) -> None:
        self.key, self.inputs = key, inputs
        self.shapes = TracingContext.get().fake_mode.shape_env
        self.sizes = [given for given in inputs if isinstance(given, torch.SymInt)]
        self.symbols = {size.node._expr for size in self.sizes}
        self.earlier_guards = len(self.shapes.guards)
        traces = graphs.stack_traces_of(captured)
        self.saver = graphs.Saver(traces, self.symbols)
        self.loader = graphs.Loader(traces, self.sizes)
        # Pairs of guards and an entry's bytes, newest first.
        self.entries: list[tuple[str | None, bytes]] = []

    def load(self) -> Callable[..., Any] | None:
        """The function of an entry whose guards hold. They then become guards of this compile."""
        compiled: Callable[..., Any] | None = None
        with or_uncached():
            stored = _core.load_cached(self.key)
            self.entries = [] if stored is None else graphs.from_bytes(stored)
            examples = [size.node.hint for size in self.sizes]
            for guards, data in self.entries:
                if self.hold(guards, examples) and self.hold(guards, self.sizes):
                    entry = graphs.from_bytes(zlib.decompress(data))
                    for part in filter(None, (entry.compiled_fw, entry.compiled_bw)):
                        part.result.module = self.loader.load(graphs.from_bytes(part.result.saved))
                    forward = entry.compiled_fw.result
                    compiled = deserialize_bundled_cache_entry(entry)
                    break
        if compiled is None:
            return None
        run = forward.function  # Its errors and warnings belong to this compile.
        inference = Inference(forward.module.graph, entry.runtime_metadata, run)
        return without_wrappers(compiled, None if entry.compiled_bw else inference, self.inputs)

    def hold(self, guards: str | None, sizes: Sequence[Any]) -> bool:
        return not guards or bool(self.shapes.evaluate_guards_expression(guards, sizes))

    @contextlib.contextmanager
    def storing(self) -> Iterator[None]:
        """Has AOTAutograd make an entry, and takes that in place of PyTorch's cache."""
        with (
            torch._functorch.config.patch(SETTINGS),
            # No file of PyTorch's has this name.
            mock.patch.object(autograd_cache, "autograd_cache_key", lambda *_, **__: ("frit", [])),
            mock.patch.object(autograd_cache.AOTAutogradCache, "save", self.store),
        ):
            yield

    def compile(self, build: Build, module: fx.GraphModule, is_backward: bool) -> Graph:
        """Builds from the graph as it will be loaded, so that a first run tests what is saved."""
        saved = None
        with or_uncached():
            data = graphs.to_bytes(self.saver.save(module))
            module, saved = self.loader.load(graphs.from_bytes(data)), data
        graph = Graph(build, module, saved)
        if not is_backward:
            # Lazy compiles do this when they must. frit never overwrites what was saved.
            TracingContext.get().fw_metadata.bw_donated_idxs = []
            _ = graph.function
        return graph

    def store(self, _key: str, entry: Any, **_: Any) -> None:
        with or_uncached():
            parts = filter(None, (entry.compiled_fw, entry.compiled_bw))
            require(all(part.result.saved for part in parts), "a graph could not be saved")
            # Only Inductor's graphs take no tokens, so PyTorch would not pass them on a hit.
            require(not entry.runtime_metadata.tokens, "an op has effects")
            for guard in self.shapes.guards[self.earlier_guards :]:
                require(guard.expr.free_symbols <= self.symbols, "a guard is not on the sizes")
            data = graphs.to_bytes(without_text(entry))
            require(b'File "' not in data, "it quotes a stack trace")
            entries = [(entry.guards_expr, zlib.compress(data, 1)), *self.entries]
            _core.store_cached(self.key, graphs.to_bytes(entries[:MOST_ENTRIES]))


def without_text(entry: Any) -> Any:
    """Takes out the graphs, names and lines that serve only PyTorch's logs and messages."""
    texts = [field.name for field in dataclasses.fields(entry) if field.name.endswith("_str")]
    config, metadata = copy.copy(entry.sanitized_aot_config), copy.copy(entry.runtime_metadata)
    config.aot_autograd_arg_pos_to_source = metadata.tangent_source_stack_traces = None
    return dataclasses.replace(
        entry, sanitized_aot_config=config, runtime_metadata=metadata, **dict.fromkeys(texts)
    )


def look_up(captured: fx.GraphModule, inputs: Sequence[Any], options: Any) -> Lookup | None:
    """None if the cache is off, or cannot serve this graph."""
    if _core.has_disk_cache():
        with or_uncached():
            require(all(hasattr(torch._functorch.config, name) for name in SETTINGS), "old PyTorch")
            return Lookup(key_of(captured, inputs, options), captured, inputs)
    return None
