"""Gradient steps with Optax: Adam, or the optimizer that the user gives."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike

_ADAM = optax.scale_by_adam(eps=1e-5)


class Optimizer(NamedTuple):
    """Clips a gradient by its global norm, and then takes a step."""

    learning_rate: ArrayLike | optax.Schedule
    max_norm: ArrayLike
    given: optax.GradientTransformation | None = None
    """Takes the place of Adam and its learning rate."""

    def init(self, weights: Any) -> optax.OptState:
        # Adam works on one flat vector, since a small network's many arrays would each cost several kernels.
        return _ADAM.init(ravel_pytree(weights)[0]) if self.given is None else self.given.init(weights)

    def step(self, weights: Any, gradient: Any, state: Any) -> tuple[Any, optax.OptState, Array]:
        """The new weights, the new state, and the gradient's norm before clipping."""
        flat, unflatten = ravel_pytree(gradient)
        norm = optax.tree.norm(flat)
        flat *= jnp.where(norm > self.max_norm, self.max_norm / norm, 1)
        if self.given is None:
            rate = self.learning_rate(state.count) if callable(self.learning_rate) else self.learning_rate
            direction, state = _ADAM.update(flat, state)
            return optax.tree.add_scale(weights, -rate, unflatten(direction)), state, norm
        try:
            updates, state = self.given.update(unflatten(flat), state, weights)
        except TypeError as error:
            raise ValueError(f"optimizer must need nothing but gradients and weights: {error}") from error
        return optax.apply_updates(weights, updates), state, norm
