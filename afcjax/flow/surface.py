"""Places along the wall: jets and pressure taps."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.flow.operators import product

_ACROSS = np.linspace(-1, 1, 257)[1::2]
"""Where a slot's profile is sampled."""


def arc_length(wall: Complex[Array, " rays"]) -> Float[Array, " rays"]:
    """The distance along the wall from the first node to each."""
    return jnp.cumsum(jnp.abs(jnp.diff(wall, prepend=wall[:1])))


def _passed(places: Float[Array, " places"], knots: Float[Array, " rays"]) -> Float[Array, "places rays-1"]:
    """How much of each span between rising knots lies before each place. It compiles far sooner than `jnp.interp`."""
    spans, beyond = jnp.diff(knots)[None], places[:, None] - knots[None, :-1]
    return jnp.where(spans > 0, jnp.clip(beyond / jnp.where(spans > 0, spans, 1), 0, 1), beyond >= 0)


def on_upper_surface(wall: Complex[Array, " rays"], x: Float[Array, " places"]) -> Float[Array, " places"]:
    """The arc length at which the upper surface passes each x/c."""
    along = arc_length(wall)
    # The nose lies between nodes, so an x ahead of them all is taken to the foremost.
    reached = (_passed(-x, -jax.lax.cummin(wall.real)) * jnp.diff(along)[None]).sum(axis=1)
    return jnp.minimum(reached, along[jnp.argmin(wall.real)])


def taps(wall: Complex[Array, " rays"], places: Float[Array, " taps"]) -> Float[Array, "taps rays"]:
    """The weights that read a wall quantity at the given arc lengths."""
    return -jnp.diff(_passed(places, arc_length(wall)), axis=1, prepend=1.0, append=0.0)


class Jets(struct.PyTreeNode):
    """Wall-normal jets, each at a peak velocity of one."""

    stream: Float[Array, "jets rays"]
    """The flow that each has let out before a wall node: its stream function on the wall."""
    outflow: Float[Array, "jets rays"]
    """The same flow shared among the wall's nodes so that it keeps its centre, however narrow the slot."""
    thrust: Complex[Array, " jets"]
    """The force of each jet's own momentum flux, which pushes into the wall whether it blows or sucks."""

    @classmethod
    def at(
        cls, wall: Complex[Array, " rays"], places: Float[Array, " jets"], widths: Float[Array, " jets"], bulge: int = 1
    ) -> "Jets":
        """Jets centred on arc lengths, with widths measured along the wall.

        Args:
            bulge: The profile is 1 - bulge × (distance from the middle / half the width)²: parabolic, or at 0 uniform.
        """
        along, half = arc_length(wall), widths / 2
        across = jnp.clip((along[None] - places[:, None]) / half[:, None], -1, 1)
        slot = ((_passed(places + half, along) - _passed(places - half, along)) * jnp.diff(wall)[None]).sum(axis=1)
        profile, mean = 1 - bulge * _ACROSS**2, 1 - bulge / 3
        shares = jax.vmap(lambda place, half: product(profile / profile.sum(), taps(wall, place + half * _ACROSS)))(
            places, half
        )
        stream = half[:, None] * (mean + across - bulge * across**3 / 3)
        return cls(stream, 2 * mean * half[:, None] * shares, 1j * (1 - 2 * bulge / 3 + bulge**2 / 5) * slot)


def balance(velocities: Float[Array, " jets"], widths: Float[Array, " jets"]) -> Float[Array, " jets"]:
    """Remove the jets' mean flow rate, then scale them back into [-1, 1]: the net mass flux is zero."""
    balanced = velocities - jnp.mean(velocities * widths) / widths
    return balanced / jnp.maximum(1, jnp.max(jnp.abs(balanced)))
