"""The one description of an environment, by which stored runs, resumed jobs and operators know it again."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Hashable, Mapping
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from afcjax import geometry
from afcjax.core.env import Env
from afcjax.core.outline import Outliner, attributes, is_ours
from afcjax.envs.making import rebuild
from afcjax.envs.parts import as_table
from afcjax.envs.problem_files import missing_function
from afcjax.solvers.protocol import Solver

_NUMERICS = "resolution", "solver", "development_time", "substeps"
_IN_PARAMS = "settings", "preset", "registered", "position", "side", "angle", "width", "speed", "x", "y"
_HOW_IT_RUNS = "batch_width", "bridge"
"""These say where and how widely it runs, which changes no result."""


def identity(env: Env) -> dict[str, Any]:
    """Its recipe and episode length, and a digest of whatever those leave out, which reveals none of it.

    Returns:
        Plain values, the same in every process. A wrapper or a user's own class has an empty recipe.
    """
    recipe = {name: value for name, value in env.recipe.items() if name != "task"}
    known = {"environment": plain_options(recipe), "episode_steps": env.episode_steps}
    return known if _follows_its_recipe(env) else known | {"environment_fields": _digest(env)}


def plain_options(value: Any) -> Any:
    """Options as JSON and TOML hold them. A function becomes its name and a digest of its code and what it reads."""
    if isinstance(value, Mapping):
        return {name: plain_options(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_options, value))
    if isinstance(value, str | None):
        return value
    if isinstance(value, os.PathLike | geometry.Airfoil):
        return value.name  # type: ignore[union-attr]
    if dataclasses.is_dataclass(value) and is_ours(type(value)):
        return plain_options(as_table(value))
    if np.asarray(value).dtype.kind in "biuf":
        return np.asarray(value).tolist()
    return {"function": getattr(value, "__name__", type(value).__name__), "digest": _digest(value)}


def differences(env: Env, stored: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """How an environment poses another problem than a stored `identity`, apart from its params and its numerics.

    Returns:
        The present and the stored value of each entry that differs.
    """

    def structure(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: structure(item) for name, item in value.items() if name not in (*_NUMERICS, *_IN_PARAMS)}
        return list(map(structure, value)) if isinstance(value, list) else value

    now, then = (
        structure({**known.get("environment", {}), "environment_fields": known.get("environment_fields")})
        for known in (identity(env), stored)
    )
    return {name: (now.get(name), then.get(name)) for name in now | then if now.get(name) != then.get(name)}


def _follows_its_recipe(env: Env) -> bool:
    """Whether it is as `make` gave it. A subclass, or a copy with other fields, still carries the recipe."""
    if "name" not in env.recipe or not is_ours(type(env)):
        return False
    # Building on OpenFOAM would need an installation, and the options that only say how to run it.
    if "solver" in env.recipe:
        return True
    recipe = {name: value for name, value in env.recipe.items() if name not in ("task", "registered")}
    if missing_function(plain := plain_options(recipe)):
        return _outline(env) == _outline(rebuild(recipe, env.episode_steps))
    return _outline(env) == _as_made(json.dumps(plain), env.episode_steps)


@lru_cache(maxsize=64)
def _as_made(recipe: str, episode_steps: int) -> Hashable:
    return _outline(rebuild(json.loads(recipe), episode_steps))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_outline(value)).encode()).hexdigest()[:16]


def _outline(whole: Any) -> Hashable:
    def special(outliner: Outliner, value: Any) -> Hashable | None:
        # The code of our own functions may change from one version to the next.
        if isinstance(value, FunctionType) and is_ours(value) and not value.__closure__:
            return value.__qualname__
        if not isinstance(value, Env | Solver):
            return None
        if value is not whole and isinstance(value, Env) and value.recipe:
            return json.dumps(identity(value), sort_keys=True)
        fields, others = attributes(value)
        fields = {name: item for name, item in fields.items() if name not in _HOW_IT_RUNS}
        return outliner.instance(value, fields, others | _users_code(type(value)))

    return Outliner(stored=True, special=special)(whole)


def _users_code(kind: type) -> dict[str, Any]:
    """The methods and constants of a user's classes. In another process, the same name may stand for other code."""
    return {
        f"{base.__name__}.{name}": member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        for base in kind.__mro__
        if issubclass(base, Env | Solver) and not is_ours(base)
        for name, member in vars(base).items()
        if not name.startswith("__") and name not in ("_abc_impl", "batch_width")
    }
