"""What a problem does with its actuators off or held constant."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.agents import Constant, rollout
from afcjax.envs import Box, Env, FlowEnv, Params, Readings, State, Wrapper
from afcjax.envs.sensors import Channel
from afcjax.runs import Progress, counter, silent, store
from afcjax.solvers.statistics import ForceStatistics, force_statistics
from afcjax.workflows.problems import Source, export_case, problem_from, require_case_folder

_WINDOW_INTERVALS = 200
_LEAST_WINDOW_TIME = 20.0
_MOST_WINDOWS = 10


class Simulation(NamedTuple):
    """Means are coefficients of surface stress. A problem without forces has only `title`, `jets` and `signals`."""

    title: str
    cl: float | None = None
    cd: float | None = None
    cl_amplitude: float | None = None
    strouhal: float | None = None
    """None for a steady flow."""
    jets: Sequence[float] = ()
    """The levels that the actuators were held at: for jets, their peak velocities."""
    jet_cl: float | None = None
    jet_cd: float | None = None
    settled: bool | None = None
    """False if the forces never repeated from one window to the next, as in chaotic shedding."""
    cm: float | None = None
    momentum_coefficient: float | None = None
    power: float | None = None
    signals: dict[str, dict[str, float]] | None = None
    """Without forces: the `mean` and `amplitude` of the reward and each number in `info`, late in one episode."""


def simulate(
    problem: Source = "airfoil",
    jets: Sequence[float] | None = None,
    *,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Simulation:
    """Hold one action until the forces repeat.

    Args:
        problem: `(env, params)`, a problem's name or file, or a section.
        jets: The action, with one entry for each actuator. By default zero.
        out: A new folder for the last of the flow, as an OpenFOAM case that opens in ParaView.
        progress: Is told of each window.
        **options: Passed to `make`.

    Returns:
        The statistics of the forces, and the jets' momentum and power.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged.
    """
    title, env, params = stated = problem_from(problem, options)
    require_case_folder(stated, out)
    action = _action(env.action_space(params), jets)
    levels = np.ravel(env.effect(params, action)).tolist()
    if not _has_forces(env):
        return Simulation(title, jets=levels, signals=_signals(env, env.prepare(params), action))
    advance = counter(progress, "Simulating", _MOST_WINDOWS + 1)
    state, info, settled = _until_settled(env, params, action, advance)
    if out is not None:
        export_case(stated, state, out, progress)
    window = np.hanning(len(info["cl"]) + 2)[1:-1]
    info["power"] = info["jet_power"].sum(axis=1)
    means = {
        name: float(np.average(info[name], weights=window))
        for name in ("jet_cl", "jet_cd", "cm", "momentum_coefficient", "power")
    }
    return Simulation(title, **_statistics(env, info)._asdict(), jets=levels, settled=settled, **means)  # type: ignore[arg-type]


def _action(space: Any, jets: Sequence[float] | None) -> np.ndarray:
    if not isinstance(space, Box):
        raise ValueError("simulate holds a continuous action, and this problem's are discrete")
    action = np.clip(np.zeros(space.shape), space.low, space.high) if jets is None else np.asarray(jets, float)
    if action.shape != space.shape or not np.all((space.low <= action) & (action <= space.high)):
        low, high = (", ".join(f"{bound:g}" for bound in np.ravel(bounds)) for bounds in (space.low, space.high))
        raise ValueError(f"jets must be {space.shape[0]} finite values between {low} and {high}")
    return action


def _flow_of(env: Env) -> Any:
    return _flow_of(env.env) if isinstance(env, Wrapper) else env


def _has_forces(env: Env) -> bool:
    return isinstance(flow := _flow_of(env), FlowEnv) and "cl" in flow.solver.averaged


def _signals(env: Env, params: Params, action: np.ndarray) -> dict[str, dict[str, float]]:
    episode = jax.device_get(rollout(jax.random.key(0), env, params, Constant(jnp.asarray(action))))
    if episode.diverged:
        raise ValueError("the episode diverged")
    steps = int(episode.running.sum())
    scalars = {name: values for name, values in episode.info.items() if values.ndim == 1 and values.dtype.kind == "f"}
    late = {name: values[steps // 2 : steps] for name, values in (scalars | {"reward": episode.rewards}).items()}
    return {
        name: {"mean": float(values.mean()), "amplitude": float(np.ptp(values) / 2)} for name, values in late.items()
    }


def _no_reward(readings: Readings) -> float:
    return 0.0


def _until_settled(
    env: Env, params: Params, action: np.ndarray, advance: Callable[[int], None]
) -> tuple[State, dict[str, np.ndarray], bool]:
    """The last state, the `info` of the windows to average over, and whether the last two agree."""
    window_time = max(_WINDOW_INTERVALS * _flow_of(env).solver.interval, _LEAST_WINDOW_TIME)
    steps = math.ceil(window_time / env.action_time - 1e-6)
    undeveloped_time = 0.0
    if isinstance(env, FlowEnv):
        # The windows' own program develops the flow where it can, which saves compiling the solver twice.
        solver, undeveloped_time = env.solver.deferred()
        sensors = dataclasses.replace(env.sensors, channels=(Channel("cl"),))
        env = dataclasses.replace(
            env, solver=solver, sensors=sensors, reward=_no_reward, episode_steps=_MOST_WINDOWS * steps
        )
    params, state = _started(env, params)
    for _ in range(math.ceil(undeveloped_time / (steps * env.action_time) - 1e-6)):
        state = hold(env, params, state, 0 * action, steps)[0]
    advance(1)
    windows: list[dict[str, np.ndarray]] = []
    settled = False
    while len(windows) < _MOST_WINDOWS and not settled:
        state, info = jax.device_get(hold(env, params, state, action, steps))
        if info["diverged"].any():
            raise ValueError("the flow diverged; try a finer resolution")
        windows.append(info)
        settled = len(windows) > 1 and _agree(*(_statistics(env, each) for each in windows[-2:]))
        advance(_MOST_WINDOWS - len(windows) + 1 if settled else 1)
    kept = windows[-2:] if settled else windows[2:]
    return state, {name: np.concatenate([each[name] for each in kept]) for name in info}, settled


def _statistics(env: Env, info: dict[str, np.ndarray]) -> ForceStatistics:
    return force_statistics(info["cl_history"].ravel(), info["cd_history"].ravel(), _flow_of(env).solver.interval)


@jax.jit
def _started(env: Env, params: Params) -> tuple[Params, State]:
    params = env.prepare(params)
    return params, env.reset(jax.random.key(0), params)[1]


def _agree(earlier: ForceStatistics, later: ForceStatistics) -> bool:
    return bool(np.isclose(earlier[:3], later[:3], rtol=[0.002, 0.002, 0.02], atol=2e-4).all())


@jax.jit(static_argnames="steps")
def hold(env: Env, params: Params, state: State, action: Array, steps: int) -> tuple[State, dict[str, Array]]:
    """The state after holding one action, past any time limit, and each step's `info`."""

    def step(state: State, _: None) -> tuple[State, dict[str, Array]]:
        after = env.step(jax.random.key(0), state, jnp.asarray(action), params)
        return after.state, after.info

    return jax.lax.scan(step, state, length=steps)
