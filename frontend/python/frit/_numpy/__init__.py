"""What a traced function sees for a NumPy array or scalar: a stand-in that follows NumPy's rules.

| Module | Holds |
|---|---|
| `stand_ins/` | the stand-ins themselves |
| `dispatch` | the table of adapters, and what happens to a call that has none |
| `replacements` | what traced code gets for NumPy's names |
| `loops/` | what each ufunc computes |
| `functions/` | the adapters |
| `protocols/` | operators, methods, attributes and the array API's namespace |
"""

import importlib.util
from typing import Any

import numpy as np

from frit._dtypes import bfloat16
from frit._numpy.functions import composites as composites
from frit._numpy.functions import fft as fft
from frit._numpy.functions import histograms as histograms
from frit._numpy.functions import linalg as linalg
from frit._numpy.functions import sets as sets
from frit._numpy.functions import signals as signals
from frit._numpy.functions import statistics as statistics
from frit._numpy.functions.borrowed import INDEXERS as INDEXERS
from frit._numpy.functions.creation import constructor as constructor
from frit._numpy.functions.ufuncs import apply_ufunc as apply_ufunc
from frit._numpy.protocols import methods as methods
from frit._numpy.protocols import operators as operators
from frit._numpy.replacements import replacement as replacement
from frit._numpy.replacements import seeded as seeded
from frit._numpy.stand_ins import python_numbers as python_numbers
from frit._numpy.stand_ins.dtypes import require as require
from frit._numpy.stand_ins.values import TracedArray, TracedScalar, adopted
from frit._numpy.stand_ins.values import array_of as array_of
from frit._numpy.stand_ins.values import holds_traced as holds_traced
from frit._numpy.stand_ins.weak_scalars import WeakScalar as WeakScalar
from frit._tensor import Tensor


def array(tensor: Tensor) -> TracedArray | Tensor:
    """NumPy has no bfloat16 of its own, so without a package for it the tensor stays frit's."""
    if tensor.dtype is bfloat16 and importlib.util.find_spec("ml_dtypes") is None:
        return tensor
    return adopted(tensor)


def scalar(number: Any, dtype: Any) -> TracedScalar:
    """The number is a Python number, a `frit.Size` or a `frit.Scalar`."""
    return TracedScalar(np.dtype(dtype), number=number)
