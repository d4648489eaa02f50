"""`ndarray.flat`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from frit._numpy import dispatch
from frit._numpy.functions.indexing import flat_positions, get_item
from frit._numpy.functions.picking import put
from frit._numpy.stand_ins.values import ndarray


class Flat:
    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return (self.base[index] for index in np.ndindex(*map(int, self.base.shape)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.copy(), dtype)

    def copy(self) -> Any:
        return self.base.flatten()

    def __getitem__(self, key: Any) -> Any:
        def adapter(array: Any, key: Any) -> Any:
            return get_item(array.flatten(), key)

        def real(array: Any, key: Any) -> Any:
            return array.flat[key]

        return dispatch.call("ndarray.flat", adapter, real, (self.base, key), {})

    def __setitem__(self, key: Any, values: Any) -> None:
        def adapter(array: Any, key: Any, values: Any) -> None:
            put(ndarray(array), get_item(flat_positions((array.size,)), key), values)

        def real(array: Any, key: Any, values: Any) -> None:
            array.flat[key] = values

        dispatch.call("ndarray.flat", adapter, real, (self.base, key, values), {})
