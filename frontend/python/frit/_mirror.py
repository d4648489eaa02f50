"""A copy that stands for a view which NumPy or PyTorch has, and frit has not."""

from collections.abc import Callable

from frit import _core, _tracing
from frit._errors import TraceError
from frit._tensor import Tensor


class Mirror:
    """Keeps a copy equal to a part of a tensor. Compiling removes the copies that nothing needs.

    `base` gives the tensor, `read` copies the part out of it, and `store` puts the copy back.
    """

    def __init__(
        self,
        base: Callable[[], Tensor],
        read: Callable[[Tensor], Tensor],
        store: Callable[[Tensor], object],
    ) -> None:
        self._base, self._read, self._store = base, read, store
        self.copy = read(tensor := base())
        # Whether the real view would share the caller's memory.
        self.is_of_input = _core.sees_stand_ins() and _core.Trace.is_in_input(tensor)
        self._note_equal()
        if (values := _tracing.current()) is not None:
            values.final_checks.append(self._refuse_unseen_write)

    def load(self) -> None:
        """Precedes each use of the copy."""
        base = self._base()
        self._refuse_unseen_write()
        if self._equal_at is None or _core.Trace.is_written_since(base, self._equal_at):
            self.copy.copy_(self._read(base))
        self._note_equal()

    def store(self) -> None:
        """Follows each write to the copy."""
        self._store(self.copy)
        self._note_equal()

    def _note_equal(self) -> None:
        self._equal_at = _core.Trace.node_count() if _core.sees_stand_ins() else None

    def _refuse_unseen_write(self) -> None:
        if self._equal_at is not None and _core.Trace.is_written_since(self.copy, self._equal_at):
            raise TraceError(
                "the function converts a view such as x[i] or x.view(dtype) to another library's "
                "tensor and writes that, which cannot be traced; write the view itself"
            )
