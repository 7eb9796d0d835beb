"""An elastically mounted cylinder and its wake, as three coupled oscillators (Ogink and Metrikine 2010).

Lengths are in diameters, and time is such that the fixed cylinder's wake has an angular frequency of one.

    u = cos β - 2π St x'        v = sin β - 2π St y'        U = √(u² + v²)
    Cx = U (CD u - CL (q/2) v)                              Cy = U (CD v + CL (q/2) u)
    x'' + 2ζΩ x' + Ω² x = Cx / (2π³ St² (m* + Ca)),         and likewise y;     Ω = 1 / (St Ur)
    q'' + ε (q² - 1) q' + q = A (y'' cos β - x'' sin β) + forcing
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Oscillator(NamedTuple):
    """The equations' coefficients."""

    stream: tuple[Array, Array]
    """cos β and sin β."""
    speed_scale: Array
    frequency: Array
    damping_ratio: Array
    compliance: Array
    """The acceleration that a force coefficient of one gives."""
    drag: Array
    lift: Array
    wake_damping: Array
    wake_coupling: Array

    @property
    def equilibrium(self) -> Float[Array, " 6"]:
        """The motionless state in which the springs hold the steady drag."""
        deflection = self.compliance * self.drag / self.frequency**2
        return jnp.pad(deflection * jnp.stack(self.stream), (0, 4))

    def rates(self, motion: Float[Array, " 6"], forcing: Array) -> Float[Array, " 6"]:
        """The time derivative of (x, y, q, x', y', q')."""
        (x, y, q, dx, dy, dq), (cos, sin) = motion, self.stream
        u, v = cos - self.speed_scale * dx, sin - self.speed_scale * dy
        push, lift = self.compliance * jnp.sqrt(u**2 + v**2), self.lift * q / 2
        ddx = push * (self.drag * u - lift * v) - self.frequency * (2 * self.damping_ratio * dx + self.frequency * x)
        ddy = push * (self.drag * v + lift * u) - self.frequency * (2 * self.damping_ratio * dy + self.frequency * y)
        ddq = self.wake_coupling * (ddy * cos - ddx * sin) + forcing - self.wake_damping * (q**2 - 1) * dq - q
        return jnp.stack([dx, dy, dq, ddx, ddy, ddq])

    def advance(self, motion: Float[Array, " 6"], forcing: Array, duration: float, steps: int) -> Float[Array, " 6"]:
        """The motion after a time under constant forcing, by the classical Runge-Kutta method."""
        size = duration / steps

        def step(_: int, motion: Array) -> Array:
            first = self.rates(motion, forcing)
            second = self.rates(motion + size / 2 * first, forcing)
            third = self.rates(motion + size / 2 * second, forcing)
            fourth = self.rates(motion + size * third, forcing)
            return motion + size / 6 * (first + 2 * (second + third) + fourth)

        return jax.lax.fori_loop(0, steps, step, motion)
