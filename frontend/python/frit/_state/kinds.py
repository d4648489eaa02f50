"""Questions about a value that decide how it is followed."""

import collections
import enum
import functools
import operator
import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from frit._calls.producers import is_producer_type

# What an attribute, item or variable holds when it does not exist.
ABSENT: Any = object()

# Libraries whose functions run uncopied, since their globals hold no state of the user's.
_LIBRARIES = {"frit", "jax", "jaxlib", "ml_dtypes", "numpy", "pandas", "scipy", "torch"}
_STANDARD_FOLDER = os.path.dirname(functools.__file__)

MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
SEQUENCES = (list, collections.deque)
BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
# The built-in types whose instances, and those of their subclasses, can be rebuilt.
FOLLOWED = (object, types.SimpleNamespace, tuple, set, *MAPPINGS, *SEQUENCES)

_VALUE_MODULES = {"enum", "fractions", "ipaddress", "pathlib", "typing", "uuid", "torch._ops"}
_IMMUTABLE = (object, types.EllipsisType, types.NoneType, types.NotImplementedType)
_IMMUTABLE_IN_TORCH = {"dtype", "finfo", "iinfo", "layout", "memory_format", "Generator"}
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a module that is not the user's."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in sys.stdlib_module_names and package != "__main__":
        # The user's own module may have the name of a standard one.
        path = str(namespace.get("__file__"))
        return not path.endswith(".py") or path.startswith(_STANDARD_FOLDER)
    return package in _LIBRARIES


def is_library_class(kind: type) -> bool:
    # `make_dataclass` and `new_class` give the module "types" to the user's classes.
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ in ("types", "abc"):
        return module is not None and getattr(module, kind.__name__, None) is kind
    return is_library(vars(module))


def native_base(kind: type) -> Any:
    """The first class among its bases that is not written in Python."""

    def is_native(base: type) -> bool:
        own_new = vars(base).get("__new__")
        is_mutable = base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        return not is_mutable or isinstance(own_new, types.BuiltinFunctionType)

    return next(filter(is_native, kind.__mro__))


def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def is_constant(value: Any) -> bool:
    """Whether the value cannot change in a way that matters, so that equality is its guard."""
    kind = type(value)
    if kind in _IMMUTABLE or issubclass(kind, enum.Enum) or _is_logger(kind):
        return True
    if issubclass(kind, type | types.FunctionType | types.MethodType | functools.partial):
        return False
    native = native_base(kind)
    if kind in BUILTIN_METHODS:
        owner = value.__self__
        return isinstance(owner, type | types.ModuleType | int | float | tuple) or is_constant(
            owner
        )
    if native in FOLLOWED:
        return kind.__module__ in _VALUE_MODULES or _is_library_singleton(value)
    if issubclass(kind, tuple):
        return all(map(is_constant, value))  # The result of `x.max(0)` holds tensors.
    if is_producer_type(kind):
        return False
    if kind.__module__ in ("torch", "torch._C") and kind.__name__ in _IMMUTABLE_IN_TORCH:
        return True
    has_value = native.__hash__ is not None and native.__hash__ is not object.__hash__
    is_descriptor = hasattr(native, "__get__") and native is kind
    return has_value or is_descriptor or (callable(value) and native is kind) or kind is slice


def _is_logger(kind: type) -> bool:
    logging = sys.modules.get("logging")  # To import it would slow `import frit` by a fifth.
    return logging is not None and issubclass(kind, logging.Logger | logging.LoggerAdapter)


def _is_library_singleton(value: object) -> bool:
    """Whether it is a sentinel such as `dataclasses.MISSING`, which libraries compare with `is`."""
    kind = type(value)
    if not kind.__flags__ & _HEAP_TYPE or not is_library_class(kind):
        return False
    module_values = vars(sys.modules[kind.__module__]).values()
    return any(map(functools.partial(operator.is_, value), module_values))
