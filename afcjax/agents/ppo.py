"""Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347).

Each update maximizes, with Adam over shuffled minibatches of its episodes,

    min(ρ A, clip(ρ, 1 - ε, 1 + ε) A),      ρ = π(a | s) / π_old(a | s)

with generalized advantage estimates A. Its metric `kl` is how far the minibatches had moved from the policy that acted.

Example:
    result = ppo.train(key, env, params, ppo.Config(episodes=100))
    result.returns, result.controller
"""

import math
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents import learning
from afcjax.agents.descent import descend, new_optimizer
from afcjax.agents.exploration import Jittered, gaussian
from afcjax.agents.learning import Experience, Info, either, end_to_end, static
from afcjax.agents.networks import Policy
from afcjax.agents.normalization import Moments, ValueUnits
from afcjax.core.episodes import Episode
from afcjax.envs import Env, Params
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_counts, require_within


class Config(learning.Config, kw_only=True):
    epochs: int = static(10)
    minibatches: int = static(4)
    gae_lambda: float = 0.9
    clip: float = 0.2
    log_std: float = -0.9
    """Of the exploration noise at the start; it is learnt from there."""
    entropy_weight: float = 0.02

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step)

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_counts(self, "epochs", "minibatches")
        require_within(self, 0, 1, "gae_lambda", "clip")
        require_within(self, 0, 1e6, "entropy_weight")
        require_within(self, -10, 10, "log_std")
        if (batch := self.episodes_per_update * env.episode_steps) % self.minibatches:
            raise ValueError(f"minibatches must divide the {batch} steps of an update")
        sensors = math.prod(env.observation_space(params).shape)
        require_room(4 * self.epochs * batch * (sensors + 4), "epochs and episodes_per_update")


def usual(env: Env, episodes: int) -> Config:
    """The default settings, with as many of the minibatches as divide this environment's episode."""
    return Config(episodes=episodes, minibatches=math.gcd(Config().minibatches, env.episode_steps))


class _Weights(NamedTuple):
    actor: Any
    log_std: Array
    critic: Any


class State(learning.State):
    log_std: Float[Array, " actions"]
    critic: Any
    rewards: Moments
    optimizer: optax.OptState

    def value(self, config: Config, observations: Array) -> Array:
        outputs = self.controller.network.critic().run(self.critic, self.controller.moments.normalize(observations))
        return ValueUnits.of(self.rewards, config.discount).value(outputs[..., 0])


class _Samples(NamedTuple):
    """Observations, advantages and targets are normalized."""

    observations: Array
    actions: Array
    log_probabilities: Array
    advantages: Array
    targets: Array
    weights: Array
    """One where a step is valid, and zero where not."""


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    actor_key, critic_key, key = jax.random.split(key, 3)
    (sensors,), space = env.observation_space(params).shape, env.action_space(params)
    policy = Policy.untrained(actor_key, sensors, config.network(sensors, space.shape[0]), space)
    log_std, critic = (
        jnp.full(space.shape, config.log_std, float),
        policy.network.critic().new_weights(critic_key, sensors),
    )
    optimizer = new_optimizer(_Weights(policy.weights, log_std, critic))
    return State(policy, *learning.fresh(key), log_std, critic, Moments.empty(), optimizer)


def _advantages(state: State, config: Config, episode: Episode) -> tuple[Array, Array]:
    """Generalized advantage estimates, and the values that they correct."""
    values = state.value(config, jnp.concatenate([episode.observations[:1], episode.next_observations]))
    errors = episode.rewards + config.discount * jnp.where(episode.terminated, 0, values[1:]) - values[:-1]

    def earlier(later: Array, error: Array) -> tuple[Array, Array]:
        advantage = error + config.discount * config.gae_lambda * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros(()), jnp.where(episode.running, errors, 0), reverse=True)[1], values[:-1]


def _samples(state: State, config: Config, experience: Experience) -> _Samples:
    episodes, noise = experience.episodes, experience.noise
    advantages, values = jax.vmap(partial(_advantages, state, config))(episodes)
    samples = _Samples(
        state.controller.moments.normalize(episodes.observations),
        episodes.actions,
        jnp.asarray(gaussian(jnp.zeros_like(noise), jnp.exp(state.log_std)).log_prob(noise)),
        experience.added_to(Moments.empty(), advantages).normalize(advantages),
        ValueUnits.of(state.rewards, config.discount).output(advantages + values),
        experience.valid.astype(float),
    )
    return jax.tree.map(end_to_end, samples)


def _loss(weights: _Weights, policy: Policy, config: Config, batch: _Samples) -> tuple[Array, Array]:
    distribution = gaussian(policy.network.run(weights.actor, batch.observations), jnp.exp(weights.log_std))
    log_ratio = jnp.where(batch.weights > 0, distribution.log_prob(batch.actions) - batch.log_probabilities, 0)
    ratio = jnp.exp(log_ratio)
    gain = jnp.minimum(ratio * batch.advantages, jnp.clip(ratio, 1 - config.clip, 1 + config.clip) * batch.advantages)
    error = policy.network.critic().run(weights.critic, batch.observations)[:, 0] - batch.targets
    return (batch.weights * (0.5 * error**2 - gain - config.entropy_weight * distribution.entropy())).sum(), log_ratio


def _orders(key: PRNGKeyArray, epochs: int, size: int) -> Int[Array, "epochs size"]:
    """A permutation for each epoch: one shuffle, read from a random start at a random stride.

    A sort for every epoch would take a tenth of the update's time.
    """
    shuffle_key, walk_key = jax.random.split(key)
    strides = jnp.array(list(islice((stride for stride in count(1) if math.gcd(stride, size) == 1), 64)), "uint32")
    which, starts = jax.random.bits(walk_key, (2, epochs, 1), "uint32")
    walks = (strides[which % len(strides)] * jnp.arange(size, dtype="uint32")[None] + starts % size) % size
    return jnp.argsort(jax.random.bits(shuffle_key, (size,)))[walks]


def _improve(key: PRNGKeyArray, state: State, config: Config, samples: _Samples) -> tuple[State, Array]:
    def learn(carry: tuple[_Weights, optax.OptState], batch: _Samples) -> tuple[tuple[Any, optax.OptState], Array]:
        gradient, log_ratio = jax.grad(_loss, has_aux=True)(carry[0], state.controller, config, batch)
        return descend(carry[0], gradient, carry[1], config.learning_rate, config.max_gradient_norm), log_ratio

    rows = _orders(key, config.epochs, len(samples.weights)).reshape(config.epochs * config.minibatches, -1)
    batches = jax.tree.map(lambda values: values[rows], samples)
    shares = batches.weights / jnp.maximum(batches.weights.sum(axis=1, keepdims=True), 1)
    start = _Weights(state.controller.weights, state.log_std, state.critic), state.optimizer
    (weights, optimizer), log_ratios = jax.lax.scan(learn, start, batches._replace(weights=shares))
    policy = state.controller.replace(weights=weights.actor)
    kl = (shares * (jnp.expm1(log_ratios) - log_ratios)).sum(axis=1).mean()
    return state.replace(controller=policy, log_std=weights.log_std, critic=weights.critic, optimizer=optimizer), kl


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    (rollout_key, shuffle_key), policy = state.keys(2), state.controller
    explorer = partial(Jittered.draw, policy, jnp.exp(state.log_std), env.episode_steps)
    experience = learning.explore(rollout_key, env, params, config, explorer)
    moments = experience.added_to(policy.moments, experience.episodes.observations)
    # The update must see the very policy that acted, so the observations' scale changes only after it. The first
    # update is the exception: a silent policy is the same on any scale.
    learner = state.replace(
        controller=policy.replace(moments=either(policy.moments.count > 0, policy.moments, moments)),
        rewards=experience.added_to(state.rewards, experience.episodes.rewards),
    )
    learner, kl = _improve(shuffle_key, learner, config, _samples(learner, config, experience))
    learner = either(
        experience.valid.any(), learner.replace(controller=learner.controller.replace(moments=moments)), state
    )
    return learner.replace(updates=state.updates + 1), experience.info(policy, policy.space, kl=kl)


train = learning.trainer(Config)
