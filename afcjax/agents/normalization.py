"""Running means and variances."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from afcjax.core.reprs import Node

CLIP = 10.0
STORED_FLOOR = {"variance_floor": 0.0}
"""For a store's settings. Where they lack it, the networks were trained with 1e-8 added to each variance."""
_RESOLUTION = 1e-6
"""Of a float32 mean: a standard deviation below this share of it is rounding."""
_LEAST_VARIANCE = 1e-36
"""Near the smallest float32. It only keeps rewards that are all zero from dividing by zero."""


class Moments(Node):
    count: Float[Array, ""]
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        """Moments that leave values as they are until the first update."""
        return cls(jnp.zeros(()), jnp.zeros(shape), jnp.ones(shape))

    def update(self, samples: Array, valid: Bool[Array, " samples"]) -> "Moments":
        """Take in the valid rows of `samples`, by the pairwise formula of Chan, Golub and LeVeque."""
        mask = jnp.expand_dims(valid, range(1, samples.ndim))
        count = valid.sum()
        mean = jnp.where(mask, samples, 0).sum(axis=0) / jnp.maximum(count, 1)
        variance = jnp.where(mask, (samples - mean[None]) ** 2, 0).sum(axis=0) / jnp.maximum(count, 1)
        share = count / jnp.maximum(self.count + count, 1)
        shift = mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(self.count + count, self.mean + share * shift, variance)

    @property
    def std(self) -> Array:
        """The standard deviation, or one for a quantity that was always zero. A fixed floor would have a unit."""
        variance = self.variance + (_RESOLUTION * self.mean) ** 2
        return jnp.sqrt(jnp.where(variance > 0, variance, 1))

    def normalize(self, values: Array) -> Array:
        mean = jnp.broadcast_to(self.mean, values.shape)
        std = jnp.broadcast_to(self.std, values.shape)
        return jnp.clip((values - mean) / std, -CLIP, CLIP)


def as_stored(controller: Any, settings: Mapping[str, Any]) -> Any:
    """A controller fresh from a store with these settings, whose moments normalize as they did in its training."""
    floor = settings.get("variance_floor", 1e-8)

    def floored(node: Any) -> Any:
        return node.replace(variance=node.variance + floor) if isinstance(node, Moments) else node

    return jax.tree.map(floored, controller, is_leaf=lambda node: isinstance(node, Moments))


class ValueUnits(NamedTuple):
    """A network learns only a value's departure from the mean reward's value, so the reward's units do not matter."""

    offset: Array
    scale: Array
    """About how much a discounted sum of rewards varies."""

    @classmethod
    def of(cls, rewards: Moments, discount: ArrayLike) -> "ValueUnits":
        horizon = 1 / jnp.maximum(1 - discount, 0.005)
        variance = jnp.maximum(rewards.variance + 0.1 * rewards.mean**2, _LEAST_VARIANCE)
        return cls(rewards.mean * horizon, jnp.sqrt(variance * horizon))

    def value(self, outputs: Array) -> Array:
        return self.offset + self.scale * outputs

    def output(self, values: Array) -> Array:
        return (values - self.offset) / self.scale
