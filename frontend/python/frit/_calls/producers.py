"""Tells the tensors of any library, and the stand-ins for them, from other values."""

import numpy as np

from frit import _core


def is_producer_type(kind: type) -> bool:
    """The scalars of recent NumPy export DLPack too, but frit takes them as numbers."""
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def is_producer(value: object) -> bool:
    return is_producer_type(type(value))


def is_stand_in(value: object) -> bool:
    """Whether it stands for an array or a scalar of NumPy's, or a torch tensor, in a trace."""
    return hasattr(type(value), "_frit_library")


def is_frit_tensor_or_stand_in(value: object) -> bool:
    return isinstance(value, _core.TensorBase) or hasattr(type(value), "_frit_library")
