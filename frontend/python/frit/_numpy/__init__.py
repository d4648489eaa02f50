"""What a traced function sees for a NumPy array or scalar: a stand-in that follows NumPy's rules.

| Module | Holds |
|---|---|
| `values`, `memory`, `dtypes` | the stand-ins, and the means to read, make and write them |
| `weak_scalars`, `python_numbers` | Python's numbers, where the compiled code computes them |
| `made` | the stand-in for an array that the function makes of constants |
| `replacements`, `array_api` | what traced code gets for NumPy's names |
| `dispatch` | the table of adapters, and what happens to a call that has none |
| `ufuncs`, `loops`, `folds` | the calls of ufuncs, and a row for each |
| `creation`, `elementwise`, `indexing`, `products`, `reductions`, `shapes` | the adapters |
| `linalg`, `fft` | the adapters of those two modules |
| `selection` | the adapters whose sizes depend on data |
| `composites`, `picking`, `sets`, `signals`, `sorting` | adapters that call others |
| `histograms`, `statistics` | likewise |
| `borrowed` | the functions for which NumPy's own Python code is traced |
| `special_loops` | the ufuncs of `scipy.special` |
| `methods`, `flat` | operators, methods and attributes |
"""

import importlib.util
from typing import Any

import numpy as np

from frit._dtypes import bfloat16
from frit._numpy import composites as composites
from frit._numpy import fft as fft
from frit._numpy import histograms as histograms
from frit._numpy import linalg as linalg
from frit._numpy import methods as methods
from frit._numpy import python_numbers as python_numbers
from frit._numpy import sets as sets
from frit._numpy import signals as signals
from frit._numpy import statistics as statistics
from frit._numpy.borrowed import INDEXERS as INDEXERS
from frit._numpy.creation import constructor as constructor
from frit._numpy.dtypes import require as require
from frit._numpy.replacements import replacement as replacement
from frit._numpy.replacements import seeded as seeded
from frit._numpy.ufuncs import apply_ufunc as apply_ufunc
from frit._numpy.values import TracedArray, TracedScalar, adopted
from frit._numpy.values import array_of as array_of
from frit._numpy.values import holds_traced as holds_traced
from frit._numpy.weak_scalars import WeakScalar as WeakScalar
from frit._tensor import Tensor


def array(tensor: Tensor) -> TracedArray | Tensor:
    """NumPy has no bfloat16 of its own, so without a package for it the tensor stays frit's."""
    if tensor.dtype is bfloat16 and importlib.util.find_spec("ml_dtypes") is None:
        return tensor
    return adopted(tensor)


def scalar(number: Any, dtype: Any) -> TracedScalar:
    """The number is a Python number, a `frit.Size` or a `frit.Scalar`."""
    return TracedScalar(np.dtype(dtype), number=number)
