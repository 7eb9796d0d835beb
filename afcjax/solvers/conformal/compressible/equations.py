"""The conservation laws on flat fields: what changes with every time step, and what can wait for several."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.solvers.conformal.case import Case, Gas
from afcjax.solvers.conformal.compressible.cells import Cells
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import CENTRAL
from afcjax.solvers.conformal.stencils import coupled, neighbours, on_ring, stencils, total, wrap

_ENERGY_ROW = np.array([[0.0], [0.0], [1.0]])
_PRESSURE_LEAD = 0.2
"""The share of a step that pressure is extrapolated by, which damps the shortest sound waves and nothing steady."""


class Sweep(NamedTuple):
    """The state between time steps. Density and pressure are differences from the free stream's.

    It also carries what the last step worked out on the way. XLA stores only what a loop carries, and would otherwise
    compute each of these again for all nine points of a stencil.
    """

    density: Float[Array, " wrapped"]
    conserved: Float[Array, "3 wrapped"]
    """Momentum, and ρE - ρH∞ + p∞: the energy beyond what the mass brings from the free stream."""
    change: Float[Array, "3 nodes"]
    """What the next step adds to `conserved`."""
    pressure: Float[Array, " wrapped"]
    carried: Float[Array, "3 wrapped"]
    """Velocity, and H - H∞."""
    mass_flux: Float[Array, "2 wrapped"]
    drained: Float[Array, " nodes"]
    """What the last step took off the density."""
    flux: Float[Array, "2 3 wrapped"]


class Sources(NamedTuple):
    """The rates at which each node loses mass, and momentum and energy, apart from the fluxes of `step`."""

    mass: Float[Array, " nodes"]
    conserved: Float[Array, "3 nodes"]


def differences(grid: Grid, across: Array, around: Array) -> tuple[Array, Array]:
    """Of one wrapped field along ξ, and of another along θ."""
    beside = neighbours(grid, around)
    radial = stencils(grid).radial_difference
    sideways = total(CENTRAL[k] * (beside(k * grid.rings) - beside(-k * grid.rings)) for k in (1, 2))
    return coupled(_like(across, radial), neighbours(grid, across)), sideways


def _like(field: Array, couplings: dict[int, Any]) -> dict[int, Array]:
    return {k: jnp.expand_dims(own, range(field.ndim - 1)) for k, own in couplings.items()}


def outflow(grid: Grid, flux: Float[Array, "2 *rows wrapped"]) -> Float[Array, "*rows nodes"]:
    return jnp.add(*differences(grid, flux[0], flux[1]))


def through(cells: Cells, vectors: Array) -> Float[Array, "2 wrapped"]:
    """The flux through the faces of the vectors in the first two rows."""
    return cells.faces[:, 0] * vectors[:1] + cells.faces[:, 1] * vectors[1:2]


def thermodynamics(gas: Gas, density: Array, conserved: Array) -> tuple[Array, Array]:
    """The `pressure` and the `carried` values."""
    kinetic = ((conserved[0] ** 2 + conserved[1] ** 2) / (1 + density) - 1 - density) / 2
    pressure = (gas.gamma - 1) * (conserved[2] - kinetic) + density * gas.mach**-2
    return pressure, (conserved + _ENERGY_ROW * pressure[None]) / (1 + density)[None]


def losses(grid: Grid, cells: Cells, flux: Array, carried: Array) -> Float[Array, "3 nodes"]:
    return outflow(grid, flux) + coupled(_like(carried, cells.damping), neighbours(grid, carried))


def step(grid: Grid, cells: Cells, gas: Gas, responses: tuple[Array, Array], drift: Sources, last: Sweep) -> Sweep:
    """Mass first, and then momentum and energy under the new pressure, so that sound needs only one stage.

    Args:
        responses: The time step over the capacity and over the inertia.
        drift: What the sources take off the density and the conserved values in one step.
    """
    change = wrap(grid, last.change)
    conserved = last.conserved + change
    mass_flux = through(cells, conserved)
    leak = coupled(cells.pressure_damping, neighbours(grid, last.pressure))
    drained = responses[0] * (outflow(grid, mass_flux) + leak) + drift.mass
    fall = wrap(grid, drained)
    density = last.density - fall
    pressure, carried = thermodynamics(gas, density, conserved)
    advected = carried + cells.foresight[None] * change
    pushing = pressure - _PRESSURE_LEAD * gas.mach**-2 * fall
    flux = mass_flux[:, None] * advected[None] + pushing[None, None] * cells.faces
    change = -(responses[1] * losses(grid, cells, flux, carried) + drift.conserved)
    return Sweep(density, conserved, change, pressure, carried, mass_flux, drained, flux)


def compression_and_heat(grid: Grid, cells: Cells, case: Case, gas: Gas, carried: Array) -> Float[Array, "3 nodes"]:
    """The viscous terms beyond the Laplacian of the carried values. All are of the order of Ma², and change slowly."""
    weights = stencils(grid)
    viscosity = 1 / case.reynolds
    velocity = carried[:2]
    volume_flux = through(cells, velocity)
    # Each of these ends in a division, which XLA will not repeat for every point of a stencil.
    stress = wrap(grid, outflow(grid, volume_flux) / (-3 * case.reynolds * cells.inertia[0]))
    u, v = neighbours(grid, velocity)(0)
    (u_xi, v_xi), (u_theta, v_theta) = differences(grid, velocity, velocity)
    work = wrap(grid, jnp.stack([u * v_theta - v * u_theta, v * u_xi - u * v_xi]) / case.reynolds)
    energy = _ENERGY_ROW[None] * (stress[None] * volume_flux + work)[:, None]
    enthalpy = carried[2] - (velocity[0] ** 2 + velocity[1] ** 2) / 2
    conduction = viscosity * (1 / gas.prandtl - 1) * coupled(weights.diffusion, neighbours(grid, enthalpy))
    return outflow(grid, stress[None, None] * cells.faces + energy) + _ENERGY_ROW * conduction[None]


def far_field(grid: Grid, cells: Cells, case: Case, gas: Gas, sweep: Sweep) -> Sources:
    """Turns the flux through the outer ring into the upwind one: waves leave, and only the free stream comes in.

    It holds for a round, in which sound must not cross the outermost cell.
    """

    def outermost(wrapped: Array) -> Array:
        return neighbours(grid, wrapped)(0)[..., grid.rings - 1 :: grid.rings]

    faces = outermost(cells.faces[0])
    free_stream = jnp.stack([case.to_wind_axes.real, -case.to_wind_axes.imag, 0])[:, None]
    size = jnp.hypot(faces[0], faces[1])
    excess = outermost(sweep.carried) - free_stream
    incoming = (outermost(sweep.pressure) - (excess * faces).sum(0) / (size * gas.mach)) / 2
    inflow = jnp.maximum(-(free_stream * faces).sum(0), 0)
    mass = incoming * size * gas.mach
    conserved = inflow[None] * excess - incoming[None] * faces
    return Sources(on_ring(grid, -1, mass), on_ring(grid, -1, conserved))
