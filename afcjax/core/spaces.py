"""The sets that actions and observations are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray


def _hashable(name: str, bound: Any, shape: tuple[int, ...]) -> Any:
    """One number if all entries share the bound, and otherwise a tuple."""
    if isinstance(bound, int | float | jax.core.Tracer):
        return bound
    entries = np.asarray(bound, float)
    if entries.ndim > 1 or entries.shape not in ((), shape) or not entries.size:
        raise ValueError(f"{name} must be one number, or one for each entry of a vector of the shape {shape}")
    numbers = tuple(entries.ravel().tolist())
    return numbers[0] if len(set(numbers)) == 1 else numbers


def _like(bound: Any, values: ArrayLike) -> Any:
    """A bound in a form that meets a batch of values without promoting a rank."""
    return np.broadcast_to(bound, np.broadcast_shapes(np.shape(bound), np.shape(values))) if np.ndim(bound) else bound


@dataclass(frozen=True)
class Box:
    """Vectors whose entries lie between bounds. The methods take any leading batch axes.

    Attributes:
        low: One number for all entries, or a sequence with one for each. It is kept as a number or a tuple.
        high: Likewise.
        shape: Of one vector.

    Example:
        Box((-1, 0), (0, 1), (2,))  # One actuator only sucks, and the other only blows.
    """

    low: Any
    high: Any
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "low", _hashable("low", self.low, self.shape))
        object.__setattr__(self, "high", _hashable("high", self.high, self.shape))
        traced = any(isinstance(bound, jax.core.Tracer) for bound in (self.low, self.high))
        if not traced and not np.less_equal(self.low, self.high).all():
            raise ValueError(f"low must not exceed high, as {self.low} does {self.high}")

    @classmethod
    def from_plain(cls, fields: Mapping[str, Any]) -> "Box":
        """A box from its fields as JSON gives them back."""
        return cls(fields["low"], fields["high"], fields["shape"])

    @property
    def bounds(self) -> tuple[Any, Any]:
        """`low` and `high` for arithmetic: each is a number or a NumPy array."""
        low, high = (np.array(bound) if isinstance(bound, tuple) else bound for bound in (self.low, self.high))
        return low, high

    @property
    def bounded(self) -> bool:
        """Whether every bound is finite."""
        return all(np.isfinite(bound).all() for bound in self.bounds)

    @property
    def middle(self) -> Any:
        low, high = self.bounds
        return (high + low) / 2

    @property
    def reach(self) -> Any:
        """From the middle to either bound."""
        low, high = self.bounds
        return (high - low) / 2

    def bounds_like(self, values: ArrayLike) -> tuple[Any, Any]:
        """`bounds`, to compare with a batch of values."""
        low, high = (_like(bound, values) for bound in self.bounds)
        return low, high

    def sample(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, self.shape, float, *self.bounds)

    def contains(self, value: ArrayLike) -> Bool[Array, ""]:
        value = jnp.asarray(value)
        return jnp.all(value == self.clip(value)) if value.shape == self.shape else jnp.array(False)

    def clip(self, value: Array) -> Array:
        return jnp.clip(value, *self.bounds_like(value))

    def stretch(self, value: Array) -> Array:
        """Values from -1 to 1, as values between the bounds."""
        return _like(self.middle, value) + _like(self.reach, value) * value

    def shrink(self, value: Array) -> Array:
        """The inverse of `stretch`. An entry whose bounds coincide gives zero."""
        return (value - _like(self.middle, value)) / _like(np.where(self.reach > 0, self.reach, 1).tolist(), value)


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
