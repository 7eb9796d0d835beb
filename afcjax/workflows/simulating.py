"""The mean forces on a body, with its jets off or held constant."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.envs.body import BodyEnv, BodyState
from afcjax.envs.section import Section
from afcjax.runs import Progress, counter, silent, store
from afcjax.solvers.statistics import ForceStatistics, force_statistics
from afcjax.workflows.problems import export_case, problem, require_case_folder, section_of

_WINDOW = 200
_MOST_WINDOWS = 10


class Simulation(NamedTuple):
    title: str
    cl: float
    cd: float
    cl_amplitude: float
    strouhal: float | None
    """None for a steady flow."""
    jets: list[float]
    """The peak velocities applied, whose net mass flux is zero."""
    jet_cl: float
    jet_cd: float
    settled: bool
    """False if the forces never repeated from one window to the next, as in chaotic shedding."""


def simulate(
    airfoil: Section,
    jets: Sequence[float] | None = None,
    *,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Simulation:
    """Run until the forces repeat, and give their statistics. `options` go to `make`.

    Args:
        out: A new folder for the last of the flow, as an OpenFOAM case that opens in ParaView.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged.
    """
    title, env, params = problem(section_of(airfoil), {"episode_steps": _MOST_WINDOWS * _WINDOW} | options)
    require_case_folder(env, out)
    space = env.action_space(params)
    action = np.zeros(space.shape) if jets is None else np.asarray(jets, float)
    if action.shape != space.shape or not np.all(np.abs(action) <= 1):
        raise ValueError(f"jets must be {space.shape[0]} finite values between -1 and 1")
    advance = counter(progress, "Simulating", _MOST_WINDOWS + 1)
    # The windows' own program develops a native flow, which saves compiling the solver twice. OpenFOAM has its cache.
    unrun = 0 if "solver" in env.recipe else env.development_steps
    env = dataclasses.replace(env, development_steps=env.development_steps - unrun)
    params, state = _started(env, params)
    for _ in range(-(-unrun // _WINDOW)):
        state = hold(env, params, state, 0 * action, _WINDOW)[0]
    advance(1)
    windows: list[tuple[np.ndarray, np.ndarray]] = []
    settled = False
    while len(windows) < _MOST_WINDOWS and not settled:
        state, info = jax.device_get(hold(env, params, state, action, _WINDOW))
        if state.diverged:
            raise ValueError("the flow diverged; try a finer resolution")
        windows.append((info["cl"], info["cd"]))
        settled = len(windows) > 1 and _agree(*(force_statistics(*each, env.solver.interval) for each in windows[-2:]))
        advance(_MOST_WINDOWS - len(windows) + 1 if settled else 1)
    if out is not None:
        export_case(env, state, out, progress)
    lift, drag = np.concatenate(windows[-2:] if settled else windows[2:], axis=1)
    forces = force_statistics(lift, drag, env.solver.interval)
    thrust = float(info["jet_cl"][-1]), float(info["jet_cd"][-1])
    return Simulation(title, *forces, info["jets"][-1].tolist(), *thrust, settled)


@jax.jit
def _started(env: BodyEnv, params: Any) -> tuple[Any, BodyState]:
    params = env.prepare(params)
    return params, env.reset(jax.random.key(0), params)[1]


def _agree(earlier: ForceStatistics, later: ForceStatistics) -> bool:
    return bool(np.isclose(earlier[:3], later[:3], rtol=[0.002, 0.002, 0.02], atol=2e-4).all())


@jax.jit(static_argnames="steps")
def hold(env: BodyEnv, params: Any, state: BodyState, action: Array, steps: int) -> tuple[BodyState, dict[str, Array]]:
    """The state after holding one action, past any time limit, and each step's `info`."""

    def step(state: BodyState, _: None) -> tuple[BodyState, dict[str, Array]]:
        after = env.step(jax.random.key(0), state, jnp.asarray(action), params)
        return after.state, after.info

    return jax.lax.scan(step, state, length=steps)
