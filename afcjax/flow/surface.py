"""Places along the wall: jets and pressure taps."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Complex, Float


def arc_length(wall: Complex[Array, " rays"]) -> Float[Array, " rays"]:
    """The distance along the wall from the first node to each."""
    return jnp.cumsum(jnp.abs(jnp.diff(wall, prepend=wall[:1])))


def on_upper_surface(wall: Complex[Array, " rays"], x: Float[Array, " places"]) -> Float[Array, " places"]:
    """The arc length at which the upper surface passes each x/c."""
    along = arc_length(wall)
    # The nose lies between nodes, so an x ahead of them all is taken to the foremost.
    return jnp.minimum(jnp.interp(-x, -jax.lax.cummin(wall.real), along), along[jnp.argmin(wall.real)])


def taps(wall: Complex[Array, " rays"], places: Float[Array, " taps"]) -> Float[Array, "taps rays"]:
    """The weights that read a wall quantity at the given arc lengths."""
    along = arc_length(wall)
    return jax.vmap(lambda unit: jnp.interp(places, along, unit), out_axes=1)(jnp.eye(len(wall)))


class Jets(struct.PyTreeNode):
    """Wall-normal jets with parabolic profiles, each at a peak velocity of one."""

    stream: Float[Array, "jets rays"]
    """The flow that each has let out before a wall node: its stream function on the wall."""
    thrust: Complex[Array, " jets"]
    """The force of each jet's own momentum flux, which pushes into the wall whether it blows or sucks."""

    @classmethod
    def at(cls, wall: Complex[Array, " rays"], places: Float[Array, " jets"], widths: Float[Array, " jets"]) -> "Jets":
        """Jets centred on arc lengths, with widths measured along the wall."""
        along, half = arc_length(wall), widths / 2
        across = jnp.clip((along[None] - places[:, None]) / half[:, None], -1, 1)
        slot = jnp.interp(places + half, along, wall) - jnp.interp(places - half, along, wall)
        return cls(stream=half[:, None] * (2 / 3 + across - across**3 / 3), thrust=8j / 15 * slot)


def balance(velocities: Float[Array, " jets"], widths: Float[Array, " jets"]) -> Float[Array, " jets"]:
    """Remove the jets' mean flow rate, then scale them back into [-1, 1]: the net mass flux is zero."""
    balanced = velocities - jnp.mean(velocities * widths) / widths
    return balanced / jnp.maximum(1, jnp.max(jnp.abs(balanced)))
