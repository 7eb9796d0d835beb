"""What the off-policy learners share: a replay buffer, and minibatches from it in the networks' units."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents import learning
from afcjax.agents.learning import Experience, either, end_to_end, static
from afcjax.agents.networks import Network, Steps
from afcjax.agents.normalization import Moments, ValueUnits
from afcjax.core.episodes import Episode
from afcjax.core.reprs import Node
from afcjax.envs import Env, Params
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_counts, require_within

Carry = TypeVar("Carry")
_EPISODES_A_BATCH = 8
"""A recurrent network's minibatch is drawn from so many episodes, which it runs through whole."""


class Config(learning.Config, kw_only=True):
    buffer: int = static(10_000)
    """How many of the latest steps are kept."""
    batch: int = static(32)
    steps_per_descent: int = static(1)
    """The train frequency: an update takes one gradient step for every so many steps of its episodes."""
    lookahead: int = static(1)
    """The n of n-step returns: how many steps' rewards a target sums before it turns to the target network."""
    activation: str = static("relu")
    max_gradient_norm: float = 10.0
    target_rate: float = 0.02
    """τ: how far a soft target network moves toward the learnt one at each gradient step."""

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_counts(self, "buffer", "batch", "steps_per_descent", "lookahead")
        require_within(self, 0, 1, "target_rate")
        if self.batch > self.buffer:
            raise ValueError("batch must not exceed buffer")
        (sensors,) = env.observation_space(params).shape
        drawn = _EPISODES_A_BATCH * env.episode_steps if self.new_network(sensors, 1).recurrent else self.batch
        rows = self.buffer + self.gradient_steps(env) * drawn
        require_room(8 * rows * sensors, "buffer, batch, steps_per_descent and episodes_per_update")

    def gradient_steps(self, env: Env) -> int:
        """In one update."""
        return -(-self.episodes_per_update * env.episode_steps // self.steps_per_descent)


class Batch(NamedTuple):
    """Steps as the networks see them. An output's target is `rewards + discounts * (the next step's output)`."""

    observations: Array | Steps
    next_observations: Array | Steps
    actions: Array
    rewards: Array
    discounts: Array


def _n_step(config: Config, episode: Episode) -> tuple[Array, Array, Array]:
    """For each step, the observation `lookahead` steps on or at the end, the rewards until then, and its discount."""
    gamma = config.discount
    steps = jnp.arange(len(episode.rewards))
    last = jnp.minimum(steps + config.lookahead, episode.running.sum()) - 1
    padded = jnp.pad(episode.rewards, (0, config.lookahead))
    rewards = sum(gamma**ahead * padded[ahead : ahead + len(steps)] for ahead in range(config.lookahead))
    discounts = jnp.where(episode.terminated[last], 0, gamma ** jnp.maximum(last + 1 - steps, 0))
    return episode.next_observations[last], jnp.asarray(rewards), discounts


class Replay(Node):
    rows: Float[Array, "capacity *steps columns"]
    """A ring of steps: observation, later observation, action, the rewards between, and the later one's discount.

    For a recurrent network it is a ring of whole episodes of them, where a discount of -1 marks what follows the end.
    """
    cursor: Int[Array, ""]
    filled: Int[Array, ""]
    rewards: Moments

    @classmethod
    def empty(cls, capacity: int, sensors: int, actions: int, episode_steps: int | None = None) -> "Replay":
        """Room for so many steps. With `episode_steps`, they are kept as whole episodes."""
        shape = (-(-capacity // episode_steps), episode_steps) if episode_steps else (capacity,)
        none = jnp.zeros((), int)
        return cls(jnp.zeros((*shape, 2 * sensors + actions + 2)), none, none, Moments.empty())

    def add(self, experience: Experience, config: Config) -> "Replay":
        episodes = experience.episodes
        valid = end_to_end(experience.valid)
        next_observations, rewards, discounts = jax.vmap(partial(_n_step, config))(episodes)
        parts = episodes.observations, next_observations, episodes.actions, rewards, discounts
        rows = jnp.hstack([part.reshape(len(valid), -1).astype(float) for part in parts])
        if self.rows.ndim > 2:
            rows = rows.at[:, -1].set(jnp.where(valid, rows[:, -1], -1)).reshape(-1, *self.rows.shape[1:])
            valid = experience.valid.any(axis=1)
        capacity = len(self.rows)
        order = jnp.cumsum(valid) - 1
        added = valid.sum()
        places = jnp.where(valid & (order >= added - capacity), (self.cursor + order) % capacity, capacity)
        return Replay(
            self.rows.at[places].set(rows, mode="drop"),
            (self.cursor + added) % capacity,
            jnp.minimum(self.filled + added, capacity),
            experience.added_to(self.rewards, episodes.rewards),
        )

    def _draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        return self.rows[jax.random.randint(key, shape, 0, jnp.maximum(self.filled, 1))]

    def _batch(self, rows: Array, moments: Moments, config: Config) -> Batch:
        sensors = len(moments.mean)
        observations, next_observations, actions = jnp.split(rows[..., :-2], [sensors, 2 * sensors], axis=-1)
        discounts = rows[..., -1]
        units = ValueUnits.of(self.rewards, config.discount)
        rewards = units.output(rows[..., -2] + discounts * units.offset)
        return Batch(moments.normalize(observations), moments.normalize(next_observations), actions, rewards, discounts)

    def _within_episodes(self, moments: Moments, config: Config, key: PRNGKeyArray) -> Batch:
        """One minibatch for a recurrent network."""
        episode_key, step_key = jax.random.split(key)
        whole: Any = self._batch(self._draw(episode_key, (_EPISODES_A_BATCH,)), moments, config)
        lengths = (whole.discounts >= 0).sum(axis=1)
        each = jnp.arange(_EPISODES_A_BATCH)
        episodes = jnp.pad(whole.observations, [(0, 0), (0, 1), (0, 0)])
        episodes = episodes.at[each, lengths].set(whole.next_observations[each, lengths - 1])
        which = jnp.resize(each, (config.batch,))
        steps = jax.random.randint(step_key, which.shape, 0, lengths[which])
        next_steps = jnp.minimum(steps + config.lookahead, lengths[which])
        firsts = which * episodes.shape[1]
        batch = jax.tree.map(lambda values: values[which, steps], whole)
        return batch._replace(
            observations=Steps(episodes, firsts + steps), next_observations=Steps(episodes, firsts + next_steps)
        )

    def sample(self, key: PRNGKeyArray, count: int, moments: Moments, config: Config) -> Batch:
        """So many minibatches of steps, drawn uniformly and with replacement."""
        if self.rows.ndim > 2:
            return jax.vmap(partial(self._within_episodes, moments, config))(jax.random.split(key, count))
        return self._batch(self._draw(key, (count, config.batch)), moments, config)


def new_buffer(config: Config, env: Env, network: Network, sensors: int, actions: int) -> Replay:
    return Replay.empty(config.buffer, sensors, actions, env.episode_steps if network.recurrent else None)


def learn(
    experience: Experience, gradient_step: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, inputs: Any
) -> tuple[Carry, dict[str, Array]]:
    """The carry after a gradient step on each input, and the mean metrics. A diverged update changes nothing."""
    learnt, metrics = jax.lax.scan(gradient_step, carry, inputs)
    return either(experience.valid.any(), learnt, carry), jax.tree.map(jnp.mean, metrics)
