"""Gymnasium's two interfaces over any environment of ours."""

from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from afcjax import envs
from afcjax.envs import Box, Env, Params
from afcjax.gym.lanes import Lanes
from afcjax.gym.rendering import frame
from afcjax.runs import take
from afcjax.runs.settings import require_count

_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 20}


def _space(space: Any) -> gymnasium.Space:
    if isinstance(space, Box):
        return gymnasium.spaces.Box(space.low, space.high, space.shape, np.float32)
    return gymnasium.spaces.Discrete(space.n)


def _problem(env: str | Env, params: Params, render_mode: str | None, options: dict[str, Any]) -> tuple[Env, Params]:
    if render_mode not in (None, *_METADATA["render_modes"]):
        raise ValueError(f"unknown render_mode {render_mode!r}; the only one is 'rgb_array'")
    if isinstance(env, str):
        return envs.make(env, **options) if params is None else (envs.build(env, **options)[0], params)
    if params is None or options:
        raise ValueError("an environment object takes its prepared params, and no options")
    return env, params


class GymEnv(gymnasium.Env):
    """`env` is a name, with the options of `afcjax.make`, or an environment with its prepared params."""

    metadata = _METADATA

    def __init__(self, env: str | Env, params: Params = None, render_mode: str | None = None, **options: Any) -> None:
        env, params = _problem(env, params, render_mode, options)
        self.render_mode, self.lanes = render_mode, Lanes(env, params, 1)
        self.action_space, self.observation_space = map(
            _space, (env.action_space(params), env.observation_space(params))
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.lanes.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.lanes.step(np.asarray(action)[None])
        observation, info = step["observation"][0].astype(np.float32, copy=False), take(step["info"], 0)
        return observation, float(step["reward"][0]), bool(step["terminated"][0]), bool(step["truncated"][0]), info

    def render(self) -> Any:
        return frame(self.lanes.env, self.lanes.task(0), self.lanes.state(0)) if self.render_mode else None


class GymVectorEnv(VectorEnv):
    """As `GymEnv`, in one compiled call. An episode that ended is reset by the next step, whose action it ignores.

    Args:
        tasks: Prepared params with a leading axis of `num_envs`, in place of one task for all.
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        env: str | Env,
        num_envs: int = 1,
        params: Params = None,
        tasks: Params = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        require_count("num_envs", num_envs)
        if tasks is not None and (params is not None or len(jax.tree.leaves(tasks)[0]) != num_envs):
            raise ValueError(f"tasks must hold {num_envs} tasks, and takes the place of params")
        env, params = _problem(env, params if tasks is None else tasks, render_mode, options)
        self.num_envs, self.render_mode, self.lanes = (
            num_envs,
            render_mode,
            Lanes(env, params, num_envs, tasks is not None),
        )
        self.single_action_space = _space(env.action_space(self.lanes.first_task))
        self.single_observation_space = _space(env.observation_space(self.lanes.first_task))
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if options:
            raise ValueError(f"reset takes no option {min(options)!r}")
        self._ended[:] = False
        return self.lanes.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        step, fresh = self.lanes.step(actions), self._ended
        observations, running = step["observation"].astype(np.float32, copy=False), ~fresh
        if fresh.any():
            observations[fresh] = self.lanes.reset(self.np_random, fresh)[fresh]
        terminated, truncated = step["terminated"] & running, step["truncated"] & running
        self._ended = terminated | truncated
        info = step["info"] | {f"_{name}": running for name in step["info"]}
        return observations, np.where(fresh, 0, step["reward"]), terminated, truncated, info

    def render(self) -> Any:
        lanes = self.lanes
        frames = (frame(lanes.env, lanes.task(lane), lanes.state(lane)) for lane in range(self.num_envs))
        return tuple(frames) if self.render_mode else None
