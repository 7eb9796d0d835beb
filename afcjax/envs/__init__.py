"""The control problems, as pure functions over explicit pytrees. They know nothing of learners."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from afcjax.choices import require_choice
from afcjax.core.env import Env, Params, State, Step, require_ranges, require_representable, stack_tasks
from afcjax.core.from_gymnax import as_env
from afcjax.core.spaces import Box, Discrete
from afcjax.core.wrappers import AutoReset, Discretize, Wrapper
from afcjax.envs import viv
from afcjax.envs.body import BodyEnv
from afcjax.envs.hardware import ActuatorDelay, ObservationHistory, PowerPenalty, RateLimit, SensorNoise

__all__ = [
    "ActuatorDelay",
    "AutoReset",
    "Box",
    "Discrete",
    "Discretize",
    "Env",
    "ObservationHistory",
    "Params",
    "PowerPenalty",
    "RateLimit",
    "SensorNoise",
    "State",
    "Step",
    "Wrapper",
    "as_env",
    "build",
    "build_for",
    "make",
    "options_of",
    "rebuild",
    "stack_tasks",
]

_PROBLEMS = {
    "airfoil": "airfoil",
    "cylinder": "cylinder",
    "synthetic-jet": "synthetic_jet",
    "viv": "viv",
    "openfoam": "foam_case",
}


def build(name: str, **options: Any) -> tuple[Any, Params]:
    """As `make`, but nothing is simulated: the params are unprepared."""
    require_choice("environment", name, _PROBLEMS)
    for setting, value in options.items():
        require_representable(setting, value)
    return import_module(f"afcjax.envs.{_PROBLEMS[name]}").build(**options)


def build_for(name: str, ranges: Mapping[str, tuple[float, float]], **options: Any) -> tuple[Any, Params]:
    """As `build`, with a grid and time step that serve every task that `sample_tasks` draws from these ranges."""
    require_ranges(ranges)
    if name == "viv":
        return viv.build(**options, serves=ranges)
    # Only these and the angle choose a flow's solver, grid and time step.
    demands = {setting: max(ranges[setting]) for setting in ("reynolds", "jet_speed", "mach") if setting in ranges}
    env, params = build(name, **options | demands)
    steepest = max(ranges.get("alpha", [0]), key=abs)
    if isinstance(env, BodyEnv) and not all(env.band.in_stall(params.reynolds, steepest).values()):
        return build(name, **options | demands | {"alpha": steepest})
    return env, params


def make(name: str, **options: Any) -> tuple[Any, Params]:
    """An environment and the prepared params of one task. A keyword sets the field of `params` with its name.

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", alpha=18.0, resolution="coarse")

    Raises:
        ValueError: Naming the setting that is unknown, not finite or out of range.
    """
    env, params = build(name, **options)
    return env, env.prepare(params)


def options_of(recipe: Mapping[str, Any], episode_steps: int) -> dict[str, Any]:
    """What to pass to `build` for the environment that had this `recipe`."""
    if "name" not in recipe:
        raise ValueError("this work was done on an environment that is not built in: pass it in from Python")
    options = {name: value for name, value in recipe.items() if name != "settings"}
    return {**options, "episode_steps": episode_steps, **recipe["settings"]}


def rebuild(recipe: Mapping[str, Any], episode_steps: int) -> Any:
    """The environment that had this `recipe`."""
    return build(**options_of(recipe, episode_steps))[0]
