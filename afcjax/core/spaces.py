"""The sets that actions and observations are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray


@dataclass(frozen=True)
class Box:
    """Vectors whose entries all lie between two bounds."""

    low: float
    high: float
    shape: tuple[int, ...]

    @classmethod
    def from_plain(cls, fields: Mapping[str, Any]) -> "Box":
        """A box from its fields as JSON gives them back."""
        return cls(fields["low"], fields["high"], tuple(fields["shape"]))

    @property
    def middle(self) -> float:
        return (self.high + self.low) / 2

    @property
    def reach(self) -> float:
        """From the middle to either bound."""
        return (self.high - self.low) / 2

    def sample(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, self.shape, minval=self.low, maxval=self.high)

    def contains(self, value: ArrayLike) -> Bool[Array, ""]:
        value = jnp.asarray(value)
        return jnp.all((self.low <= value) & (value <= self.high)) & (value.shape == self.shape)

    def clip(self, value: Array) -> Array:
        return jnp.clip(value, self.low, self.high)

    def stretch(self, value: Array) -> Array:
        """Values from -1 to 1, as values between the bounds."""
        return self.middle + self.reach * value


@dataclass(frozen=True)
class Discrete:
    """The whole numbers from 0 to n - 1."""

    n: int
    shape: ClassVar[tuple[int, ...]] = ()

    def sample(self, key: PRNGKeyArray) -> Array:
        return jax.random.randint(key, (), 0, self.n)

    def contains(self, value: ArrayLike) -> Bool[Array, ""]:
        value = jnp.asarray(value)
        return jnp.all(value == self.clip(value)) & (value.shape == ())

    def clip(self, value: Array) -> Array:
        return jnp.clip(value, 0, self.n - 1).astype(int)


def require_action(space: Box | Discrete, action: Any) -> None:
    """Refuse an action of another shape than the space's, which broadcasting would otherwise hide."""
    if (shape := jnp.asarray(action).shape) != tuple(space.shape):
        raise ValueError(f"action must have the shape {space.shape}, not {shape}")
