"""Noise on the sensors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from afcjax.platforms import by_platform


@jax.custom_batching.custom_vmap
def _for_any_task(flag: Array) -> Array:
    """Under `vmap`, one flag for the whole batch, so that a `cond` on it still skips its work."""
    return flag.any()


@_for_any_task.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _for_any_task(flags), False


def observe(key: PRNGKeyArray, readings: Array, standard_deviation: Array, diverged: Array) -> Array:
    """Readings with the sensors' noise, and zeros from a system that diverged."""

    def draw() -> Array:
        return jax.random.normal(key, readings.shape)

    def draw_if_noisy() -> Array:
        return jax.lax.cond(_for_any_task(standard_deviation != 0), draw, lambda: jnp.zeros(readings.shape))

    # On a CPU, a draw costs more than a whole step of the wake oscillator. An accelerator would stall on a branch.
    noise = by_platform(cpu=draw_if_noisy, accelerator=draw)
    return jnp.where(diverged, 0.0, readings + standard_deviation * noise)
