"""The same task on another grid or solver, within the same wrappers."""

import copy
from typing import Any

from afcjax.core.env import Env, Params
from afcjax.core.wrappers import Wrapper
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.making import build, options_of
from afcjax.envs.params import DERIVED, plain

RESOLUTIONS = "coarse", "standard", "fine"
Task = tuple[Env, Params]


def finer(env: Env, params: Params) -> Task | None:
    """On the next finer native grid, unprepared; None if there is none."""
    return _regridded(env, params, 1)


def cheaper(env: Env, params: Params) -> Task | None:
    """On the next coarser native grid, or for a section on OpenFOAM on the native solver; None if there is none."""
    return _regridded(env, params, -1)


def _regridded(env: Env, params: Params, direction: int) -> Task | None:
    if isinstance(env, Wrapper):
        if env.inner(params) is not params or not (inner := _regridded(env.env, params, direction)):
            return None
        wrapper = copy.copy(env)
        vars(wrapper)["env"] = inner[0]
        return wrapper, inner[1]
    if not isinstance(env, FlowEnv) or env.recipe.get("resolution") not in RESOLUTIONS:
        return None
    if env.solver.writes_cases:
        return _remade(env, params, solver="native", resolution="standard") if direction < 0 else None
    # Deep in stall, two resolutions may stand for one grid.
    order = RESOLUTIONS[::direction]
    others = (_remade(env, params, resolution=name) for name in order[order.index(env.recipe["resolution"]) + 1 :])
    return next((other for other in others if other and other[0].solver.scheme != env.solver.scheme), None)  # type: ignore[attr-defined]


def _remade(env: FlowEnv, params: Params, **changes: Any) -> tuple[FlowEnv, Params] | None:
    """None if the other solver cannot hold the task, or if the environment or section is not the one that was made."""
    recipe = {name: value for name, value in env.recipe.items() if name not in ("registered", "development_time")}
    options = options_of(recipe, env.episode_steps)
    if "airfoil" in recipe["task"]:
        if not (abs(params.mesh.wall - env.task().mesh.wall) < 1e-6).all():
            return None
        options["airfoil"] = recipe["task"]["airfoil"]
    numbers = {name: value for name, value in plain(params.numbers()).items() if name not in DERIVED}
    try:
        other, _ = build(**options | changes)
        parts = "actuators", "sensors", "reward", "response"
        is_as_made = all(getattr(other, part) == getattr(env, part) for part in parts)
        return (other, other.task(**numbers)) if is_as_made else None
    except ValueError:
        return None
