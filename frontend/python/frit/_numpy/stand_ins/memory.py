"""What a traced array knows of its memory, so that a write reaches what it reaches in NumPy.

`reshape` gives a view or a copy, as the strides allow. NumPy and frit agree on the strides of what
they compute from arrays in row-major order, but not always otherwise. A write is refused if the
choice could be seen.
"""

import weakref
from dataclasses import dataclass, field
from typing import TypeAlias

from frit._numpy.stand_ins.dtypes import Untraceable
from frit._tensor import Tensor

# A claim about strides. None does not hold, a tensor holds if it is contiguous, and a tuple holds
# if all its items do. Claims are checked only when needed, as that ties the code to the layouts.
Claim: TypeAlias = "Tensor | tuple[Claim, ...] | None"

CERTAIN: Claim = ()


def all_of(*claims: Claim) -> Claim:
    if any(claim is None for claim in claims):
        return None
    doubtful = tuple(claim for claim in claims if claim is not CERTAIN)
    return doubtful[0] if len(doubtful) == 1 else doubtful or CERTAIN


def holds(claim: Claim) -> bool:
    pending, seen = [claim], set()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, tuple):
            pending.extend(each)
        elif each is None or not each.is_contiguous():
            return False
    return True


@dataclass
class _Relatives:
    """Memories that may be one in NumPy. If the claim holds, frit has chosen as NumPy would."""

    members: "weakref.WeakSet[Memory]" = field(default_factory=weakref.WeakSet)
    claim: Claim = CERTAIN


@dataclass(eq=False)
class Memory:
    """Identifies the memory that an array and its views share. It dies with the last of them."""

    # The claim that the tensors in this memory have the strides of NumPy's arrays.
    layout: Claim = CERTAIN
    relatives: _Relatives | None = None

    def relative(self, claim: Claim) -> "Memory":
        """The memory of an array that is a view of this one, or a copy, as NumPy may choose."""
        if self.relatives is None:
            self.relatives = _Relatives()
        other = Memory(claim, relatives=self.relatives)
        self.relatives.members.update((self, other))
        self.relatives.claim = all_of(self.relatives.claim, claim)
        return other

    def may_overlap(self, other: "Memory") -> bool:
        return self is other or (self.relatives is not None and self.relatives is other.relatives)

    def check_write(self) -> None:
        if self.relatives is None or len(self.relatives.members) < 2:
            return
        if not holds(self.relatives.claim):
            raise Untraceable(
                "frit cannot tell whether NumPy would make another array, such as a reshape of "
                "this one, share its memory; call copy() on one of them"
            )
        self.relatives.claim = CERTAIN
