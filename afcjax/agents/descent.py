"""Gradient descent on small networks, where the optimizer's passes over the weights rival their gradient in cost."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import ArrayLike

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-5


def new_optimizer(weights: Any) -> optax.OptState:
    return optax.scale_by_adam().init(ravel_pytree(weights)[0])


def descend(
    weights: Any, gradient: Any, optimizer: Any, learning_rate: ArrayLike, max_norm: ArrayLike
) -> tuple[Any, optax.OptState]:
    """One step of `optax.adam` after `optax.clip_by_global_norm`, on one flat vector.

    The clipping and the bias corrections are folded into scalars, which leaves one division a weight instead of five.
    """
    flat, unflatten = ravel_pytree(gradient)
    norm, count = optax.tree.norm(flat), optax.safe_increment(optimizer.count)
    flat *= jnp.where(norm > max_norm, max_norm / norm, 1)
    mean = optax.tree.update_moment(flat, optimizer.mu, _MOMENTUM, 1)
    square = optax.tree.update_moment(flat, optimizer.nu, _MEMORY, 2)
    correction = jnp.sqrt(1 - _MEMORY**count)
    rate, floor = learning_rate * correction / (1 - _MOMENTUM**count), _EPSILON * correction
    weights = jax.tree.map(
        lambda w, m, s: w - rate * m / (jnp.sqrt(s) + floor), weights, *map(unflatten, (mean, square))
    )
    return weights, optax.ScaleByAdamState(count, mean, square)
