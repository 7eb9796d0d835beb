"""The reverse rule that is written by hand, against JAX's forward mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax.derivatives import with_adjoint
from afcjax.solvers.conformal import Grid, Incompressible
from afcjax.solvers.conformal.incompressible import poisson, stepping
from afcjax.solvers.conformal.incompressible.stepping import Drive, Flow, Surroundings

GRID = Grid(16, 12, wall_slope=1.7, growth=1.0, edge_widening=0.15, wake_crowding=0.3)


def inner(first, second):
    return sum(np.vdot(*pair) for pair in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True))


def test_the_steps_adjoint_is_the_transpose_of_their_derivative():
    """Random fields blow and suck all along the wall, and many of these cells are small enough to get inertia."""
    random = np.random.default_rng(0)
    scheme = Incompressible(GRID, 0.03, 3)
    field, wall, by_step = GRID.shape, GRID.rays, (scheme.steps, GRID.rays)

    def normal(*shapes):
        return [jnp.asarray(random.normal(size=shape)) for shape in shapes]

    def like(tree):
        return jax.tree.map(lambda leaf: normal(leaf.shape)[0], tree)

    @jax.jit
    def both(surroundings, inputs, tangent, cotangent):
        def run(inputs):
            return stepping.run(scheme, surroundings, *inputs)

        return jax.jvp(run, [inputs], [tangent])[1], jax.vjp(run, inputs)[1](cotangent)[0]

    with jax.enable_x64(True):
        surroundings = Surroundings(jnp.asarray(10 ** random.uniform(-3, 0, field)), jnp.array(0.01), *normal(wall))
        for _ in range(3):
            flow = Flow(*normal(field, field, field, (), wall, (), 2))
            drive = Drive(*normal(by_step, scheme.steps, by_step, by_step, by_step, by_step))
            inputs = flow, drive._replace(wall_inertia=1 + abs(drive.wall_inertia))
            tangent, cotangent = like(inputs), like((flow, flow.vorticity, drive.slip))
            pushed, pulled = both(surroundings, inputs, tangent, cotangent)
            assert inner(pulled, tangent) == pytest.approx(inner(pushed, cotangent), rel=1e-9)


@pytest.mark.parametrize("rays", [16, 15])
def test_the_folded_poisson_solve_agrees_with_the_whole_one(rays):
    grid = Grid(rays, 12, wall_slope=1.7, growth=1.0, edge_widening=0.15, wake_crowding=0.3)
    source, wall = (np.random.default_rng(0).normal(size=shape) for shape in (grid.shape, rays))
    folded, whole = (jax.jit(form(grid))(source, wall) for form in (poisson.diagonalized, poisson.by_mode))
    np.testing.assert_allclose(folded, whole, atol=1e-4)


def plain(scale, values):
    return scale * jnp.sin(values) ** 2


def ruled(factor):
    def adjoint(scale, values, sines, cotangent):
        return factor * cotangent * scale * 2 * sines * jnp.cos(values)

    return with_adjoint(plain, lambda scale, values: (plain(scale, values), jnp.sin(values)), adjoint)


@pytest.mark.parametrize(
    "derive",
    [
        jax.jacfwd,
        jax.jacrev,
        jax.hessian,
        lambda function: jax.jacrev(jax.jacfwd(function)),
        lambda function: lambda values: jax.vmap(jax.jacrev(function), 1)(jnp.stack([values, -values], axis=1)),
    ],
)
def test_a_function_with_an_adjoint_has_every_derivative(derive):
    values = jnp.array([0.3, -1.0, 2.0])
    found, exact = (jax.jit(derive(lambda x, f=f: f(1.5, x)))(values) for f in (ruled(1), plain))
    np.testing.assert_allclose(found, exact, rtol=1e-5, atol=1e-6)


def test_the_adjoint_serves_the_inputs_and_jax_the_constants():
    by_input, by_constant = (jax.grad(ruled(7), argument)(1.5, 0.3) for argument in (1, 0))
    assert by_input == pytest.approx(7 * 1.5 * np.sin(0.6))
    assert by_constant == pytest.approx(np.sin(0.3) ** 2)
