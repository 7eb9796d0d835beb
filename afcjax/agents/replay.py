"""What the off-policy learners share: a replay buffer, and minibatches from it in the networks' units."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents import learning
from afcjax.agents.learning import Experience, either, end_to_end, static
from afcjax.agents.normalization import Moments, ValueUnits
from afcjax.core.episodes import Episode
from afcjax.envs import Env, Params
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_counts, require_within

Carry = TypeVar("Carry")


class Config(learning.Config, kw_only=True):
    buffer: int = static(10_000)
    """How many of the latest steps are kept."""
    batch: int = static(32)
    steps_per_descent: int = static(1)
    """An update takes one gradient step for every so many steps of its episodes."""
    lookahead: int = static(1)
    """How many steps' rewards a target sums before it turns to the target network."""
    activation: str = static("relu")
    max_gradient_norm: float = 10.0
    target_rate: float = 0.02
    """How far a soft target network moves toward the learnt one at each gradient step."""

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_counts(self, "buffer", "batch", "steps_per_descent", "lookahead")
        require_within(self, 0, 1, "target_rate")
        if self.batch > self.buffer:
            raise ValueError("batch must not exceed buffer")
        rows = self.buffer + self.descents(env) * self.batch
        require_room(8 * rows * env.observation_space(params).shape[0], "buffer, batch and episodes_per_update")

    def descents(self, env: Env) -> int:
        """Gradient steps an update."""
        return -(-self.episodes_per_update * env.episode_steps // self.steps_per_descent)


class Batch(NamedTuple):
    """Steps as the networks see them. An output's target is `rewards + discounts * (the next step's output)`."""

    observations: Array
    next_observations: Array
    actions: Array
    rewards: Array
    discounts: Array


def _looking_ahead(config: Config, episode: Episode) -> tuple[Array, Array, Array]:
    """For each step, the observation `lookahead` steps on or at the end, the rewards until then, and its discount."""
    steps, length = jnp.arange(len(episode.rewards)), episode.running.sum()
    last, padded = jnp.minimum(steps + config.lookahead, length) - 1, jnp.pad(episode.rewards, (0, config.lookahead))
    rewards = sum(config.discount**ahead * padded[ahead : ahead + len(steps)] for ahead in range(config.lookahead))
    discounts = jnp.where(episode.terminated[last], 0, config.discount ** jnp.maximum(last + 1 - steps, 0))
    return episode.next_observations[last], jnp.asarray(rewards), discounts


class Replay(struct.PyTreeNode):
    rows: Float[Array, "capacity columns"]
    """A ring of steps: observation, later observation, action, the rewards between, and the later one's discount."""
    cursor: Int[Array, ""]
    filled: Int[Array, ""]
    rewards: Moments

    @classmethod
    def empty(cls, capacity: int, sensors: int, actions: int) -> "Replay":
        none = jnp.zeros((), int)
        return cls(jnp.zeros((capacity, 2 * sensors + actions + 2)), none, none, Moments.empty())

    def add(self, experience: Experience, config: Config) -> "Replay":
        episodes, valid, capacity = experience.episodes, end_to_end(experience.valid), len(self.rows)
        later, rewards, discounts = jax.vmap(partial(_looking_ahead, config))(episodes)
        parts = episodes.observations, later, episodes.actions, rewards, discounts
        rows = jnp.hstack([part.reshape(len(valid), -1).astype(float) for part in parts])
        order, added = jnp.cumsum(valid) - 1, valid.sum()
        places = jnp.where(valid & (order >= added - capacity), (self.cursor + order) % capacity, capacity)
        return Replay(
            self.rows.at[places].set(rows, mode="drop"),
            (self.cursor + added) % capacity,
            jnp.minimum(self.filled + added, capacity),
            experience.added_to(self.rewards, episodes.rewards),
        )

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...], moments: Moments, discount: float) -> Batch:
        """Steps drawn uniformly, with replacement."""
        rows, sensors = self.rows[jax.random.randint(key, shape, 0, jnp.maximum(self.filled, 1))], len(moments.mean)
        observations, next_observations, actions = jnp.split(rows[..., :-2], [sensors, 2 * sensors], axis=-1)
        units, discounts = ValueUnits.of(self.rewards, discount), rows[..., -1]
        rewards = units.output(rows[..., -2] + discounts * units.offset)
        return Batch(moments.normalize(observations), moments.normalize(next_observations), actions, rewards, discounts)

    def learn(
        self, experience: Experience, descent: Callable[[Carry, Any], tuple[Carry, Array]], carry: Carry, inputs: Any
    ) -> tuple[Carry, Array]:
        """The carry after a descent on each of the inputs, and their mean loss. A diverged update changes nothing."""
        learnt, losses = jax.lax.scan(descent, carry, inputs)
        return either(experience.valid.any(), learnt, carry), losses.mean()
