"""The solver against exact solutions, and its orders of accuracy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax.solvers import surface
from afcjax.solvers.conformal import Case, Grid, Incompressible, Jets, Mesh
from afcjax.solvers.conformal.incompressible import transport
from afcjax.solvers.conformal.operators import angular
from afcjax.solvers.conformal.stencils import source_shares

GRID = Grid(48, 40, 1.2, 3.0)


def breathing_cylinder(grid, reynolds, free_stream=1.0, dipole=1.0, source=0.0):
    """A cylinder whose one jet covers the wall, with the velocity source + dipole × cos θ."""
    mesh = Mesh.of_cylinder(grid)
    streamfunction = dipole * np.sin(grid.theta)[None] / 2
    outflow = streamfunction @ angular(grid).difference.T + source * np.pi * source_shares(grid)[None]
    jets = Jets(streamfunction, np.array([source * np.pi]), outflow + 0j, 0j * outflow, np.ones(1, complex))
    mesh = mesh.replace(far_scale=free_stream * mesh.far_scale)
    return Case(mesh, jax.tree.map(jnp.asarray, jets), jnp.zeros(()), jnp.asarray(reynolds))


@partial(jax.jit, static_argnums=0)
def run(solver, case, jets):
    start = solver.resumed(case, (jnp.zeros(solver.grid.shape), jnp.zeros(())))
    return jax.lax.scan(partial(solver.advance, case), start, jets)


def orders(values):
    changes = np.abs(np.diff(values, axis=0)).reshape(len(values) - 1, -1).max(axis=1)
    return np.log2(changes[:-1] / changes[1:])


def test_pressure_holds_the_jets_acceleration():
    # In still fluid the wall's flow is a dipole, whose pressure at the start is -ρ φ_t = a R² cos θ / r.
    solver, rate = Incompressible(GRID, 0.001, 2), 3.0
    case = breathing_cylinder(GRID, 1e6, free_stream=1e-6)
    flow, loads = run(solver, case, jnp.array([[rate * solver.interval]]))
    np.testing.assert_allclose(loads.wall_pressure[0] - 1, rate * np.cos(GRID.theta), atol=0.03 * rate)
    assert loads.cd[0] == pytest.approx(-np.pi / 2 * rate, rel=0.02)
    exact = rate * np.cos(GRID.theta)[:, None] * np.exp(-GRID.xi)[None]
    np.testing.assert_allclose(
        jax.jit(solver.fields)(case, flow, jnp.array([rate])).pressure - 1, exact, atol=0.03 * rate
    )


def test_a_growing_source_has_its_potential_flow():
    # The whole wall blows at a t, so u = a t R / r, and the head is a R log(far / r).
    solver, rate = Incompressible(GRID, 0.01, 20), 30.0
    case = breathing_cylinder(GRID, 1e6, free_stream=1e-6, dipole=0.0, source=1.0)
    flow, loads = run(solver, case, jnp.array([[rate * solver.interval]]))
    fields = jax.jit(solver.fields)(case, flow, jnp.array([rate]))
    velocity = rate * solver.interval * np.exp(1j * GRID.theta[:, None] - GRID.xi[None])
    np.testing.assert_allclose(fields.u + 1j * fields.v, velocity, atol=1e-4)
    np.testing.assert_allclose(loads.wall_pressure - 1, rate * GRID.xi[-1] - 0.3**2 / 3, atol=0.01)
    np.testing.assert_allclose(
        fields.pressure - 1, rate * (GRID.xi[-1] - GRID.xi)[None] - abs(velocity) ** 2, atol=0.02
    )
    np.testing.assert_allclose([loads.cl, loads.cd], 0, atol=0.01)


@pytest.mark.parametrize("form", [transport.looped, transport.unrolled])
def test_suction_sends_no_vorticity_upstream(form):
    # Fluid enters the wall around θ = π at a cell Péclet number of 30, so the wall's vorticity cannot reach against it.
    stream, on_wall = np.sin(GRID.theta)[:, None] * np.ones(GRID.shape), np.ones(GRID.shape) * np.eye(1, GRID.rings)
    step = jax.jit(form(GRID, 1e-3, jnp.array(1e-3), Mesh.of_cylinder(GRID).areas.ravel()))
    after = step(stream.ravel(), 0.0, on_wall.ravel())[0].reshape(GRID.shape)
    sucked, blown = after[GRID.rays // 2, 1], after[0, 1]
    assert blown > 0.05 and abs(sucked) < 0.2 * blown


@pytest.mark.slow
def test_second_order_in_time():
    with jax.enable_x64(True):
        case, results = breathing_cylinder(GRID, 100.0), []
        start = run(Incompressible(GRID, 0.5, 32), case, jnp.zeros((4, 1)))[0]
        for steps in 16, 32, 64, 128:
            solver = Incompressible(GRID, 0.5, steps)
            flow = solver.resumed(case, solver.stored(start))
            results.append(jax.jit(solver.advance)(case, flow, jnp.array([0.3]))[0].streamfunction)
    assert orders(results).min() > 1.8


@pytest.mark.slow
def test_third_order_in_space():
    # The differences are fourth order and their damping third.
    # The wall's own flow drives it, which unlike an impulsive free stream starts smoothly.
    with jax.enable_x64(True):
        streams = []
        for refinement in 1, 2, 4:
            grid = Grid(32 * refinement, 24 * refinement + 1, 1.2, 3.0)
            flow = run(
                Incompressible(grid, 0.5, 400),
                breathing_cylinder(grid, 100.0, free_stream=1e-6),
                jnp.array([[0.5], [1.0]]),
            )[0]
            waves = np.sin(np.outer([1, 2, 3], grid.theta)) / grid.rays
            streams.append(waves @ np.asarray(flow.streamfunction)[:, ::refinement])
    assert orders(streams).min() > 3


@pytest.mark.parametrize(
    ("action", "applied"),
    [
        ((1, 0, 0), (2 / 3, -1 / 3, -1 / 3)),
        ((1, 1, 1), (0, 0, 0)),
        ((1, -1, 0), (1, -1, 0)),
        ((1, -1, -1), (1, -0.5, -0.5)),
    ],
)
def test_each_jet_delivers_its_own_flow_and_the_net_is_zero(coarse, action, applied):
    env, params = coarse
    jets = env.effect(params, jnp.array(action, float))
    np.testing.assert_allclose(jets, applied, atol=1e-6)
    outflows = np.asarray(jets)[:, None] * params.prepared.case.flow.jets.velocity.real
    np.testing.assert_allclose(outflows.sum(axis=1), 2 / 3 * 0.05 * np.array(applied), atol=1e-6)
    assert abs(outflows.sum()) < 1e-7


@pytest.mark.parametrize("seed", range(10))
def test_jets_of_any_widths_balance_within_the_bound(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 9)
    widths = random.uniform(0.02, 0.1, count)
    jets = np.asarray(surface.balance(jnp.asarray(random.uniform(-1, 1, count)), jnp.asarray(widths)))
    assert abs(jets @ widths) < 1e-7
    assert abs(jets).max() <= 1
    np.testing.assert_allclose(surface.balance(jnp.asarray(jets), jnp.asarray(widths)), jets, atol=1e-6)
