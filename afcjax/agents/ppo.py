"""Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347).

Each update maximizes, with Adam over shuffled minibatches of its episodes,

    min(ρ A, clip(ρ, 1 - ε, 1 + ε) A),      ρ = π(a | s) / π_old(a | s)

with generalized advantage estimates A. Its metrics are `policy_loss`, `value_loss`, `entropy`, `clip_fraction`,
`explained_variance`, `gradient_norm`, and `kl`, the approximate KL divergence from the policy that acted.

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
from afcjax.agents.exploration import Jittered, gaussian
from afcjax.agents.learning import Experience, Info, either, end_to_end, static
from afcjax.agents.networks import Network, Steps
from afcjax.agents.normalization import Moments, ValueUnits
from afcjax.agents.policies import Policy
from afcjax.core.episodes import Episode
from afcjax.envs import Env, Params
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_counts, require_within


class Config(learning.Config, kw_only=True):
    epochs: int = static(10)
    minibatches: int = static(4)
    discount: float = 0.985
    """With `gae_lambda` it credits an action over a whole shedding cycle. Less stalls where forcing pays that late."""
    gae_lambda: float = 0.95
    clip: float = 0.2
    """ε, the clip range."""
    log_std: float = -0.9
    """Of the exploration noise at the start; it is learnt from there."""
    entropy_weight: float = 0.02
    """The entropy coefficient."""

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step, ("kl",))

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
        critic = config.new_network(observations.shape[-1], 1)
        outputs = critic.run(self.critic, self.controller.moments.normalize(observations))
        return ValueUnits.of(self.rewards, config.discount).value(outputs[..., 0])


class _Samples(NamedTuple):
    """Observations, advantages and targets are normalized."""

    observations: Any
    actions: Array
    log_probabilities: Array
    advantages: Array
    targets: Array
    shares: Array
    """Of each step in a minibatch's mean. It is zero where a step is not valid."""


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    actor_key, critic_key, key = jax.random.split(key, 3)
    (sensors,) = env.observation_space(params).shape
    space = env.action_space(params)
    policy = Policy.untrained(actor_key, sensors, config.new_network(sensors, space.shape[0]), space)
    log_std = jnp.full(space.shape, config.log_std, float)
    critic = config.new_network(sensors, 1).new_weights(critic_key, sensors)
    optimizer = config.new_optimizer().init(_Weights(policy.weights, log_std, critic))
    return State(policy, *learning.fresh(key), log_std, critic, Moments.empty(), optimizer)


def _advantages(state: State, config: Config, episode: Episode) -> tuple[Array, Array]:
    """Generalized advantage estimates, and the values that they correct."""
    gamma = config.discount
    values = state.value(config, jnp.concatenate([episode.observations[:1], episode.next_observations]))
    next_values = jnp.where(episode.terminated, 0, values[1:])
    deltas = episode.rewards + gamma * next_values - values[:-1]

    def step_back(next_advantage: Array, delta: Array) -> tuple[Array, Array]:
        advantage = delta + gamma * config.gae_lambda * next_advantage
        return advantage, advantage

    _, advantages = jax.lax.scan(step_back, jnp.zeros(()), jnp.where(episode.running, deltas, 0), reverse=True)
    return advantages, values[:-1]


def _samples(state: State, config: Config, experience: Experience) -> tuple[_Samples, Array]:
    """The update's steps, as (episodes, steps, ...), and the critic's explained variance on them."""
    episodes = experience.episodes
    advantages, values = jax.vmap(partial(_advantages, state, config))(episodes)
    targets = advantages + values
    advantage_moments = experience.added_to(Moments.empty(), advantages)
    noise = gaussian(jnp.zeros_like(experience.noise), jnp.exp(state.log_std))
    samples = _Samples(
        state.controller.moments.normalize(episodes.observations),
        episodes.actions,
        jnp.asarray(noise.log_prob(experience.noise)),
        advantage_moments.normalize(advantages),
        ValueUnits.of(state.rewards, config.discount).output(targets),
        experience.valid.astype(float),
    )
    return samples, 1 - advantage_moments.variance / experience.added_to(Moments.empty(), targets).std ** 2


def _surrogate(config: Config, log_ratios: Array, advantages: Array) -> Array:
    ratios = jnp.exp(log_ratios)
    clipped = jnp.clip(ratios, 1 - config.clip, 1 + config.clip)
    return jnp.minimum(ratios * advantages, clipped * advantages)


def _loss(weights: _Weights, actor: Network, critic: Network, config: Config, batch: _Samples) -> tuple[Array, Any]:
    distribution = gaussian(actor.run(weights.actor, batch.observations), jnp.exp(weights.log_std))
    log_ratios = jnp.where(batch.shares > 0, distribution.log_prob(batch.actions) - batch.log_probabilities, 0)
    errors = critic.run(weights.critic, batch.observations)[:, 0] - batch.targets
    surrogate = _surrogate(config, log_ratios, batch.advantages)
    losses = 0.5 * errors**2 - surrogate - config.entropy_weight * distribution.entropy()
    return (batch.shares * losses).sum(), (log_ratios, errors)


def _orders(key: PRNGKeyArray, epochs: int, size: int) -> Int[Array, "epochs size"]:
    """A permutation for each epoch: one shuffle, read from a random start at a random stride.

    A sort for every epoch would take a tenth of the update's time.
    """
    shuffle_key, walk_key = jax.random.split(key)
    strides = jnp.array(list(islice((stride for stride in count(1) if math.gcd(stride, size) == 1), 64)), "uint32")
    which, starts = jax.random.bits(walk_key, (2, epochs, 1), "uint32")
    walks = (strides[which % len(strides)] * jnp.arange(size, dtype="uint32")[None] + starts % size) % size
    return jnp.argsort(jax.random.bits(shuffle_key, (size,)))[walks]


def _improve(key: PRNGKeyArray, state: State, config: Config, samples: _Samples) -> tuple[State, dict[str, Array]]:
    actor = state.controller.network
    critic = config.new_network(samples.observations.shape[-1], 1)
    optimizer = config.new_optimizer()

    def learn(carry: tuple[_Weights, optax.OptState], batch: _Samples) -> tuple[tuple[Any, optax.OptState], Any]:
        weights, optimizer_state = carry
        if actor.recurrent:
            batch = batch._replace(observations=Steps(samples.observations, batch.observations))
        gradient, (log_ratios, errors) = jax.grad(_loss, has_aux=True)(weights, actor, critic, config, batch)
        weights, optimizer_state, norm = optimizer.step(weights, gradient, optimizer_state)
        return (weights, optimizer_state), (log_ratios, errors, norm)

    rows = _orders(key, config.epochs, samples.shares.size).reshape(config.epochs * config.minibatches, -1)
    batches = jax.tree.map(lambda values: end_to_end(values)[rows], samples)
    shares = batches.shares / jnp.maximum(batches.shares.sum(axis=1, keepdims=True), 1)
    batches = batches._replace(observations=rows if actor.recurrent else batches.observations, shares=shares)
    weights = _Weights(state.controller.weights, state.log_std, state.critic)
    (weights, optimizer_state), (log_ratios, errors, norms) = jax.lax.scan(learn, (weights, state.optimizer), batches)
    by_step = {
        "policy_loss": -_surrogate(config, log_ratios, batches.advantages),
        "value_loss": 0.5 * errors**2,
        "kl": jnp.expm1(log_ratios) - log_ratios,
        "clip_fraction": abs(jnp.expm1(log_ratios)) > config.clip,
    }
    metrics = {name: (shares * values).sum(axis=1).mean() for name, values in by_step.items()}
    policy = state.controller.replace(weights=weights.actor)
    state = state.replace(controller=policy, log_std=weights.log_std, critic=weights.critic, optimizer=optimizer_state)
    return state, metrics | {"gradient_norm": norms.mean()}


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    rollout_key, shuffle_key = state.keys(2)
    policy = state.controller
    std = jnp.exp(state.log_std)
    explorer = partial(Jittered.draw, policy, std, env.episode_steps)
    experience = learning.explore(rollout_key, env, params, config, explorer)
    moments = experience.added_to(policy.moments, experience.episodes.observations)
    # The update must see the very policy that acted, so the observations' scale changes only after it. The first
    # update is the exception: a silent policy is the same on any scale.
    learner = state.replace(
        controller=policy.replace(moments=either(policy.moments.count > 0, policy.moments, moments)),
        rewards=experience.added_to(state.rewards, experience.episodes.rewards),
    )
    samples, explained_variance = _samples(learner, config, experience)
    learner, metrics = _improve(shuffle_key, learner, config, samples)
    learner = learner.replace(controller=learner.controller.replace(moments=moments))
    learner = either(experience.valid.any(), learner, state)
    entropy = jnp.asarray(gaussian(jnp.zeros_like(std), std).entropy())
    info = experience.info(policy, policy.space, entropy=entropy, explained_variance=explained_variance, **metrics)
    return learner.replace(updates=state.updates + 1), info


train = learning.trainer(Config, "proximal policy optimization (PPO)")
