"""What a traced torch tensor and its views have in common."""

from collections.abc import Callable

from frit import Tensor


class Memory:
    def __init__(self) -> None:
        self.root = self
        self.writes = 0

    def refresh(self) -> None:
        """Precedes each use of a tensor in this memory."""

    def note_write(self) -> None:
        """Follows each write to a tensor in this memory."""
        self.writes += 1


class Mirror(Memory):
    """A copy that is kept equal to a part of a tensor, where PyTorch has a view and frit has none.

    `read` copies the part out of the tensor, and `store` puts it back. Compiling removes the copies
    that nothing needs.
    """

    def __init__(
        self,
        base: Tensor,
        memory: Memory,
        read: Callable[[Tensor], Tensor],
        store: Callable[[Tensor, Tensor], object],
    ) -> None:
        super().__init__()
        self.base, self.memory, self.read, self.store = base, memory, read, store
        self.root = memory.root
        self.copy = read(base)
        # The root's count of writes when the copy was last known to be right.
        self.writes = self.root.writes

    def refresh(self) -> None:
        if self.writes != self.root.writes:
            self.memory.refresh()
            self.copy.copy_(self.read(self.base))
            self.writes = self.root.writes

    def note_write(self) -> None:
        self.store(self.base, self.copy)
        self.memory.note_write()
        self.writes = self.root.writes
