import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import afcjax
from afcjax.agents import Constant, Controller, Mlp, Policy

pytestmark = pytest.mark.slow


class Schedule(Controller):
    actions: jax.Array

    def act(self, key, memory, percept):
        return self.actions[percept.step], memory


@pytest.fixture(scope="module")
def short(coarse):
    return dataclasses.replace(coarse[0], episode_steps=5), coarse[1]


def assert_matches_finite_differences(function, point, step):
    gradient = jax.jit(jax.grad(function))(point)
    for direction in np.random.default_rng(0).normal(size=(3, *point.shape)):
        difference = (function(point + step * direction) - function(point - step * direction)) / (2 * step)
        assert np.vdot(gradient, direction) == pytest.approx(float(difference), rel=1e-4)


def in_double(tree):
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, complex if jnp.iscomplexobj(leaf) else float), tree)


def test_gradients_with_respect_to_actions_and_weights_match_finite_differences(short, key):
    with jax.enable_x64(True):
        env, params = short[0], in_double(short[1])
        actions = jnp.asarray(np.random.default_rng(1).uniform(-0.6, 0.6, (5, 3)))
        assert_matches_finite_differences(lambda a: afcjax.rollout(key, env, params, Schedule(a)).total, actions, 1e-7)

        policy = in_double(Policy.untrained(key, 10, Mlp((8,), 3), env.action_space(params)))
        weights, unravel = ravel_pytree(policy.weights)
        assert_matches_finite_differences(
            lambda w: afcjax.rollout(key, env, params, policy.replace(weights=unravel(w))).total,
            weights + 0.1 * jnp.sin(jnp.arange(len(weights))),
            1e-7,
        )


def test_the_gradient_at_zero_action_is_finite_and_batches(short, key):
    env, params = short
    gradient = jax.grad(lambda actions: afcjax.rollout(key, env, params, Schedule(actions)).total)
    at_zero, elsewhere = jax.jit(jax.vmap(gradient))(jnp.zeros((2, 5, 3)).at[1, :, 0].set(0.5))
    assert np.isfinite(at_zero).all()
    assert abs(at_zero).max() > 0.01
    assert abs(at_zero - elsewhere).max() > 0.01


@pytest.fixture(params=["alpha", "mass_ratio"])
def prepared_field(request, short):
    """The name of a field that `prepare` uses, the return as a function of the params, and the params."""
    env, params = short if request.param == "alpha" else afcjax.make("viv", episode_steps=5)
    held = Constant(jnp.linspace(0.5, -0.5, *env.action_space(params).shape))
    return request.param, lambda params: afcjax.rollout(jax.random.key(0), env, params, held).total, params


@pytest.mark.parametrize("derive", [jax.grad, jax.jacfwd, lambda function: jax.jit(jax.grad(jax.jit(function)))])
def test_a_gradient_that_would_miss_the_preparation_is_refused(prepared_field, derive):
    name, total, params = prepared_field
    with pytest.raises(ValueError, match=r"env\.prepare\(params\) inside"):
        derive(lambda value: total(params.replace(**{name: value})))(getattr(params, name))


def test_a_gradient_of_the_whole_params_is_nan_only_where_it_would_be_wrong(prepared_field):
    name, total, params = prepared_field
    gradient = jax.jit(jax.grad(total, allow_int=True))(params)
    assert np.isnan(getattr(gradient, name))
    slope = total(params.replace(action_weight=params.action_weight + 1)) - total(params)
    assert gradient.action_weight == pytest.approx(float(slope), rel=1e-3)


def test_a_gradient_through_the_preparation_matches_finite_differences(key):
    env, task = afcjax.envs.build("airfoil", alpha=4.0, resolution="coarse", episode_steps=3)
    env = dataclasses.replace(env, solver=dataclasses.replace(env.solver, development_steps=6))

    @jax.jit
    @jax.value_and_grad
    def total(alpha):
        params = env.prepare(task.replace(alpha=alpha))
        return afcjax.rollout(key, env, params, Constant(jnp.array([0, 0.5, -0.5]))).total

    assert total(4.0)[1] == pytest.approx(float(total(4.1)[0] - total(3.9)[0]) / 0.2, rel=0.01)


def test_the_gradient_learner_is_unaffected_when_its_episodes_are_grouped(key):
    # Grouping gives every field of the params a tangent of zeros, as if the whole params were differentiated.
    env, params = afcjax.make("viv", episode_steps=5)
    config = afcjax.gradient.Config(episodes=4, episodes_per_update=2, hidden=())
    plain, grouped = (
        afcjax.gradient.train(key, dataclasses.replace(env, cheap=cheap), params, config) for cheap in (True, False)
    )
    assert (plain.metrics["gradient_norm"] > 0).all()
    np.testing.assert_allclose(grouped.metrics["gradient_norm"], plain.metrics["gradient_norm"], rtol=1e-3)
