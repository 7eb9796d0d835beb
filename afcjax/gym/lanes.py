"""Several episodes that are stepped together from Python, with as little as possible passed to and from JAX."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.batching import across, in_groups
from afcjax.envs import Env, Params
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


class Lanes:
    """`params` is one task for all the lanes or, with `own_tasks`, has a leading axis over them."""

    def __init__(self, env: Env, params: Params, count: int, own_tasks: bool = False) -> None:
        self.env, self.params, self.count, self.own_tasks = env, jax.device_put(params), count, own_tasks
        self.first_task = take(params, 0) if own_tasks else params
        env.check(self.first_task)
        self._leaves: list[Array] = []

    def state(self, lane: int) -> Any:
        return take(self._carry()[1], lane)

    def task(self, lane: int) -> Params:
        return take(self.params, lane) if self.own_tasks else self.params

    def _carry(self) -> Any:
        if not self._leaves:
            raise ValueError("call reset first")
        return jax.tree.unflatten(self._structure, self._leaves)

    def reset(self, random: np.random.Generator, chosen: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes in the chosen lanes, or in all. Only their rows of the observations count."""
        seeds = random.integers(2**32, size=(self.count, 2), dtype=np.uint32)
        observations, carry = _reset_all(self.env, self.params, self.own_tasks, seeds)
        is_first = not self._leaves
        self._leaves, self._structure = jax.tree.flatten(
            carry if chosen is None else _merged(chosen, carry, self._carry())
        )
        if is_first:
            self._compile()
        return np.array(observations, np.float32)

    def _compile(self) -> None:
        # One task is compiled in, so that whatever follows from it alone is not worked out again at each step.
        self._constants, fields = jax.tree.flatten(self.params if self.own_tasks else None)
        space = self.env.action_space(self.first_task)
        self._action_type = np.float32 if space.shape else np.int32
        self._action_shape = self.count, *space.shape

        def stepped(constants: list[Array], leaves: list[Array], actions: Array) -> tuple[list[Array], Array]:
            rows = jax.tree.unflatten(self._structure, leaves), actions
            params = jax.tree.unflatten(fields, constants) if self.own_tasks else self.params
            carry, results = _each(self.env, partial(_step, self.env), params, self.own_tasks, rows)
            parts, self._results = jax.tree.flatten(results)
            ends = np.cumsum([math.prod(part.shape) for part in parts])
            self._parts = [
                (slice(end - part.size, end), part.shape, part.dtype) for end, part in zip(ends, parts, strict=True)
            ]
            # One transfer costs as much as a step of a light problem, so all results travel together.
            return jax.tree.leaves(carry), jnp.concatenate([part.ravel().astype(float) for part in parts])

        self._stepped = jax.jit(stepped)

    def step(self, actions: Any) -> dict[str, Any]:
        """The fields of a `Step`, without the state, as NumPy arrays with a leading axis over the lanes."""
        if not self._leaves:
            raise ValueError("call reset first")
        actions = np.asarray(actions, self._action_type)
        if actions.shape != self._action_shape:
            raise ValueError(f"each action must have the shape {self._action_shape[1:]}, not {actions.shape[1:]}")
        self._leaves, packed = self._stepped(self._constants, self._leaves, actions)
        flat = np.array(packed)
        parts = [flat[place].reshape(shape).astype(kind, copy=False) for place, shape, kind in self._parts]
        return jax.tree.unflatten(self._results, parts)
