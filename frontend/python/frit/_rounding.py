"""A cast that NumPy and ONNX round otherwise than frit's own `to` does."""

from frit import _dtypes, _ops
from frit._tensor import Tensor

# An integer of 64 bits has these beyond the 53 of a float64.
_LOW_BITS = 2**11 - 1


def nearest_bfloat16(integers: Tensor) -> Tensor:
    """Rounds once, where `to` goes through float32 as PyTorch does."""
    wide = integers.to(_dtypes.float64)
    if integers.dtype.itemsize == 8:
        # Rounding to odd keeps a value on its own side of a tie.
        low = integers & _LOW_BITS
        odd = (integers - low) | ((low + _LOW_BITS) & (_LOW_BITS + 1))
        wide = _ops.where(wide.abs() < 2.0**53, wide, odd.to(_dtypes.float64))
    return wide.to(_dtypes.bfloat16)
