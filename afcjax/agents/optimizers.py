"""Gradient steps with Optax: Adam, or the optimizer that the user gives."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike

_B1 = 0.9
_B2 = 0.999
_EPSILON = 1e-5


def _adam(gradient: Array, state: Any) -> tuple[Array, Array, optax.OptState]:
    """Optax's Adam, as a direction, a factor on it and the new state.

    Its bias corrections cost a division for each weight, which is 3% of a small network's training. At a count this
    large they are one and compile to nothing, and the factor and ε take their place (Kingma and Ba 2015, section 2).
    """
    count = optax.safe_increment(state.count)
    correction = jnp.sqrt(1 - _B2**count)
    adam = optax.scale_by_adam(_B1, _B2, _EPSILON * correction)
    direction, state = adam.update(gradient, state._replace(count=jnp.int32(2**30)))
    return direction, correction / (1 - _B1**count), state._replace(count=count)


class Optimizer(NamedTuple):
    """Clips a gradient by its global norm, and then takes a step."""

    learning_rate: Any
    """A number, or a schedule."""
    max_norm: ArrayLike
    given: optax.GradientTransformation | None = None
    """Takes the place of Adam and its learning rate."""

    def init(self, weights: Any) -> optax.OptState:
        if self.given is not None:
            return self.given.init(weights)
        # One flat vector, since a small network's many arrays would each cost several kernels.
        return optax.scale_by_adam().init(ravel_pytree(weights)[0])

    def step(self, weights: Any, gradient: Any, state: Any) -> tuple[Any, optax.OptState, Array]:
        """The new weights, the new state, and the gradient's norm before clipping."""
        flat, unflatten = ravel_pytree(gradient)
        norm = optax.tree.norm(flat)
        flat *= jnp.where(norm > self.max_norm, self.max_norm / norm, 1)
        if self.given is None:
            rate = self.learning_rate(state.count) if callable(self.learning_rate) else self.learning_rate
            direction, factor, state = _adam(flat, state)
            return optax.tree.add_scale(weights, -rate * factor, unflatten(direction)), state, norm
        try:
            updates, state = self.given.update(unflatten(flat), state, weights)
        except TypeError as error:
            raise ValueError(f"optimizer must need nothing but gradients and weights: {error}") from error
        return optax.apply_updates(weights, updates), state, norm
