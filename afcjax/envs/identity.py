"""What a stored job or operator keeps of its environment, so that it knows the same one again."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from afcjax.core.env import Env
from afcjax.core.outline import Outliner, attributes, is_ours
from afcjax.envs import rebuild

_NUMERICS = "resolution", "solver", "development_time", "substeps"
_IN_PARAMS = "settings", "preset"


def identity(env: Env) -> dict[str, Any]:
    """Its recipe and episode length, and a digest of whatever those leave out, which reveals none of it.

    Returns:
        Plain values, the same in every process. A wrapper or a user's own class has an empty recipe.
    """
    known = {"environment": dict(env.recipe), "episode_steps": env.episode_steps}
    if _follows_its_recipe(env):
        return known
    return known | {"environment_fields": hashlib.sha256(json.dumps(_outline(env)).encode()).hexdigest()[:16]}


def differences(env: Env, stored: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """How an environment poses another problem than a stored `identity`, apart from its params and its numerics.

    Returns:
        The present and the stored value of each entry that differs.
    """

    def problem(known: Mapping[str, Any]) -> dict[str, Any]:
        entries = {**known.get("environment", {}), "environment_fields": known.get("environment_fields")}
        return {name: value for name, value in entries.items() if name not in (*_NUMERICS, *_IN_PARAMS)}

    now, then = problem(identity(env)), problem(stored)
    return {name: (now.get(name), then.get(name)) for name in now | then if now.get(name) != then.get(name)}


def _follows_its_recipe(env: Env) -> bool:
    """Whether it is as `make` gave it. A subclass, or a copy with other fields, still carries the recipe."""
    if "name" not in env.recipe or not is_ours(type(env)):
        return False
    # Building on OpenFOAM would need an installation, and the options that only say how to run it.
    return "solver" in env.recipe or _outline(env) == _as_made(json.dumps(dict(env.recipe)), env.episode_steps)


@lru_cache(maxsize=64)
def _as_made(recipe: str, episode_steps: int) -> Hashable:
    return _outline(rebuild(json.loads(recipe), episode_steps))


def _outline(env: Env) -> Hashable:
    def environment(outliner: Outliner, value: Any) -> Hashable | None:
        if not isinstance(value, Env):
            return None
        if value is not env and value.recipe:
            return json.dumps(identity(value), sort_keys=True)
        fields, others = attributes(value)
        # These say where and how widely it runs, which changes no result.
        fields = {name: item for name, item in fields.items() if name not in ("batch_width", "bridge", "adopted")}
        return outliner.instance(value, fields, others | _users_code(type(value)))

    return Outliner(stored=True, special=environment)(env)


def _users_code(kind: type) -> dict[str, Any]:
    """The methods and constants of a user's classes. In another process, the same name may stand for other code."""
    return {
        f"{base.__name__}.{name}": member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        for base in kind.__mro__
        if issubclass(base, Env) and not is_ours(base)
        for name, member in vars(base).items()
        if not name.startswith("__") and name not in ("_abc_impl", "batch_width")
    }
