"""A rig's delay and noise as numbers, so that episodes with and without them share a batch and a compilation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.core.controller import Controller, Memory, Percept

Numbers = Array | np.ndarray


class Rig(NamedTuple):
    """It acts as `ActuatorDelay` and `SensorNoise` do."""

    idle: Float[Numbers, "delay+1 *actions"]
    """The actions before the first, for the longest delay."""
    delay: Any
    """In steps."""
    noise: Float[Numbers, " sensors"]
    """Each reading's standard deviation."""
    frozen: Float[Numbers, " sensors"]
    """The value at which each reading is stuck, or NaN."""

    @classmethod
    def of(cls, idle: np.ndarray, delay: int, noise: np.ndarray) -> "Rig":
        noise = np.asarray(noise, jnp.result_type(float))
        return cls(np.stack([idle] * (delay + 1)), np.int32(delay), noise, np.full_like(noise, np.nan))

    @property
    def is_ideal(self) -> bool:
        return not (self.delay or np.any(self.noise))

    def scaled(self, is_on: Array | bool) -> "Rig":
        """With or without its delay and noise."""
        return self._replace(delay=self.delay * is_on, noise=self.noise * is_on)

    def sensed(self, key: PRNGKeyArray, observation: Array) -> Array:
        noisy = observation + self.noise * jax.random.normal(key, self.noise.shape)
        return jnp.where(jnp.isnan(self.frozen), noisy, self.frozen)

    def delayed(self, queue: Array, action: Array) -> tuple[Array, Array]:
        """The action that takes effect, and the queue of those asked for, newest first."""
        queue = jnp.concatenate([jnp.asarray(action, queue.dtype)[None], queue[:-1]])
        return queue[self.delay], queue


class OnRig(Controller):
    """A controller behind a rig's sensors and actuators."""

    controller: Controller
    rig: Rig

    def start(self) -> Memory:
        return self.controller.start(), jnp.asarray(self.rig.idle)

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        own, queue = memory
        observation = self.rig.sensed(jax.random.fold_in(key, 1), percept.observation)
        # The controller is told what it asked for, not what took effect.
        asked = jnp.where(percept.step == 0, percept.action, queue[0])
        action, own = self.controller.act(key, own, percept._replace(observation=observation, action=asked))
        action, queue = self.rig.delayed(queue, action)
        return action, (own, queue)
