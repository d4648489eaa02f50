"""`np.fft`. Unlike PyTorch, NumPy transforms integers in double precision."""

from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.dispatch import implements
from frit._numpy.stand_ins.dtypes import FLOAT32, FLOAT64, Untraceable, cast, dtype_of, kind_of
from frit._numpy.stand_ins.values import integer, integers, new_array, stored, tensor_of
from frit._tensor import Tensor


def _inexact(a: Any) -> Tensor:
    tensor = tensor_of(a)
    if dtype_of(tensor).itemsize == 2 and kind_of(tensor) == "f":
        raise Untraceable(f"cast half precision to {FLOAT32} first")
    return tensor if kind_of(tensor) in "fc" else cast(tensor, FLOAT64)


def _along_one_axis(op: Any) -> Any:
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        result = op(_inexact(a), None if n is None else integer(n), axis, norm)
        return stored(out, new_array(result.contiguous(), a))

    return transform


def _along_axes(op: Any, usual: Any) -> Any:
    def transform(a: Any, s: Any = None, axes: Any = usual, norm: Any = None) -> Any:
        if axes is not None and not axes:
            raise Untraceable("there must be an axis to transform")
        result = op(_inexact(a), None if s is None else integers(s), axes, norm)
        return new_array(result.contiguous(), a)

    return transform


def _shift(op: Any) -> Any:
    return lambda x, axes=None: new_array(op(tensor_of(x), axes), x)


def _frequencies(op: Any) -> Any:
    def frequencies(n: Any, d: Any = 1.0) -> Any:
        if (n := integer(n)) == 0:
            raise Untraceable("n must not be 0")
        cycles: Any = new_array((op(n, dtype=FLOAT64) * n).round())
        return cycles * (1.0 / (n * d))

    return frequencies


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(np.fft, _name))(_along_one_axis(_ops.FUNCTIONS[f"fft_{_name}"]))
for _name in ("fft", "ifft", "rfft", "irfft"):
    _op = _ops.FUNCTIONS[f"fft_{_name}n"]
    implements(getattr(np.fft, f"{_name}2"))(_along_axes(_op, (-2, -1)))
    implements(getattr(np.fft, f"{_name}n"))(_along_axes(_op, None))
implements(np.fft.fftshift)(_shift(_ops.fft_fftshift))
implements(np.fft.ifftshift)(_shift(_ops.fft_ifftshift))
implements(np.fft.fftfreq)(_frequencies(_ops.fft_fftfreq))
implements(np.fft.rfftfreq)(_frequencies(_ops.fft_rfftfreq))
