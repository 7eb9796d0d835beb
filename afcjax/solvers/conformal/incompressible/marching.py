"""Time steps of the vorticity equation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.platforms import by_platform
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import kernel, poisson, transport
from afcjax.solvers.conformal.incompressible.poisson import Poisson
from afcjax.solvers.conformal.incompressible.transport import Transport
from afcjax.solvers.conformal.operators import OFFSETS, angular, band, product, radial
from afcjax.solvers.conformal.scheme import Scheme, wall_velocity

# Both are fitted to the forces on finer grids, for NACA0012 at Re 1000 and 4°.
_NORMAL_GAIN = 2.0
"""The wall's pressure takes up about half of a normal force beside it."""
_LEAN = 0.03
"""The share of a normal force that is added toward the trailing edge, for a narrow jet blocks the flow less."""


class Flow(struct.PyTreeNode):
    """Everything that the next time step depends on."""

    vorticity: Float[Array, "rays rings"]
    streamfunction: Float[Array, "rays rings"]
    """Less the part Q θ / 2π of the jets' net flow rate Q, which does not wrap around."""
    carrier: Float[Array, "rays rings"]
    """The streamfunction extrapolated to the middle of the next step: second order with one Poisson solve a step."""
    carrier_source: Float[Array, ""]
    """Q, extrapolated likewise."""
    wall_circulation: Float[Array, " rays"]
    """Round each wall cell but for its side on the wall: its vorticity, and the slip of the fluid over the wall."""
    circulation: Float[Array, ""]
    """Of the whole domain. Only what crosses the outer ring changes it."""
    jets: Float[Array, " jets"]
    """Peak velocities; positive blows."""


class WallBudget(struct.PyTreeNode):
    """Time means at the wall, from which pressure and forces follow."""

    shed: Float[Array, " rays"]
    """The circulation that leaves each piece of wall in unit time, which is minus the rise in total head along it."""
    vorticity: Float[Array, " rays"]


class _Drive(NamedTuple):
    """What the jets do at each time step."""

    streamfunction: Float[Array, "steps rays"]
    carrier_source: Float[Array, " steps"]
    wall_circulation: Float[Array, "steps rays"]
    """The share of `Flow.wall_circulation` that comes from how the outflow varies along the wall."""
    slip: Float[Array, "steps rays"]
    wall_inertia: Float[Array, "steps rays"]
    forcing: Float[Array, "steps rays"]
    """The vorticity that `jet_force` adds to the first ring."""


def jet_force(case: Case) -> Complex[Array, "jets rays"]:
    """On the fluid beside the wall, while each jet blows at a peak velocity of one."""
    lacking = case.jets.lacking
    tangential_gain = 1 + (_NORMAL_GAIN - 1) * case.jets.directions.real[:, None] ** 2
    aft = case.mesh.wall_steps.real / jnp.abs(case.mesh.wall_steps)
    return (_NORMAL_GAIN + 1j * _LEAN * aft[None]) * lacking.real + 1j * tangential_gain * lacking.imag


def restart(grid: Grid, case: Case, vorticity: Float[Array, "rays rings"], circulation: Float[Array, ""]) -> Flow:
    """The flow with this vorticity and the jets off. Zeros give the moment after an impulsive start."""
    induced = poisson.diagonalized(grid)(case.mesh.areas * vorticity, jnp.zeros(grid.rays))
    psi, wall_circulation = _kinematics(grid, _free_stream(grid, case), induced, circulation / grid.rays)
    return Flow(vorticity, psi, psi, jnp.zeros(()), wall_circulation, circulation, jnp.zeros_like(case.jets.flow_rates))


def march(scheme: Scheme, case: Case, flow: Flow, jets: Float[Array, " jets"]) -> tuple[Flow, WallBudget]:
    """Run one interval while the jets ramp linearly to the given peak velocities."""
    change = (jets - flow.jets) / scheme.steps
    midway = flow.jets[None] + (np.arange(scheme.steps)[:, None] + 0.5) * change[None]
    drive = _drive(scheme, case, flow, midway, change)
    end, sent, wall_vorticity = by_platform(
        case,
        flow,
        drive,
        cpu=partial(_steps, scheme, transport.looped, poisson.diagonalized),
        accelerator=partial(_steps, scheme, transport.unrolled, poisson.by_mode),
        hopper=partial(_steps, scheme, kernel.fused, poisson.by_mode),
    )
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
) -> _Drive:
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
    return _Drive(
        streamfunction=psi,
        carrier_source=product(midway, case.jets.flow_rates).at[0].set(flow.carrier_source),
        wall_circulation=along_wall * xi.weights[0],
        slip=velocity.imag,
        wall_inertia=jnp.maximum(areas[None, :, 0], scheme.time_step * drain),
        forcing=product(squares, curl * (scheme.time_step / areas[None, :, 1])),
    )


def _steps(
    scheme: Scheme,
    transport_for: Callable[..., Transport],
    poisson_for: Callable[[Grid], Poisson],
    case: Case,
    flow: Flow,
    drives: _Drive,
) -> tuple[Flow, Float[Array, "rays rings"], Float[Array, "steps rays"]]:
    """The fields after an interval, the circulation that each node sent away, and the wall's vorticity at each step."""
    grid = scheme.grid
    areas = case.mesh.areas
    free_stream = _free_stream(grid, case)
    transported = transport_for(grid, scheme.time_step, 1 / case.reynolds, areas.ravel())
    solve = poisson_for(grid)

    def step(carry: tuple[Flow, Array], drive: _Drive) -> tuple[tuple[Flow, Array], Array]:
        before, sent = carry
        flat = transported(before.carrier.ravel(), drive.carrier_source, before.vorticity.ravel())
        vorticity, loss = (field.reshape(grid.shape) for field in flat)
        vorticity += drive.forcing[:, None] * np.eye(1, grid.rings, 1)
        sent += scheme.time_step * loss
        induced = solve(areas * vorticity, drive.streamfunction)
        psi, wall_circulation = _kinematics(grid, free_stream, induced, flow.circulation / grid.rays + sent[:, -1])
        wall_circulation += drive.wall_circulation
        slip = wall_circulation - drive.slip - areas[:, 0] * vorticity[:, 0]
        vorticity += (slip / drive.wall_inertia)[:, None] * np.eye(1, grid.rings)
        carrier = 1.5 * psi - 0.5 * before.streamfunction
        # The same value, in a form that can overwrite the old one, which spares a copy.
        psi = (carrier + 0.5 * before.streamfunction) * (1 / 1.5)
        after = before.replace(
            vorticity=vorticity, streamfunction=psi, carrier=carrier, wall_circulation=wall_circulation
        )
        return (after, sent), before.vorticity[:, 0]

    (end, sent), wall_vorticity = jax.lax.scan(step, (flow, jnp.zeros_like(areas)), drives)
    return end, sent, wall_vorticity


def _free_stream(grid: Grid, case: Case) -> Float[Array, " rays"]:
    """The free stream's streamfunction on each ray, over sinh ξ."""
    return 2 * case.facing(grid).imag


def _kinematics(grid: Grid, free_stream: Array, induced: Array, circulation: Array) -> tuple[Array, Array]:
    """The streamfunction, and the circulation that each wall cell must hold for the fluid not to slip, jets aside.

    Args:
        induced: The streamfunction of the vorticity and the jets.
        circulation: Of the whole domain, in any shares among the rays.
    """
    xi, theta = radial(grid), angular(grid)
    # The domain has a hole, so ψ is free by a multiple of ξ. Kelvin's theorem fixes it.
    far_slope = -sum(xi.stiffness[-1, ring] * induced[:, ring] for ring in (-3, -2))
    swirl = (far_slope * theta.weights - circulation).sum() / theta.weights.sum()
    across = sum(xi.stiffness[0, ring] * induced[:, ring] for ring in range(3)) - free_stream - swirl
    psi = induced + free_stream[:, None] * np.sinh(grid.xi)[None] + swirl * grid.xi[None]
    return psi, across * theta.weights
