"""The compressible solver's invariants. benchmarks/compressible.py has its accuracy on every grid."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax import geometry
from afcjax.solvers import surface
from afcjax.solvers.conformal import Case, Compressible, Gas, Grid, Jets, Mesh
from afcjax.solvers.conformal.compressible import Flow, equations

pytestmark = pytest.mark.slow

GRID = Grid(40, 24, 1.8, 3.4, 0.1, 0.3)
SOLVER = Compressible(GRID, 0.1, 12)


def case_of(mesh, solver=SOLVER, width=0.0133, reynolds=100.0, mach=0.3):
    places = surface.place(mesh.wall, jnp.array([0.1]), jnp.ones(1))
    jets = Jets.of(solver.grid, mesh, surface.Slots(places, jnp.array([width]), jnp.ones(1, complex), jnp.zeros(1)))
    case = Case(mesh, jets, jnp.array(35.0), jnp.array(reynolds), Gas(*jnp.array([mach, 1.4, 0.72])))
    return case.replace(coefficients=jax.jit(solver.coefficients)(case))


def section(name, grid=GRID):
    return Mesh.of(geometry.conformal_map(geometry.load(name)), grid)


@pytest.fixture(scope="module")
def case():
    return case_of(section("NACA4412"))


@partial(jax.jit, static_argnums=(0, 4))
def run(solver, case, flow, jet, intervals):
    return jax.lax.scan(lambda flow, _: solver.advance(case, flow, jet[None]), flow, length=intervals)


def free_stream(case):
    velocity = 1 / case.to_wind_axes
    nodes = case.mesh.nodes.size
    conserved = jnp.stack([velocity.real, velocity.imag, 0])[:, None] * jnp.ones((1, nodes))
    return Flow(jnp.zeros(nodes), conserved, 0 * conserved, jnp.zeros(1))


@jax.jit
def rates(case, flow):
    """How fast each node loses mass, momentum and energy, wall nodes included, and the far field's share."""
    cells, gas = case.coefficients, case.gas
    sweep = SOLVER._sweep(case, cells, flow)
    still = equations.Sources(0 * flow.density, 0 * flow.conserved)
    after = equations.step(GRID, cells, gas, (0 * flow.density, 0 * flow.conserved), still, sweep)
    drained = equations.step(GRID, cells, gas, (1 + 0 * flow.density, 0 * flow.conserved), still, sweep).drained
    slow = equations.compression_and_heat(GRID, cells, case, gas, sweep.carried)
    lost = jnp.vstack([drained, equations.losses(GRID, cells, after.flux, after.carried) + slow])
    return lost, equations.far_field(GRID, cells, case, gas, sweep)


@pytest.mark.usefixtures("quick_compilation")
def test_a_uniform_stream_is_preserved(case):
    lost, far = rates(case, free_stream(case))
    size = np.abs(case.mesh.metric).ravel()
    assert (np.abs(lost) < 2e-6 * (1 + size[None])).all()
    assert max(np.abs(part).max() for part in far) < 1e-4


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("seed", range(3))
def test_mass_momentum_and_energy_are_conserved(case, seed):
    # Any disturbance that keeps clear of the wall and the far field only moves them from node to node.
    inside = np.tile((np.arange(GRID.rings) >= 7) & (np.arange(GRID.rings) < GRID.rings - 7), GRID.rays)
    noise = np.random.default_rng(seed).normal(0, 0.05, (4, inside.size)) * inside[None]
    calm = free_stream(case)
    lost = rates(case, calm.replace(density=jnp.asarray(noise[0]), conserved=calm.conserved + noise[1:]))[0]
    np.testing.assert_array_less(np.abs(lost.sum(axis=1)), 1e-5 * np.abs(lost).sum(axis=1))


def test_the_gas_gains_the_mass_that_the_jet_blows(case):
    def mass(jet):
        # In this time no sound from the wall reaches the far field.
        flow = run(SOLVER, case, SOLVER.start(case), jnp.array(jet), 5)[0]
        return np.asarray(case.coefficients.capacity, float) @ np.asarray(flow.density, float)

    # The jet ramps up over the first interval, in steps.
    assert mass(1.0) - mass(0.0) == pytest.approx(0.0133 * (0.45 - SOLVER.time_step / 2), rel=0.01)


@pytest.mark.parametrize("fault", ["density", "pressure"])
def test_negative_density_or_pressure_is_flagged(case, fault):
    flow = SOLVER.start(case)
    # A node of the far field changes too slowly to recover or blow up within the interval.
    node = GRID.rings - 1
    if fault == "density":
        flow = flow.replace(
            density=flow.density.at[node].set(-1.5), conserved=flow.conserved.at[:, node].set(jnp.array([0, 0, 42]))
        )
    else:
        flow = flow.replace(conserved=flow.conserved.at[2, node].set(-60))
    after, loads = run(SOLVER, case, flow, jnp.array(0.0), 1)
    assert np.isfinite(after.density).all() and np.isnan(loads.cl).all()


def test_sound_travels_at_its_speed_and_leaves_through_the_far_field():
    solver, mach = Compressible(Grid(48, 72, 4.0, 1.0), 0.05, 2), 0.1
    case = case_of(Mesh.of_cylinder(solver.grid), solver, reynolds=1e3, mach=mach)
    distance, calm = np.abs(case.mesh.nodes - 0.5).ravel(), jax.jit(solver.start)(case)
    pulse = 1e-3 * np.exp(-(((distance - 20) / 5) ** 2))
    outward = np.asarray(case.mesh.nodes - 0.5).ravel() / distance
    push = jnp.stack([outward.real, outward.imag, 0 * distance]) * (pulse / mach)[None]
    loud = calm.replace(density=jnp.asarray(pulse, float), conserved=calm.conserved + push)
    heard = np.subtract(*(run(solver, case, flow, jnp.array(0.0), 160)[1].field[:, 0] for flow in (loud, calm)))
    across, radii = np.asarray(heard[:, [11, 12, 35, 36]].mean(axis=1)), distance[: solver.grid.rings]
    # In 40 intervals, sound has gone 20 chords.
    assert np.average(radii, weights=np.maximum(across[39], 0) ** 2 * radii) == pytest.approx(40, abs=2)
    assert np.abs(across[-1, radii > 10]).max() < 0.15 * across[39].max()


def test_gradients_reach_the_jet(case):
    def lift(jet):
        return run(SOLVER, case, SOLVER.start(case), jet, 2)[1].cl[-1]

    slope = (lift(jnp.array(0.6)) - lift(jnp.array(0.2))) / 0.4
    assert jax.grad(lift)(jnp.array(0.4)) == pytest.approx(float(slope), rel=0.02)
