"""Environments that change how another one behaves."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.envs.protocol import Box, Env, Params, State, Step


@dataclass(frozen=True, init=False)
class AutoReset(Env):
    """Starts a new episode when one ends. `info["final_observation"]` is what the step led to, before any reset."""

    env: Env

    def __init__(self, env: Env) -> None:
        super().__init__(episode_steps=env.episode_steps)
        object.__setattr__(self, "env", env)

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        step_key, reset_key = jax.random.split(key)
        step = Step(*self.env.step(step_key, state, action, params))
        observation, state = jax.tree.map(
            lambda fresh, running: jnp.where(step.terminated | step.truncated, fresh, running),
            self.env.reset(reset_key, params),
            (step.observation, step.state),
        )
        info = step.info | {"final_observation": step.observation}
        return step._replace(observation=observation, state=state, info=info)

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, State]:
        return self.env.reset(key, params)

    def action_space(self, params: Params) -> Box:
        return self.env.action_space(params)

    def observation_space(self, params: Params) -> Box:
        return self.env.observation_space(params)

    def check(self, params: Params) -> None:
        self.env.check(params)

    def prepare(self, params: Params) -> Params:
        return self.env.prepare(params)

    def sample_tasks(self, key: PRNGKeyArray, count: int) -> Params:
        return self.env.sample_tasks(key, count)

    def effect(self, params: Params, action: Array) -> Array:
        return self.env.effect(params, action)

    def describe(self, params: Params) -> dict[str, Array]:
        return self.env.describe(params)
