"""Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905).

After each episode, minibatches from a replay buffer fit two critics to the soft value, and the actor to them:

    Q(s, a) → r + γ (min Q_target(s', a') - α log π(a' | s')),      π → argmax E[min Q(s, a) - α log π(a | s)]

Actions are tanh of a Gaussian, and the temperature α is tuned to hold their entropy at a target. The metrics are the
critics' `loss` and `gradient_norm`, the `policy_loss`, the `entropy`, and α as `temperature`. Losses and α are in
units of the values' standard deviation.

Example:
    result = sac.train(key, env, params, sac.Config(episodes=100))
"""

from functools import partial
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import learning, replay
from afcjax.agents.exploration import Explorer, gaussian
from afcjax.agents.learning import Info, static
from afcjax.agents.networks import Network
from afcjax.agents.policies import Policy
from afcjax.agents.replay import Batch, Replay
from afcjax.envs import Env, Params
from afcjax.runs.settings import require_within

_LOG_STD_BOUNDS = -5.0, 1.0


class Config(replay.Config, kw_only=True):
    buffer: int = static(4000)
    batch: int = static(128)
    steps_per_descent: int = static(4)
    lookahead: int = static(5)
    """With one, SAC settles on no control on an airfoil, whose jets cost at once and pay only some steps later."""
    learning_rate: Any = 3e-3
    temperature: float = 0.02
    """α at the start; it is learnt from there."""
    target_entropy: float = -1.0
    """For each actuator, of its action scaled to lie between -1 and 1."""

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step, ("loss", "temperature"))

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_within(self, 1e-9, 1e3, "temperature")
        require_within(self, -10, 0.69, "target_entropy")


def _draw(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """Actions between -1 and 1 and their log-probabilities, from the actor's outputs and standard normal noise."""
    mean, log_std = jnp.split(outputs, 2, axis=-1)
    std = jnp.exp(jnp.clip(log_std, *_LOG_STD_BOUNDS))
    # The density is taken before the tanh, whose inverse is infinite where it saturates.
    raw = mean + std * noise
    actions, log_determinant = distrax.Block(distrax.Tanh(), 1).forward_and_log_det(raw)
    return actions, gaussian(mean, std).log_prob(raw) - log_determinant


class _Explorer(Explorer):
    def perturb(self, outputs: Array, noise: Array) -> Array:
        action, _ = _draw(outputs, noise)
        return self.controller.space.stretch(action)


class _Learning(NamedTuple):
    actor: Any
    log_temperature: Array
    critics: tuple[Any, ...]
    targets: tuple[Any, ...]
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState


class State(learning.State):
    learning: _Learning
    """Its actor is the controller's weights."""
    replay: Replay


def _critic(config: Config, sensors: int) -> Network:
    # A user's module reads the observation alone, so the action needs layers after it.
    return config.new_network(sensors, 1, deep_head=True)


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    key, actor_key, *critic_keys = jax.random.split(key, 4)
    (sensors,) = env.observation_space(params).shape
    space = env.action_space(params)
    (actions,) = space.shape
    policy = Policy.untrained(actor_key, sensors, config.new_network(sensors, 2 * actions), space, squashed=True)
    critics = tuple(_critic(config, sensors).new_weights(each, sensors, actions) for each in critic_keys)
    acting = policy.weights, jnp.log(jnp.asarray(config.temperature, float))
    optimizer = config.new_optimizer()
    start = _Learning(*acting, critics, critics, optimizer.init(acting), optimizer.init(critics))
    return State(policy, *learning.fresh(key), start, replay.new_buffer(config, env, policy.network, sensors, actions))


def _gradient_step(
    actor: Network, critic: Network, config: Config, now: _Learning, inputs: tuple[Batch, Array]
) -> tuple[_Learning, dict[str, Array]]:
    batch, (next_noise, noise) = inputs
    alpha = jnp.exp(now.log_temperature)
    optimizer = config.new_optimizer()

    def q_values(critics: tuple[Any, ...], observations: Any, actions: Array) -> list[Array]:
        return [critic.run(weights, observations, actions=actions)[:, 0] for weights in critics]

    next_actions, next_log_probabilities = _draw(actor.run(now.actor, batch.next_observations), next_noise)
    next_q = jnp.minimum(*q_values(now.targets, batch.next_observations, next_actions))
    target_q = batch.rewards + batch.discounts * (next_q - alpha * next_log_probabilities)

    def critic_loss(critics: tuple[Any, ...]) -> Array:
        q1, q2 = q_values(critics, batch.observations, batch.actions)
        return (optax.l2_loss(q1, target_q) + optax.l2_loss(q2, target_q)).mean()

    loss, gradient = jax.value_and_grad(critic_loss)(now.critics)
    critics, critic_optimizer, norm = optimizer.step(now.critics, gradient, now.critic_optimizer)

    def actor_loss(acting: tuple[Any, Array]) -> tuple[Array, dict[str, Array]]:
        weights, log_alpha = acting
        actions, log_probabilities = _draw(actor.run(weights, batch.observations), noise)
        policy_losses = alpha * log_probabilities - jnp.minimum(*q_values(critics, batch.observations, actions))
        excess_entropy = jax.lax.stop_gradient(-log_probabilities - config.target_entropy * actions.shape[1])
        metrics = {"policy_loss": policy_losses.mean(), "entropy": -log_probabilities.mean()}
        return (policy_losses + log_alpha * excess_entropy).mean(), metrics

    acting = now.actor, now.log_temperature
    gradient, metrics = jax.grad(actor_loss, has_aux=True)(acting)
    (weights, log_alpha), actor_optimizer, _ = optimizer.step(acting, gradient, now.actor_optimizer)
    targets: Any = optax.incremental_update(critics, now.targets, config.target_rate)
    after = _Learning(weights, log_alpha, critics, targets, actor_optimizer, critic_optimizer)
    return after, metrics | {"loss": loss, "gradient_norm": norm}


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    rollout_key, batch_key, noise_key = state.keys(3)
    policy = state.controller
    space = policy.space
    count = config.gradient_steps(env)

    def explorer(key: PRNGKeyArray) -> _Explorer:
        return _Explorer(policy, jax.random.normal(key, (env.episode_steps, *space.shape)))

    experience = learning.explore(rollout_key, env, params, config, explorer)
    moments = experience.added_to(policy.moments, experience.episodes.observations)
    buffer = state.replay.add(experience, config)
    batches = buffer.sample(batch_key, count, moments, config)
    batches = batches._replace(actions=space.shrink(batches.actions))
    noise = jax.random.normal(noise_key, (count, 2, config.batch, *space.shape))
    gradient_step = partial(_gradient_step, policy.network, _critic(config, len(moments.mean)), config)
    learnt, metrics = replay.learn(experience, gradient_step, state.learning, (batches, noise))
    after = State(policy.replace(weights=learnt.actor, moments=moments), state.updates + 1, state.seed, learnt, buffer)
    return after, experience.info(policy, space, temperature=jnp.exp(learnt.log_temperature), **metrics)


train = learning.trainer(Config, "soft actor-critic (SAC)")
