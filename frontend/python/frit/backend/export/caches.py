"""Lets a module that takes or returns the transformers library's caches be exported."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils import _pytree as pytree

from frit import ArgumentError
from frit._models import kv_caches, saving
from frit.backend.export.capture import Example


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a state whose tensors were replaced, and not written in place."""
    changed = {
        name: changes(before[name], item) if isinstance(item, dict) else item
        for name, item in after.items()
        if item is not before[name]
    }
    return {name: item for name, item in changed.items() if not isinstance(item, dict) or item}


class Hooks:
    """Turn states into caches as the module is entered, and caches into states as it is left."""

    def __init__(self, examples: Mapping[Any, Any], names: Mapping[Any, str]) -> None:
        """Both are by the position or the keyword of an argument."""
        self.examples, self.names = examples, names
        # By the id of each cache that the module is given: the cache, its name and its state.
        self.given: dict[int, tuple[Any, str, Any]] = {}

    def enter(self, _: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        def as_cache(place: Any, value: Any) -> Any:
            if place not in self.examples:
                return value
            kv_caches.assign(cache := kv_caches.copy_of(self.examples[place]), value)
            self.given[id(cache)] = cache, self.names[place], value
            return cache

        self.given = {}
        return (
            tuple(as_cache(*item) for item in enumerate(args)),
            {key: as_cache(key, value) for key, value in kwargs.items()},
        )

    def leave(self, _module: Any, _args: Any, results: Any) -> Any:
        def as_state(leaf: Any) -> Any:
            if not kv_caches.is_cache(leaf):
                return leaf
            if id(leaf) not in self.given:
                return kv_caches.state_of(leaf)
            _, name, before = self.given[id(leaf)]
            returned.add(name)
            return {kv_caches.ARGUMENT: name} | changes(before, kv_caches.state_of(leaf))

        returned: set[str] = set()
        if any(map(kv_caches.is_cache, pytree.tree_leaves(results, is_leaf=kv_caches.is_cache))):
            results = pytree.tree_map(as_state, results, is_leaf=kv_caches.is_cache)
        for cache, name, before in self.given.values():
            if name not in returned and changes(before, kv_caches.state_of(cache)):
                raise ArgumentError(
                    f"export: the model grows '{name}', so it must return that cache"
                )
        return results


@contextlib.contextmanager
def caches_as_tensors(example: Example) -> Iterator[Example]:
    """Gives the example with each cache replaced by its state, which the module takes meanwhile."""
    args, kwargs = example.args, example.kwargs
    caches = {
        place: value
        for place, value in (*enumerate(args), *kwargs.items())
        if kv_caches.is_cache(value)
    }
    # The user's dynamic_shapes then follow the form that the user registered.
    is_registered = any(type(each) in pytree.SUPPORTED_NODES for each in caches.values())
    if "transformers" not in sys.modules or (is_registered and example.shapes is not None):
        yield example
        return
    module = example.module
    places = saving.named_arguments(module.forward, range(len(args)), {key: key for key in kwargs})
    hooks = Hooks(caches, {place: name for name, place in places.items()})
    states = {place: kv_caches.state_of(cache) for place, cache in caches.items()}
    for place, state in states.items():
        leaves = pytree.tree_leaves(state)
        if not leaves or any(leaf is None for leaf in leaves):
            raise ArgumentError(
                f"export: the example of '{hooks.names[place]}' is a cache that has no tensors "
                "yet; run the model on a few tokens to fill it"
            )
    with contextlib.ExitStack() as stack:
        if caches:
            stack.enter_context(module.register_forward_pre_hook(hooks.enter, with_kwargs=True))
        stack.enter_context(module.register_forward_hook(hooks.leave))
        yield Example(
            module,
            tuple(states.get(place, value) for place, value in enumerate(args)),
            {key: states.get(key, value) for key, value in kwargs.items()},
            example.shapes,
        )
