"""Gymnasium's two interfaces over any environment of ours."""

from collections.abc import Sequence
from operator import index
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from afcjax import envs
from afcjax.core import registry
from afcjax.envs import Box, Env, Params
from afcjax.gym import forking
from afcjax.gym.lanes import Lanes
from afcjax.runs import take
from afcjax.runs.settings import require_count

_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 20}


def _space(space: Any) -> gymnasium.Space:
    if isinstance(space, Box):
        low, high = (np.full(space.shape, bound, np.float32) for bound in space.bounds)
        return gymnasium.spaces.Box(low, high, space.shape, np.float32)
    return gymnasium.spaces.Discrete(space.n)


def _checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, *_METADATA["render_modes"]):
        raise ValueError(f"unknown render_mode {render_mode!r}; the only one is 'rgb_array'")
    return render_mode


def _started(env: str | Env, *arguments: Any) -> Lanes:
    """The lanes may be made by a new interpreter, in which a user's problem has yet to be registered."""
    own = {env: registry.PROBLEMS[env]} if isinstance(env, str) and env in registry.PROBLEMS else {}

    def lanes() -> Lanes:
        registry.PROBLEMS.update(own)
        return _lanes(env, *arguments)

    return forking.create(lanes)


def _lanes(env: str | Env, params: Params, options: dict[str, Any], count: int = 1, own_tasks: bool = False) -> Lanes:
    if not isinstance(env, str):
        if params is None or options:
            raise ValueError("an environment object takes its prepared params, and no options")
        return Lanes(env, params, count, own_tasks)
    if params is None:
        return Lanes(*envs.make(env, **options), count)
    return Lanes(envs.build(env, **options)[0], params, count, own_tasks)


class _HoldsLanes:
    """What the two interfaces share: episodes that also run in a forked process."""

    _lanes: Lanes

    @property
    def lanes(self) -> Lanes:
        self._lanes = forking.usable(self._lanes)
        return self._lanes

    def __getstate__(self) -> dict[str, Any]:
        # Copying JAX's arrays is a JAX call too.
        return vars(self) | {"_lanes": self.lanes}


class GymEnv(_HoldsLanes, gymnasium.Env):
    """One episode at a time. It can be copied or pickled at any step.

    Args:
        env: A problem's name, or an environment.
        params: Its prepared params, which a name can do without.
        render_mode: "rgb_array", for frames of shape (400, 600, 3).
        **options: With a name, those of `afcjax.make`.
    """

    metadata = _METADATA

    def __init__(self, env: str | Env, params: Params = None, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = _checked_render_mode(render_mode)
        self._lanes = _started(env, params, options)
        self.action_space, self.observation_space = map(_space, self.lanes.spaces())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.lanes.reset(self.np_random.bit_generator.random_raw(1))[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.lanes.step(np.asarray(action)[None])
        observation = step["observation"][0].astype(np.float32, copy=False)
        info = take(step["info"], 0)
        return observation, float(step["reward"][0]), bool(step["terminated"][0]), bool(step["truncated"][0]), info

    def render(self) -> Any:
        return self.lanes.frame(0) if self.render_mode else None

    def close(self) -> None:
        forking.release(self._lanes)


class GymVectorEnv(_HoldsLanes, VectorEnv):
    """As `SyncVectorEnv` over `num_envs` of `GymEnv`, in one compiled call.

    Args:
        env: A problem's name, or an environment.
        num_envs: How many episodes run side by side.
        params: Prepared params of one task for all, which a name can do without.
        tasks: Prepared params with a leading axis of `num_envs`, in place of `params`.
        render_mode: "rgb_array", for a frame of each episode.
        max_episode_steps: Truncates each episode after so many steps. It can exceed a named problem's default length.
        autoreset_mode: By default an episode that ended is reset by the next step, whose action it ignores.
        **options: With a name, those of `afcjax.make`.
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        env: str | Env,
        num_envs: int = 1,
        params: Params = None,
        tasks: Params = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        require_count("num_envs", num_envs)
        if tasks is not None and (params is not None or len(jax.tree.leaves(tasks)[0]) != num_envs):
            raise ValueError(f"tasks must hold {num_envs} tasks, and takes the place of params")
        self.num_envs = num_envs
        self.render_mode = _checked_render_mode(render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        # To `gymnasium.make`, -1 means no added limit.
        self.max_episode_steps = None if max_episode_steps == -1 else max_episode_steps
        if self.max_episode_steps is not None:
            require_count("max_episode_steps", self.max_episode_steps)
            if isinstance(env, str):
                options.setdefault("episode_steps", int(self.max_episode_steps))
        own_tasks = tasks is not None
        self._lanes = _started(env, tasks if own_tasks else params, options, num_envs, own_tasks)
        self.single_action_space, self.single_observation_space = map(_space, self.lanes.spaces())
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._generators: dict[int, np.random.BitGenerator] = {}
        self._observations = np.zeros(self.observation_space.shape or (), np.float32)
        self._elapsed = np.zeros(num_envs, int)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        """Start new episodes.

        Args:
            seed: One for each environment, where None keeps its generator. A number s stands for s, s + 1, and so on.
            options: "reset_mask", booleans of shape (num_envs,), chooses which to reset. The others go on.

        Returns:
            The current observations, of shape (num_envs, sensors), and an empty info.
        """
        chosen = self._reset_mask(options or {})
        seeds: Any = seed
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = range(int(seed), int(seed) + self.num_envs)
        if seeds is not None:
            if len(seeds) != self.num_envs:
                raise ValueError(f"a list of seeds must have num_envs={self.num_envs} of them, not {len(seeds)}")
            for lane in np.flatnonzero(chosen).tolist():
                if seeds[lane] is not None:
                    self._generators[lane] = seeding.np_random(index(seeds[lane]))[0].bit_generator
        self._restart(chosen)
        return self._observations.copy(), {}

    def _reset_mask(self, options: dict[str, Any]) -> np.ndarray:
        if unknown := options.keys() - {"reset_mask"}:
            raise ValueError(f"reset takes no option {min(unknown)!r}")
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, of which one at least is true")
        return mask

    def _restart(self, chosen: np.ndarray) -> None:
        lanes = np.flatnonzero(chosen).tolist()
        for lane in lanes:
            if lane not in self._generators:
                self._generators[lane] = self.np_random.bit_generator.spawn(1)[0]
        seeds = np.zeros(self.num_envs, np.uint64)
        seeds[chosen] = [self._generators[lane].random_raw() for lane in lanes]
        self._observations[chosen] = self.lanes.reset(seeds, chosen)[chosen]
        self._elapsed[chosen] = 0
        self._ended = self._ended & ~chosen

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        waiting = self._ended
        is_any_waiting = waiting.any()
        if is_any_waiting and self.autoreset_mode == AutoresetMode.DISABLED:
            raise ValueError(f"environment {waiting.argmax()} has ended and autoreset is disabled: reset it first")
        step = self.lanes.step(np.asarray(actions))
        self._observations[:] = step["observation"]
        self._elapsed += 1
        running = ~waiting
        terminated = step["terminated"] & running
        truncated = step["truncated"] & running
        if self.max_episode_steps is not None:
            truncated |= running & (self._elapsed >= self.max_episode_steps)
        self._ended = terminated | truncated
        info = _masked(step["info"], running)
        if is_any_waiting:
            self._restart(waiting)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            info = _masked(step["info"], ~self._ended) | self._final_info(step["info"])
            self._restart(self._ended)
        return self._observations.copy(), np.where(waiting, 0, step["reward"]), terminated, truncated, info

    def _final_info(self, info: dict[str, np.ndarray]) -> dict[str, Any]:
        observations = np.full(self.num_envs, None)
        for lane in np.flatnonzero(self._ended):
            observations[lane] = self._observations[lane].copy()
        final = {"final_obs": observations, "final_info": _masked(info, self._ended)}
        return final | {f"_{name}": self._ended for name in final}

    def render(self) -> Any:
        return tuple(map(self.lanes.frame, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        forking.release(self._lanes)


def _masked(info: dict[str, np.ndarray], present: np.ndarray) -> dict[str, np.ndarray]:
    """A vector info, in which `_name` says which environments have a value for `name`."""
    return info | {f"_{name}": present for name in info}
