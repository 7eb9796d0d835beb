"""Learning a `Residual` by PPO, which needs no gradient of the environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.agents import learning, ppo
from afcjax.agents.arena import Arena, stacked
from afcjax.agents.residual import Residual, corrected, correction_space, features
from afcjax.agents.rig import Rig
from afcjax.core.controller import Percept
from afcjax.core.wrappers import Wrapper
from afcjax.envs import Box, Env, Params, Step
from afcjax.runs import spread, take


class _Forced(NamedTuple):
    inner: Any
    percept: Percept
    rig: Rig
    queue: Array


class _Correcting(Wrapper):
    """The problem as a residual's network meets it. Its params are the task, the forcing and the rig."""

    def inner(self, params: Params) -> Params:
        return params[0]

    def action_space(self, params: Params) -> Box:
        return correction_space(super().action_space(params))

    def observation_space(self, params: Params) -> Box:
        (sensors,), (actions,) = super().observation_space(params).shape, self.action_space(params).shape
        return Box(-np.inf, np.inf, (Residual.feature_count(sensors, actions),))

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, _Forced]:
        _, forcing, rig = params
        key, rig_key, noise_key = jax.random.split(key, 3)
        rig = rig.scaled(jax.random.bernoulli(rig_key))
        observation, state = super().reset(key, params)
        percept = Percept(rig.sensed(noise_key, observation), 0 * rig.idle[0], jnp.zeros(()), jnp.zeros((), int))
        return features(forcing, percept.observation, percept), _Forced(state, percept, rig, rig.idle)

    def step(self, key: PRNGKeyArray, state: _Forced, action: ArrayLike, params: Params) -> Step:
        task, forcing, _ = params
        key, noise_key = jax.random.split(key)
        space = self.env.action_space(task)
        asked = space.clip(corrected(forcing, space, state.percept.step, jnp.asarray(action)))
        applied, queue = state.rig.delayed(state.queue, asked)
        step = Step(*self.env.step(key, state.inner, applied, task))
        observation = state.rig.sensed(noise_key, step.observation)
        percept = Percept(observation, queue[0], jnp.asarray(step.reward, float), state.percept.step + 1)
        seen = features(forcing, state.percept.observation, percept)
        return step._replace(observation=seen, state=_Forced(step.state, percept, state.rig, queue))


class State(NamedTuple):
    start: Residual
    learner: Any


def _episode(env: Env, task: Params, rig: Rig, config: ppo.Config, state: State) -> tuple[State, Array]:
    learner, info = ppo.step(state.learner, env, (task, state.start.forcing, rig), config)
    return state._replace(learner=learner), info.returns[0]


@dataclass(frozen=True, eq=False)
class ResidualPpo:
    """A `race.Learner`. Half of its episodes are on the rig."""

    arena: Arena
    method = "ppo"
    cost = 1.0

    def _config(self) -> ppo.Config:
        return ppo.usual(self.arena.env, 1)

    def start(self, random: np.random.Generator, controller: Residual) -> State:
        params = self.arena.params, controller.forcing, self.arena.rig
        key = jax.random.key(random.integers(2**31))
        return State(
            controller, jax.device_get(learning.start(key, _Correcting(self.arena.env), params, self._config()))
        )

    def variant(self, random: np.random.Generator, state: State, number: int) -> State:
        return state._replace(learner=state.learner.replace(seed=random.integers(2**32, size=2, dtype=np.uint32)))

    def controller(self, state: State) -> Residual:
        return state.start.replace(feedback=state.learner.controller)

    def learn(
        self, random: np.random.Generator, states: Sequence[State], progress: np.ndarray
    ) -> tuple[list[State], np.ndarray]:
        arena = self.arena
        work = Partial(
            _episode, _Correcting(arena.env), arena.params, arena.rig.scaled(arena.counts_rig), self._config()
        )
        batch = stacked(states)
        returns = []
        for _ in progress:
            batch, found = spread(work, batch, arena.spend, least=arena.width)
            returns.append(found)
        return [take(batch, row) for row in range(len(states))], np.transpose(returns)
