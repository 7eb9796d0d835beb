"""Controllers with one episode's exploration noise, drawn ahead."""

import distrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from afcjax.agents.networks import Greedy, Policy
from afcjax.core.controller import Controller, Memory, Percept


def gaussian(mean: Array, std: ArrayLike) -> distrax.Distribution:
    """Independent normal distributions along the last axis."""
    return distrax.Independent(distrax.Normal(mean, jnp.broadcast_to(std, mean.shape)), 1)


class Jittered(Controller):
    """A policy with Gaussian noise. Unless it is squashed, its actions are left unclipped, as they were drawn."""

    policy: Policy
    noise: Float[Array, "steps actions"]

    @classmethod
    def draw(cls, policy: Policy, std: ArrayLike, steps: int, key: PRNGKeyArray) -> "Jittered":
        return cls(policy, jnp.asarray(gaussian(jnp.zeros((steps, *policy.space.shape)), std).sample(seed=key)))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        action = self.policy.mean(percept.observation) + self.noise[percept.step]
        return self.policy.bounded(action) if self.policy.squashed else action, memory


class EpsilonGreedy(Controller):
    """The best action, or at random steps a random one."""

    greedy: Greedy
    noise: Int[Array, " steps"]
    """The random action at each step, or -1 where the best is taken."""

    @classmethod
    def draw(cls, greedy: Greedy, epsilon: ArrayLike, steps: int, key: PRNGKeyArray) -> "EpsilonGreedy":
        when, which = jax.random.split(key)
        actions = distrax.Categorical(logits=jnp.zeros(greedy.network.outputs)).sample(seed=which, sample_shape=steps)
        return cls(greedy, jnp.where(jax.random.bernoulli(when, epsilon, (steps,)), actions, -1))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        random = self.noise[percept.step]
        return jnp.where(random < 0, self.greedy(percept.observation), random), memory
