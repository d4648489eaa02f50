"""Where a trace meets real values: arrays that the function makes, and state that it looks into."""

import contextlib
from collections.abc import Iterator
from typing import Any

from frit import _core, _tracing
from frit._errors import TraceError
from frit._state.effects import Write
from frit._state.guards import Place
from frit._state.kinds import ABSENT
from frit._state.libraries.error_modes import ErrorModes
from frit._state.tracer import Tracer
from frit._tensor import Tensor
from frit._tracing.mirrors import Mirrors


class _TensorAttributes:
    """What the function has assigned to a real tensor, such as its `grad`."""

    def __init__(self, real: Any, place: Place) -> None:
        self.real, self.place = real, place
        self.assigned: dict[str, Any] = {}

    def writes(self) -> Iterator[Write]:
        for name, value in self.assigned.items():
            yield Write(_set_attribute, self.place, (name, value), f"{self.place.name}.{name}")


def _set_attribute(tensor: Any, name: str, value: Any) -> None:
    if _core.is_marker(value):
        vars(tensor)[name] = value  # `compare` looks here, since PyTorch takes no marker as `grad`.
    else:
        setattr(tensor, name, value)


class Values:
    """Implements what stand-ins ask of one trace through `frit._tracing`."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.torch_modes = contextlib.ExitStack()
        self.traces_torch = False
        # By the identity of the real array, which is held: its last snapshot, and the traced copy.
        self._latest: dict[int, tuple[Any, Tensor, Tensor]] = {}
        self._constants: list[tuple[Tensor, str]] = []
        self._shared: list[tuple[Any, Tensor]] = []
        # The tensors whose values Python has read, each with the trace's node count at that time.
        self._read: list[tuple[Tensor, int, str]] = []
        self._read_state: list[tuple[Tensor, int, str]] = []
        self._fixed: set[int] = set()
        # By the identity of the tensor's stand-in.
        self._attributes: dict[int, _TensorAttributes] = {}
        self.error_modes = ErrorModes()
        self.mirrors = Mirrors()

    def constant(self, real: Any) -> Tensor:
        tensor, _ = _tracing.real_tensor(real)
        if tensor.device != "cpu":
            return tensor
        known = self._latest.get(id(real))
        if known is None or not _core.have_same_elements(known[1], tensor):
            snapshot = _core.snapshot(tensor)
            # A nested trace must not own the copy, which later code may use again.
            copy = _core.run_outside(snapshot.clone, True)
            known = self._latest[id(real)] = real, snapshot, copy
            self._constants.append((known[2], type(real).__name__))
        return known[2]

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        """Surrounds code that runs in a nested trace, which has mirrors and reads of its own."""
        mirrors, read = self.mirrors, self._read
        _core.run_outside(mirrors.load_all, False)
        self.mirrors, self._read = Mirrors(), []
        try:
            yield
            captures = _core.captures()
            # A write to a captured tensor may come before a read of the next iteration.
            self._refuse_stale_reads(self._read, any(is_written for _, is_written in captures))
            _core.run_outside(lambda: mirrors.refuse_stale_captures(captures), False)
        finally:
            self.mirrors, self._read = mirrors, read

    def note_shared(self, real: Any) -> None:
        if id(real) in self._latest:
            self._shared.append((real, self._latest[id(real)][1]))

    def assign_attribute(self, stand_in: Any, name: str, value: Any) -> None:
        if id(stand_in) not in self._attributes:
            origin = self.tracer.origin(stand_in)
            assert origin is not None
            self._attributes[id(stand_in)] = _TensorAttributes(origin.real, origin.place)
            self.tracer.holders.append(self._attributes[id(stand_in)])
        self._attributes[id(stand_in)].assigned[name] = value

    def attribute(self, stand_in: Any, name: str) -> Any:
        if (own := self._attributes.get(id(stand_in))) is not None and name in own.assigned:
            return own.assigned[name]
        tracer = self.tracer
        origin = tracer.origin(stand_in)
        assert origin is not None
        with _tracing.untraced():
            real = getattr(origin.real, name, ABSENT)
        place = tracer.guards.fetch(origin.place, "attribute", name, f"{origin.place.name}.{name}")
        if (value := tracer.follow(real, place)) is ABSENT:
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        return value

    def known_values(self, tensor: Tensor) -> Tensor:
        tracer = self.tracer
        self.mirrors.load(tensor)
        known = tracer.trace.known_values(tensor)
        if known is None or any(position in tracer.draws.drawn_tensors for position in known[1]):
            raise TraceError(
                f"cannot read the values of {tensor!r} while a function is traced: they are not "
                "known until the compiled code runs, and may differ on each call. Return the "
                "tensor and read it outside, or choose with frit.cond, frit.while_loop or `where`"
            )
        values, positions = known
        self._read.append((tensor, tracer.trace.node_count(), "a tensor"))
        for position in set(positions) - self._fixed:
            self._fixed.add(position)
            state = tracer.tensors[position]
            snapshot = _core.snapshot(_tracing.real_tensor(state.real)[0])
            tracer.guards.check(state.place, "elements", snapshot)
            self._read_state.append((_core.as_tensor(state.stand_in), 0, state.place.name))
        return values

    def refuse_lost_writes(self) -> None:
        is_written_since = self.tracer.trace.is_written_since
        for constant, kind in self._constants:
            if is_written_since(constant, 0):
                raise TraceError(
                    f"the function makes a {kind} and then writes traced values to it, so every "
                    "call would share its memory; make it with zeros_like(x) or frit.zeros"
                )
        for real, snapshot in self._shared:
            if not _core.have_same_elements(real, snapshot):
                raise TraceError(
                    "the function writes an array that it made after giving it to as_tensor, and "
                    "the tensor would not see that; write the tensor instead"
                )
        self._refuse_stale_reads(self._read + self._read_state)

    def _refuse_stale_reads(
        self, reads: list[tuple[Tensor, int, str]], all_are: bool = False
    ) -> None:
        for tensor, first_node, name in reads:
            if all_are or self.tracer.trace.is_written_since(tensor, first_node):
                raise TraceError(
                    f"the function reads the values of {name} in Python and also writes it, which "
                    "cannot be traced; keep the computation in array operations"
                )
