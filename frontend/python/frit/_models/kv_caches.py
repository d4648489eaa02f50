"""The transformers library's caches, as the nested tensors that a saved model takes and returns."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from frit._errors import UnsupportedError

# The tensors of each kind of layer. Other kinds count their tokens in Python.
FIELDS = {
    "DynamicLayer": ("keys", "values"),
    "StaticLayer": ("keys", "values", "cumulative_length"),
}
HALVES = ("self_attention_cache", "cross_attention_cache")
# In the state that a model returns, this item names the argument that the state is for.
ARGUMENT = "argument"


def is_cache(value: Any) -> bool:
    library = sys.modules.get("transformers.cache_utils")
    return library is not None and isinstance(value, library.Cache)


def parts_of(cache: Any) -> dict[str, Any]:
    """An encoder-decoder's two caches, or else the layers."""
    if hasattr(cache, HALVES[0]):
        return {name: getattr(cache, name) for name in HALVES}
    return {str(index): layer for index, layer in enumerate(cache.layers)}


def state_of(part: Any) -> dict[str, Any]:
    """Takes a cache or a layer."""
    if is_cache(part):
        return {name: state_of(each) for name, each in parts_of(part).items()}
    if (kind := type(part).__name__) not in FIELDS:
        raise UnsupportedError(
            f"a saved model cannot take or return a cache that has a {kind}; pass use_cache=False, "
            "or export the model with frit.export_decoder"
        )
    return {field: getattr(part, field) for field in FIELDS[kind]}


def assign(part: Any, state: Mapping[str, Any]) -> None:
    for name, value in state.items():
        if not is_cache(part):
            setattr(part, name, value)
        elif name != ARGUMENT:
            assign(parts_of(part)[name], value)


def copy_of(cache: Any) -> Any:
    """It shares the tensors, and nothing else."""
    twin = copy.copy(cache)
    if hasattr(cache, HALVES[0]):
        twin.is_updated = dict(cache.is_updated)
        for name in HALVES:
            setattr(twin, name, copy_of(getattr(cache, name)))
    else:
        twin.layers = list(map(copy.copy, cache.layers))
    return twin


def initialize(cache: Any, name: str, model: Any, arguments: Sequence[Any]) -> None:
    """Gives a cache that has never been used the empty layers that the model takes."""
    if hasattr(cache, HALVES[0]):
        for half in HALVES:
            initialize(getattr(cache, half), f"{name}.{half}", model, arguments)
        return
    if cache.is_initialized:
        return
    torch = sys.modules["torch"]
    tokens = next((each for each in arguments if isinstance(each, torch.Tensor)), torch.empty(1))

    def empty(input: str) -> Any:
        dtype, (batch, heads, _, width) = model.input_type(input)
        sizes = batch or len(tokens), heads, 0, width
        return tokens.new_empty(sizes, dtype=getattr(torch, dtype.name))

    names, index = set(model.input_names), 0
    while f"{name}.{index}.keys" in names:
        cache.update(empty(f"{name}.{index}.keys"), empty(f"{name}.{index}.values"), index)
        index += 1


def with_updated(caches: Mapping[str, Any], results: Any) -> Any:
    """Assigns each returned state to the cache that it is for, which takes the state's place."""
    if isinstance(results, dict):
        if isinstance(name := results.get(ARGUMENT), str) and name in caches:
            assign(caches[name], results)
            return caches[name]
        return type(results)((key, with_updated(caches, item)) for key, item in results.items())
    if isinstance(results, tuple | list):
        make = getattr(results, "_make", type(results))
        return make(with_updated(caches, item) for item in results)
    return results
