"""Jets of any place, angle and net flux, and the loads that they cause."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax import geometry
from afcjax.solvers import surface
from afcjax.solvers.conformal import Case, Compressible, Gas, Grid, Incompressible, Jets, Mesh, resolutions
from afcjax.solvers.conformal.scheme import mean_square_blowing
from afcjax.workflows import simulate

GRID = Grid(64, 48, 1.5, 3.0, 0.1, 0.3)
INCOMPRESSIBLE = Incompressible(GRID, 0.1, 8)
COMPRESSIBLE = Compressible(GRID, 0.1, 60)
STANDARD = resolutions.choose(resolutions.AIRFOIL, "standard", 1000.0, 0.1).solver


@cache
def section(grid):
    return Mesh.of(geometry.conformal_map(geometry.load("NACA0012")), grid)


def case_of(scheme, mesh, places, alpha, reynolds=1000.0, width=0.05, side=1.0, angle=90.0):
    each = jnp.ones(len(places))
    direction = jnp.sin(jnp.radians(angle)) - 1j * side * jnp.cos(jnp.radians(angle))
    slots = surface.Slots(surface.place(mesh.wall, places, side * each), width * each, direction * each, each)
    gas = Gas(*jnp.array([0.1, 1.4, 0.72])) if isinstance(scheme, Compressible) else None
    case = Case(mesh, Jets.of(scheme.grid, mesh, slots), jnp.asarray(alpha), jnp.asarray(reynolds), gas)
    return case.replace(coefficients=scheme.coefficients(case))


def held(scheme, case, velocities, intervals):
    """The loads over each interval from the start."""
    return jax.lax.scan(lambda flow, _: scheme.advance(case, flow, velocities), scheme.start(case), length=intervals)[1]


@partial(jax.jit, static_argnums=0)
def viscous_loads(scheme, mesh, x, side, angle, velocity, alpha=8.0):
    case = case_of(scheme, mesh, jnp.array([x]), alpha, 100.0, 0.2, side, angle)
    return jax.tree.map(lambda leaf: leaf[-30:].mean(axis=0), held(scheme, case, jnp.array([velocity]), 250))


JETS = {
    "suction": (0.3, 1.0, 90.0, -0.4),
    "angled": (0.3, 1.0, 30.0, 0.8),
    "tangential": (0.3, 1.0, 0.0, 1.0),
    "lower, upstream": (0.7, -1.0, 150.0, 0.8),
    "nose": (0.0, 1.0, 90.0, 0.4),
}


@pytest.mark.slow
@pytest.mark.parametrize("jet", JETS)
def test_the_two_schemes_agree_on_what_a_jet_does(jet):
    # They share no wall condition: one has vorticity and a streamfunction, the other velocity and pressure.
    mesh = section(GRID)
    ours, other = (viscous_loads(scheme, mesh, *JETS[jet]) for scheme in (INCOMPRESSIBLE, COMPRESSIBLE))
    off = viscous_loads(INCOMPRESSIBLE, mesh, *JETS[jet][:3], 0.0)
    assert abs(ours.cl - off.cl) > 0.03
    np.testing.assert_allclose([ours.cl, ours.cd, ours.cm], [other.cl, other.cd, other.cm], atol=0.015)
    # Within a slot, the shear also depends on how the jet varies along the wall, which the two leave out differently.
    aside = (np.abs(mesh.wall.real - 0.5) < 0.45) & (np.abs(mesh.wall.real - JETS[jet][0]) > 0.2)
    np.testing.assert_allclose(ours.wall_shear[aside], other.wall_shear[aside], rtol=0.05, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("jet", JETS)
def test_wall_pressure_and_shear_add_up_to_the_force_and_moment(jet):
    mesh = section(GRID)
    loads = viscous_loads(INCOMPRESSIBLE, mesh, *JETS[jet])
    stress = (1j * loads.wall_pressure + loads.wall_shear) * mesh.wall_steps
    force = stress.sum() * np.exp(-1j * np.radians(8))
    nose_up = ((0.25 - mesh.wall.real) * stress.imag + mesh.wall.imag * stress.real).sum()
    np.testing.assert_allclose([force.imag, force.real, nose_up], [loads.cl, loads.cd, loads.cm], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [INCOMPRESSIBLE, COMPRESSIBLE], ids=["incompressible", "compressible"])
def test_a_lower_jet_mirrors_an_upper_one(scheme):
    upper, lower = (viscous_loads(scheme, section(GRID), 0.4, side, 45.0, 0.6, 8.0 * side) for side in (1.0, -1.0))
    # The eddy that starts a flow is not mirrored, and its trace fades slowly.
    np.testing.assert_allclose([upper.cl, upper.cd, upper.cm], [-lower.cl, lower.cd, -lower.cm], atol=2e-3)
    np.testing.assert_allclose(upper.wall_shear, -lower.wall_shear[::-1], atol=5e-3)


@pytest.mark.parametrize("grid", [Grid(40, 24, 1.8, 3.4, 0.1, 0.3), STANDARD.grid, Grid(400, 8, 1.5, 3.0)], ids=str)
def test_a_slot_keeps_its_mass_momentum_and_place_on_every_grid(grid):
    mesh, width, direction = section(grid), 0.0133, np.exp(-0.5j)
    places = np.array([0.3, 0.7])
    slots = surface.Slots(places, np.full(2, width), np.full(2, direction), np.zeros(2))
    jets = jax.tree.map(np.asarray, jax.jit(Jets.of, static_argnums=0)(grid, mesh, slots))
    np.testing.assert_allclose(jets.velocity.sum(axis=1), width * direction, rtol=1e-4)
    momentum = jets.velocity.real * jets.velocity / np.abs(np.asarray(mesh.wall_steps)) + jets.lacking
    np.testing.assert_allclose(momentum.sum(axis=1), width * direction.real * direction, rtol=1e-4)
    centres = jets.velocity.real @ np.asarray(surface.arc_length(mesh.wall)) / jets.flow_rates
    np.testing.assert_allclose(centres, places, atol=2e-3)


def test_a_jet_lacks_the_same_momentum_on_a_ray_and_between_two():
    grid = Grid(72, 8, 1.2, 3.0)
    spacing = np.pi / grid.rays
    slots = surface.Slots(spacing * np.linspace(20, 21, 5), np.full(5, spacing), np.ones(5, complex), np.ones(5))
    lacking = jax.jit(Jets.of, static_argnums=0)(grid, Mesh.of_cylinder(grid), slots).lacking.real.sum(axis=1)
    assert lacking[0] > 0.3 * slots.flux(1)[0]
    np.testing.assert_allclose(lacking, lacking[0], rtol=1e-3)


def test_the_mean_square_of_blowing_over_a_ramp():
    starts, ends = np.array([0.5, -1.0, 0.8, -0.3, 0.0, 0.4]), np.array([1.0, 0.5, -0.2, -0.6, 0.0, 0.4])
    ramps = np.linspace(starts, ends, 2001)[1::2]
    np.testing.assert_allclose(mean_square_blowing(starts, ends), (np.maximum(ramps, 0) ** 2).mean(axis=0), atol=1e-5)


@jax.jit
def attached_forces(place, velocity):
    case = case_of(STANDARD, section(STANDARD.grid), place[None], 4.0)
    loads = held(STANDARD, case, velocity[None], 40)
    return jnp.stack([loads.cl[-1], loads.cd[-1]])


attached_slopes = jax.jit(jax.jacfwd(attached_forces))


@pytest.mark.slow
@pytest.mark.parametrize("velocity", [1.0, -1.0])
def test_forces_are_smooth_in_a_jets_place_and_have_its_gradient(velocity):
    section(STANDARD.grid)
    places, velocity = jnp.linspace(0.24, 0.28, 5), jnp.array(velocity)
    forces = np.array([attached_forces(place, velocity) for place in places])
    assert np.abs(np.diff(forces, 2, axis=0)).max() < 3e-3
    for place in places[1:-1]:
        difference = (attached_forces(place + 0.002, velocity) - attached_forces(place - 0.002, velocity)) / 0.004
        np.testing.assert_allclose(attached_slopes(place, velocity), difference, rtol=0.03, atol=0.01)


@pytest.mark.slow
def test_blowing_at_the_nose_is_stable():
    # The wall's cells there are so thin that the jet crosses several in a time step. The reference is 288 × 96.
    mesh = section(STANDARD.grid)
    loads = jax.jit(lambda: held(STANDARD, case_of(STANDARD, mesh, jnp.array([0.03]), 4.0), jnp.ones(1), 100))()
    assert (loads.cl[70:].mean(), loads.cd[70:].mean()) == pytest.approx((-0.012, 0.080), abs=0.008)


@pytest.mark.slow
@pytest.mark.parametrize("place", [0.46, 0.48, 0.49])
def test_blowing_ahead_of_suction_gives_the_fine_grids_forces(place):
    result = simulate("NACA0012", [0, 1, -1], alpha=4, jet_positions=[0.25, place, 0.75])
    assert (result.cl, result.cd) == pytest.approx((0.588, 0.130), rel=0.03)


@pytest.mark.slow
def test_suction_at_the_nose_gives_the_fine_grids_forces():
    result = simulate("NACA0012", [-1, 0, 1], jet_positions=[0.035, 0.3, 0.7])
    assert (result.cl, result.cd) == pytest.approx((1.004, 0.2735), rel=0.03)
