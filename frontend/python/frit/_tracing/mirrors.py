"""Views that NumPy and PyTorch have and frit's graphs lack.

These are `x[i]` with a traced `i`, `x.view(dtype)`, and PyTorch's lazy `conj` and negation. In a
trace, such a view is a copy, which a *mirror* keeps equal to its part of the base: the copy is read
again before an op uses it, and stored back after an op writes it. Compiling removes the copies that
nothing needs. If the function returns or assigns the view, each call rebuilds the real one.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from frit import _core, _dtypes, _tracing
from frit._calls.producers import is_stand_in
from frit._errors import TraceError

if TYPE_CHECKING:
    from frit._tensor import Tensor

Memory = tuple[int, int]
Flip = Literal["conj", "neg"]


@dataclass
class Step:
    """`view(tensor, *operands)` takes a view of a real tensor. `name` is that of the op."""

    name: str
    view: Callable[..., Tensor]
    operands: Sequence[Any] = ()


@dataclass
class _Mirror:
    base: Tensor
    copy: Tensor
    read: Callable[[Tensor], Tensor]
    # Takes the base and the copy.
    store: Callable[[Tensor, Tensor], object]
    step: Step
    # How many nodes the trace had when the copy last equalled its part of the base.
    equal_at: int = field(default_factory=_core.Trace.node_count)

    def is_stale(self) -> bool:
        if _core.Trace.is_in_input(self.base):
            # A later call may pass inputs that overlap.
            return _core.Trace.writes_an_input(self.equal_at)
        return _core.Trace.is_written_since(self.base, self.equal_at)


class Mirrors:
    """Those of one trace, by the memory of their copies."""

    def __init__(self) -> None:
        self.by_memory: dict[Memory | None, _Mirror] = {}

    def of(self, tensor: Tensor) -> _Mirror | None:
        return self.by_memory.get(_core.Trace.memory_of(tensor)) if self.by_memory else None

    def load(self, tensor: Tensor) -> None:
        if (mirror := self.of(tensor)) is None:
            return
        self.load(mirror.base)
        if mirror.is_stale():
            with self._hidden():
                mirror.copy.copy_(mirror.read(mirror.base))
        mirror.equal_at = _core.Trace.node_count()

    def store(self, tensor: Tensor) -> None:
        mirror = self.of(tensor)
        if mirror is None or not _core.Trace.is_written_since(tensor, mirror.equal_at):
            return
        with self._hidden():
            mirror.store(mirror.base, mirror.copy)
        self.store(mirror.base)
        mirror.equal_at = _core.Trace.node_count()

    def load_all(self) -> None:
        for mirror in list(self.by_memory.values()):
            self.load(mirror.copy)

    def refuse_stale_captures(self, captures: Sequence[tuple[Tensor, bool]]) -> None:
        """Nothing keeps a mirror equal to its base inside a nested trace that writes either."""

        def root(tensor: Tensor) -> Memory | None:
            while (mirror := self.of(tensor)) is not None:
                tensor = mirror.base
            return _core.Trace.memory_of(tensor)

        for written in (tensor for tensor, is_written in captures if is_written):
            for other, _ in captures if self.by_memory else ():
                is_apart = _core.Trace.memory_of(other) != _core.Trace.memory_of(written)
                if is_apart and root(other) == root(written):
                    raise TraceError(
                        "a loop or a branch writes a captured tensor, and also uses a view of its "
                        "memory that was taken outside; take the view inside, or clone it"
                    )

    @contextlib.contextmanager
    def _hidden(self) -> Iterator[None]:
        """A mirror's own ops must not load or store it."""
        by_memory, self.by_memory = self.by_memory, {}
        try:
            yield
        finally:
            self.by_memory = by_memory


def _active() -> Mirrors | None:
    """None unless the trace that is under way has a mirror."""
    values = _tracing.current()
    return values.mirrors if values is not None and values.mirrors.by_memory else None


def are_in_use() -> bool:
    """Whether ops must be surrounded by `load` and `store`."""
    values = _tracing.current()
    return values is not None and bool(values.mirrors.by_memory)


def traced_tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, _core.TensorBase):
        yield value  # type: ignore[misc]
    elif is_stand_in(value):
        if getattr(value, "_frit_number", None) is None:
            yield value._frit_tensor
    elif type(value) in (list, tuple):
        for item in value:
            yield from traced_tensors(item)


def load(operands: Any) -> None:
    """Precedes each use of a tensor, or of a list of them."""
    if (mirrors := _active()) is not None:
        for tensor in traced_tensors(operands):
            mirrors.load(tensor)


def may_be_viewed(op: str, operands: Sequence[Any]) -> bool:
    """Whether the op gives a view of a mirror's copy at some sizes, and copies it at others.

    The passes would settle that later, but a mirror must know now what it has to store.
    """
    mirrors = _active() if op in ("reshape", "flatten", "contiguous") else None
    return mirrors is not None and any(map(mirrors.of, traced_tensors(operands[0])))


def store(target: Any) -> None:
    """Follows each op that may write a tensor, or a list of them."""
    if (mirrors := _active()) is not None:
        for tensor in traced_tensors(target):
            mirrors.store(tensor)


# Making mirrors.


def _laid_out(values: Tensor, strides: Sequence[Any]) -> Tensor:
    """A copy with the order, signs and gaps of these strides, so that it reshapes as they would."""
    # From the innermost axis outwards. None is an axis of size 2 that makes a gap.
    order: list[int | None] = []
    packed = 1
    for axis in sorted(reversed(range(values.ndim)), key=lambda axis: abs(strides[axis])):
        size, stride = values.shape[axis], abs(strides[axis])
        if stride == packed:
            packed = stride * size
        elif size != 1:
            order.append(None)
            packed = stride * size
        order.append(axis)
    order.reverse()
    copy = values.new_empty([2 if axis is None else values.shape[axis] for axis in order])
    copy = copy[tuple(0 if axis is None else slice(None) for axis in order)]
    axes = [axis for axis in order if axis is not None]
    copy = copy.permute([axes.index(axis) for axis in range(values.ndim)])
    for axis in axes:
        if strides[axis] < 0:
            copy = _core.call("reverse", [copy, axis])[0]
    return copy.copy_(values)


def _mirrored(
    base: Tensor,
    strides: Sequence[Any],
    step: Step,
    read: Callable[[Tensor], Tensor],
    store: Callable[[Tensor, Tensor], object],
) -> Tensor:
    if (values := _tracing.current()) is None:
        return read(base)
    copy = _laid_out(read(base), strides)
    values.mirrors.by_memory[_core.Trace.memory_of(copy)] = _Mirror(base, copy, read, store, step)
    return copy


def _select(tensor: Tensor, axes: Sequence[int], indices: Sequence[Tensor]) -> Tensor:
    for axis, index in reversed(list(zip(axes, indices, strict=True))):
        tensor = tensor.select(axis, int(index))
    return tensor


def select(base: Tensor, positions: Mapping[int, Tensor]) -> Tensor:
    """The view by an integer tensor of rank 0 on each of some axes, which are in rising order."""
    axes = list(positions)
    if not _core.is_in_body():
        return _select(base, axes, list(positions.values()))
    # The view stays where it is if an index is written later.
    indices = [index.to(_dtypes.int64, copy=True) for index in positions.values()]
    if not _core.sees_stand_ins():
        return base.index(indices, axes)
    return _mirrored(
        base,
        [stride for axis, stride in enumerate(base.stride()) if axis not in positions],
        Step("select", _select, (axes, indices)),
        read=lambda base: base.index(indices, axes),
        store=lambda base, copy: base.index_put_(indices, copy, dims=axes),
    )


def bitcast(tensor: Tensor, dtype: _dtypes.dtype) -> Tensor:
    """A copy of the bits as another dtype of the same width."""
    load(tensor)
    result: Tensor = _core.call("bitcast", [tensor, dtype.value])[0]
    return result


def reinterpret(base: Tensor, dtype: _dtypes.dtype) -> Tensor:
    """A view of the bits as another dtype of the same width."""
    return _mirrored(
        base,
        base.stride(),
        Step("reinterpret", _core.reinterpret, (dtype.value,)),
        read=lambda base: bitcast(base, dtype),
        store=lambda base, copy: base.copy_(bitcast(copy, base.dtype)),
    )


def flip(base: Tensor, op: Flip) -> Tensor:
    """The view whose elements are conjugated or negated."""
    return _mirrored(
        base,
        base.stride(),
        Step(op, lambda tensor: tensor),
        read=lambda base: getattr(base, op)(),
        store=lambda base, copy: base.copy_(getattr(copy, op)()),
    )


# Rebuilding views.


def _view(name: str, result: int, tensor: Tensor, *arguments: Any) -> Tensor:
    view: Tensor = _core.call(name, [tensor, *arguments])[result]
    return view


def path_to(tensor: Tensor) -> tuple[Tensor, list[Step]]:
    """A tensor that no mirror stands for, and the views that lead from it to this one."""
    mirrors = _active()
    steps: list[Step] = []
    while mirrors is not None and (mirror := mirrors.of(tensor)) is not None:
        views = _core.Trace.views_leading_to(tensor)
        del views[: len(_core.Trace.views_leading_to(mirror.copy))]
        own = [Step(name, functools.partial(_view, name, at), args) for name, args, at in views]
        tensor, steps = mirror.base, [mirror.step, *own, *steps]
    return tensor, steps


def flips_of(tensor: Tensor) -> set[str]:
    return flips_after(path_to(tensor)[1])


def flips_after(steps: Sequence[Step]) -> set[str]:
    """Which of the lazy "conj" and "neg" flags PyTorch's view would have."""
    flips: set[str] = set()
    for step in steps:
        if step.name in ("conj", "neg"):
            flips ^= {step.name}
        elif step.name in ("real", "imag") and "conj" in flips:
            flips ^= {"conj", "neg"} if step.name == "imag" else {"conj"}
        elif step.name in ("view_as_real", "view_as_complex", "reinterpret") and flips:
            raise TraceError(
                "PyTorch cannot view a lazily conjugated or negated tensor as another dtype; call "
                "resolve_conj() or resolve_neg() first"
            )
    return flips


@dataclass
class Rebuilder:
    """Takes a real view of a real base. It holds nothing of the trace."""

    views: list[Callable[..., Tensor]]
    flips: set[str]

    def __call__(self, copy: Any, base: Tensor, operands: Sequence[Sequence[Any]]) -> Any:
        """The result is of the same library as `copy`."""
        for view, arguments in zip(self.views, operands, strict=True):
            base = view(base, *arguments)
        if isinstance(copy, _core.TensorBase | np.ndarray):
            if self.flips:  # Only PyTorch has such views.
                return copy
            return base.numpy() if isinstance(copy, np.ndarray) else base
        tensor = base.torch().conj() if "conj" in self.flips else base.torch()
        return tensor._neg_view() if "neg" in self.flips else tensor
