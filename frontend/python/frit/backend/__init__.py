"""The `torch.compile` backend: `torch.compile(model, backend="frit")`."""

from frit.backend.capture import compile_graph
from frit.backend.comparison import compare

__all__ = ["compare", "compile_graph"]
