"""Controllers with one episode's exploration noise, drawn ahead."""

from typing import Any

import distrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.agents.policies import Greedy, Policy
from afcjax.core.controller import Controller, Memory, Percept


def gaussian(mean: Array, std: ArrayLike) -> distrax.Distribution:
    """Independent normal distributions along the last axis."""
    return distrax.Independent(distrax.Normal(mean, jnp.broadcast_to(std, mean.shape)), 1)


class Explorer(Controller):
    """A network's controller with noise for each step."""

    controller: Any
    noise: Array

    def start(self) -> Memory:
        return self.controller.start()

    def perturb(self, outputs: Array, noise: Array) -> Array:
        """The action, from one step's outputs and noise."""
        raise NotImplementedError

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        outputs, memory = self.controller.advance(memory, percept)
        return self.perturb(outputs, self.noise[percept.step]), memory


class Jittered(Explorer):
    """A policy with Gaussian noise. Unless it is squashed, its actions are left unclipped, as they were drawn."""

    @classmethod
    def draw(cls, policy: Policy, std: ArrayLike, steps: int, key: PRNGKeyArray) -> "Jittered":
        return cls(policy, jnp.asarray(gaussian(jnp.zeros((steps, *policy.space.shape)), std).sample(seed=key)))

    def perturb(self, outputs: Array, noise: Array) -> Array:
        action = outputs[: len(noise)] + noise
        return self.controller.bounded(action) if self.controller.squashed else action


class EpsilonGreedy(Explorer):
    """The best action where the noise is -1, and otherwise the random one that the noise holds."""

    @classmethod
    def draw(cls, greedy: Greedy, epsilon: ArrayLike, steps: int, key: PRNGKeyArray) -> "EpsilonGreedy":
        when, which = jax.random.split(key)
        actions = distrax.Categorical(logits=jnp.zeros(greedy.network.outputs)).sample(seed=which, sample_shape=steps)
        return cls(greedy, jnp.where(jax.random.bernoulli(when, epsilon, (steps,)), actions, -1))

    def perturb(self, outputs: Array, noise: Array) -> Array:
        return jnp.where(noise < 0, self.controller.choose(outputs), noise)
