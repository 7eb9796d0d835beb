"""Jets as a section's mesh sees them: its rays crowd at each slot, and each wall face gets its mean velocity."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from afcjax.solvers.surface import Slots, arc_length

SLOT_SHARE = 1 / 20
"""Of the rays, that a single slot should have across it. Several slots should have half as many each."""
_GROWTH = 0.2
"""Of a face over its neighbour, away from a slot."""
_SAMPLES = 8


def closed(rays: Array) -> Array:
    return jnp.concatenate([rays, rays[:1]])


def crowded(wall: Complex[Array, " rays"], slots: Slots, shortest: float) -> Float[Array, " rays"]:
    """Where the rays should stand, as fractional indices of these. They stay if every slot has enough faces.

    Args:
        shortest: No face needs to be shorter.
    """
    rays = len(wall)
    indices = np.linspace(0, rays, _SAMPLES * rays + 1)
    along = jnp.interp(indices, np.arange(rays + 1), arc_length(closed(wall)))
    across = SLOT_SHARE * rays / min(len(slots.widths), 2)
    outside = jnp.abs(along[None, 1:] - slots.places[:, None]) - slots.widths[:, None] / 2
    wanted = jnp.maximum(slots.widths / across, shortest)[:, None] + _GROWTH * jnp.maximum(outside, 0)
    counts = jnp.maximum(jnp.diff(along) / wanted.min(axis=0), 1 / _SAMPLES)
    reach = jnp.cumsum(jnp.append(0, counts))
    return jnp.interp(reach[-1] / rays * np.arange(rays), reach, indices)


def rays_at(points: Complex[Array, "rays rings"], indices: Float[Array, " rays"]) -> Complex[Array, "rays rings"]:
    """By cubic interpolation, which never reaches across the trailing edge."""
    first = jnp.clip(indices.astype(int) - 1, 0, len(points) - 3)
    offset = (indices - first)[:, None]
    weights = (math.prod((offset - j) / (k - j) for j in range(4) if j != k) for k in range(4))
    return jnp.stack([weight * closed(points)[first + k] for k, weight in enumerate(weights)]).sum(axis=0)


def face_velocities(wall: Complex[Array, " rays"], slots: Slots) -> Complex[Array, "jets rays"]:
    """Of each jet at a peak velocity of one, as means over the face that follows each ray, in `Slots`' directions."""
    along = arc_length(closed(wall))
    normal = slots.replace(directions=jnp.ones_like(slots.directions))
    return slots.directions[:, None] * jnp.diff(normal.flow_before(along)) / jnp.diff(along)[None]
