"""Records the guards of a trace. `state/guards.cpp` checks them, and lists their kinds."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True)
class Place:
    """Where a call finds a value: in a register, which a step or the call's roots fill."""

    register: int
    # As the user would write it, such as "self.layers[0].weight".
    name: str
    # What a message calls a variable, such as "the global 'RATE'".
    kind: str = ""

    @property
    def title(self) -> str:
        return f"the {self.kind} '{self.name}'" if self.kind else self.name


@dataclass(slots=True)
class Step:
    fetch: str
    source: int
    key: Any
    # Why the variant does not serve a call, if this step fails.
    reason: str = ""
    position: int = -1
    check: str = "none"
    expected: Any = None
    is_kept: bool = False


@dataclass(slots=True)
class Draw:
    """Every call runs `make` on a register, and passes the result as a tensor or a scalar."""

    source: int
    make: Callable[[Any], Any]
    tensor: int | None = None
    scalar: int | None = None


@dataclass
class Guards:
    ALIASING: ClassVar[str] = "which objects are the same changed"

    # The roots take the first registers.
    register_count: int
    steps: list[Step] = field(default_factory=list)
    distinct: list[int] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)
    # The objects among the arguments that are plain values, by their positions.
    constants: dict[int, Any] = field(default_factory=dict)

    def fetch(self, parent: Place, fetch: str, key: Any, name: str, position: int = -1) -> Place:
        self.steps.append(Step(fetch, parent.register, key, f"{name} changed", position))
        self.register_count += 1
        return Place(self.register_count - 1, name)

    def constant(self, value: Any, name: str) -> Place:
        """The place of a value that is the same object in every call, such as a module."""
        return self.fetch(Place(0, ""), "constant", value, name)

    def result_of(self, function: Callable[[], Any], name: str) -> Place:
        """The place of what a function gives, which every call asks anew."""
        return self.fetch(self.constant(function, name), "call", operator.call, name)

    def check(self, place: Place, check: str, expected: Any = None) -> None:
        is_last = bool(self.steps) and place.register == self.register_count - 1
        if not is_last or self.steps[-1].check != "none":
            self.fetch(place, "itself", None, place.name)
        step = self.steps[-1]
        step.check, step.expected, step.reason = check, expected, f"{place.title} changed"
        if check == "equal" and place.kind == "argument":
            step.reason = f"an argument changed from {expected!r:.300}, that for '{place.name}'"

    def finish(self, distinct: Iterable[Place], kept: Iterable[Place]) -> list[int]:
        """Drops the steps that nothing needs, and gives the final registers of `kept`."""
        roots = self.register_count - len(self.steps)
        self.distinct = [place.register for place in distinct]
        kept_registers = [place.register for place in kept]
        read = {*self.distinct, *kept_registers, *(draw.source for draw in self.draws)}
        needed = []
        for register, step in reversed(list(enumerate(self.steps, roots))):
            if step.check != "none" or register in read:
                needed.append((register, step))
                read.add(step.source)
                if step.check == "tensor":
                    read.add(register)  # The register keeps its memory alive during the call.
                if step.check == "same":
                    read.add(step.expected)

        renamed = {root: root for root in range(roots)}
        self.steps = []
        for register, step in reversed(needed):
            step.source = renamed[step.source]
            if step.check == "same":
                step.expected = renamed[step.expected]
            if register in read:
                step.is_kept, renamed[register] = True, len(renamed)
            self.steps.append(step)
        self.register_count = len(renamed)
        self.distinct = [renamed[register] for register in self.distinct]
        for draw in self.draws:
            draw.source = renamed[draw.source]
        return [renamed[register] for register in kept_registers]
