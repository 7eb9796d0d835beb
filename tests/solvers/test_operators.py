import jax
import numpy as np
import pytest

from afcjax.solvers.conformal import Grid, resolutions
from afcjax.solvers.conformal.grid import FAR_XI
from afcjax.solvers.conformal.incompressible import poisson, transport
from afcjax.solvers.conformal.operators import angular, radial
from afcjax.solvers.statistics import force_statistics

TABLES = resolutions.AIRFOIL, resolutions.CYLINDER
GRIDS = sorted({band.solver.grid for table in TABLES for bands in table.values() for band in bands}, key=repr)


@pytest.mark.parametrize("grid", GRIDS, ids=lambda grid: f"{grid.rays}x{grid.rings}")
def test_operators_sum_by_parts(grid):
    xi, theta = radial(grid), angular(grid)
    ends = np.zeros((grid.rings, grid.rings))
    ends[0, 0], ends[-1, -1] = -1, 1
    np.testing.assert_allclose(xi.difference + xi.difference.T, ends, atol=1e-12)
    np.testing.assert_allclose(theta.difference + theta.difference.T, 0, atol=1e-12)
    for axis, length in (xi, FAR_XI), (theta, 2 * np.pi):
        assert axis.weights.min() > 0
        assert axis.weights.sum() == pytest.approx(length)
        np.testing.assert_allclose(axis.stiffness, axis.stiffness.T, atol=1e-9)
        np.testing.assert_allclose(axis.stiffness.sum(axis=1), 0, atol=1e-9)
        assert np.linalg.eigvalsh(axis.stiffness).min() > -1e-9


@pytest.mark.parametrize("solver", [poisson.diagonalized, poisson.by_mode])
def test_poisson_solve_is_fourth_order(solver):
    errors = []
    for size in 64, 128, 256:
        grid = Grid(size, size + 1, 1.8, 1.0, 0.1, 0.3)
        xi, theta = grid.xi[None], grid.theta[:, None]
        exact = np.exp(-2 * xi**2) * np.cos(3 * theta + 1)
        source = (13 - 16 * xi**2) * exact * np.outer(angular(grid).weights, radial(grid).weights)
        with jax.enable_x64(True):
            errors.append(np.abs(solver(grid)(source, exact[:, 0]) - exact).max())
    assert np.log2(np.divide(errors[:-1], errors[1:])).min() > 3.8


def test_stages_are_stable_for_any_blend_of_advection_and_diffusion():
    wave = np.linspace(0, np.pi, 400)[:, None, None]
    advection = -1j * (8 * np.sin(wave) - np.sin(2 * wave)) / 6 - transport.UPWINDING * (1 - np.cos(wave)) ** 2 / 3
    share, smoothness = np.linspace(0, 1, 41)[:, None], np.linspace(0, 1, 41)
    rate = share * transport.COURANT_LIMIT * advection - (1 - share) * smoothness * transport.DIFFUSION_LIMIT
    growth = 1
    for fraction in transport.STAGE_FRACTIONS:
        growth = 1 + fraction * rate * growth
    assert np.abs(growth).max() <= 1 + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_statistics_of_a_known_oscillation(seed):
    strouhal, phase = np.random.default_rng(seed).uniform([0.2, 0], [1.1, 6])
    time = (np.arange(400 * 50) + 0.5) * 0.002
    lift = (0.9 + 0.25 * np.sin(2 * np.pi * strouhal * time + phase)).reshape(400, 50).mean(axis=1)
    found = force_statistics(lift, lift / 2, 0.1)
    assert found[:2] == pytest.approx((0.9, 0.45), abs=5e-4)
    assert found[2:] == pytest.approx((0.25, strouhal), rel=0.01)


def test_a_steady_flow_has_no_strouhal_number():
    lift = 0.4 + 3e-4 * np.random.default_rng(0).uniform(-1, 1, 400) + np.linspace(0, 0.004, 400)
    assert force_statistics(lift, lift, 0.1).strouhal is None
