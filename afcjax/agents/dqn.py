"""Deep Q-learning (Mnih et al. 2015), with the Double and Dueling variants, which combine.

After each episode, minibatches from a replay buffer move Q(s, a) by squared error toward

    r + γ Q_target(s', a'),     a' = argmax Q_target(s', ·), or argmax Q(s', ·) if `double` (van Hasselt et al. 2016)

Its metrics are that error as `loss`, in units of the values' standard deviation, `gradient_norm` and `epsilon`.

Example:
    result = dqn.train(key, afcjax.envs.Discretize(env, 9), params, dqn.Config(episodes=300, double=True))
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import learning, replay
from afcjax.agents.exploration import EpsilonGreedy
from afcjax.agents.learning import Info, static
from afcjax.agents.networks import Network
from afcjax.agents.normalization import Moments, ValueUnits
from afcjax.agents.policies import Greedy
from afcjax.agents.replay import Batch, Replay
from afcjax.envs import Discrete, Env, Params
from afcjax.runs.settings import require_counts, require_within


class Config(replay.Config, kw_only=True):
    double: bool = static(False)
    dueling: bool = static(False)
    targets: str = static("soft")
    """The target network trails the learnt one by `target_rate`, or if "hard" copies it every `target_period`."""
    target_period: int = static(100)
    """In gradient steps."""
    dropout: float = static(0.0)
    discount: float = 0.95
    exploration_episodes: float = 60.0
    """ε, the chance of a random action, is max(final_epsilon, 1 - episode / exploration_episodes)."""
    final_epsilon: float = 0.05

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step, ("loss",))

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_counts(self, "target_period")
        require_within(self, 0, 1, "final_epsilon")
        require_within(self, 0, 0.9, "dropout")
        require_within(self, 1, np.inf, "exploration_episodes")
        if self.targets not in ("hard", "soft"):
            raise ValueError("targets must be 'hard' or 'soft'")

    def check_actions(self, space: Any) -> None:
        if not isinstance(space, Discrete):
            raise ValueError("DQN needs a discrete action_space: wrap the environment in afcjax.envs.Discretize")


def jet_paper(episodes: int = 300, **changes: Any) -> Config:
    """The settings of the synthetic-jet study in Scientific Reports 16:528. `changes` choose a variant."""
    return Config(
        episodes=episodes,
        hidden=5 * (128,),
        dropout=0.1,
        learning_rate=1e-3,
        discount=0.99,
        buffer=100,
        targets="hard",
        target_period=500,
        exploration_episodes=float(episodes),
        final_epsilon=0.1,
    ).replace(**changes)


class _Learning(NamedTuple):
    weights: Any
    target: Any
    optimizer: optax.OptState


class State(learning.State):
    target: Any
    optimizer: optax.OptState
    replay: Replay

    def values(self, config: Config, observations: Array) -> Array:
        """Q for every action, in the reward's units."""
        return ValueUnits.of(self.replay.rewards, config.discount).value(self.controller.outputs(observations))


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    weights_key, key = jax.random.split(key)
    (sensors,) = env.observation_space(params).shape
    network = config.new_network(sensors, env.action_space(params).n, dueling=config.dueling, dropout=config.dropout)
    weights = network.new_weights(weights_key, sensors)
    greedy = Greedy(weights, Moments.empty((sensors,)), network)
    buffer = replay.new_buffer(config, env, network, sensors, 1)
    return State(greedy, *learning.fresh(key), weights, config.new_optimizer().init(weights), buffer)


def targets(network: Network, weights: Any, target: Any, batch: Batch, double: bool) -> Array:
    """What each step's value should be."""
    next_q = network.run(target, batch.next_observations)
    if not double:
        return batch.rewards + batch.discounts * next_q.max(axis=1)
    next_actions = network.run(weights, batch.next_observations).argmax(axis=1)
    return batch.rewards + batch.discounts * _of_actions(next_q, next_actions)


def _of_actions(values: Array, actions: Array) -> Array:
    # A mask, since a gather's gradient is a scatter, which is slow on a CPU.
    return jnp.where(actions[:, None] == jnp.arange(values.shape[1])[None], values, 0).sum(axis=1)


def _gradient_step(
    network: Network, config: Config, now: _Learning, inputs: tuple[Batch, PRNGKeyArray, Array]
) -> tuple[_Learning, dict[str, Array]]:
    batch, dropout_key, tau = inputs
    target_q = targets(network, now.weights, now.target, batch, config.double)

    def q_loss(weights: Any) -> Array:
        q = _of_actions(network.run(weights, batch.observations, dropout_key), batch.actions[:, 0])
        return optax.l2_loss(q, target_q).mean()

    loss, gradient = jax.value_and_grad(q_loss)(now.weights)
    weights, optimizer, norm = config.new_optimizer().step(now.weights, gradient, now.optimizer)
    target = optax.incremental_update(weights, now.target, tau)
    return _Learning(weights, target, optimizer), {"loss": loss, "gradient_norm": norm}


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    rollout_key, batch_key, dropout_key = state.keys(3)
    greedy = state.controller
    count = config.gradient_steps(env)
    progress = state.updates * config.episodes_per_update / config.exploration_episodes
    epsilon = jnp.maximum(config.final_epsilon, 1 - progress)
    explorer = partial(EpsilonGreedy.draw, greedy, epsilon, env.episode_steps)
    experience = learning.explore(rollout_key, env, params, config, explorer)
    moments = experience.added_to(greedy.moments, experience.episodes.observations)
    buffer = state.replay.add(experience, config)
    copies = (state.updates * count + jnp.arange(1, count + 1)) % config.target_period == 0
    taus = copies.astype(float) if config.targets == "hard" else jnp.full(count, config.target_rate)
    inputs = buffer.sample(batch_key, count, moments, config), jax.random.split(dropout_key, count), taus
    start = _Learning(greedy.weights, state.target, state.optimizer)
    learnt, metrics = replay.learn(experience, partial(_gradient_step, greedy.network, config), start, inputs)
    controller = greedy.replace(weights=learnt.weights, moments=moments)
    after = State(controller, state.updates + 1, state.seed, learnt.target, learnt.optimizer, buffer)
    return after, experience.info(greedy, env.action_space(params), epsilon=epsilon, **metrics)


train = learning.trainer(Config, "deep Q-learning (DQN), which needs discrete actions")
