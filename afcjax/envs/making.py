"""From a problem's name or file to its environment, and from an environment's recipe back to its options."""

import copy
import inspect
import os
from collections.abc import Mapping
from typing import Any

from afcjax.core import registry
from afcjax.core.env import Env, Params, require_ranges, require_representable
from afcjax.core.from_gymnax import as_env
from afcjax.envs import hardware, problem_files

Name = str | os.PathLike[str]


def make(name: Name, **options: Any) -> tuple[Any, Params]:
    """An environment and the prepared params of one task.

    Args:
        name: A built-in or registered problem, or a problem file that ends in `.toml`.
        **options: The problem's parts, as `actuators`, `sensors` and `reward`, and its other options. Any further
            keyword sets the field of `params` with its name. docs/problems.md lists them all.

    Returns:
        The environment, and the params of its task with the uncontrolled flow developed.

    Raises:
        ValueError: Naming the setting that is unknown, not finite or out of range.

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", alpha=18.0, actuators=[envs.Jet(0.1)])
    """
    env, params = build(name, **options)
    return env, env.prepare(params)


def build(name: Name, **options: Any) -> tuple[Any, Params]:
    """As `make`, but nothing is simulated: the params are unprepared."""
    if problem_files.is_problem_file(name):
        stated = problem_files.read(name)
        return build(**stated | options)
    entry = registry.entry(name)  # type: ignore[arg-type]
    wrappers = options.pop("wrappers", ())
    for setting, value in options.items():
        require_representable(setting, value)
        if missing := problem_files.missing_function(value):
            raise ValueError(f"this problem's {setting} uses your function {missing}: pass {setting} again from Python")
    try:
        inspect.signature(entry.build).bind(**options)
    except TypeError as error:
        raise ValueError(f"the problem {name}: {error}") from None
    env, params = entry.build(**options)
    if entry.is_built_in:
        env.check_functions(params)
    else:
        env = copy.copy(as_env(env, params))
        vars(env)["recipe"] = {**env.recipe, "registered": {"name": name, **options}}
    return hardware.wrapped(env, wrappers), params


def build_for(name: Name, ranges: Mapping[str, tuple[float, float]], **options: Any) -> tuple[Any, Params]:
    """As `build`, with a grid and time step that serve every task that `sample_tasks` draws from these ranges."""
    require_ranges(ranges)
    while True:
        env, params = build(name, **options)
        needed = env.options_for(params, ranges)
        if all(options.get(option) == value for option, value in needed.items()):
            return env, params
        options |= needed


def options_of(recipe: Mapping[str, Any], episode_steps: int) -> dict[str, Any]:
    """What to pass to `build` for the environment that had this `recipe`."""
    if "registered" in recipe:
        return dict(recipe["registered"])
    if "name" not in recipe:
        raise ValueError("this work was done on an environment that is not built in: pass it in from Python")
    options = {name: value for name, value in recipe.items() if name not in ("settings", "task")}
    return {**options, "episode_steps": episode_steps, **recipe["settings"]}


def rebuild(recipe: Mapping[str, Any], episode_steps: int) -> Env:
    """The environment that had this `recipe`."""
    return build(**options_of(recipe, episode_steps))[0]
