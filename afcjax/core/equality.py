"""When two environments are the same, so that they may share a compilation."""

import copy
import dataclasses
import json
from collections.abc import Hashable, Mapping
from types import FunctionType
from typing import Any

import jax

from afcjax.batching import is_tracing
from afcjax.core.outline import ByIdentity, Outliner, attributes, is_ours, with_own_arrays

_compiled_in: set[str] = set()
"""The recipes that traced code has read."""


class _Recipe:
    """A recipe within a key. Its settings are in the params too, so it counts only once traced code has read it.

    That is why a sweep over `make`'s settings compiles once, and `env.task()` is still right under `jit`.
    """

    def __init__(self, recipe: Mapping[str, Any]) -> None:
        self.text = json.dumps(dict(recipe), sort_keys=True, default=repr)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Recipe):
            return False
        return self.text == other.text or not (self.text in _compiled_in or other.text in _compiled_in)

    def __hash__(self) -> int:
        return 0


class Key:
    """An environment as it was at one moment: what JAX compares, hashes and keeps in place of it."""

    def __init__(self, env: "Compared") -> None:
        self.recipes: list[_Recipe] = []
        outliner = Outliner(stored=False, special=self._environment)
        self.outline = outliner(env)
        self.frozen = outliner.frozen
        self.env = copy.copy(env)
        self._hash = hash(self.outline)

    def _environment(self, outliner: Outliner, value: Any) -> Hashable | None:
        if isinstance(value, FunctionType) and is_ours(value) and not value.__closure__:
            return value
        if not isinstance(value, Compared):
            return _constant_part(value)
        if known := _keys.get(value):
            self.recipes += known.recipes
            return known.outline
        fields, others = attributes(value)
        fields.pop("recipe", None)
        self.recipes.append(recipe := _Recipe(vars(value).get("recipe", {})))
        return outliner.instance(value, fields, others), recipe

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._hash == other._hash and self.outline == other.outline

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return repr(self.env)


_parts = ByIdentity[Hashable]()
"""The outline of each of our own parts that cannot change, such as a solver, and () for each that can."""


def _constant_part(value: Any) -> Hashable | None:
    """A user's reward is read again at every call, and this spares reading the rest of its environment with it."""
    if not dataclasses.is_dataclass(type(value)) or not is_ours(type(value)):
        return None
    if (known := _parts.get(value)) is None:
        outliner = Outliner(stored=False, special=lambda *_: None)
        outline = outliner(value)
        known = _parts.put(value, outline if outliner.frozen else ())
    return known or None


_keys = ByIdentity[Key]()
"""Of the environments that cannot change."""


def key_of(env: "Compared") -> Key:
    if known := _keys.get(env):
        return known
    key = Key(env)
    return _keys.put(env, key) if key.frozen else key


class _Node:
    """An environment within a pytree's structure."""

    def __init__(self, env: "Compared") -> None:
        self.key = key_of(env)
        self.traced = is_tracing()

    def environment(self) -> "Compared":
        if self.traced and not is_tracing():
            # A compiled function has returned it, recipe and all.
            _compiled_in.update(recipe.text for recipe in self.key.recipes)
        return self.key.env if self.key.frozen else with_own_arrays(self.key.env)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Node) and (self.key is other.key or self.key == other.key)

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return repr(self.key)


class WatchedRecipe:
    """The attribute `recipe`, which notes when traced code reads it."""

    def __get__(self, env: Any, owner: type | None = None) -> Any:
        if env is None:
            return self
        recipe = vars(env).get("recipe", {})
        if is_tracing():
            _compiled_in.add(_Recipe(recipe).text)
        return recipe

    def __set__(self, env: Any, recipe: Mapping[str, Any]) -> None:
        vars(env)["recipe"] = recipe


class Compared:
    """A pytree with no leaves, which equals another of its class whose attributes all hold the same."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, lambda env: ((), _Node(env)), lambda node, _: node.environment())
        # `dataclass` keeps methods that the class has itself. Its own would miss attributes, and fail on arrays.
        for name in "__eq__", "__hash__":
            if vars(cls).get(name) is None:
                setattr(cls, name, vars(Compared)[name])

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Compared) and key_of(self) == key_of(other))

    def __hash__(self) -> int:
        return hash(key_of(self))
