"""Calls a region's compiled code, or PyTorch where the region turns out not to compile."""

import contextvars
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import fx

from frit import _core
from frit.backend.aten import fallback
from frit.backend.regions.freezing import with_lasting_parameters
from frit.backend.regions.region import Region

# Dynamo's guards leave frit few reasons for another variant, so this is only a backstop.
MOST_VARIANTS = 256

# After it has failed to compile for this many sets of shapes, a region is not tried again.
MOST_FAILURES = 16

# While `compare` looks for a cause, this is given each launcher and its inputs to run.
INTERCEPTOR: contextvars.ContextVar[Callable[..., Any] | None] = contextvars.ContextVar(
    "interceptor", default=None
)


class Launcher:
    def __init__(self, region: Region, frozen: Sequence[int], may_fall_back: bool) -> None:
        self.region, self.may_fall_back = region, may_fall_back
        self.function = _core.Function(
            region.interpret,
            dynamic_axes=region.dynamic_axes(),
            dynamic_scalars=list(range(len(region.inputs) - len(region.tensors))),
            parameters=frozen,
            max_variants=MOST_VARIANTS,
            raise_at_max_variants=may_fall_back,
        )
        self.call_flat = self.function.call_flat
        # Why it did not compile, by the shapes of the inputs.
        self.failures: dict[tuple[Any, ...], str] = {}

    def run(self, inputs: Sequence[Any]) -> Any:
        if self.failures and (reason := self.known_failure(inputs)):
            return self.region.run_in_pytorch(inputs, fallback.timing(reason))
        try:
            return self.call_flat(inputs, torch.get_num_threads())
        except Exception as error:
            # An error from code that did compile is the data's, and inputs may have been written.
            if not self.may_fall_back or self.compiles(inputs):
                raise
            reason = fallback.reason_from(error)
        results = self.region.run_in_pytorch(inputs, fallback.timing(reason))
        self.failures[self.shapes_of(inputs)] = reason
        fallback.warn(f"a region of {len(self.region.nodes)} ops", reason)
        return results

    def compiles(self, inputs: Sequence[Any]) -> bool:
        try:
            self.function.prepare(*inputs)
        except Exception:
            return False
        return True

    def known_failure(self, inputs: Sequence[Any]) -> str | None:
        if len(self.failures) >= MOST_FAILURES:
            return next(reversed(self.failures.values()))
        return self.failures.get(self.shapes_of(inputs))

    def shapes_of(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(tuple(tensor.shape) for tensor in inputs[: len(self.region.tensors)])


def compiled(
    region: Region, parameters: Collection[fx.Node], may_fall_back: bool
) -> Callable[..., Any]:
    frozen = [at for at, node in enumerate(region.tensors) if node in parameters]
    launcher = Launcher(region, frozen, may_fall_back)

    def compiled_region(*inputs: Any) -> Any:
        intercept = INTERCEPTOR.get()
        return launcher.run(inputs) if intercept is None else intercept(launcher, inputs)

    return with_lasting_parameters(compiled_region, frozen) if frozen else compiled_region
