"""Time steps of the vorticity equation."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from afcjax.platforms import by_platform
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import kernel, poisson, transport
from afcjax.solvers.conformal.incompressible.poisson import Poisson
from afcjax.solvers.conformal.incompressible.transport import Transport
from afcjax.solvers.conformal.operators import OFFSETS, angular, band, product, radial
from afcjax.solvers.conformal.scheme import Scheme
from afcjax.solvers.conformal.stencils import source_shares


class Flow(struct.PyTreeNode):
    """Everything that the next time step depends on."""

    vorticity: Float[Array, "rays rings"]
    stream: Float[Array, "rays rings"]
    """The streamfunction, less the part Q θ / 2π of the jets' net flow rate Q, which does not wrap around."""
    carrier: Float[Array, "rays rings"]
    """The stream function extrapolated to the middle of the next step: second order with one Poisson solve a step."""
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


def _wall_streamfunction(grid: Grid, case: Case) -> Float[Array, "jets rays"]:
    """The periodic part of each jet's."""
    return case.jets.stream - case.jets.flow_rates[:, None] * (grid.theta[None] / (2 * np.pi))


def wall_outflow(grid: Grid, case: Case, jets: Float[Array, " jets"]) -> Float[Array, " rays"]:
    """The flow rate out of each piece of wall."""
    periodic = product(_wall_streamfunction(grid, case), angular(grid).difference.T)
    return product(jets, periodic + case.jets.flow_rates[:, None] * source_shares(grid)[None])


def restart(grid: Grid, case: Case, vorticity: Float[Array, "rays rings"], circulation: Float[Array, ""]) -> Flow:
    """The flow with this vorticity and the jets off. Zeros give the moment after an impulsive start."""
    induced = poisson.diagonalized(grid)(case.mesh.areas * vorticity, jnp.zeros(grid.rays))
    stream, wall_circulation = _kinematics(grid, _free_stream(grid, case), induced, circulation / grid.rays)
    return Flow(
        vorticity, stream, stream, jnp.zeros(()), wall_circulation, circulation, jnp.zeros(len(case.jets.stream))
    )


def march(scheme: Scheme, case: Case, flow: Flow, jets: Float[Array, " jets"]) -> tuple[Flow, WallBudget]:
    """Run one interval while the jets ramp linearly to the given peak velocities."""
    end, sent, wall_vorticity = by_platform(
        case,
        flow,
        jets,
        cpu=partial(_steps, scheme, transport.looped, poisson.diagonalized),
        accelerator=partial(_steps, scheme, transport.unrolled, poisson.by_mode),
        hopper=partial(_steps, scheme, kernel.fused, poisson.by_mode),
    )
    # Circulation that a cell sent away and did not lose, for its added inertia, came out of the wall on its ray.
    held_back = sent + case.mesh.areas * (end.vorticity - flow.vorticity)
    gained = end.wall_circulation - flow.wall_circulation + sent[:, 0] + held_back[:, 1:-1].sum(1)
    outflows = wall_outflow(scheme.grid, case, jnp.stack([flow.jets, jets]))
    ramp = (np.arange(scheme.steps)[:, None] + 0.5) / scheme.steps
    blown = (outflows[:1] * (1 - ramp) + outflows[1:] * ramp) * wall_vorticity
    return end, WallBudget(gained / scheme.interval + blown.mean(0), wall_vorticity.mean(0))


def _steps(
    scheme: Scheme,
    transport_for: Callable[..., Transport],
    poisson_for: Callable[[Grid], Poisson],
    case: Case,
    flow: Flow,
    jets: Array,
) -> tuple[Flow, Float[Array, "rays rings"], Float[Array, "steps rays"]]:
    """The flow after an interval, the circulation that each node sent away, and the wall's vorticity before each step.

    Whatever does not depend on the flow is worked out ahead, since each operation in the loop has a fixed cost.
    """
    grid, time_step, areas = scheme.grid, scheme.time_step, case.mesh.areas
    xi, theta = radial(grid), angular(grid)
    viscosity = 1 / case.reynolds
    free_stream = _free_stream(grid, case)
    transported = transport_for(grid, time_step, viscosity, areas.ravel())
    solve = poisson_for(grid)
    # No slip fixes the wall's vorticity. The stiffest cells approach that value instead of overshooting it.
    wall_inertia = jnp.maximum(areas[:, 0], viscosity * (time_step * xi.stiffness[0, 0] * theta.weights))
    ramp = np.arange(1, scheme.steps + 1)[:, None] / scheme.steps
    velocities = flow.jets[None] + (jets - flow.jets)[None] * ramp
    wall_streams = product(velocities, _wall_streamfunction(grid, case))
    sources = product(velocities + (jets - flow.jets)[None] / (2 * scheme.steps), case.jets.flow_rates)
    along_wall = sum(band(theta.stiffness, k)[None] * (jnp.roll(wall_streams, -k, 1) - wall_streams) for k in OFFSETS)

    def step(carry: tuple[Flow, Array], wall: tuple[Array, ...]) -> tuple[tuple[Flow, Array], Array]:
        before, sent = carry
        wall_stream, jet_circulation, jet_slip, source = wall
        flat = transported(before.carrier.ravel(), source, before.vorticity.ravel())
        vorticity, loss = (field.reshape(grid.shape) for field in flat)
        sent += time_step * loss
        induced = solve(areas * vorticity, wall_stream)
        stream, wall_circulation = _kinematics(grid, free_stream, induced, flow.circulation / grid.rays + sent[:, -1])
        wall_circulation += jet_circulation
        slip = wall_circulation - jet_slip - areas[:, 0] * vorticity[:, 0]
        vorticity += (slip / wall_inertia)[:, None] * np.eye(1, grid.rings)
        carrier = 1.5 * stream - 0.5 * before.stream
        # The same value, in a form that can overwrite the old one, which spares a copy.
        stream = (carrier + 0.5 * before.stream) * (1 / 1.5)
        after = before.replace(vorticity=vorticity, stream=stream, carrier=carrier, wall_circulation=wall_circulation)
        return (after, sent), before.vorticity[:, 0]

    carrier_sources = jnp.concatenate([flow.carrier_source[None], sources[:-1]])
    walls = wall_streams, along_wall * xi.weights[0], product(velocities, case.jets.slip), carrier_sources
    (end, sent), wall_vorticity = jax.lax.scan(step, (flow, jnp.zeros_like(areas)), walls)
    end = end.replace(carrier_source=sources[-1], circulation=flow.circulation + sent[:, -1].sum(), jets=jets)
    return end, sent, wall_vorticity


def _free_stream(grid: Grid, case: Case) -> Float[Array, " rays"]:
    """The free stream's stream function on each ray, over sinh ξ."""
    return 2 * case.facing(grid).imag


def _kinematics(grid: Grid, free_stream: Array, induced: Array, circulation: Array) -> tuple[Array, Array]:
    """The stream function, and the circulation that each wall cell must hold for the fluid not to slip, jets aside.

    Args:
        induced: The stream function of the vorticity and the jets.
        circulation: Of the whole domain, in any shares among the rays.
    """
    xi, theta = radial(grid), angular(grid)
    # The domain has a hole, so ψ is free by a multiple of ξ. Kelvin's theorem fixes it.
    far_slope = -sum(xi.stiffness[-1, ring] * induced[:, ring] for ring in (-3, -2))
    swirl = (far_slope * theta.weights - circulation).sum() / theta.weights.sum()
    across = sum(xi.stiffness[0, ring] * induced[:, ring] for ring in range(3)) - free_stream - swirl
    stream = induced + free_stream[:, None] * np.sinh(grid.xi)[None] + swirl * grid.xi[None]
    return stream, across * theta.weights
