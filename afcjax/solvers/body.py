"""What every solver of the flow past one body shares: where its jets and sensors are, and what they give and cost."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Complex, Float

from afcjax.snapshot import Snapshot
from afcjax.solvers import surface
from afcjax.solvers.protocol import Inputs, Outputs
from afcjax.solvers.surface import Slots

FORCE_LIMIT = 20.0
"""No flow in range comes near this force coefficient, so one beyond it has diverged, finite or not."""
PROBED = "pressure", "u", "v", "vorticity"
AVERAGED = "cl", "cd", "cm", "jet_cl", "jet_cd", "power"
_SHOWN = "cl_history", "cd_history", "jet_power", "momentum_coefficient", "wall_pressure", "wall_shear"
REPORTED = {name: name for name in (*AVERAGED, *_SHOWN)} | {"jets": "actuators"}
_TOUCHING = 0.005
"""The share of their widths by which neighbours may overlap, as places on a polygon are rounded."""


class Openings(NamedTuple):
    """Jets as a user places them. Each field is (jets,)."""

    positions: Array
    """x/c."""
    sides: Array
    """One for the upper surface, and minus one for the lower."""
    widths: Array
    angles: Array
    """In degrees from the wall's downstream direction."""
    bulges: Array

    @property
    def directions(self) -> Complex[Array, " jets"]:
        """As in `Slots`. Measured from the normal, a normal jet has no tangential part even in rounding."""
        return jnp.exp(1j * self.sides * jnp.radians(self.angles - 90))

    @property
    def flow_rates(self) -> Float[Array, " jets"]:
        return Slots(self.positions, self.widths, self.directions, self.bulges).flow_rates

    def on(self, wall: Complex[Array, " rays"]) -> Slots:
        return Slots(surface.place(wall, self.positions, self.sides), self.widths, self.directions, self.bulges)

    def are_apart(self, wall: Complex[Array, " rays"]) -> Bool[Array, "jets jets"]:
        places = self.on(wall).places
        least = (1 - _TOUCHING) * (self.widths[:, None] + self.widths[None]) / 2
        return (jnp.abs(places[:, None] - places[None]) >= least) | np.eye(len(places), dtype=bool)


class Sites(NamedTuple):
    """Where the sensors are. A kind that there is none of is None."""

    tap_positions: Float[Array, " taps"] | None = None
    tap_sides: Float[Array, " taps"] | None = None
    points: Float[Array, "probes 2"] | None = None
    """In body axes."""


def encloses(wall: Complex[Array, " rays"], points: Complex[Array, " points"]) -> Bool[Array, " points"]:
    """By the winding number. A point on the wall is outside."""
    arms = wall[None] - points[:, None]
    turns = jnp.angle(jnp.roll(arms, -1, axis=1) * arms.conj()).sum(axis=1) / (2 * np.pi)
    return (turns > 0.75) & (jnp.abs(arms).min(axis=1) > 1e-5)


def mean_square(start: Array, end: Array) -> Array:
    """The time mean of the square of a linear ramp."""
    return (start**2 + start * end + end**2) / 3


def _mean_cube_size(start: Array, end: Array) -> Array:
    """The time mean of |a linear ramp|³."""
    span = jnp.abs(start) + jnp.abs(end)
    through_zero = (start**4 + end**4) / jnp.where(span > 0, span, 1)
    return jnp.where(start * end < 0, through_zero, span * (start**2 + end**2)) / 4


class Instruments(struct.PyTreeNode):
    """The jets and sensors on one wall. What is worked out here is exact for the slots, on any grid."""

    wall: Complex[Array, " rays"]
    to_stream_axes: Complex[Array, ""]
    slots: Slots
    shares: Float[Array, "jets rays"]
    thrust: Complex[Array, " jets"]
    """Cd + i Cl of each jet's momentum flux, at a peak velocity of one."""
    fluxes: Float[Array, "3 jets"]
    """Of mass, momentum and twice the kinetic energy, likewise."""
    taps: Float[Array, "taps rays"]
    tap_sides: Float[Array, " taps"]
    points: Complex[Array, " probes"]

    @classmethod
    def of(cls, wall: Complex[Array, " rays"], alpha: Array, jets: Openings, sites: Sites) -> "Instruments":
        slots = jets.on(wall)
        to_stream_axes = jnp.exp(-1j * jnp.radians(alpha))
        positions, sides = (jnp.zeros(0) if values is None else values for values in sites[:2])
        return cls(
            wall=wall,
            to_stream_axes=to_stream_axes,
            slots=slots,
            shares=slots.shares(wall),
            thrust=2 * to_stream_axes * slots.thrust(wall),
            fluxes=jnp.stack([slots.flow_rates, slots.flux(1), slots.flux(2)]),
            taps=surface.taps(wall, surface.place(wall, positions, sides)),
            tap_sides=sides,
            points=jnp.zeros(0, complex) if sites.points is None else sites.points[:, 0] + 1j * sites.points[:, 1],
        )

    def outputs(self, loads: Outputs, inputs: Inputs) -> Outputs:
        """The outputs of one interval, from its mean `cl`, `cd`, `cm`, `wall_pressure` and `wall_shear`.

        A jet's power is the kinetic energy that passes its slot, and the work of pumping its flow against the pressure
        there from a plenum at the free stream's. Neither is ever won back.
        """
        mass, momentum, energy = self.fluxes
        square = mean_square(inputs.start, inputs.end)
        thrust = jnp.sum(square * self.thrust)
        slot_pressure = (self.shares * loads["wall_pressure"][None]).sum(axis=1)
        pumping = jnp.maximum(slot_pressure * mass * (inputs.start + inputs.end) / 2, 0)
        power = energy * _mean_cube_size(inputs.start, inputs.end) + pumping
        return loads | {
            "jet_cl": thrust.imag,
            "jet_cd": thrust.real,
            "momentum_coefficient": 2 * jnp.sum(square * momentum),
            "jet_power": power,
            "power": power.sum(),
            "tap_pressure": (self.taps * loads["wall_pressure"][None]).sum(axis=1),
            # Counter-clockwise is upstream on the upper side.
            "tap_shear": -self.tap_sides * (self.taps * loads["wall_shear"][None]).sum(axis=1),
            "valid": (jnp.abs(loads["cl"]) < FORCE_LIMIT) & (jnp.abs(loads["cd"]) < FORCE_LIMIT),
        }

    def snapshot(self, points: Complex[Array, " points"], cells: np.ndarray, fields: Outputs) -> Snapshot:
        """From points and fields in body axes. The body turns about its nose."""
        turn = self.to_stream_axes
        velocity = turn * (fields["u"] + 1j * fields["v"])
        normals = -1j * (self.shares * (jnp.roll(self.wall, -1) - jnp.roll(self.wall, 1))[None]).sum(axis=1)
        centres, taps = (
            (weights * self.wall[None]).sum(axis=1)
            for weights in (surface.taps(self.wall, self.slots.places), self.taps)
        )
        return Snapshot(
            points=turn * points,
            cells=cells,
            fields=fields | {"u": velocity.real, "v": velocity.imag},
            outlines=(turn * self.wall,),
            actuators=turn * centres,
            actuator_directions=turn * self.slots.directions * normals / jnp.abs(normals),
            sensors=turn * jnp.concatenate([taps, self.points]),
        )


def settled_means(history: Outputs) -> Outputs:
    """The uncontrolled means, from values over the end of a development. A window makes them those of whole periods."""
    window = np.hanning(len(history["valid"]) + 2)[1:-1]
    means = {name: jnp.average(history[name], weights=window) for name in AVERAGED}
    return {name: jnp.where(history["valid"].all(), mean, jnp.nan) for name, mean in means.items()}
