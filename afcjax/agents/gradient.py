"""Policy gradients through the simulator, for environments that are differentiable.

Each update differentiates its episodes' return with respect to the policy's weights, back through every solver step,
and takes one step of Adam. The gradient fades by `discount` with each step that it goes back, which keeps it finite in
a chaotic flow. The first episode only measures the observations' scale. The metric is the `gradient_norm`.

Example:
    result = gradient.train(key, env, params, gradient.Config(episodes=100))
"""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.agents import learning
from afcjax.agents.exploration import Jittered
from afcjax.agents.learning import Experience, Info, either, static
from afcjax.agents.policies import Policy
from afcjax.core.wrappers import Wrapper
from afcjax.derivatives import faded
from afcjax.envs import Env, Params, Step
from afcjax.runs.settings import require_within


class Config(learning.Config, kw_only=True):
    hidden: tuple[int, ...] | None = static((128,))
    learning_rate: Any = 5e-3
    discount: float = 0.98
    noise: float = 0.3
    """The standard deviation of the exploration noise, which smooths over kinks in the reward."""
    settling_episodes: float = 120.0
    """The learning rate falls as 1 / (1 + (episode / settling_episodes)⁴), and the noise four times as soon.

    A schedule or an optimizer of the user's is followed as it is.
    """

    @property
    def algorithm(self) -> learning.Algorithm:
        return learning.Algorithm(init, step, ("gradient_norm",))

    def in_updates_of(self, episodes: int) -> Self:
        settling = self.settling_episodes * episodes / self.episodes_per_update
        return self.replace(episodes_per_update=episodes, settling_episodes=settling)

    def check(self, env: Env, params: Params) -> None:
        super().check(env, params)
        require_within(self, 0, 10, "noise")
        require_within(self, 1, np.inf, "settling_episodes")


class State(learning.State):
    optimizer: optax.OptState


class _Fading(Wrapper):
    """Its params are the environment's and the discount."""

    def inner(self, params: Params) -> Params:
        return params[0]

    def step(self, key: PRNGKeyArray, state: Any, action: ArrayLike, params: Params) -> Step:
        step = super().step(key, state, action, params)
        return step._replace(observation=faded(step.observation, params[1]), state=faded(step.state, params[1]))


def init(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> State:
    weights_key, key = jax.random.split(key)
    (sensors,) = env.observation_space(params).shape
    space = env.action_space(params)
    policy = Policy.untrained(weights_key, sensors, config.new_network(sensors, space.shape[0]), space, squashed=True)
    return State(policy, *learning.fresh(key), config.new_optimizer().init(policy.weights))


def step(state: State, env: Env, params: Params, config: Config) -> tuple[State, Info]:
    """One update, for those who own the loop."""
    (rollout_key,) = state.keys(1)
    policy = state.controller
    age = state.updates * config.episodes_per_update / config.settling_episodes
    noise = config.noise / (1 + (4 * age) ** 4)
    optimizer = config.new_optimizer()
    if not config.has_own_rate:
        optimizer = optimizer._replace(learning_rate=config.learning_rate / (1 + age**4))

    def loss(weights: Any) -> tuple[Array, Experience]:
        explorer = partial(Jittered.draw, policy.replace(weights=weights), noise, env.episode_steps)
        experience = learning.explore(rollout_key, _Fading(env), (params, config.discount), config, explorer)
        return -experience.episodes.rewards.sum() / config.episodes_per_update, experience

    gradient, experience = jax.grad(loss, has_aux=True)(policy.weights)
    norm = optax.tree.norm(gradient)
    # Clipping and Adam's ε are absolute, so the gradient is taken in units of the rewards' root mean square.
    unit = jnp.sqrt(jnp.mean(experience.episodes.rewards**2))
    gradient = optax.tree.scale(1 / jnp.where(unit > 0, unit, 1), gradient)
    weights, optimizer_state, _ = optimizer.step(policy.weights, gradient, state.optimizer)
    usable = (policy.moments.count > 0) & jnp.isfinite(norm) & experience.valid.any()
    weights, optimizer_state = either(usable, (weights, optimizer_state), (policy.weights, state.optimizer))
    moments = experience.added_to(policy.moments, experience.episodes.observations)
    controller = policy.replace(weights=weights, moments=moments)
    after = State(controller, state.updates + 1, state.seed, optimizer_state)
    return after, experience.info(policy, policy.space, gradient_norm=norm)


train = learning.trainer(Config, "gradients through the simulator")
