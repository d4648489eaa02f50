"""ONNX's ops in terms of frit's. An op that is not here runs as ONNX's own function for it."""

from frit._onnx.ops import (  # noqa: F401
    control,
    elementwise,
    fused,
    images,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    resize,
    shapes,
    signals,
    windows,
)
from frit._onnx.ops.table import LOWERINGS as LOWERINGS
