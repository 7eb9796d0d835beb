"""The time steps of one interval, forward and in reverse."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from afcjax.derivatives import kept, with_adjoint
from afcjax.platforms import by_platform
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import kernel, poisson, transport
from afcjax.solvers.conformal.incompressible.adjoint import transport_adjoint
from afcjax.solvers.conformal.incompressible.poisson import Poisson
from afcjax.solvers.conformal.incompressible.transport import Transport
from afcjax.solvers.conformal.operators import angular, outer, radial, ring_of
from afcjax.solvers.conformal.scheme import Scheme

_MOST_KEPT = 250_000
"""Nodes times steps of an interval. Up to this, a gradient stores two fields a step; beyond, it runs them again."""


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


class Drive(NamedTuple):
    """What the jets do at each time step."""

    streamfunction: Float[Array, "steps rays"]
    carrier_source: Float[Array, " steps"]
    wall_circulation: Float[Array, "steps rays"]
    """The share of `Flow.wall_circulation` that comes from how the outflow varies along the wall."""
    slip: Float[Array, "steps rays"]
    wall_inertia: Float[Array, "steps rays"]
    forcing: Float[Array, "steps rays"]
    """The vorticity that `jet_force` adds to the first ring."""


class Surroundings(NamedTuple):
    """What the steps need of a case."""

    areas: Float[Array, "rays rings"]
    viscosity: Float[Array, ""]
    free_stream: Float[Array, " rays"]
    """Its streamfunction on each ray, over sinh ξ."""

    @classmethod
    def of(cls, grid: Grid, case: Case) -> "Surroundings":
        return cls(case.mesh.areas, 1 / case.reynolds, 2 * case.facing(grid).imag)


Progress = tuple[Flow, Float[Array, "rays rings"]]
"""The flow, and the circulation that each node has sent away so far."""
Outcome = tuple[Flow, Float[Array, "rays rings"], Float[Array, "steps rays"]]
"""The progress at the end, and the wall's vorticity before each step."""
Trail = tuple[Float[Array, "steps rays rings"], Float[Array, "steps rays rings"], Float[Array, " rays"]]
"""The carrier and the vorticity before each step, and the wall's vorticity at the end."""


def run(scheme: Scheme, surroundings: Surroundings, flow: Flow, drives: Drive) -> Outcome:
    """The flow after an interval, the circulation that each node sent away, and the wall's vorticity at each step."""
    plain = partial(_steps, scheme, lambda before: ring_of(before.vorticity, 0))
    return with_adjoint(plain, partial(_with_trail, scheme), partial(_reversed, scheme))(surroundings, (flow, drives))


def _steps(
    scheme: Scheme, record: Callable[[Flow], Any], surroundings: Surroundings, inputs: tuple[Flow, Drive]
) -> tuple[Flow, Array, Any]:
    def steps(
        transport_for: Callable[..., Transport],
        poisson_for: Callable[[Grid], Poisson],
        surroundings: Surroundings,
        flow: Flow,
        drives: Drive,
    ) -> tuple[Flow, Array, Any]:
        transported = transport_for(scheme.grid, scheme.time_step, surroundings.viscosity, surroundings.areas.ravel())
        complete = partial(_completed, scheme, poisson_for(scheme.grid), surroundings)

        def step(progress: Progress, drive: Drive) -> tuple[Progress, Any]:
            before = progress[0]
            fields = transported(before.carrier.ravel(), drive.carrier_source, before.vorticity.ravel())
            return complete(progress, drive, fields), record(before)

        progress, recorded = jax.lax.scan(step, (flow, jnp.zeros_like(surroundings.areas)), drives)
        return *progress, recorded

    return by_platform(
        surroundings,
        *inputs,
        cpu=partial(steps, transport.looped, poisson.diagonalized),
        accelerator=partial(steps, transport.unrolled, poisson.by_mode),
        hopper=partial(steps, kernel.fused, poisson.by_mode),
    )


def _completed(
    scheme: Scheme,
    solve: Poisson,
    surroundings: Surroundings,
    progress: Progress,
    drive: Drive,
    transported: tuple[Array, Array],
) -> Progress:
    """The rest of a step after its transport. It is affine in everything but the wall's inertia."""
    grid = scheme.grid
    areas, _, free_stream = surroundings
    before, sent = progress
    vorticity, loss = (field.reshape(grid.shape) for field in transported)
    vorticity += outer(drive.forcing, np.eye(grid.rings)[1])
    sent += scheme.time_step * loss
    induced = solve(areas * vorticity, drive.streamfunction)
    psi, wall_circulation = kinematics(grid, free_stream, induced, before.circulation / grid.rays + ring_of(sent, -1))
    wall_circulation += drive.wall_circulation
    slip = wall_circulation - drive.slip - areas[:, 0] * ring_of(vorticity, 0)
    vorticity += outer(slip / drive.wall_inertia, np.eye(grid.rings)[0])
    carrier = 1.5 * psi - 0.5 * before.streamfunction
    # The same value, in a form that can overwrite the old one, which spares a copy.
    psi = (carrier + 0.5 * before.streamfunction) * (1 / 1.5)
    after = before.replace(vorticity=vorticity, streamfunction=psi, carrier=carrier, wall_circulation=wall_circulation)
    return after, sent


def _with_trail(scheme: Scheme, surroundings: Surroundings, inputs: tuple[Flow, Drive]) -> tuple[Outcome, Trail]:
    found = _steps(scheme, lambda before: (before.carrier, before.vorticity), surroundings, inputs)
    is_small = surroundings.areas.size * scheme.steps <= _MOST_KEPT
    end, sent, (carriers, vorticities) = kept(found) if is_small else found
    return (end, sent, vorticities[..., 0]), (carriers, vorticities, end.vorticity[:, 0])


def _reversed(
    scheme: Scheme, surroundings: Surroundings, inputs: tuple[Flow, Drive], trail: Trail, cotangents: Outcome
) -> tuple[Flow, Drive]:
    grid = scheme.grid
    flow, drives = inputs
    areas, viscosity, _ = surroundings
    carriers, vorticities, last_wall = trail
    solve = poisson.diagonalized(grid)

    def step_back(after: Progress, item: tuple[Drive, Array, Array, Array]) -> tuple[Progress, Drive]:
        drive, carrier, vorticity, wall_cotangent = item

        def complete(progress: Progress, varied: Drive, transported: tuple[Array, Array]) -> Progress:
            held = varied._replace(wall_inertia=drive.wall_inertia)
            return _completed(scheme, solve, surroundings, progress, held, transported)

        # Any point serves to linearize an affine map.
        pull_back = jax.vjp(complete, (flow, areas), drive, (areas.ravel(), areas.ravel()))[1]
        (before, sent), drive_cotangent, transported = pull_back(after)
        at = carrier.ravel(), drive.carrier_source, vorticity.ravel()
        psi, source, start = transport_adjoint(grid, scheme.time_step, viscosity, areas.ravel(), at, transported)
        start = start.reshape(grid.shape) + outer(wall_cotangent, np.eye(grid.rings)[0])
        before = before.replace(carrier=psi.reshape(grid.shape), vorticity=start)
        return (before, sent), drive_cotangent._replace(carrier_source=source)

    items = drives, carriers, vorticities, cotangents[2]
    (flow_cotangent, _), drive_cotangents = jax.lax.scan(step_back, cotangents[:2], items, reverse=True)
    # A step changes the wall's vorticity by the slip over the inertia.
    changes = jnp.diff(vorticities[..., 0], axis=0, append=last_wall[None])
    return flow_cotangent, drive_cotangents._replace(wall_inertia=drive_cotangents.slip * changes)


def kinematics(grid: Grid, free_stream: Array, induced: Array, circulation: Array) -> tuple[Array, Array]:
    """The streamfunction, and the circulation that each wall cell must hold for the fluid not to slip, jets aside.

    Args:
        induced: The streamfunction of the vorticity and the jets.
        circulation: Of the whole domain, in any shares among the rays.
    """
    xi, theta = radial(grid), angular(grid)
    # The domain has a hole, so ψ is free by a multiple of ξ. Kelvin's theorem fixes it.
    far_slope = -sum(xi.stiffness[-1, ring] * ring_of(induced, ring) for ring in (-3, -2))
    swirl = (far_slope * theta.weights - circulation).sum() / theta.weights.sum()
    across = sum(xi.stiffness[0, ring] * ring_of(induced, ring) for ring in range(3)) - free_stream - swirl
    psi = induced + free_stream[:, None] * np.sinh(grid.xi)[None] + outer(jnp.full(grid.rays, swirl), grid.xi)
    return psi, across * theta.weights
