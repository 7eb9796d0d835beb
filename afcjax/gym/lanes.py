"""Several episodes that are stepped together from Python, with as little as possible passed to and from JAX."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.batching import across, in_groups
from afcjax.envs import Env, Params
from afcjax.gym.rendering import frame
from afcjax.runs import take


def _each(env: Env, function: Any, params: Params, own_tasks: bool, rows: Any) -> Any:
    grouped = in_groups(function, env.batch_width)
    if own_tasks:
        return across(lambda row: grouped(*row), (params, rows))
    return across(partial(grouped, params), rows)


def _reset(env: Env, params: Params, seed: Array) -> tuple[Array, Any]:
    reset_key, key = jax.random.split(jax.random.wrap_key_data(seed, impl="threefry2x32"))
    observation, state = env.reset(reset_key, params)
    return observation, (jax.random.key_data(key), state)


def _step(env: Env, params: Params, row: tuple[Any, Array]) -> tuple[Any, dict[str, Array]]:
    (seed, state), action = row
    step = env.step(jax.random.wrap_key_data(seed, impl="threefry2x32"), state, action, params)
    # Counting up gives each step its own key, at no cost to an environment that draws nothing.
    return (seed + np.array([0, 1], np.uint32), step.state), step._replace(state=None)._asdict()


@partial(jax.jit, static_argnames="own_tasks")
def _reset_all(env: Env, params: Params, own_tasks: bool, seeds: Array) -> tuple[Array, Any]:
    return _each(env, partial(_reset, env), params, own_tasks, seeds)


@jax.jit
def _merged(chosen: Array, fresh: Any, running: Any) -> Any:
    return jax.tree.map(jax.vmap(jnp.where), jax.tree.map(lambda _: chosen, fresh), fresh, running)


class _Program:
    """The compiled reset and step. It holds no episode, so copies of an environment share one."""

    def __init__(self, env: Env, params: Params, count: int, own_tasks: bool) -> None:
        self.env = env
        self.params = jax.device_put(params)
        self.count = count
        self.own_tasks = own_tasks
        self.first_task = take(params, 0) if own_tasks else params
        self.action_space = env.action_space(self.first_task)
        # One task is compiled in, so that whatever follows from it alone is not worked out again at each step.
        self._tasks, self._task_structure = jax.tree.flatten(self.params if own_tasks else None)
        self._compiled_step = jax.jit(self._packed_step)

    def __deepcopy__(self, memo: dict) -> "_Program":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Program, (self.env, self.params, self.count, self.own_tasks)

    @cached_property
    def structure(self) -> Any:
        """Of the lanes' keys and states, which are kept as leaves since those pass to JAX faster."""
        seeds = np.zeros((self.count, 2), np.uint32)
        return jax.tree.structure(_reset_all.eval_shape(self.env, self.params, self.own_tasks, seeds)[1])

    def reset(self, seeds: np.ndarray) -> tuple[np.ndarray, list[Array]]:
        observations, carry = _reset_all(self.env, self.params, self.own_tasks, seeds)
        return np.array(observations, np.float32), jax.tree.leaves(carry)

    def step(self, leaves: list[Array], actions: np.ndarray) -> tuple[dict[str, Any], list[Array]]:
        leaves, packed = self._compiled_step(self._tasks, leaves, actions)
        flat = np.array(packed)
        parts = [flat[place].reshape(shape).astype(kind, copy=False) for place, shape, kind in self._parts]
        return jax.tree.unflatten(self._results, parts), leaves

    def _packed_step(self, tasks: list[Array], leaves: list[Array], actions: Array) -> tuple[list[Array], Array]:
        rows = jax.tree.unflatten(self.structure, leaves), actions
        params = jax.tree.unflatten(self._task_structure, tasks) if self.own_tasks else self.params
        carry, results = _each(self.env, partial(_step, self.env), params, self.own_tasks, rows)
        parts, self._results = jax.tree.flatten(results)
        ends = np.cumsum([part.size for part in parts])
        self._parts = [
            (slice(end - part.size, end), part.shape, part.dtype) for end, part in zip(ends, parts, strict=True)
        ]
        # One transfer costs as much as a step of a light problem, so all results travel together.
        return jax.tree.leaves(carry), jnp.concatenate([part.ravel().astype(float) for part in parts])


class Lanes:
    """`params` is one task for all the lanes or, with `own_tasks`, has a leading axis over them."""

    def __init__(self, env: Env, params: Params, count: int, own_tasks: bool = False) -> None:
        self._program = _Program(env, params, count, own_tasks)
        env.check(self._program.first_task)
        self._leaves: list[Array] = []

    @property
    def env(self) -> Env:
        return self._program.env

    def spaces(self) -> tuple[Any, Any]:
        """One lane's action space and observation space."""
        return self._program.action_space, self.env.observation_space(self._program.first_task)

    def state(self, lane: int) -> Any:
        return take(jax.tree.unflatten(self._program.structure, self._started())[1], lane)

    def frame(self, lane: int) -> np.ndarray:
        program = self._program
        return frame(self.env, take(program.params, lane) if program.own_tasks else program.params, self.state(lane))

    def reset(self, seeds: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Start episodes from a uint64 seed each, in the chosen lanes or in all. Only their observations count."""
        observations, leaves = self._program.reset(seeds.view(np.uint32).reshape(-1, 2))
        self._leaves = leaves if chosen is None or chosen.all() else _merged(chosen, leaves, self._started())
        return observations

    def step(self, actions: np.ndarray) -> dict[str, Any]:
        """The fields of a `Step`, without the state, as NumPy arrays with a leading axis over the lanes."""
        leaves = self._started()
        shape = self._program.action_space.shape
        actions = actions.astype(np.float32 if shape else np.int32, copy=False)
        if actions.shape[1:] != shape:
            raise ValueError(f"each action must have the shape {shape}, not {actions.shape[1:]}")
        if actions.shape[:1] != (self._program.count,):
            raise ValueError(f"there must be {self._program.count} actions, not an array of shape {actions.shape}")
        results, self._leaves = self._program.step(leaves, actions)
        return results

    def _started(self) -> list[Array]:
        if not self._leaves:
            raise ValueError("call reset first")
        return self._leaves
