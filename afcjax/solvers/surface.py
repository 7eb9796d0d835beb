"""Places along a body's wall, whose nodes run counter-clockwise from the trailing edge: slots and taps."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

_ACROSS = np.linspace(-1, 1, 257)[1::2]
"""Where a slot's profile is sampled."""


def arc_length(wall: Complex[Array, " rays"]) -> Float[Array, " rays"]:
    """The distance along the wall from the first node to each."""
    return jnp.cumsum(jnp.abs(jnp.diff(wall, prepend=wall[:1])))


def _passed(places: Float[Array, " places"], knots: Float[Array, " rays"]) -> Float[Array, "places rays-1"]:
    """How much of each span between rising knots lies before each place. It compiles far sooner than `jnp.interp`."""
    spans = jnp.diff(knots)[None]
    beyond = places[:, None] - knots[None, :-1]
    return jnp.where(spans > 0, jnp.clip(beyond / jnp.where(spans > 0, spans, 1), 0, 1), beyond >= 0)


def place(wall: Complex[Array, " rays"], x: Float[Array, " places"], sides: Array) -> Float[Array, " places"]:
    """The arc length at which the wall passes each x/c, on the upper side (1) or the lower (-1).

    It is interpolated in the signed root of x, which unlike x rises smoothly around the nose.
    """

    def root(x: Array) -> Array:
        return jnp.sqrt(jnp.maximum(x, 1e-12))

    nose = jnp.argmin(wall.real)
    is_upper = np.arange(len(wall)) < nose + (wall.imag[nose] > 0)
    knots = jax.lax.cummax(jnp.where(is_upper, -1, 1) * root(wall.real))
    return (_passed(-sides * root(x), knots) * jnp.abs(jnp.diff(wall))[None]).sum(axis=1)


def taps(wall: Complex[Array, " rays"], places: Float[Array, " taps"]) -> Float[Array, "taps rays"]:
    """The weights that read a wall quantity at the given arc lengths."""
    return -jnp.diff(_passed(places, arc_length(wall)), axis=1, prepend=1.0, append=0.0)


class Slots(struct.PyTreeNode):
    """The exact openings of jets in a wall, each at a peak velocity of one, whatever grid is laid over them.

    Across a slot the speed is 1 - bulge × (distance from the middle / half the width)².
    """

    places: Float[Array, " jets"]
    """The arc length of each centre."""
    widths: Float[Array, " jets"]
    """Along the wall."""
    directions: Complex[Array, " jets"]
    """Unit vectors: the real part is along the outward normal, and the imaginary part counter-clockwise."""
    bulges: Float[Array, " jets"]
    """One for a parabolic profile, and zero for a uniform one."""

    def flux(self, power: int) -> Float[Array, " jets"]:
        """The integral over each slot of the normal velocity times the speed to this power."""
        profile = 1 - self.bulges[:, None] * _ACROSS[None] ** 2
        return self.directions.real * self.widths * (profile ** (power + 1)).mean(axis=1)

    @property
    def flow_rates(self) -> Float[Array, " jets"]:
        return self.directions.real * self.widths * (1 - self.bulges / 3)

    def flow_before(self, along: Float[Array, " places"]) -> Float[Array, "jets places"]:
        """The flow that each lets out before these arc lengths."""
        half = self.widths[:, None] / 2
        bulge = self.bulges[:, None]
        across = jnp.clip((along[None] - self.places[:, None]) / half, -1, 1)
        return self.directions.real[:, None] * half * (1 - bulge / 3 + across - bulge * across**3 / 3)

    def samples(self) -> tuple[Float[Array, "jets samples"], Float[Array, "jets samples"]]:
        """Arc lengths across each slot, and the share of its flow at each."""
        profile = 1 - self.bulges[:, None] * _ACROSS[None] ** 2
        places = self.places[:, None] + self.widths[:, None] / 2 * _ACROSS[None]
        return places, profile / profile.sum(axis=1, keepdims=True)

    def shares(self, wall: Complex[Array, " rays"]) -> Float[Array, "jets rays"]:
        """Weights that average a wall quantity over each jet's flow."""

        def of_one(places: Array, weights: Array) -> Array:
            return jnp.matmul(weights, taps(wall, places), precision="highest")

        return jax.vmap(of_one)(*self.samples())

    def thrust(self, wall: Complex[Array, " rays"]) -> Complex[Array, " jets"]:
        """The force on the body of each jet's own momentum flux, in body axes: the same if it blows or sucks."""
        along = arc_length(wall)
        bulge = self.bulges[:, None]
        across = jnp.clip(2 * (along[None] - self.places[:, None]) / self.widths[:, None], -1, 1)
        # Where the wall turns within a slot, each span counts by the integral over it of the speed squared.
        momenta = jnp.diff(across - 2 * bulge * across**3 / 3 + bulge**2 * across**5 / 5)
        inward_normals = 1j * (momenta * (jnp.diff(wall) / jnp.diff(along))[None]).sum(axis=1) / momenta.sum(axis=1)
        return self.flux(1) * self.directions * inward_normals


def balance(velocities: Float[Array, " jets"], flow_rates: Float[Array, " jets"]) -> Float[Array, " jets"]:
    """Remove the jets' mean flow rate, then scale them back into [-1, 1]: the net mass flux is zero."""
    balanced = velocities - jnp.mean(velocities * flow_rates) / flow_rates
    return balanced / jnp.maximum(1, jnp.max(jnp.abs(balanced)))
