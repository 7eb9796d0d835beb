"""Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905).

After each episode, minibatches from a replay buffer fit two critics to the soft value, and the actor to them:

    Q(s, a) → r + γ (min Q_target(s', a') - α log π(a' | s')),      π → argmax E[min Q(s, a) - α log π(a | s)]

Actions are tanh of a Gaussian, and the temperature α is tuned to hold their entropy at a target. The metrics are the
critics' `loss` and the `temperature`, both in units of the values' spread.

Example:
    result = sac.train(key, env, params, sac.Config(episodes=100))
"""

from functools import partial
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import learning, replay
from afcjax.agents.descent import descend, new_optimizer
from afcjax.agents.exploration import gaussian
from afcjax.agents.learning import Info, static
from afcjax.agents.networks import Policy
from afcjax.agents.replay import Batch, Replay
from afcjax.core.controller import Controller, Memory, Percept
from afcjax.envs import Env, Params
from afcjax.runs.settings import require_within

_LOG_STD_BOUNDS = -5.0, 1.0


class Config(replay.Config, kw_only=True):
    buffer: int = static(4000)
    batch: int = static(128)
    steps_per_descent: int = static(4)
    lookahead: int = static(5)
    """With one, SAC settles on no control on an airfoil, whose jets cost at once and pay only some steps later."""
    learning_rate: float = 3e-3
    temperature: float = 0.02
    """At the start; it is learnt from there."""
    target_entropy: float = -1.0
    """For each actuator, of its action scaled to lie between -1 and 1."""

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step)

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_within(self, 1e-9, 1e3, "temperature")
        require_within(self, -10, 0.69, "target_entropy")


def _draw(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """Actions between -1 and 1 and their log probabilities, from the actor's outputs and standard normal noise."""
    mean, log_std = jnp.split(outputs, 2, axis=-1)
    std = jnp.exp(jnp.clip(log_std, *_LOG_STD_BOUNDS))
    # The density is taken before the tanh, whose inverse is infinite where it saturates.
    raw = mean + std * noise
    actions, stretching = distrax.Block(distrax.Tanh(), 1).forward_and_log_det(raw)
    return actions, gaussian(mean, std).log_prob(raw) - stretching


class _Explorer(Controller):
    policy: Policy
    noise: Float[Array, "steps actions"]

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        action = _draw(self.policy.outputs(percept.observation), self.noise[percept.step])[0]
        return self.policy.space.stretch(action), memory


class _Learning(NamedTuple):
    actor: Any
    log_temperature: Array
    critics: tuple[Any, Any]
    targets: tuple[Any, Any]
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState


class State(learning.State):
    learning: _Learning
    """Its actor is the controller's weights."""
    replay: Replay


def _values(policy: Policy, critics: tuple[Any, Any], observations: Array, actions: Array) -> tuple[Array, Array]:
    first, second = (policy.network.critic().run(each, jnp.hstack([observations, actions]))[:, 0] for each in critics)
    return first, second


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    key, actor_key, *critic_keys = jax.random.split(key, 4)
    (sensors,), space = env.observation_space(params).shape, env.action_space(params)
    (actions,) = space.shape
    policy = Policy.untrained(actor_key, sensors, config.network(sensors, 2 * actions), space, squashed=True)
    first, second = (policy.network.critic().new_weights(each, sensors + actions) for each in critic_keys)
    acting, critics = (policy.weights, jnp.log(jnp.asarray(config.temperature, float))), (first, second)
    start = _Learning(*acting, critics, critics, new_optimizer(acting), new_optimizer(critics))
    return State(policy, *learning.fresh(key), start, Replay.empty(config.buffer, sensors, actions))


def _descent(policy: Policy, config: Config, now: _Learning, inputs: tuple[Batch, Array]) -> tuple[_Learning, Array]:
    (batch, (next_noise, noise)), temperature = inputs, jnp.exp(now.log_temperature)
    next_actions, surprise = _draw(policy.network.run(now.actor, batch.next_observations), next_noise)
    later = jnp.minimum(*_values(policy, now.targets, batch.next_observations, next_actions)) - temperature * surprise
    wanted = batch.rewards + batch.discounts * later

    def critic_loss(critics: tuple[Any, Any]) -> Array:
        first, second = _values(policy, critics, batch.observations, batch.actions)
        return (optax.l2_loss(first, wanted) + optax.l2_loss(second, wanted)).mean()

    loss, gradient = jax.value_and_grad(critic_loss)(now.critics)
    rates = config.learning_rate, config.max_gradient_norm
    critics, critic_optimizer = descend(now.critics, gradient, now.critic_optimizer, *rates)

    def actor_loss(acting: tuple[Any, Array]) -> Array:
        actions, log_probabilities = _draw(policy.network.run(acting[0], batch.observations), noise)
        values = jnp.minimum(*_values(policy, critics, batch.observations, actions))
        excess = jax.lax.stop_gradient(-log_probabilities - config.target_entropy * actions.shape[1])
        return (temperature * log_probabilities - values + acting[1] * excess).mean()

    acting = now.actor, now.log_temperature
    (actor, log_temperature), actor_optimizer = descend(
        acting, jax.grad(actor_loss)(acting), now.actor_optimizer, *rates
    )
    targets: Any = optax.incremental_update(critics, now.targets, config.target_rate)
    return _Learning(actor, log_temperature, critics, targets, actor_optimizer, critic_optimizer), loss


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    (rollout_key, batch_key, noise_key), policy, count = state.keys(3), state.controller, config.descents(env)
    space = policy.space

    def explorer(key: PRNGKeyArray) -> _Explorer:
        return _Explorer(policy, jax.random.normal(key, (env.episode_steps, *space.shape)))

    experience = learning.explore(rollout_key, env, params, config, explorer)
    moments, buffer = (
        experience.added_to(policy.moments, experience.episodes.observations),
        state.replay.add(experience, config),
    )
    batches = buffer.sample(batch_key, (count, config.batch), moments, config.discount)
    batches = batches._replace(actions=space.shrink(batches.actions))
    noise = jax.random.normal(noise_key, (count, 2, config.batch, *space.shape))
    learnt, loss = buffer.learn(experience, partial(_descent, policy, config), state.learning, (batches, noise))
    after = State(policy.replace(weights=learnt.actor, moments=moments), state.updates + 1, state.seed, learnt, buffer)
    return after, experience.info(policy, space, loss=loss, temperature=jnp.exp(learnt.log_temperature))


train = learning.trainer(Config)
