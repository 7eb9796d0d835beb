"""Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347), one compiled function from start to end.

Each update runs whole episodes from a reset and then maximizes, with Adam over shuffled minibatches,

    min(ρ A, clip(ρ, 1 - ε, 1 + ε) A),      ρ = π(a | s) / π_old(a | s)

with generalized advantage estimates A. An episode that meets its time limit bootstraps from its last observation.
One that diverges is left out of the update, and its return is NaN.

Example:
    result = ppo.train(key, env, params, ppo.Config(episodes=100))
    result.returns, result.controller
"""

from functools import partial
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from afcjax.agents.controller import Controller, Memory, Percept
from afcjax.agents.episodes import Episode, masked, rollout
from afcjax.agents.history import History
from afcjax.agents.networks import Mlp, Policy
from afcjax.agents.normalization import Moments
from afcjax.envs import Env, Params
from afcjax.runs.settings import require_counts, require_within


class Config(struct.PyTreeNode):
    """Counts are static. The rest are pytree leaves, so a sweep over them is a `vmap`."""

    episodes: int = struct.field(pytree_node=False, default=100)
    episodes_per_update: int = struct.field(pytree_node=False, default=1)
    epochs: int = struct.field(pytree_node=False, default=10)
    minibatches: int = struct.field(pytree_node=False, default=4)
    hidden: tuple[int, ...] = struct.field(pytree_node=False, default=(64, 64))
    learning_rate: float = 1e-3
    discount: float = 0.97
    gae_lambda: float = 0.9
    clip: float = 0.2
    log_std: float = -0.9
    """Of the exploration noise at the start; it is learnt from there."""
    entropy_weight: float = 0.02
    max_gradient_norm: float = 0.5

    def check(self, env: Env) -> None:
        require_counts(self, "episodes", "episodes_per_update", "epochs", "minibatches", "hidden")
        require_within(self, 0, 1, "discount", "gae_lambda", "learning_rate", "clip")
        require_within(self, 0, 1e6, "entropy_weight", "max_gradient_norm")
        require_within(self, -10, 10, "log_std")
        if self.episodes % self.episodes_per_update:
            raise ValueError("episodes_per_update must divide episodes")
        if (batch := self.episodes_per_update * env.episode_steps) % self.minibatches:
            raise ValueError(f"minibatches must divide the {batch} steps of an update")


class Explorer(Controller):
    """A policy with Gaussian exploration noise."""

    policy: Policy
    log_std: Float[Array, " actions"]

    def distribution(self, observations: Array) -> distrax.Distribution:
        mean = self.policy.mean(observations)
        return distrax.Independent(distrax.Normal(mean, jnp.broadcast_to(jnp.exp(self.log_std), mean.shape)), 1)

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return jnp.asarray(self.distribution(percept.observation).sample(seed=key)), memory


class _Weights(NamedTuple):
    actor: Any
    log_std: Array
    critic: Any


class State(struct.PyTreeNode):
    """All that learning carries from one update to the next."""

    explorer: Explorer
    critic: Any
    rewards: Moments
    optimizer: optax.OptState
    updates: Int[Array, ""]
    key: PRNGKeyArray

    @property
    def weights(self) -> _Weights:
        return _Weights(self.explorer.policy.weights, self.explorer.log_std, self.critic)

    def with_weights(self, weights: _Weights) -> "State":
        explorer = Explorer(self.explorer.policy.replace(weights=weights.actor), weights.log_std)
        return self.replace(explorer=explorer, critic=weights.critic)

    def with_moments(self, moments: Moments) -> "State":
        return self.replace(explorer=self.explorer.replace(policy=self.explorer.policy.replace(moments=moments)))

    def value_scale(self, config: Config) -> Array:
        """About how much a discounted sum of rewards varies."""
        return jnp.sqrt((self.rewards.variance + 0.1 * self.rewards.mean**2 + 1e-12) * _horizon(config))

    def value(self, config: Config, observations: Array) -> Array:
        """The critic learns only the departure from the mean reward's value, so the reward's units do not matter."""
        output = Mlp(config.hidden, 1).apply(self.critic, self.explorer.policy.moments.normalize(observations))
        return self.rewards.mean * _horizon(config) + self.value_scale(config) * jnp.asarray(output)[..., 0]


def _horizon(config: Config) -> Array:
    return 1 / jnp.maximum(1 - config.discount, 0.005)


class Info(struct.PyTreeNode):
    returns: Float[Array, " episodes"]
    """With exploration noise; NaN where an episode diverged."""
    kl: Float[Array, " updates"]
    """How far each update's minibatches had moved from the policy that acted, on average."""
    history: History | None


class Result(Info):
    state: State
    """Pass it to `train` to go on learning."""

    @property
    def controller(self) -> Policy:
        return self.state.explorer.policy


class _Samples(NamedTuple):
    observations: Array
    actions: Array
    log_probabilities: Array
    advantages: Array
    targets: Array
    valid: Bool[Array, " samples"]


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    actor_key, critic_key, key = jax.random.split(key, 3)
    (sensors,), space = env.observation_space(params).shape, env.action_space(params)
    policy = Policy.untrained(actor_key, sensors, space, config.hidden)
    critic = Mlp(config.hidden, 1).init(critic_key, jnp.zeros(sensors))
    weights = _Weights(policy.weights, jnp.full(space.shape, config.log_std, float), critic)
    optimizer = _optimizer(config).init(weights)
    return State(Explorer(policy, weights.log_std), critic, Moments.empty(), optimizer, jnp.zeros((), int), key)


def _optimizer(config: Config) -> optax.GradientTransformation:
    adam = optax.adam(config.learning_rate, eps=1e-5)
    return optax.flatten(optax.chain(optax.clip_by_global_norm(config.max_gradient_norm), adam))


def _advantages(state: State, config: Config, episode: Episode) -> tuple[Array, Array]:
    """Generalized advantage estimates, and the values that they correct."""
    values, next_values = state.value(config, jnp.stack([episode.observations, episode.next_observations]))
    errors = episode.rewards + config.discount * jnp.where(episode.terminated, 0, next_values) - values

    def earlier(later: Array, error: Array) -> tuple[Array, Array]:
        advantage = error + config.discount * config.gae_lambda * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros(()), jnp.where(episode.running, errors, 0), reverse=True)[1], values


def _loss(weights: _Weights, state: State, config: Config, batch: _Samples) -> tuple[Array, Array]:
    state = state.with_weights(weights)
    share = batch.valid / jnp.maximum(batch.valid.sum(), 1)
    distribution = state.explorer.distribution(batch.observations)
    log_ratio = jnp.where(batch.valid, distribution.log_prob(batch.actions) - batch.log_probabilities, 0)
    ratio = jnp.exp(log_ratio)
    gain = jnp.minimum(ratio * batch.advantages, jnp.clip(ratio, 1 - config.clip, 1 + config.clip) * batch.advantages)
    error = (state.value(config, batch.observations) - batch.targets) / state.value_scale(config)
    loss = 0.5 * error**2 - gain - config.entropy_weight * distribution.entropy()
    return (share * loss).sum(), (share * (ratio - 1 - log_ratio)).sum()


def _improve(key: PRNGKeyArray, state: State, config: Config, samples: _Samples) -> tuple[State, Array]:
    def descend(carry: tuple[_Weights, optax.OptState], rows: Array) -> tuple[tuple[Any, optax.OptState], Array]:
        weights, optimizer = carry
        gradient, kl = jax.grad(_loss, has_aux=True)(weights, state, config, jax.tree.map(lambda x: x[rows], samples))
        change, optimizer = _optimizer(config).update(gradient, optimizer)
        return (optax.apply_updates(weights, change), optimizer), kl

    orders = jnp.argsort(jax.random.bits(key, (config.epochs, len(samples.valid))), axis=1)
    rows = orders.reshape(config.epochs * config.minibatches, -1)
    (weights, optimizer), kl = jax.lax.scan(descend, (state.weights, state.optimizer), rows)
    return state.with_weights(weights).replace(optimizer=optimizer), kl.mean()


def _flat(values: Array) -> Array:
    """Episodes end to end."""
    return values.reshape(-1, *values.shape[2:])


def _samples(state: State, config: Config, episodes: Episode, valid: Array) -> _Samples:
    advantages, values = jax.vmap(partial(_advantages, state, config))(episodes)
    samples = _Samples(
        episodes.observations,
        episodes.actions,
        jnp.asarray(state.explorer.distribution(episodes.observations).log_prob(episodes.actions)),
        Moments.empty().update(_flat(advantages), _flat(valid)).normalize(advantages),
        advantages + values,
        valid,
    )
    return jax.tree.map(_flat, samples)


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    rollout_key, shuffle_key = jax.random.split(jax.random.fold_in(state.key, state.updates))
    keys = jax.random.split(rollout_key, config.episodes_per_update)
    run = partial(rollout, env=env, params=params, controller=state.explorer)
    episodes = jax.vmap(run)(keys) if len(keys) > 1 else jax.tree.map(lambda x: x[None], run(keys[0]))
    returns, valid = episodes.total, episodes.valid
    episodes = masked(episodes.replace(info={}), valid)
    policy = state.explorer.policy
    moments = policy.moments.update(_flat(episodes.observations), _flat(valid))
    # The update must see the very policy that acted, so the observations' scale changes only after it. The first
    # update is the exception: a silent policy is the same on any scale.
    learner = state.with_moments(jax.lax.cond(policy.moments.count > 0, lambda: policy.moments, lambda: moments))
    learner = learner.replace(rewards=state.rewards.update(_flat(episodes.rewards), _flat(valid)))
    learner, kl = _improve(shuffle_key, learner, config, _samples(learner, config, episodes, valid))
    learner = jax.lax.cond(valid.any(), lambda: learner.with_moments(moments), lambda: state)
    history = History.of(episodes, valid, policy.space, policy(episodes.observations))
    return learner.replace(updates=state.updates + 1), Info(returns, kl[None], history)


def train(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    config: Config | None = None,
    state: State | None = None,
    record: bool = False,
) -> Result:
    """Learn a controller for one task. It works under `jit`, and under `vmap` over keys, params and config.

    Args:
        state: An earlier result's `state`, to go on for `config.episodes` more, exactly as if never stopped.
        record: Keep every step as `result.history`.

    Raises:
        ValueError: Naming a setting that is impossible, or a fault of the task.
    """
    config = config or Config()
    config.check(env)
    env.check(params)
    return _train(_init(key, env, params, config) if state is None else state, env, params, config, record)


_init = jax.jit(init)


@partial(jax.jit, static_argnames="record")
def _train(state: State, env: Env, params: Params, config: Config, record: bool) -> Result:
    updates = config.episodes // config.episodes_per_update
    state, info = jax.lax.scan(lambda state, _: step(state, env, params, config), state, length=updates)
    info = jax.tree.map(_flat, info)
    return Result(info.returns, info.kl, info.history if record else None, state)
