"""Reading a field at any point."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float, Int

# The wall's nodes are joined by straight lines, which the true wall may pass slightly inside of.
_WALL_TOLERANCE = 0.25


class Probes(struct.PyTreeNode):
    """Points in the flow, each as three nodes and their weights. A point outside the flow has NaN weights."""

    corners: Int[Array, "points 3"]
    weights: Float[Array, "points 3"]

    @classmethod
    def at(cls, nodes: Complex[Array, "rays rings"], points: Float[Array, "points 2"]) -> "Probes":
        index = np.arange(nodes.size).reshape(nodes.shape)
        here, ahead = index, np.roll(index, -1, axis=0)
        inner = np.stack([here[:, :-1], here[:, 1:], ahead[:, :-1]], axis=-1)
        outer = np.stack([ahead[:, 1:], ahead[:, :-1], here[:, 1:]], axis=-1)
        triangles = jnp.asarray(np.concatenate([inner, outer]).reshape(-1, 3))
        vertices = nodes.ravel()[triangles]

        def locate(point: Array) -> Probes:
            arms = vertices - (point[0] + 1j * point[1])
            opposite = jnp.roll(vertices, -2, axis=1) - jnp.roll(vertices, -1, axis=1)
            areas = (jnp.conj(jnp.roll(arms, -1, axis=1)) * opposite).imag
            weights = areas / areas.sum(axis=1, keepdims=True)
            best = jnp.argmax(weights.min(axis=1))
            return cls(triangles[best], jnp.where(weights[best].min() > -_WALL_TOLERANCE, weights[best], jnp.nan))

        return jax.lax.map(locate, points)

    def read(self, field: Array) -> Array:
        return (field.ravel()[self.corners] * self.weights).sum(axis=-1)
