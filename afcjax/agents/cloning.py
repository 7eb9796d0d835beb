"""Fitting a policy to given actions."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from afcjax.agents.normalization import Moments
from afcjax.agents.optimizers import Optimizer
from afcjax.agents.policies import Policy
from afcjax.envs import Box

_BATCH = 256
_LEARNING_RATE = 5e-3


def miss(space: Box, predictions: Array, labels: Array) -> Array:
    """The mean squared error along the last axis. Past a bound that the label sits on, clipping makes it right."""
    low, high = space.bounds_like(labels)
    predictions = jnp.where(labels >= high, jnp.minimum(predictions, high), predictions)
    predictions = jnp.where(labels <= low, jnp.maximum(predictions, low), predictions)
    return jnp.mean((predictions - labels) ** 2, axis=-1)


@jax.jit(static_argnames="updates")
def clone(
    key: PRNGKeyArray,
    policy: Policy,
    observations: Float[Array, "samples sensors"],
    labels: Float[Array, "samples actions"],
    valid: Bool[Array, " samples"],
    updates: int = 4000,
) -> Policy:
    """An untrained policy, fitted by squared error to the valid samples and scaled to their observations."""
    policy = policy.replace(moments=Moments.empty(observations.shape[1:]).update(observations, valid))
    optimizer = Optimizer(optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, updates // 20, updates), max_norm=1.0)

    def loss(weights: Any, rows: Array) -> Array:
        actions = policy.replace(weights=weights).mean(observations[rows])
        return jnp.mean(
            valid[rows] * miss(policy.space, policy.bounded(actions) if policy.squashed else actions, labels[rows])
        )

    def update(carry: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], None]:
        weights, state = carry
        weights, state, _ = optimizer.step(weights, jax.grad(loss)(weights, rows), state)
        return (weights, state), None

    batches = jax.random.randint(key, (updates, _BATCH), 0, len(valid))
    (weights, _), _ = jax.lax.scan(update, (policy.weights, optimizer.init(policy.weights)), batches)
    return policy.replace(weights=weights)
