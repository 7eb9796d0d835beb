"""One interval of the vorticity equation: what the jets do in it, and what the wall sheds."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import poisson
from afcjax.solvers.conformal.incompressible.stepping import Drive, Flow, Surroundings, kinematics, run
from afcjax.solvers.conformal.operators import OFFSETS, angular, band, product, radial
from afcjax.solvers.conformal.scheme import Scheme, wall_velocity

# Both are fitted to the forces on finer grids, for NACA0012 at Re 1000 and 4°.
_NORMAL_GAIN = 2.0
"""The wall's pressure takes up about half of a normal force beside it."""
_LEAN = 0.03
"""The share of a normal force that is added toward the trailing edge, for a narrow jet blocks the flow less."""


class WallBudget(struct.PyTreeNode):
    """Time means at the wall, from which pressure and forces follow."""

    shed: Float[Array, " rays"]
    """The circulation that leaves each piece of wall in unit time, which is minus the rise in total head along it."""
    vorticity: Float[Array, " rays"]


def jet_force(case: Case) -> Complex[Array, "jets rays"]:
    """On the fluid beside the wall, while each jet blows at a peak velocity of one."""
    lacking = case.jets.lacking
    tangential_gain = 1 + (_NORMAL_GAIN - 1) * case.jets.directions.real[:, None] ** 2
    aft = case.mesh.wall_steps.real / jnp.abs(case.mesh.wall_steps)
    return (_NORMAL_GAIN + 1j * _LEAN * aft[None]) * lacking.real + 1j * tangential_gain * lacking.imag


def restart(grid: Grid, case: Case, vorticity: Float[Array, "rays rings"], circulation: Float[Array, ""]) -> Flow:
    """The flow with this vorticity and the jets off. Zeros give the moment after an impulsive start."""
    induced = poisson.diagonalized(grid)(case.mesh.areas * vorticity, jnp.zeros(grid.rays))
    free_stream = Surroundings.of(grid, case).free_stream
    psi, wall_circulation = kinematics(grid, free_stream, induced, circulation / grid.rays)
    return Flow(vorticity, psi, psi, jnp.zeros(()), wall_circulation, circulation, jnp.zeros_like(case.jets.flow_rates))


def march(scheme: Scheme, case: Case, flow: Flow, jets: Float[Array, " jets"]) -> tuple[Flow, WallBudget]:
    """Run one interval while the jets ramp linearly to the given peak velocities."""
    change = (jets - flow.jets) / scheme.steps
    midway = flow.jets[None] + (np.arange(scheme.steps)[:, None] + 0.5) * change[None]
    drive = _drive(scheme, case, flow, midway, change)
    end, sent, wall_vorticity = run(scheme, Surroundings.of(scheme.grid, case), flow, drive)
    # Circulation that a cell sent away and did not lose, for its added inertia, came out of the wall on its ray.
    # So, in this budget, did what the jets' force added.
    held_back = sent + case.mesh.areas * (end.vorticity - flow.vorticity)
    gained = end.wall_circulation - flow.wall_circulation + sent[:, 0] + held_back[:, 1:-1].sum(1)
    blown = wall_velocity(case, midway).real * wall_vorticity
    end = end.replace(
        carrier_source=product(jets + change / 2, case.jets.flow_rates),
        circulation=flow.circulation + sent[:, -1].sum(),
        jets=jets,
    )
    return end, WallBudget(gained / scheme.interval + blown.mean(0), wall_vorticity.mean(0))


def _drive(
    scheme: Scheme, case: Case, flow: Flow, midway: Float[Array, "steps jets"], change: Float[Array, " jets"]
) -> Drive:
    """Worked out ahead, since each operation in the loop over the steps has a fixed cost.

    Args:
        midway: The jets' peak velocities in the middle of each step.
        change: Of those velocities in one step.
    """
    xi, theta = radial(scheme.grid), angular(scheme.grid)
    areas = case.mesh.areas
    jets = midway + change[None] / 2
    psi = product(jets, case.jets.streamfunction)
    along_wall = sum(band(theta.stiffness, k)[None] * (jnp.roll(psi, -k, 1) - psi) for k in OFFSETS)
    velocity = wall_velocity(case, jets)
    # No slip fixes the wall's vorticity. Cells that viscosity or blowing would empty within a step approach that value
    # instead of overshooting it.
    drain = xi.stiffness[0, 0] * theta.weights[None] / case.reynolds + jnp.maximum(velocity.real, 0) / 2
    # The curl of the force.
    squares = jnp.maximum(midway, 0) ** 2
    force = jet_force(case)
    head = force.real / jnp.abs(case.mesh.wall_steps)[None]
    tangential = force.imag / jnp.abs(case.mesh.nodes[:, 1] - case.mesh.nodes[:, 0])[None]
    curl = -product(head, theta.difference.T) - tangential
    return Drive(
        streamfunction=psi,
        carrier_source=product(midway, case.jets.flow_rates).at[0].set(flow.carrier_source),
        wall_circulation=along_wall * xi.weights[0],
        slip=velocity.imag,
        wall_inertia=jnp.maximum(areas[None, :, 0], scheme.time_step * drain),
        forcing=product(squares, curl * (scheme.time_step / areas[None, :, 1])),
    )
