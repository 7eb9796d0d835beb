"""An elastically mounted cylinder and its wake, as three coupled oscillators (Ogink and Metrikine 2010).

Lengths are in diameters, and time is such that the fixed cylinder's wake has an angular frequency of one.

    u = cos β - 2π St x'        v = sin β - 2π St y'        U = √(u² + v²)
    Cx = U (CD u - CL (q/2) v)                              Cy = U (CD v + CL (q/2) u)
    x'' + 2ζΩ x' + Ω² x = Cx / (2π³ St² (m* + Ca)),         and likewise y;     Ω = 1 / (St Ur)
    q'' + ε (q² - 1) q' + q = A (y'' cos β - x'' sin β) + forcing
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.snapshot import Snapshot
from afcjax.solvers.protocol import Inputs, Outputs, Requirements, Solver, Starts

DEFAULTS = {
    "reduced_velocity": 6.0,
    "mass_ratio": 5.0,
    "added_mass": 1.0,
    "damping_ratio": 0.0015,
    "strouhal": 0.1932,
    "flow_angle": 0.0,
    "wake_damping": 0.05,
    "wake_coupling": 4.0,
    "drag_coefficient": 1.1856,
    "lift_coefficient": 0.3824,
}
START_STATES = 64
MOTION_LIMIT = 100.0
"""No motion in range comes near this in any variable, so one beyond it has diverged, finite or not."""
LONGEST_SUBSTEP = 0.6
"""In radians of the fastest motion. At this, the amplitude within lock-in is good to 2%."""

_DEVELOPMENT_TIME = 1500.0
_START_SPACING = 0.5
_POSITIVE = "reduced_velocity", "mass_ratio", "strouhal", "wake_damping"
_NOT_NEGATIVE = "added_mass", "damping_ratio", "wake_coupling", "drag_coefficient", "lift_coefficient"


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

    @classmethod
    def of(cls, params: Any) -> "Oscillator":
        """From the settings of `DEFAULTS`, in which the flow's angle from the x axis is in degrees."""
        angle = jnp.radians(params.flow_angle)
        return cls(
            stream=(jnp.cos(angle), jnp.sin(angle)),
            speed_scale=2 * np.pi * params.strouhal,
            frequency=1 / (params.strouhal * params.reduced_velocity),
            damping_ratio=params.damping_ratio,
            compliance=1 / (2 * np.pi**3 * params.strouhal**2 * (params.mass_ratio + params.added_mass)),
            drag=params.drag_coefficient,
            lift=params.lift_coefficient,
            wake_damping=params.wake_damping,
            wake_coupling=params.wake_coupling,
        )

    def fastest_rate(self, forcing: Array) -> Array:
        """The greatest of the wake's frequency, the springs', and the rates at which damping can act."""
        fluid = 2 * self.compliance * self.drag * self.speed_scale
        # Driven at resonance, the wake grows until its cubic damping balances the drive.
        wake = self.wake_damping ** (1 / 3) * (4 * (self.wake_coupling + 1.3 * forcing)) ** (2 / 3)
        structure = self.frequency * jnp.maximum(1, 2 * self.damping_ratio)
        return jnp.max(jnp.stack([jnp.ones(()), structure, fluid, wake / 4]))

    @property
    def equilibrium(self) -> Float[Array, " 6"]:
        """The motionless state in which the springs hold the steady drag."""
        deflection = self.compliance * self.drag / self.frequency**2
        return jnp.pad(deflection * jnp.stack(self.stream), (0, 4))

    def rates(self, motion: Float[Array, " 6"], forcing: Array) -> Float[Array, " 6"]:
        """The time derivative of (x, y, q, x', y', q')."""
        x, y, q, dx, dy, dq = motion
        cos, sin = self.stream
        u = cos - self.speed_scale * dx
        v = sin - self.speed_scale * dy
        push = self.compliance * jnp.sqrt(u**2 + v**2)
        lift = self.lift * q / 2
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


@final
@dataclass(frozen=True)
class WakeOscillator(Solver):
    """The equations above, with one actuator that forces the wake. An interval takes `substeps` Runge-Kutta steps.

    Its outputs are `x`, `y` and `q`, and `deviation`: those and their rates, less the static equilibrium.
    """

    interval: float
    substeps: int

    reported = MappingProxyType({"x": "x", "y": "y", "q": "q", "forcing": "forcing"})

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return dict(DEFAULTS)

    def requirements(self, params: Any, gains: Array) -> Requirements:
        requirements = {f"{name} must be positive": getattr(params, name) > 0 for name in _POSITIVE}
        requirements |= {f"{name} must not be negative": getattr(params, name) >= 0 for name in _NOT_NEGATIVE}
        is_resolved = Oscillator.of(params).fastest_rate(gains) * self.interval <= LONGEST_SUBSTEP * self.substeps
        return requirements | {
            "forcing must not be negative": gains >= 0,
            "this task moves too fast for the environment's substeps; call make with its settings": is_resolved,
        }

    def stamp(self, params: Any) -> list[Array]:
        return [getattr(params, name) for name in DEFAULTS]

    def case(self, params: Any, actuators: None, sensors: Any) -> Oscillator:
        return Oscillator.of(params)

    def develop(self, case: Oscillator, skip: Array) -> Starts:
        stride = max(1, round(_START_SPACING / self.interval))
        spacing = stride * self.interval

        def later(motion: Array, _: None) -> tuple[Array, Array]:
            motion = case.advance(motion, jnp.zeros(()), spacing, stride * self.substeps)
            return motion, motion

        count = max(round(_DEVELOPMENT_TIME / spacing), 8 * START_STATES)
        path = jax.lax.scan(later, case.equilibrium.at[2].set(2.0), length=count)[1][-8 * START_STATES :]
        cos, sin = case.stream
        rms = jnp.sqrt(jnp.mean((path[:, 1] * cos - path[:, 0] * sin) ** 2))
        starts = path[-START_STATES:]
        outputs = jax.vmap(partial(_outputs, case))(starts)
        return Starts(starts, outputs, {"rms": jnp.where(outputs["valid"][-1], rms, jnp.nan)})

    def advance(self, case: Oscillator, state: Array, inputs: Inputs, time: Array) -> tuple[Array, Outputs]:
        motion = case.advance(state, inputs.end[0], self.interval, self.substeps)
        return motion, _outputs(case, motion) | {"forcing": inputs.end[0]}

    def snapshot(self, case: Oscillator, state: Array) -> Snapshot:
        x, y, *_ = state - case.equilibrium
        cos, sin = case.stream
        circle = np.exp(2j * np.pi * np.arange(64) / 64) / 2
        return Snapshot(np.zeros(0, complex), np.zeros((0, 3), int), {}, ((x + 1j * y) * (cos - 1j * sin) + circle,))

    def in_words(self, params: Any) -> dict[str, str]:
        return {
            "Flow": f"a wake oscillator at a reduced velocity of {params.reduced_velocity:g}",
            "Structure": f"mass ratio {params.mass_ratio:g}, damping ratio {params.damping_ratio:g}",
        }


def _outputs(case: Oscillator, motion: Array) -> Outputs:
    return {
        "x": motion[0],
        "y": motion[1],
        "q": motion[2],
        "deviation": motion - case.equilibrium,
        "valid": jnp.all(jnp.abs(motion) < MOTION_LIMIT),
    }
