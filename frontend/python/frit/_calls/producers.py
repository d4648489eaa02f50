"""Tells DLPack producers, which are the arrays and tensors of any library, from other values."""

import numpy as np


def is_producer_type(kind: type) -> bool:
    """The scalars of recent NumPy export DLPack too, but frit takes them as numbers."""
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def is_producer(value: object) -> bool:
    return is_producer_type(type(value))
