"""The backend's options."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Options:
    fallback: bool = True
    freeze: bool = False


def parse_options(given: Mapping[str, Any]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    for key, value in given.items():
        if key in known:
            if not isinstance(value, bool):
                raise TypeError(f"frit's option {key!r} must be True or False, got {value!r}")
        elif is_inductor_option(key):
            warnings.warn(f"frit ignores Inductor's option {key!r}", stacklevel=2)
        else:
            raise ValueError(f"frit has no option {key!r}; it has {' and '.join(known)}")
    return Options(**{key: given[key] for key in known if key in given})


def is_inductor_option(key: object) -> bool:
    from torch._inductor import list_options

    return isinstance(key, str) and key.replace("-", "_") in list_options()
